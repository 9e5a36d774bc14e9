package http2

import (
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// downstream is a client's stream, and the task that serves it.
type downstream struct {
	stream
	server   *Server
	request  message.Request
	head     bool // the method as it was sent is HEAD
	first    bool
	bodiless bool // the response can have no content
	returned bool // the handler did not panic
	// A request that cannot be served has the status to reject it with.
	status int
	cause  error
}

var (
	_ message.Downstream  = (*downstream)(nil)
	_ message.Resetter    = (*downstream)(nil)
	_ message.Multiplexed = (*downstream)(nil)

	downstreams = sync.Pool{New: func() any { return new(downstream) }}
)

func (d *downstream) Run() {
	server := d.server
	defer server.handlers.Done()
	defer server.contain()
	defer d.finish()
	if d.status != 0 {
		server.handler.Reject(d, d.status, d.cause)
	} else {
		server.handler.Serve(d)
	}
	d.returned = true
}

func (d *downstream) finish() {
	server := d.server
	server.mu.Lock()
	defer server.mu.Unlock()
	code := h2.ErrCodeInternal
	if d.sendEnded {
		code = h2.ErrCodeNo // the rest of the request is not needed (RFC 9113, 8.1)
		server.resets.Earn(1, maxEarned)
		if d.returned && !d.closed && !budget.Reached(budget.Shrinking) {
			d.linger()
		}
	}
	d.reset(code, message.ErrAborted)
	server.flush()
	server.handlerDone()
	if d.returned { // after a panic, a goroutine of the handler's may still use it
		d.release()
	}
}

// lingerTime is how long a request may go on after its response is complete.
const lingerTime = time.Second

// linger drops the rest of the request, until the client ends it or time is up.
// RFC 9113, 8.1 allows a reset at once, but some clients that are still sending,
// curl 7.88 among them, then report the reset and not the response. It holds a
// goroutine, so it is skipped while memory is short.
func (d *downstream) linger() {
	d.recvErr, d.patience = nil, 0
	for until := netio.Now().Add(lingerTime); !d.closed; {
		d.inbox.discard()
		d.chargeInbox()
		d.consumed(d.window - d.recvWindow - d.unrefilled)
		if d.timeout = until.Sub(netio.Now()); d.timeout <= 0 || d.await(&d.receiver, new(silence)) != nil {
			return
		}
	}
}

func (d *downstream) release() {
	d.recycle()
	fields := d.request.Fields
	clear(fields)
	*d = downstream{stream: d.stream}
	d.request.Fields = fields.Emptied()
	downstreams.Put(d)
}

func (d *downstream) Request() *message.Request { return &d.request }

func (d *downstream) First() bool { return d.first }

func (d *downstream) Usage() message.Usage {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	return d.usage
}

func (d *downstream) WriteHead(r *message.Response) error {
	c := d.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := d.awaitRoom(); err != nil {
		return err
	}
	start := d.beginBlock(r.Fields)
	c.writeNumber(":status", int64(r.Status))
	if r.Status < 200 {
		c.writeFields(r.Fields)
		d.endBlock(start)
		c.flush()
		return nil
	}
	length := r.Length
	if r.Status == 204 {
		length = message.UnknownLength
	}
	d.bodiless = d.head || !message.AllowsBody("", r.Status)
	d.sendHead(start, &r.Head, length, r.HasBody && !d.bodiless)
	return nil
}

// WriteBody drops content that the response cannot have, such as that of an
// error page for a HEAD request.
func (d *downstream) WriteBody(p []byte) error {
	if d.bodiless {
		return nil
	}
	return d.stream.WriteBody(p)
}

func (d *downstream) BufferedBody() (content []byte, ok bool) {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	if !d.recvEnded || d.recvErr != nil || len(d.trailers) > 0 || d.inbox.lent != nil || d.inbox.first != d.inbox.last {
		return nil, false
	}
	if d.inbox.empty() {
		return nil, true
	}
	return d.inbox.first.content, true
}

func (d *downstream) Gone() (reset, closed bool) {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	return d.lost != nil, d.lost != nil || d.server.halfClosed
}

func (d *downstream) OnGone(partner message.Stream) {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	if d.partner = partner; d.lost != nil {
		d.abortPartner()
	}
}

// AllowSilence leaves a request that declares its length to the client timeout:
// it is an upload, and not one side of a conversation.
func (d *downstream) AllowSilence(timeout time.Duration) {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	if d.recvLeft < 0 {
		d.patience = timeout
	}
}

func (d *downstream) StopBody() {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	d.stopReceiving(message.ErrAborted)
}

func (d *downstream) Abort() { d.Reset(uint32(h2.ErrCodeInternal)) }

func (d *downstream) Reset(code uint32) {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	reason := h2.ErrCode(code)
	// A cut response must look neither complete nor safe to ask for again.
	if reason == h2.ErrCodeNo && !d.sendEnded || reason == h2.ErrCodeRefusedStream && d.sentHead {
		reason = h2.ErrCodeInternal
	}
	d.reset(reason, message.ErrAborted)
}
