package upstream

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// This file tells an endpoint that is gone from one that is slow or busy. Its
// evidence is what the kernel has had acknowledged, never how long the router
// has waited, so a pause of the router itself proves nothing.

const (
	minPatience, maxPatience = 250 * time.Millisecond, 2 * time.Second
	// watchInterval is how often a wait looks up.
	watchInterval = 125 * time.Millisecond
	// tick covers the coarseness of the kernel's timestamps.
	tick = 12 * time.Millisecond
	// keepAlive is the shortest interval that the kernel offers.
	keepAlive = time.Second
	// lastChance is how long the connections of an unreachable endpoint may stay silent.
	lastChance = 5 * time.Second
	// busyMemory is how long a busy endpoint without connections is still believed to be busy.
	busyMemory = 10 * time.Second
)

var (
	errSilentDial = errors.New("a dial went unanswered")
	errSilentData = errors.New("data went unacknowledged")
	errQueueFull  = errors.New("it ignores new connections but answers on open ones")
	errVanished   = errors.New("a probe went unanswered, and nothing came on any connection")
)

// doubt is what is known of an endpoint's silence.
type doubt struct {
	roundTrip atomic.Int64
	// lostAt is the Instant at which it last became unreachable.
	lostAt atomic.Int64
	// refusing says that the latest probe's dial was refused.
	refusing atomic.Bool

	// These are guarded by endpoint.mu. doubtedAt is zero unless a silence awaits
	// an answer. heardAt covers the connections that have been closed since.
	doubtedAt, heardAt netio.Instant
}

// patience is how long something may go unacknowledged.
func (d *doubt) patience() time.Duration {
	const maxDelayedAck = 200 * time.Millisecond
	return min(max(minPatience, maxDelayedAck+3*time.Duration(d.roundTrip.Load())), maxPatience)
}

// measure notes the round trip of a new connection. A slow dial may be this
// router's own doing, so the kernel has the last word.
func (d *doubt) measure(socket *netio.Conn, dialTime time.Duration) {
	if dialTime > tick {
		delivery, _ := socket.Delivery()
		dialTime = delivery.RTT
	}
	d.roundTrip.Store(int64(dialTime))
}

// suspect reports a silence, and has the endpoint probed at once.
func (e *endpoint) suspect(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := &e.health
	if e.doubtedAt != 0 || e.idled || m.stopped {
		return
	}
	e.doubtedAt = netio.Now()
	m.apply(healthcheck.Silence, cause)
	if m.cancel != nil {
		m.cancel() // it may be stuck in a handshake
	}
	m.planned().Hurry()
	k := &e.registry.keeper
	k.post(func() { k.doubted = append(k.doubted, e) })
}

// answered notes that a probe's dial was accepted or refused.
func (e *endpoint) answered(refused bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.doubtedAt = 0
	e.refusing.Store(refused)
}

// judge decides what it means that the probe begun at start is silent.
//
// A full accept queue ignores dials too, so only open connections can tell.
// Data left unacknowledged on one is proof. Those with nothing in flight are
// made to send a keep-alive, and the verdict waits for the outcome. Behind a
// closed window the kernel sends none, and its own probes have to be awaited.
func (e *endpoint) judge(start netio.Instant) {
	e.mu.Lock()
	state, doubtedAt, heardAt, conns := e.health.load(), e.doubtedAt, e.heardAt, slices.Clone(e.conns)
	if state == healthcheck.Unreachable {
		e.health.apply(healthcheck.Vanished, errVanished) // only passes in a row count
		e.mu.Unlock()
		return
	}
	e.mu.Unlock()

	patience := e.patience()
	proof, pending := false, state == healthcheck.Busy && len(conns) == 0 && start.Sub(heardAt) < busyMemory
	for _, c := range conns {
		if heardAt > start {
			break
		}
		s, ok := c.listen()
		switch heardAt = max(heardAt, s.heardAt); {
		case !ok:
		case s.unacknowledged >= patience-tick:
			proof = proof || s.accepted
		case s.blocked:
			pending = pending || !c.windowProbeLost(s, patience)
		case !c.question(s, patience):
			pending = true
		}
	}
	alive := heardAt > start
	e.registry.keeper.withCohort(e.anyMember(), func(c *cohort) {
		if now := netio.Now(); proof && !alive {
			c.lostUntil = now.Add(cohortMemory)
		} else if now < c.lostUntil && state != healthcheck.Busy {
			proof = true
		}
	})

	e.mu.Lock()
	defer e.mu.Unlock()
	switch e.heardAt = max(e.heardAt, heardAt); {
	case e.heardAt <= start && (proof || !pending):
		e.health.apply(healthcheck.Vanished, errVanished)
	case e.heardAt > doubtedAt:
		e.health.apply(healthcheck.Overloaded, errQueueFull)
	}
}

// hearing is a connection's part in telling whether its endpoint is there.
type hearing struct {
	openedAt netio.Instant
	// served is set once the endpoint is known to have spoken on it.
	served atomic.Bool
	// These are Instants, or zero. Data has been outstanding since silentSince;
	// the endpoint is not suspected for it again before nextAlarm.
	silentSince, nextAlarm, questionedAt, probedAt atomic.Int64
}

// signs are what the kernel knows of a connection's peer.
type signs struct {
	now, heardAt netio.Instant
	// unacknowledged is how long data has been outstanding with nothing heard.
	unacknowledged time.Duration
	// accepted says that the peer has completed its side of the handshake. A full
	// accept queue can drop the last step, and then ignores data as well.
	accepted bool
	// blocked says that data waits for the peer's window, and probed that the
	// kernel's latest probe has had no answer yet.
	blocked, probed bool
}

func (c *conn) listen() (s signs, ok bool) {
	d, ok := c.socket.Delivery()
	if !ok {
		return s, false
	}
	s.now = netio.Now()
	quiet := min(d.SinceAck, d.SinceData)
	s.heardAt = s.now.Add(-quiet)
	s.accepted = c.served.Load() || s.now.Add(-d.SinceData) > c.openedAt.Add(2*tick)

	// Kernels before 5.4 report every window as zero, so that alone says nothing.
	windowClosed := d.SendWindow == 0 && d.Unsent > 0
	var age time.Duration
	switch {
	case d.Unacked > 0 && !windowClosed:
		age = min(d.SinceSent, quiet)
	case d.Unsent > 0 && d.Unsent <= d.SendWindow:
		// It cannot even leave this host, for want of a route or through a firewall.
	default:
		c.silentSince.Store(0)
		s.blocked, s.probed = d.Unsent > 0, d.Probes > 0
		return s, true
	}
	// A retransmission resets SinceSent, so the earliest reading is kept.
	since := netio.Instant(c.silentSince.Load())
	if since == 0 || since.Add(tick) < s.heardAt {
		since = s.now.Add(-age)
		c.silentSince.Store(int64(since))
	}
	s.unacknowledged = min(s.now.Sub(since), quiet)
	return s, true
}

// question has the kernel send keep-alives, and reports whether one has gone unanswered.
func (c *conn) question(s signs, patience time.Duration) (unanswered bool) {
	if c.questionedAt.CompareAndSwap(0, int64(s.now)) {
		_ = c.socket.ProbePeer(keepAlive, 0) // fails only when it has just been closed
	}
	// The kernel's timer for a second may fire an eighth late.
	sent := max(netio.Instant(c.questionedAt.Load()), s.heardAt.Add(keepAlive+keepAlive/8))
	return s.now.Sub(sent) >= patience
}

// windowProbeLost reports whether a probe of a closed window has gone unanswered.
// These come ever more rarely, so silence between them means nothing.
func (c *conn) windowProbeLost(s signs, patience time.Duration) bool {
	// Linux ignores a probe within half a second of the last, and answers the next.
	const nextProbe = time.Second
	if !s.probed {
		return false
	}
	since := netio.Instant(c.probedAt.Load())
	if since == 0 || since.Add(tick) < s.heardAt {
		since = s.now
		c.probedAt.Store(int64(since))
	}
	return s.now.Sub(since) >= nextProbe+patience
}

// lost looks for silence while an exchange waits, and reports whether the
// connection is beyond hope.
func (c *conn) lost() bool {
	e := c.endpoint
	s, ok := c.listen()
	if !ok || e.idled {
		return false
	}
	patience := e.patience()
	if s.unacknowledged >= patience-tick && int64(s.now) >= c.nextAlarm.Load() {
		c.nextAlarm.Store(int64(s.now.Add(s.unacknowledged)))
		e.suspect(errSilentData)
	}
	stuck := s.unacknowledged >= 2*patience-tick
	if stuck && c.http2 != nil {
		// Even if the endpoint is well, new streams would pile up behind that data.
		c.http2.Drain()
	}
	if lostAt := netio.Instant(e.lostAt.Load()); lostAt > max(s.heardAt, c.openedAt) && e.health.load() == healthcheck.Unreachable {
		return true
	}
	// No verdict will come on an endpoint that refuses probes, or gets none any more.
	return stuck && (e.refusing.Load() || e.retired.Load())
}

// leaveToKernel makes the connections that cannot be replayed fail soon, unless
// the endpoint turns out to be alive. endpoint.mu is held.
func (e *endpoint) leaveToKernel() {
	for _, c := range e.conns {
		c.questionedAt.CompareAndSwap(0, e.lostAt.Load())
		_ = c.socket.ProbePeer(keepAlive, lastChance) // fails only when it has just been closed
	}
}

// stopQuestioning undoes question and leaveToKernel, whose limit would also end
// an upload to a slow reader. endpoint.mu is held.
func (e *endpoint) stopQuestioning() {
	for _, c := range e.conns {
		if c.questionedAt.Swap(0) != 0 {
			_ = c.socket.ProbePeer(time.Minute, 0) // fails only when it has just been closed
		}
	}
}
