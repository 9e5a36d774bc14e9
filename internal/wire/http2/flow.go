package http2

import (
	"slices"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Receiving: the connection's window is refilled as DATA arrives, so a stream
// that nobody reads cannot stall another. Memory is bounded by the streams'
// windows, which are refilled only as content is consumed. They start small, and
// one that is drained quickly grows, out of a spare amount per connection.
const connWindow = 1 << 30

type windowPolicy struct {
	initial, most, spare int
	// trial is divided among the streams that have yet to earn a window.
	trial int
}

var (
	// Clients are far away: 8 MiB carries over a gigabit a second at 50 ms.
	uploadWindows = windowPolicy{initial: defaultWindow, most: 8 << 20, spare: 16 << 20, trial: 2 << 20}
	// Pods are near, and what they send may wait here for a slow client.
	downloadWindows = windowPolicy{initial: 128 << 10, most: 1 << 20, spare: 16 << 20, trial: 16 << 20}
)

// briskRefill is the longest time between refills at which a window grows.
// Beyond it, the window shrinks.
const briskRefill = time.Second

const (
	leastWindow = maxFrameSize
	// shrunkWindow is the most that a stream can earn while memory is short.
	shrunkWindow = 256 << 10
	// absorbed is what sockets take without anybody reading. Until more has been
	// consumed, a quick drain proves nothing.
	absorbed = 512 << 10
)

// windowCeiling returns the largest window that the stream may have now.
func (s *stream) windowCeiling() int {
	policy := s.conn.windows
	earned := int(min(2*(s.taken-absorbed), int64(policy.most)))
	if budget.Reached(budget.Shrinking) {
		return max(leastWindow, min(earned, shrunkWindow))
	}
	return max(leastWindow, earned, min(policy.trial/len(s.conn.streams), policy.most))
}

// flow is a connection's flow control (RFC 9113, 5.2).
type flow struct {
	windows     *windowPolicy
	spareWindow int
	unrefilled  int // of the connection's window

	sendWindow int64
	peakWindow int64 // the largest that sendWindow has been
	peerWindow int64 // what a stream's window starts with

	// line holds the streams that wait for sendWindow, or for room in the output.
	// They take turns, and only the first is woken.
	line      []*stream
	lineMoved netio.Instant
	// stalled holds those that wait for something rarer. They are woken together.
	stalled []chan struct{}
}

func (c *conn) received(n int) {
	if c.unrefilled += n; c.unrefilled >= connWindow/2 {
		c.queued(c.framer.WriteWindowUpdate(0, uint32(c.unrefilled)))
		c.unrefilled = 0
	}
}

// consumed refills the stream's window once a quarter of it is free.
func (s *stream) consumed(n int) {
	c := s.conn
	s.taken, s.drained = s.taken+int64(n), s.drained || s.inbox.empty()
	if s.unrefilled += n; s.unrefilled < s.window/4 || s.recvEnded || s.closed {
		return
	}
	now, growth := netio.Now(), 0
	switch {
	case now.Sub(s.refilled) > briskRefill:
		growth = -min(s.unrefilled/2, max(0, s.window-c.windows.initial))
	case s.drained: // the window may be what holds the stream back
		growth = min(3*s.window, max(0, c.spareWindow/2))
	}
	// A window that has been granted cannot be taken back, only left unrefilled.
	growth = max(min(growth, s.windowCeiling()-s.window), -s.unrefilled)
	s.window += growth
	c.spareWindow -= growth
	grant := s.unrefilled + growth
	s.recvWindow += grant
	s.unrefilled, s.refilled, s.drained = 0, now, false
	if grant > 0 {
		c.queued(c.framer.WriteWindowUpdate(s.id, uint32(grant)))
	}
}

var errWindowOverflow = &violation{h2.ErrCodeFlowControl, "window above 2^31-1"}

func (c *conn) onWindowUpdate(f *h2.WindowUpdateFrame) error {
	if f.StreamID == 0 {
		if c.sendWindow += int64(f.Increment); c.sendWindow > maxWindow {
			return errWindowOverflow
		}
		c.peakWindow = max(c.peakWindow, c.sendWindow)
		c.wakeLine()
		c.wakeStalled()
		return nil
	}
	if c.idle(f.StreamID) {
		return protocolError("WINDOW_UPDATE on an idle stream")
	}
	if s := c.streams[f.StreamID]; s != nil {
		if s.sendWindow += int64(f.Increment); s.sendWindow > maxWindow {
			return c.streamError(s.id, errWindowOverflow)
		}
		s.sender.wake()
	}
	return nil
}

// setPeerWindow follows SETTINGS_INITIAL_WINDOW_SIZE (RFC 9113, 6.9.2).
func (c *conn) setPeerWindow(size int64) error {
	change := size - c.peerWindow
	c.peerWindow = size
	for _, s := range c.streams {
		if s.sendWindow += change; s.sendWindow > maxWindow {
			return errWindowOverflow
		}
		s.sender.wake()
	}
	return nil
}

// reserve is the part of a pod's connection window that no large upload may take
// from its neighbours. Some servers, Go's among them, refill that window only as
// the application reads, and let a single stream use all of it.
func (c *conn) reserve() int64 { return min(c.peakWindow/8, 64<<10) }

// heldBack reports whether the stream must leave the rest of the window to others.
// If not, share is how much of it the stream may take.
func (s *stream) heldBack() (share int64, held bool) {
	c := s.conn
	if !c.client {
		return c.sendWindow, false
	}
	reserve, unread := c.reserve(), c.peerWindow-s.sendWindow
	if len(c.streams) == 1 && c.sendWindow <= reserve { // and Open adds no neighbour
		return c.sendWindow, false
	}
	share = min(c.sendWindow, max(c.sendWindow-reserve, reserve-unread))
	return share, share <= 0 && c.sendWindow > 0
}

// awaitTurn returns how much content the stream may queue, once that is some.
// Pinned is the size of the caller's buffer.
func (s *stream) awaitTurn(pinned int) (int, error) {
	c := s.conn
	defer s.leaveLine()
	for quiet := (silence{}); s.sendErr == nil; {
		share, held := s.heldBack()
		room := c.room()
		switch {
		case s.sendWindow <= 0:
			s.leaveLine()
		case held:
			s.leaveLine()
			c.stall(s)
		case share > 0 && room > 0 && (len(c.line) == 0 || c.line[0] == s):
			if len(c.line) > 1 {
				c.lineMoved = netio.Now()
			}
			return int(min(share, s.sendWindow, int64(room), maxFrameSize)), nil
		case !s.inLine:
			s.inLine, c.line = true, append(c.line, s)
		}
		s.charge(pinned)
		s.awaitPeer(&quiet)
		s.charge(-pinned)
	}
	return 0, s.sendErr
}

// awaitRoom returns once the stream may queue a header block.
func (s *stream) awaitRoom() error {
	for quiet := (silence{}); s.sendErr == nil && len(s.conn.out) > headLimit; {
		s.conn.stall(s)
		s.awaitPeer(&quiet)
	}
	return s.sendErr
}

// awaitPeer is a sender's wait. The peer may be waiting for what is held back.
func (s *stream) awaitPeer(quiet *silence) {
	s.conn.flush()
	if err := s.await(&s.sender, quiet); err != nil {
		s.stopSending(err)
	}
}

func (s *stream) leaveLine() {
	if !s.inLine {
		return
	}
	c := s.conn
	i := slices.Index(c.line, s)
	s.inLine, c.line = false, slices.Delete(c.line, i, i+1)
	if i == 0 {
		c.wakeLine()
	}
}

func (c *conn) wakeLine() {
	if len(c.line) > 0 {
		c.line[0].sender.wake()
	}
}

func (c *conn) stall(s *stream) {
	if signal := s.sender.channel(); !slices.Contains(c.stalled, signal) {
		c.stalled = append(c.stalled, signal)
	}
}

func (c *conn) wakeStalled() {
	for _, signal := range c.stalled {
		pause.Wake(signal)
	}
	c.stalled = nil
}
