package upstream

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
	"unique"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	defaultInterval = 5 * time.Second
	minInterval     = 50 * time.Millisecond
)

// A monitor is one state machine with the probes that feed it. Each endpoint has
// one that learns from traffic and from TCP or TLS probes, and one more for each
// other kind of probe that its routes ask for. So a route's bad path harms no
// other route, and cannot keep an endpoint unreachable.
type monitor struct {
	state atomic.Uint32 // the machine's, for readers without the lock
	// recovered is the Instant at which it last came back into use.
	recovered atomic.Int64
	endpoint  *endpoint
	// custom is nil for the endpoint's own monitor.
	custom *customCheck

	// The rest is guarded by endpoint.mu.
	machine healthcheck.Machine
	task    *healthcheck.Task
	// cancel ends the probe in progress.
	cancel context.CancelFunc
	// demands counts the uses that ask for each interval, shortest first.
	demands []demand
	// asked stands for one probe out of turn.
	asked, stopped bool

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
	path     string
	port     uint16
	trustKey unique.Handle[trustKey]
}

type demand struct {
	interval time.Duration
	uses     int
}

func (m *monitor) load() healthcheck.State { return healthcheck.State(m.state.Load()) }

// monitorFor finds or makes the monitor for a kind of probe. Registry.mu is held.
func (e *endpoint) monitorFor(check table.Check) *monitor {
	key := checkKey{check.Path, check.Port, keyOf(check.Trust)}
	if key.port == e.addr.Port() {
		key.port = 0
	}
	if key == (checkKey{}) {
		return &e.health
	}
	for _, m := range e.checks {
		if m.custom.checkKey == key {
			return m
		}
	}
	m := &monitor{endpoint: e, custom: &customCheck{key, check.Trust}}
	e.checks = append(e.checks, m)
	return m
}

// dropCheck removes a monitor that no route asks for. Registry.mu is held.
func (e *endpoint) dropCheck(m *monitor) {
	e.checks = slices.DeleteFunc(e.checks, func(other *monitor) bool { return other == m })
	e.mu.Lock()
	defer e.mu.Unlock()
	m.stop()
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
			m.planned().Within(rand.N(min(interval, defaultInterval)))
		}
	}
	if m.demands[i].uses += delta; m.demands[i].uses == 0 {
		m.demands = slices.Delete(m.demands, i, i+1)
	}
	return len(m.demands) > 0
}

// The methods below are called with endpoint.mu held.

func (m *monitor) planned() *healthcheck.Task {
	if m.task == nil {
		m.task = m.endpoint.registry.probes.NewTask(m.probe)
	}
	return m.task
}

func (m *monitor) stop() {
	if m.load() == healthcheck.Unreachable {
		m.endpoint.registry.cutOff.unreachable.Add(-1)
	}
	m.stopped = true
	if m.task != nil {
		m.task.Stop()
	}
}

// pause returns the time until the next probe, or zero for none.
func (m *monitor) pause() time.Duration {
	var interval time.Duration
	if len(m.demands) > 0 {
		interval = m.demands[0].interval
	}
	if m.custom == nil && m.endpoint.doubtedAt != 0 {
		// An ejection may run out while a silence still awaits its verdict.
		interval = min(cmp.Or(interval, time.Second), time.Second)
	}
	return m.machine.NextProbe(interval)
}

// apply feeds the machine, and acts on a change of state.
func (m *monitor) apply(event healthcheck.Event, cause error) {
	e := m.endpoint
	if m.stopped || e.idled { // an idled service may refuse or hang while it wakes
		return
	}
	now, from := netio.Now(), m.machine.State()
	to := m.machine.Apply(event, time.Duration(now))
	if to == from {
		return
	}
	m.state.Store(uint32(to))
	m.cause = cause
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
	r := e.registry
	r.counts.changes[to].Add(1)
	r.keeper.post(func() { r.keeper.changes = append(r.keeper.changes, change{e, from, to, now, cause}) })
}

// changed does to the connections what the endpoint's new state calls for.
func (e *endpoint) changed(from, to healthcheck.State, now netio.Instant) {
	if from == healthcheck.Unreachable {
		e.registry.cutOff.unreachable.Add(-1)
	}
	switch to {
	case healthcheck.Up:
		e.stopQuestioning()
	case healthcheck.Ejected:
		e.retireConns()
	case healthcheck.Unreachable:
		e.lostAt.Store(int64(now))
		e.registry.cutOff.lost(now)
		e.retireConns()
		e.leaveToKernel()
	}
}
