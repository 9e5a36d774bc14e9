package load

import (
	"bufio"
	"errors"
	"net"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// maxHead and maxBody bound a response.
	maxHead = 32 << 10
	maxBody = 64 << 20
)

// http1Client owns one connection at a time. It never sends a request twice, so
// a connection that the proxy drops is seen as a failure.
type http1Client struct {
	plan     *Plan
	conn     net.Conn
	first    Target // the one that conn was opened for
	sent     int    // on conn
	reader   *bufio.Reader
	request  []byte
	response fasthttp.Response
}

func (c *http1Client) exchange(target Target) error {
	if c.conn == nil {
		conn, err := c.plan.Dial(target.Host)
		if err != nil {
			return err
		}
		c.conn, c.first, c.sent = conn, target, 0
	}
	if c.reader == nil {
		c.reader = bufio.NewReaderSize(nil, maxHead)
	}
	c.reader.Reset(c.conn)
	if c.plan.OneHost {
		target = c.first
	}
	err := c.roundTrip(target)
	if c.sent++; err != nil || c.plan.Close || c.sent == c.plan.Visit || c.response.ConnectionClose() {
		c.close()
	}
	if err != nil {
		return err
	}
	return c.plan.check(c.response.StatusCode(), c.response.Body())
}

func (c *http1Client) roundTrip(target Target) error {
	b := append(append(c.request[:0], "GET "...), target.Path...)
	b = append(append(b, " HTTP/1.1\r\nHost: "...), target.Host...)
	for _, h := range c.plan.Headers {
		b = append(append(append(append(b, "\r\n"...), h.Name...), ": "...), h.Value...)
	}
	if c.plan.Close {
		b = append(b, "\r\nConnection: close"...)
	}
	b = append(b, "\r\n\r\n"...)
	c.request = b
	if err := c.conn.SetDeadline(time.Now().Add(c.plan.Timeout)); err != nil {
		return err
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	// fasthttp reports every failure to read the first byte as io.EOF.
	if _, err := c.reader.Peek(1); err != nil {
		return err
	}
	if err := c.response.ReadLimitBody(c.reader, maxBody); err != nil {
		return err
	}
	if c.reader.Buffered() > 0 {
		return errors.New("stray bytes after the response")
	}
	return nil
}

func (c *http1Client) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
