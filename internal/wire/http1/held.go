package http1

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Rest gives up the buffer if no content is left in it, and reports whether it has.
func (b *body) Rest() bool {
	if b.settle() || !b.empty() {
		return false
	}
	b.release()
	return true
}

// LimitReads bounds what is taken from the connection at once.
func (b *body) LimitReads(n int) { b.limit = n }

// AwaitRoom waits until the connection has room, and returns how much.
func (o *output) AwaitRoom() (int, error) {
	if room := o.conn.Room() - len(o.buf); room >= directWrite || o.err != nil {
		return room, o.err
	}
	var room int
	if o.Flush() == nil {
		room, o.err = o.conn.AwaitRoom()
	}
	return room, o.err
}

// Surplus returns what has been read beyond the end of the response. It is valid
// until Close.
func (c *Client) Surplus() []byte {
	if c.request == nil || c.hijacked || !c.complete() {
		return nil
	}
	return c.unread()
}

// Held implements [message.Holder].
func (c *Client) Held(now netio.Instant) (bytes int64, stalled time.Duration, descriptors int32) {
	bytes, stalled = c.Conn().Held(now)
	return bytes, stalled, 1
}

// OnGone only notes the upstream, for Describe and AbortUpstream.
func (x *stream) OnGone(upstream message.Stream) {
	s := x.server
	s.mu.Lock()
	s.upstream = upstream
	s.mu.Unlock()
}

// Describe adds to a line of a census whether the connection is idle, and what its
// request holds on the pod's side. Any goroutine may call it, even before Init.
func (s *Server) Describe(h *budget.Holding, socket *netio.Conn, now netio.Instant) {
	if since := netio.Instant(s.idleSince.Load()); since != 0 {
		switch {
		case !socket.AwaitsInput():
		case since > 0:
			h.State, h.Age = budget.Idle, now.Sub(since)
		case socket.Silent():
			h.State, h.Age = budget.Stalled, now.Sub(-since)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	message.IncludeHeld(h, s.upstream, now)
}

// AbortUpstream aborts the pod's stream of the current request, if there is one.
// Any goroutine may call it.
func (s *Server) AbortUpstream() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upstream != nil {
		s.upstream.Abort()
	}
}

// EndIdle has the connection closed when it next wakes, unless that is for a
// request. Any goroutine may call it.
func (s *Server) EndIdle() {
	if since := s.idleSince.Load(); since > 0 {
		s.idleSince.CompareAndSwap(since, unwanted)
	}
}

// EndedIdle reports whether the connection was closed because of EndIdle.
func (s *Server) EndedIdle() bool { return s.idleSince.Load() == unwanted }

// unwanted is an idleSince that is long ago.
const unwanted = 1
