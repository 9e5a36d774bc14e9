package http2

import (
	"errors"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	// connCost covers a connection's records, and its two HPACK tables.
	connCost = 12 << 10
	// fieldCost is what a header line takes besides its text.
	fieldCost = 48
)

// charge adds to what the stream holds. The socket's meter would not do, since a
// pod's content is still passed on after its connection has ended.
func (s *stream) charge(n int) {
	s.charged += n
	s.conn.meter.Add(n)
}

// chargeInbox follows a change of the inbox.
func (s *stream) chargeInbox() {
	s.charge(s.inbox.size - s.inboxCharged)
	s.inboxCharged = s.inbox.size
}

// chargeInput follows a run of the reader, which may keep an incomplete frame
// and an incomplete header block.
func (c *conn) chargeInput() {
	n := cap(c.block.encoded)
	if c.in != nil {
		n += netio.BufferSize
	}
	c.socket.Charge(n - c.inputCharged)
	c.inputCharged = n
}

// Rest gives up what ReadBody has returned. The window bounds the rest.
func (s *stream) Rest() bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.inbox.reclaim()
	s.chargeInbox()
	return !s.recvEnded || !s.inbox.empty()
}

// LimitReads has nothing to do: the connection's reader waits for no stream.
func (s *stream) LimitReads(int) {}

// AwaitRoom waits until the stream's turn has come, and returns how much is worth
// reading for it.
func (s *stream) AwaitRoom() (int, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	// A body of a known length may be complete, and its end needs no window.
	for quiet := (silence{}); s.sendErr == nil && s.sendLeft > 0 && s.sendWindow <= 0; {
		s.awaitPeer(&quiet)
	}
	if s.sendErr != nil && !s.sendEnded {
		return 0, s.sendErr
	}
	return int(min(max(s.sendWindow, maxFrameSize), netio.BufferSize)), nil
}

func (s *stream) stalledFor(now netio.Instant) time.Duration {
	if !s.sender.waiting {
		return 0
	}
	return now.Sub(s.blockedAt)
}

// Held implements [message.Holder].
func (u *upstream) Held(now netio.Instant) (bytes int64, stalled time.Duration, descriptors int32) {
	u.conn.mu.Lock()
	defer u.conn.mu.Unlock()
	return int64(u.charged), u.stalledFor(now), 0
}

// Claim implements [message.Multiplexed].
func (d *downstream) Claim(t *budget.Tenant) {
	d.conn.mu.Lock()
	d.tenant = t
	d.conn.mu.Unlock()
}

var errShed = errors.New("reset for lack of resources")

// WasShed implements [message.Multiplexed].
func (d *downstream) WasShed() bool {
	d.conn.mu.Lock()
	defer d.conn.mu.Unlock()
	return d.lost == errShed
}

// Census appends a line for each stream, and one for the connection, which the
// caller has begun with its holder and its socket. Any goroutine may call it.
func (s *Server) Census(census []budget.Holding, whole budget.Holding, now netio.Instant) []budget.Holding {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, unlisted := len(census), s.meter.Bytes()
	for id, st := range s.streams {
		h := budget.Holding{Tenant: st.tenant, Age: now.Sub(st.opened), Stream: id}
		h.Include(int64(st.charged), st.stalledFor(now))
		message.IncludeHeld(&h, st.partner, now)
		census, unlisted = append(census, h), unlisted-int64(st.charged)
	}
	whole.Comprise(census[first:])
	switch {
	case whole.State != budget.Busy:
	case s.headSince != 0 && s.socket.Silent():
		whole.Include(0, now.Sub(s.headSince))
	case s.running > 0 || !s.socket.AwaitsInput():
		whole.Age = 0 // its streams go first
	case s.accepted != 0:
		whole.State, whole.Age = budget.Idle, now.Sub(s.idleSince)
	case s.socket.Silent():
		whole.Include(0, now.Sub(s.idleSince))
	}
	if unlisted > 0 { // streams that have ended, and whose handlers are about to
		census = append(census, budget.Holding{State: budget.Leaving, Bytes: unlisted})
	}
	return append(census, whole)
}

// Shed resets a stream, if it is still open. Any goroutine may call it.
func (s *Server) Shed(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.streams[id]; st != nil {
		s.sendReset(id, h2.ErrCodeEnhanceYourCalm)
		st.lose(errShed)
	}
}

// EndIdle closes the connection if it has no request, and reports whether it has.
// One that is on its way is refused, so the client may send it again. Any
// goroutine may call it.
func (s *Server) EndIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running > 0 || s.err != nil {
		return false
	}
	s.refuseMore()
	s.fail(errDrained, s.accepted)
	return true
}
