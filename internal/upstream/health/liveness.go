package health

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// This file tells an endpoint that is gone from one that is slow or busy. Its
// evidence is what the kernel has had acknowledged, never how long the router
// has waited, so a pause of the router itself proves nothing.

const (
	minAckTimeout, maxAckTimeout = 250 * time.Millisecond, 2 * time.Second
	// WatchInterval is how often a wait looks up.
	WatchInterval = 125 * time.Millisecond
	// lastChance is how long the connections of an unreachable endpoint may stay silent.
	lastChance = 5 * time.Second
	// busyMemory is how long a busy endpoint without connections is still believed to be busy.
	busyMemory = 10 * time.Second
)

// ErrSilentDial is a cause for [Endpoint.Suspect].
var ErrSilentDial = errors.New("a dial went unanswered")

var (
	errSilentData = errors.New("data went unacknowledged")
	errQueueFull  = errors.New("it ignores new connections but answers on open ones")
	errVanished   = errors.New("a probe went unanswered, and nothing came on any connection")
)

// NoRoute reports whether the network, and not the endpoint, ended a dial.
func NoRoute(err error) bool {
	return errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

// OwnFault reports whether a dial failed for lack of something in this router,
// which says nothing about the endpoint.
func OwnFault(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC, syscall.EADDRNOTAVAIL:
		return true
	}
	return false
}

// liveness is what is known of an endpoint's silence.
type liveness struct {
	roundTrip atomic.Int64
	// lostAt is the Instant at which it last became unreachable.
	lostAt atomic.Int64
	// nextRead is the Instant from which a settled connection may be read again.
	nextRead atomic.Int64
	// refusing says that the latest probe's dial was refused.
	refusing atomic.Bool

	// These are guarded by Endpoint.mu. suspectedAt is zero unless a silence awaits
	// an answer. heardAt covers the connections that have been closed since.
	suspectedAt, heardAt netio.Instant
}

// AckTimeout is how long something may go unacknowledged.
func (e *Endpoint) AckTimeout() time.Duration {
	const maxDelayedAck = 200 * time.Millisecond
	return min(max(minAckTimeout, maxDelayedAck+3*time.Duration(e.roundTrip.Load())), maxAckTimeout)
}

// Measure notes the round trip of a new connection. A slow dial may be this
// router's own doing, so the kernel has the last word.
func (e *Endpoint) Measure(socket *netio.Conn, dialTime time.Duration) {
	if dialTime > pool.Tick {
		delivery, _ := socket.Delivery()
		dialTime = delivery.RTT
	}
	e.roundTrip.Store(int64(dialTime))
}

// Heard notes a sign of life: a request's connect, or a response.
func (e *Endpoint) Heard(now netio.Instant) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.triedAt, e.heardAt = now, now
}

// Suspect reports a silence, and has the endpoint probed at once.
func (e *Endpoint) Suspect(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m, t := &e.own, e.tracker
	if e.suspectedAt != 0 || e.Idled || m.stopped {
		return
	}
	e.suspectedAt = netio.Now()
	m.apply(healthcheck.Silence, cause)
	if m.cancel != nil {
		m.cancel() // it may be stuck in a handshake
	}
	m.planned().Hurry()
	t.post(func() { t.suspects = append(t.suspects, e) })
}

// answered notes that a probe's dial was accepted or refused.
func (e *Endpoint) answered(refused bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.suspectedAt = 0
	e.refusing.Store(refused)
}

// judge decides what it means that the probe begun at start is silent.
//
// A full accept queue ignores dials too, so only open connections can tell.
// Data left unacknowledged on one is proof. Those with nothing in flight are
// made to send a keep-alive, and the verdict waits for the outcome. Behind a
// closed window the kernel sends none, and its own probes have to be awaited.
func (e *Endpoint) judge(start netio.Instant) {
	e.mu.Lock()
	state, suspectedAt, heardAt := e.own.load(), e.suspectedAt, e.heardAt
	if state == healthcheck.Unreachable {
		e.own.apply(healthcheck.Vanished, errVanished) // only passes in a row count
		e.mu.Unlock()
		return
	}
	e.mu.Unlock()

	timeout, conns := e.AckTimeout(), e.Pool.Conns()
	proof, pending := false, state == healthcheck.Busy && len(conns) == 0 && start.Sub(heardAt) < busyMemory
	for _, c := range conns {
		if heardAt > start {
			break
		}
		l, ok := c.ReadTCPInfo()
		switch heardAt = max(heardAt, l.HeardAt); {
		case !ok:
		case l.Unacknowledged >= timeout-pool.Tick:
			proof = proof || l.Accepted
		case l.Blocked:
			pending = pending || !c.WindowProbeLost(l, timeout)
		case !c.SendKeepAlive(l, timeout):
			pending = true
		}
	}
	alive := heardAt > start
	e.withZone(func(_ *Ref, z *zoneState) {
		if now := netio.Now(); proof && !alive {
			z.lostUntil = now.Add(zoneMemory)
		} else if now < z.lostUntil && state != healthcheck.Busy {
			proof = true
		}
	})

	e.mu.Lock()
	defer e.mu.Unlock()
	switch e.heardAt = max(e.heardAt, heardAt); {
	case e.heardAt <= start && (proof || !pending):
		e.own.apply(healthcheck.Vanished, errVanished)
	case e.heardAt > suspectedAt:
		e.own.apply(healthcheck.Overloaded, errQueueFull)
	}
}

// Lost looks for silence while an exchange waits, and reports whether the
// connection is beyond hope. Settled belongs to the exchange, and begins false.
func (e *Endpoint) Lost(c *pool.Conn, now netio.Instant, settled *atomic.Bool) bool {
	// Long polls and stalled uploads have nothing outstanding, and all have the
	// same to tell. However many there are, only one is read now and then.
	const settledGap = 30 * time.Millisecond
	if settled.Load() && e.State() != healthcheck.Unreachable {
		if next := e.nextRead.Load(); int64(now) < next || !e.nextRead.CompareAndSwap(next, int64(now.Add(settledGap))) {
			return false
		}
	}
	l, ok := c.ReadTCPInfo()
	if !ok || e.Idled {
		return false
	}
	settled.Store(!l.Outstanding)
	timeout := e.AckTimeout()
	if c.Alarm(l, timeout) {
		e.Suspect(errSilentData)
	}
	stuck := l.Unacknowledged >= 2*timeout-pool.Tick
	if stuck && c.HTTP2 != nil {
		// Even if the endpoint is well, new streams would pile up behind that data.
		c.HTTP2.Drain()
	}
	if lostAt := netio.Instant(e.lostAt.Load()); lostAt > max(l.HeardAt, c.OpenedAt) && e.State() == healthcheck.Unreachable {
		return true
	}
	// No verdict will come on an endpoint that refuses probes, or gets none any more.
	return stuck && (e.refusing.Load() || e.retired.Load())
}
