package upstream

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Nothing in this file changes any state.

// States is the number of values of [healthcheck.State].
const States = int(healthcheck.Unreachable) + 1

// EndpointStatus is one endpoint of one route.
type EndpointStatus struct {
	Endpoint *table.Endpoint
	Service  string
	// Counters is live, and has the load.
	Counters *record.Counters
	State    healthcheck.State
	// Cause says why State is not Up. It may quote the endpoint.
	Cause error
	// Share is the planned part of the route's requests without a cookie.
	Share float64
	// ProbeFailures counts the probes that failed while it was not yet down, and
	// LastProbe is how long the latest took.
	ProbeFailures uint64
	LastProbe     time.Duration
	// Downtime is the total time spent ejected, down or unreachable.
	Downtime time.Duration
}

// Up reports whether the stock router's metrics would call the endpoint up.
func (s EndpointStatus) Up() bool { return s.State < healthcheck.Ejected }

// AppendEndpoints appends the route's endpoints to dst, in the table's order.
func (b *Backend) AppendEndpoints(dst []EndpointStatus) []EndpointStatus {
	v, now := b.view.Load(), netio.Now()
	shares := map[*member]float64{}
	if v.picker != nil {
		for m, share := range v.picker.Shares {
			shares[m] = share
		}
	}
	for i := range v.members {
		m := &v.members[i]
		s := m.status(now)
		s.Share = shares[m]
		dst = append(dst, s)
	}
	return dst
}

func (m *member) status(now netio.Instant) EndpointStatus {
	e := m.endpoint
	s := EndpointStatus{Endpoint: m.spec, Service: m.service.Name, Counters: &m.seat.counters}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, mon := range [...]*monitor{&e.health, m.check} {
		if mon == nil {
			continue
		}
		if state := mon.load(); state > s.State {
			s.State, s.Cause = state, mon.cause
		}
		downtime := mon.downtime
		if mon.downSince != 0 {
			downtime += max(now.Sub(mon.downSince), 0)
		}
		s.ProbeFailures, s.LastProbe, s.Downtime = s.ProbeFailures+mon.failures, mon.lastProbe, max(s.Downtime, downtime)
	}
	return s
}

// Queued returns how many exchanges wait for room, and the most that ever did.
func (b *Backend) Queued() (current, peak int) {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	return b.queue.waiters.Len(), b.queue.peak
}

// Choice is where a request would go.
type Choice struct {
	EndpointStatus
	// Pinned says that the request's cookie chose the endpoint, and Certain that
	// neither chance nor rotation has any part in it.
	Pinned, Certain bool
}

// WouldPick runs the choice of a real exchange, and reports false where that
// would end in [ErrNoEndpoint].
func (b *Backend) WouldPick(cookie string, client netip.Addr) (Choice, bool) {
	l := Lease{hold: hold{backend: b, want: Want{Cookie: cookie, Client: netip.AddrPortFrom(client, 0)}}}
	if l.member = l.first(true); l.member == nil {
		return Choice{}, false
	}
	c := Choice{EndpointStatus: l.member.status(netio.Now()), Pinned: l.pinned()}
	if l.view.picker != nil {
		for m, share := range l.view.picker.Shares {
			if m == l.member {
				c.Share = share
			}
		}
	}
	c.Certain = l.bound || c.Share == 1
	return c, true
}

// Failover is an endpoint's leaving or returning. Passing suspicions are left out.
type Failover struct {
	Time                          time.Time
	Namespace, Service, Pod, Zone string
	Addr                          netip.AddrPort
	To                            healthcheck.State
	// Cause is empty for a return.
	Cause string
}

// Failovers returns the latest ones, newest first.
func (r *Registry) Failovers() []Failover {
	r.keeper.mu.Lock()
	defer r.keeper.mu.Unlock()
	latest := slices.Clone(r.keeper.failovers)
	slices.Reverse(latest)
	return latest
}

type counts struct {
	retries, secondDials, replays, replaysDenied atomic.Uint64
	probesPassed, probesFailed                   atomic.Uint64
	changes                                      [States]atomic.Uint64
}

// Totals are the registry's figures.
type Totals struct {
	// Retries counts new tries after a failed connect or a refused stream.
	// ReplaysDenied counts the replays that the budget did not allow.
	Retries, SecondDials, Replays, ReplaysDenied uint64
	ProbesPassed, ProbesFailed                   uint64
	// Changes counts how often an endpoint entered each state.
	Changes [States]uint64
	// Zones counts the endpoints now in each zone and state, once however many
	// routes share them, and by the worst of their probes.
	Zones map[string][States]int
	// Open and Idle count connections.
	Open, Idle int
}

// Totals visits every endpoint.
func (r *Registry) Totals() Totals {
	c := &r.counts
	t := Totals{
		Retries: c.retries.Load(), SecondDials: c.secondDials.Load(), Replays: c.replays.Load(), ReplaysDenied: c.replaysDenied.Load(),
		ProbesPassed: c.probesPassed.Load(), ProbesFailed: c.probesFailed.Load(), Zones: map[string][States]int{},
	}
	for state := range c.changes {
		t.Changes[state] = c.changes[state].Load()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.endpoints {
		state := e.health.load()
		for _, check := range e.checks {
			state = max(state, check.load())
		}
		zone := e.users[0].seat.member.Load().spec.Zone
		inZone := t.Zones[zone]
		inZone[state]++
		t.Zones[zone] = inZone
		e.mu.Lock()
		t.Open, t.Idle = t.Open+len(e.conns), t.Idle+len(e.idle)
		e.mu.Unlock()
	}
	return t
}
