package http1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Client is the [message.Upstream] of one exchange with a pod. It holds nothing
// that the next exchange on the connection needs, so an idle one has no Client.
type Client struct {
	body
	output
	maxHead int

	request    *message.Request
	response   message.Response
	timeout    time.Duration
	answered   bool // a byte of a response has come
	persistent bool
	stopped    atomic.Bool

	reusable bool
	hijacked bool
}

// Init begins an exchange on conn, in which response heads over maxHead bytes
// are refused. A Client can be used again after Close.
func (c *Client) Init(conn *netio.Conn, maxHead int) {
	fields := c.response.Fields.Emptied()
	*c = Client{maxHead: maxHead, reusable: true}
	c.response.Fields = fields
	c.body.conn, c.output.conn, c.maxTrailers, c.fromPod = conn, conn, maxHead, true
}

// Conn returns the connection beneath.
func (c *Client) Conn() *netio.Conn { return c.output.conn }

// Watch sets the pod's timeout and the watcher.
func (c *Client) Watch(timeout time.Duration, w netio.Watcher) {
	c.timeout = timeout
	c.Conn().SetWatcher(w)
	c.Conn().SetWriteTimeout(timeout)
}

// WriteHead begins a request, which must stay valid until Close.
func (c *Client) WriteHead(req *message.Request, _ bool) error {
	c.request, c.reusable = req, false
	if req.HasBody {
		c.Conn().SetReadTimeout(0) // the pod may well wait for all of it
	} else {
		c.Conn().SetReadTimeout(c.timeout)
	}
	c.appendRequest(req)
	return nil
}

// End completes the request.
func (c *Client) End(trailers message.Fields) error {
	err := c.output.End(trailers)
	c.Conn().SetReadTimeout(c.timeout)
	return err
}

// Sent reports whether End has succeeded.
func (c *Client) Sent() bool { return c.ended }

// CloseWrite passes on a client's end of input, in place of End or after it.
// The connection will not be reused.
func (c *Client) CloseWrite() error {
	c.ended = false
	c.Conn().SetReadTimeout(c.timeout)
	return c.Conn().CloseWrite()
}

// ReadHead returns the next response head.
func (c *Client) ReadHead() (*message.Response, error) {
	data, err := c.nextHead()
	if err != nil {
		return nil, err
	}
	resp := &c.response
	control, err := parseResponse(resp, data)
	if err == nil {
		err = settleUpgrade(resp, control, c.request.Upgrade)
	}
	if err != nil {
		return nil, err
	}
	resp.HasBody = resp.Length != 0 && message.AllowsBody(c.request.Method, resp.Status)
	if resp.Status >= 200 {
		c.expect(&resp.Head, control)
		// A 204 that declares content may yet send it, into the next exchange.
		doubtful := resp.Status == 204 && (resp.Length > 0 || control.chunked)
		c.persistent = control.persistent(resp.Version) && c.body.framing != untilClose && !doubtful
	}
	return resp, nil
}

func (c *Client) nextHead() ([]byte, error) {
	for skipped := 0; ; {
		// Some pods end a body with a line break that its length does not count.
		for ; !c.empty() && (c.unread()[0] == '\r' || c.unread()[0] == '\n'); skipped++ {
			c.take(1)
		}
		if skipped > c.maxHead {
			return nil, errHeadTooLarge
		}
		if !c.empty() {
			c.answered = true
			n := c.headLength()
			if n > c.maxHead || n == 0 && len(c.unread()) >= c.maxHead {
				return nil, errHeadTooLarge
			}
			if n > 0 {
				return c.take(n), nil
			}
			if err := checkPartialResponse(c.unread()); err != nil {
				return nil, err
			}
		}
		switch err := c.fill(); {
		case err == nil:
		case !c.answered && !errors.Is(err, os.ErrDeadlineExceeded):
			return nil, fmt.Errorf("%w: %w", message.ErrNoResponse, err)
		case err == io.EOF:
			return nil, io.ErrUnexpectedEOF
		default:
			return nil, err
		}
	}
}

// Abort resets the connection. A pod that is itself a proxy would take a mere
// close for a half-close, and go on with the request.
func (c *Client) Abort() { c.Conn().Reset() }

// StopBody ends a write in progress.
func (c *Client) StopBody() {
	c.stopped.Store(true)
	c.Conn().StopWrite()
}

// Hijack hands over the connection after a 101, with the bytes already read
// from it. The caller closes it.
func (c *Client) Hijack() (conn *netio.Conn, buffered []byte) {
	c.hijacked = true
	c.Conn().SetWatcher(nil)
	return c.Conn(), c.detach()
}

// Close ends the exchange. It keeps the connection only if both messages ended
// exactly and nothing is left over; Reusable tells.
func (c *Client) Close() {
	if c.request != nil {
		c.reusable = c.persistent && c.ended && c.complete() && c.empty()
	}
	if c.stopped.Load() { // the request may have ended just before
		c.Conn().Resume()
	}
	c.body.release()
	c.output.release()
	if c.hijacked {
		return
	}
	c.Conn().SetWatcher(nil)
	if !c.reusable {
		c.Conn().Close()
	}
}

// Reusable reports, after Close, whether the connection can carry another
// exchange. If not, it has been closed or hijacked.
func (c *Client) Reusable() bool { return c.reusable }
