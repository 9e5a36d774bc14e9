package http1

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// stream is a client's exchange: the [message.Downstream] of a [Server].
type stream struct {
	server *Server
	body
	output

	head     []byte
	request  message.Request
	headTime time.Duration
	buffered bool // the whole body arrived with the head

	persistent bool
	// cutShort means that the client expects the connection to go on and it
	// will not, so another request may be on its way.
	cutShort bool
	hijacked bool
	uploaded atomic.Bool // body.complete, for the response's goroutine
	stopped  atomic.Bool
}

var streams = sync.Pool{New: func() any { return new(stream) }}

func getStream(s *Server) *stream {
	x := streams.Get().(*stream)
	x.server, x.body.conn, x.output.conn, x.maxTrailers = s, s.conn, s.conn, s.config.MaxHead
	return x
}

// reset prepares for the next request, and keeps the input.
func (x *stream) reset() {
	x.output.release()
	x.output = output{conn: x.output.conn}
	x.request = message.Request{Head: message.Head{Fields: x.request.Fields.Emptied()}}
	x.head, x.headTime, x.trailers, x.consumed, x.body.remaining = x.head[:0], 0, nil, 0, 0
	x.buffered, x.cutShort, x.hijacked, x.limit = false, false, false, 0
	if x.uploaded.Load() || x.stopped.Load() {
		x.uploaded.Store(false)
		x.stopped.Store(false)
	}
}

func (x *stream) release() {
	x.reset()
	x.body.release()
	x.server, x.body.conn, x.output.conn = nil, nil, nil
	streams.Put(x)
}

func (x *stream) Request() *message.Request  { return &x.request }
func (x *stream) First() bool                { return !x.server.served }
func (x *stream) Gone() (reset, closed bool) { return x.server.conn.PeerGone() }

func (x *stream) Usage() message.Usage {
	in := int64(len(x.head)) + x.consumed
	if x.buffered {
		in += x.body.remaining
	}
	return message.Usage{In: in, Out: x.sent, HeadTime: x.headTime}
}

func (x *stream) BufferedBody() ([]byte, bool) {
	if !x.buffered {
		return nil, false
	}
	return x.unread()[:x.body.remaining], true
}

func (x *stream) ReadBody() ([]byte, error) {
	p, err := x.body.ReadBody()
	if err == io.EOF {
		x.uploaded.Store(true)
	}
	return p, err
}

func (x *stream) WriteHead(resp *message.Response) error {
	old := x.request.Version == message.HTTP10
	if resp.Status < 200 && old {
		return nil // RFC 9110, 15.2
	}
	x.appendStatus(resp)
	x.appendUpgrade(resp.Upgrade)
	if resp.Status < 200 {
		x.endHead()
		return x.Flush()
	}
	switch allowed := message.AllowsBody(x.request.Method, resp.Status); {
	case allowed && resp.HasBody:
		x.appendFraming(&resp.Head, !old)
	case allowed:
		x.appendLength(0)
	case resp.Length >= 0 && resp.Status != 204:
		x.appendLength(resp.Length)
	}
	// After an early response the rest of the request may never be read. The
	// client has to be told now, or it would send its next request into the void.
	early := !x.buffered && !x.uploaded.Load()
	if x.persistent && (early || resp.Close || x.output.framing == untilClose || x.server.draining.Load()) {
		x.persistent, x.cutShort = false, true
	}
	switch {
	case !x.persistent:
		x.appendField("connection", "close")
	case old:
		x.appendField("connection", "keep-alive")
	}
	x.endHead()
	return x.err
}

func (x *stream) End(trailers message.Fields) error {
	if !x.persistent && x.buffered { // with an upload, the handler may stay a while
		x.server.conn.LastWords()
	}
	return x.output.End(trailers)
}

// Abort closes the connection. An HTTP/1.0 client could take that for the end
// of a body, so it gets a reset.
func (x *stream) Abort() {
	if x.request.Version == message.HTTP10 {
		x.server.conn.Reset()
	} else {
		x.server.conn.Close()
	}
}

func (x *stream) StopBody() {
	x.stopped.Store(true)
	x.server.conn.StopRead()
}

// Hijacker is a client's stream that can become a tunnel.
type Hijacker interface {
	// Hijack lends the connection after a 101, with the bytes already read from
	// it. It is closed when the handler returns.
	Hijack() (conn *netio.Conn, buffered []byte)
}

func (x *stream) Hijack() (*netio.Conn, []byte) {
	x.hijacked = true
	if x.buffered {
		x.consume(int(x.body.remaining))
		x.body.remaining = 0
	}
	return x.server.conn, x.detach()
}
