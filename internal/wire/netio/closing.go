package netio

import (
	"slices"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
)

// The kernel goes on sending what a closed socket has queued, for minutes if the
// peer does not read. That memory would still be the container's, and nothing
// could count or free it. So a socket with much unsent is only shut down, and
// stays here until it has drained.
var draining struct {
	mu      sync.Mutex
	sockets []*drainingSocket
	timer   *time.Timer
}

type drainingSocket struct {
	conn    *Conn // nil once it is closed
	movedAt Instant
}

const (
	drainInterval = 250 * time.Millisecond
	// drainTimeout is how long the peer may read nothing.
	drainTimeout = time.Minute
)

// dispose follows Close, once no system call is in progress.
func (c *Conn) dispose() {
	if c.queuedOut.Load() < measureEvery || c.state.Load()&dropsOutput != 0 || ScarceLately() ||
		sysUnsent(int(c.fd)) < minRoom || sysShutdown(int(c.fd)) != 0 {
		c.free()
		return
	}
	draining.mu.Lock()
	defer draining.mu.Unlock()
	draining.sockets = append(draining.sockets, &drainingSocket{c, Now()})
	if draining.timer == nil {
		draining.timer = time.AfterFunc(drainInterval, sweepDraining)
	}
}

func (c *Conn) free() {
	c.meter.Close()
	c.poller().closeSocket(c)
}

func sweepDraining() {
	draining.mu.Lock()
	defer draining.mu.Unlock()
	now := Now()
	draining.sockets = slices.DeleteFunc(draining.sockets, func(s *drainingSocket) bool {
		if s.conn != nil {
			s.check(now)
		}
		return s.conn == nil
	})
	if len(draining.sockets) > 0 {
		draining.timer.Reset(drainInterval)
	} else {
		draining.sockets, draining.timer = nil, nil
	}
}

func (s *drainingSocket) check(now Instant) {
	q, err := sysQueues(int(s.conn.fd))
	q.received = 0 // or a peer could pass for a reader by sending
	switch {
	case err != nil || q.sending == 0 || ScarceLately():
		s.conn.free()
		s.conn = nil
	case s.conn.chargeQueues(q):
		s.movedAt = now
	case now.Sub(s.movedAt) >= drainTimeout:
		s.reset()
	}
}

func (s *drainingSocket) reset() {
	if s.conn != nil {
		_ = sysNoLinger(int(s.conn.fd)) // cannot fail on an open socket
		s.conn.free()
		s.conn = nil
	}
}

func (s *drainingSocket) CloseIdle() {}

func (s *drainingSocket) Shed(uint32) {
	draining.mu.Lock()
	defer draining.mu.Unlock()
	s.reset()
}

// CensusOfClosed appends the connections that are closed but still sending.
func CensusOfClosed(census []budget.Holding, now Instant) []budget.Holding {
	draining.mu.Lock()
	defer draining.mu.Unlock()
	for _, s := range draining.sockets {
		if c := s.conn; c != nil {
			census = append(census, budget.Holding{
				Client: c.remote.Addr(), State: budget.Stalled, Age: now.Sub(s.movedAt),
				Bytes: c.meter.Bytes(), Descriptors: 1, Holder: s,
			})
		}
	}
	return census
}
