package load

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quic-go/qpack"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/quicvarint"
)

const http3Data, http3Headers, http3NoError = 0, 1, 0x100

var errBadFrame = errors.New("a malformed HTTP/3 frame")

// http3Dialer is http2Dialer for QUIC.
type http3Dialer struct {
	plan *Plan
	mu   sync.Mutex
	conn *quic.Conn
}

func (d *http3Dialer) get(ctx context.Context, host string) (*quic.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn != nil && d.conn.Context().Err() == nil {
		return d.conn, nil
	}
	conn, err := quic.DialAddr(ctx, d.plan.Addr, d.plan.tlsFor(host), &quic.Config{HandshakeIdleTimeout: d.plan.Timeout})
	if err != nil {
		return nil, err
	}
	d.conn = conn
	control, err := conn.OpenUniStreamSync(ctx)
	if err == nil {
		_, err = control.Write([]byte{0, 4, 0}) // its type, and empty settings
	}
	return conn, err
}

// http3Client writes its own frames, since a client that costs more than the proxy cannot load it.
type http3Client struct {
	dialer            *http3Dialer
	section, response bytes.Buffer
	request, body     []byte
}

func (c *http3Client) exchange(target Target) error {
	plan := c.dialer.plan
	ctx, cancel := context.WithTimeout(context.Background(), plan.Timeout)
	defer cancel()
	conn, err := c.dialer.get(ctx, target.Host)
	if err != nil {
		return err
	}
	stream, err := conn.OpenStreamSync(ctx)
	if err != nil {
		return err
	}
	defer stream.CancelRead(http3NoError)
	err = stream.SetDeadline(time.Now().Add(plan.Timeout))
	if err == nil {
		_, err = stream.Write(c.head(target))
	}
	if c.response.Reset(); errors.Join(err, stream.Close()) == nil {
		_, err = c.response.ReadFrom(stream)
	}
	if err != nil {
		return err
	}
	status, err := c.parse(c.response.Bytes())
	if err != nil {
		return err
	}
	return plan.check(status, c.body)
}

func (c *http3Client) head(target Target) []byte {
	c.section.Reset()
	encoder := qpack.NewEncoder(&c.section)
	for _, h := range append([]Header{{":method", "GET"}, {":scheme", "https"}, {":authority", target.Host}, {":path", target.Path}}, c.dialer.plan.Headers...) {
		_ = encoder.WriteField(qpack.HeaderField{Name: strings.ToLower(h.Name), Value: h.Value}) // A buffer takes everything.
	}
	c.request = append(quicvarint.Append(append(c.request[:0], http3Headers), uint64(c.section.Len())), c.section.Bytes()...)
	return c.request
}

// parse leaves the content in c.body.
func (c *http3Client) parse(frames []byte) (status int, _ error) {
	for c.body = c.body[:0]; len(frames) > 0; {
		kind, n, err := quicvarint.Parse(frames)
		if err != nil {
			return 0, errBadFrame
		}
		length, m, err := quicvarint.Parse(frames[n:])
		if frames = frames[n+m:]; err != nil || length > uint64(len(frames)) {
			return 0, errBadFrame
		}
		if kind == http3Data {
			c.body = append(c.body, frames[:length]...)
		} else if kind == http3Headers && status < 200 {
			first, _ := qpack.NewDecoder().Decode(frames[:length])() // An empty value is no status.
			if status, err = strconv.Atoi(first.Value); err != nil {
				return 0, errBadFrame
			}
		}
		frames = frames[length:]
	}
	if status == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return status, nil
}

func (c *http3Client) close() {
	if conn := c.dialer.conn; conn != nil {
		_ = conn.CloseWithError(http3NoError, "") // It cannot fail.
	}
}
