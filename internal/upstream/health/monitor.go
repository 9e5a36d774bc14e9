package health

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/trust"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// A monitor is one state machine with the probes that feed it. Each endpoint has
// one that learns from traffic and from TCP or TLS probes, and one more for each
// other kind of probe that its routes ask for. So a route's bad path harms no
// other route, and cannot keep an endpoint unreachable.
type monitor struct {
	// recovered is the Instant at which it last came back into use.
	recovered atomic.Int64
	state     atomic.Uint32 // the machine's, for readers without the lock

	// The rest is guarded by Endpoint.mu, but for endpoint and custom.

	// asked stands for one probe out of turn.
	asked, stopped bool
	contact        Contact
	// onTrial means that its ejection has run out, and it has not been reached since.
	onTrial bool

	endpoint *Endpoint
	// custom is nil for the endpoint's own monitor.
	custom  *customCheck
	machine healthcheck.Machine
	task    *healthcheck.Task
	// cancel ends the probe in progress.
	cancel context.CancelFunc
	// demands counts the references that ask for each interval, shortest first.
	demands []demand

	failures  uint64
	lastProbe time.Duration
	cause     error
	downSince netio.Instant
	downtime  time.Duration
}

type customCheck struct {
	checkKey
	trust *table.Trust
}

type checkKey struct {
	path, host string
	rise, fall uint8
	port       uint16
	trustKey   trust.Key
}

type demand struct {
	interval time.Duration
	refs     int
}

func (m *monitor) load() healthcheck.State { return healthcheck.State(m.state.Load()) }

// monitorFor finds or makes the monitor for a kind of probe. Tracker.mu is held.
func (e *Endpoint) monitorFor(check table.Check) *monitor {
	key := checkKey{check.Path, check.Host, check.Rise, check.Fall, check.Port, trust.KeyOf(check.Trust)}
	if key.port == e.Addr.Port() {
		key.port = 0
	}
	if key == (checkKey{}) {
		return &e.own
	}
	for _, ref := range e.refs {
		if m := ref.probed; m != nil && m.custom != nil && m.custom.checkKey == key {
			return m
		}
	}
	return &monitor{endpoint: e, custom: &customCheck{key, check.Trust}, machine: healthcheck.Machine{Rise: key.rise, Fall: key.fall}}
}

// demand adds or withdraws a wish for probes, and reports whether any is left.
func (m *monitor) demand(interval time.Duration, delta int) bool {
	m.endpoint.mu.Lock()
	defer m.endpoint.mu.Unlock()
	i, found := slices.BinarySearchFunc(m.demands, interval, func(d demand, want time.Duration) int {
		return cmp.Compare(d.interval, want)
	})
	if !found {
		m.demands = slices.Insert(m.demands, i, demand{interval: interval})
		if i == 0 {
			m.planned().Within(rand.N(min(interval, 5*time.Second)))
		}
	}
	if m.demands[i].refs += delta; m.demands[i].refs == 0 {
		m.demands = slices.Delete(m.demands, i, i+1)
	}
	return len(m.demands) > 0
}

func (m *monitor) stop() {
	m.endpoint.mu.Lock()
	defer m.endpoint.mu.Unlock()
	if m.load() == healthcheck.Unreachable {
		m.endpoint.tracker.cutOff.unreachable.Add(-1)
	}
	if m.stopped = true; m.task != nil {
		m.task.Stop()
	}
}

// The methods below are called with Endpoint.mu held.

func (m *monitor) planned() *healthcheck.Task {
	if m.task == nil {
		m.task = m.endpoint.tracker.Probes.NewTaskFor(m.endpoint.Namespace, m.probe)
	}
	return m.task
}

// pause returns the time until the next probe, or zero for none.
func (m *monitor) pause() time.Duration {
	var interval time.Duration
	if len(m.demands) > 0 {
		interval = m.demands[0].interval
	}
	if m.custom == nil && m.endpoint.suspectedAt != 0 {
		// An ejection may run out while a silence still awaits its verdict.
		interval = min(cmp.Or(interval, time.Second), time.Second)
	}
	return m.machine.NextProbe(interval)
}

// apply feeds the machine, and acts on a change of state.
func (m *monitor) apply(event healthcheck.Event, cause error) {
	e := m.endpoint
	if m.stopped || e.Idled { // an idled service may refuse or hang while it wakes
		return
	}
	now, from := netio.Now(), m.machine.State()
	to := m.machine.Apply(event, time.Duration(now))
	switch event {
	case healthcheck.ProbePassed, healthcheck.Connected:
		if m.contact = Reached; m.onTrial && to == healthcheck.Up && from == to {
			e.tracker.post(func() { e.tracker.changes = append(e.tracker.changes, change{e, healthcheck.Ejected, to, now, nil}) })
		}
		m.onTrial = false
	case healthcheck.ProbeFailed, healthcheck.ConnectFailed:
		m.contact, m.cause = Failed, cause
	default:
	}
	if to == from {
		return
	}
	m.state.Store(uint32(to))
	if m.onTrial = from == healthcheck.Ejected && to == healthcheck.Up && m.contact == Failed; m.onTrial {
		cause = ErrOnTrial
	} else {
		m.cause = cause
	}
	switch wasOut, isOut := from >= healthcheck.Ejected, to >= healthcheck.Ejected; {
	case isOut && !wasOut:
		m.downSince = now
	case wasOut && !isOut:
		m.downtime, m.downSince = m.downtime+now.Sub(m.downSince), 0
		m.recovered.Store(int64(now))
	}
	if to != healthcheck.Up {
		m.planned().Within(m.pause())
	}
	if m.custom == nil {
		e.changed(from, to, now)
	}
	e.Announce(from, to, now, cause)
}

// changed does to the connections what the endpoint's new state calls for.
func (e *Endpoint) changed(from, to healthcheck.State, now netio.Instant) {
	if from == healthcheck.Unreachable {
		e.tracker.cutOff.unreachable.Add(-1)
	}
	e.Pool.Precious.Store(to == healthcheck.Busy) // they are its only signs of life
	switch to {
	case healthcheck.Up:
		e.Pool.StopKeepAlives()
	case healthcheck.Ejected:
		e.Pool.Retire(false)
	case healthcheck.Unreachable:
		e.lostAt.Store(int64(now))
		e.tracker.cutOff.lost(now)
		e.Pool.Retire(false)
		e.Pool.FailIfSilent(now, lastChance) // for those that cannot be replayed
	}
}
