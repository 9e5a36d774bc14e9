package upstream

import (
	"net/netip"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Nothing in this file changes any state.

// EndpointStatus is one endpoint of one route.
type EndpointStatus struct {
	Endpoint *table.Endpoint
	Service  string
	// Counters is live and read-only, and has the load.
	Counters *record.Counters
	// Share is the planned part of the route's requests without a cookie.
	Share float64
	// Drained says that it gets new requests only as a last resort.
	Drained bool
	health.Status
}

// Up reports whether the stock router's metrics would call the endpoint up.
func (s EndpointStatus) Up() bool { return s.State < healthcheck.Ejected }

// AppendEndpoints appends the route's endpoints to dst, in the table's order.
func (b *Backend) AppendEndpoints(dst []EndpointStatus) []EndpointStatus {
	s, now := b.Snapshot(), netio.Now()
	shares := s.Shares()
	for m := range s.Members {
		dst = append(dst, b.status(m, shares[m], now))
	}
	return dst
}

var unused record.Counters

func (b *Backend) status(m *pick.Member, share float64, now netio.Instant) EndpointStatus {
	s := EndpointStatus{Endpoint: m.Spec, Service: m.Service(), Counters: &unused, Share: share, Drained: m.Drained(), Status: m.Status(now)}
	if stats := b.Used(m); stats != nil {
		s.Counters = &stats.Counters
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
	c := pick.Choice{Route: &b.Route, Client: client}
	m := c.First(cookie, nil, true)
	if m == nil {
		return Choice{}, false
	}
	share := c.Snapshot.Shares()[m]
	return Choice{b.status(m, share, netio.Now()), m.Is(c.Named), c.Bound || share == 1}, true
}

// Failovers returns the latest ones, newest first.
func (r *Registry) Failovers() []health.Failover { return r.tracker.Failovers() }

// CutOff is [health.Tracker.CutOff].
func (r *Registry) CutOff() bool { return r.tracker.CutOff() }

// Totals are the registry's figures.
type Totals struct {
	// Retries counts new tries after a failed connect or a refused stream.
	// ReplaysDenied counts the replays that the budget did not allow.
	Retries, SecondDials, Replays, ReplaysDenied uint64
	ProbesPassed, ProbesFailed                   uint64
	// Surpluses counts the times that an endpoint sent more than the response.
	Surpluses uint64
	// Changes counts how often an endpoint entered each state.
	Changes [health.States]uint64
	// Zones counts the endpoints now in each zone and state, once however many
	// routes share them, and by the worst of their probes.
	Zones map[string][health.States]int
	// Up divides those of each zone that are up by their latest contact.
	Up map[string][health.Failed + 1]int
	// Open and Idle count connections.
	Open, Idle int
}

// Totals visits every endpoint.
func (r *Registry) Totals() Totals {
	h := &r.tracker
	t := Totals{
		Retries: r.retries.Load(), SecondDials: r.secondDials.Load(), Replays: r.replays.Load(), ReplaysDenied: r.replaysDenied.Load(),
		ProbesPassed: h.ProbesPassed.Load(), ProbesFailed: h.ProbesFailed.Load(), Surpluses: r.surpluses.Load(), Zones: map[string][health.States]int{},
		Up: map[string][health.Failed + 1]int{},
	}
	for state := range h.Changes {
		t.Changes[state] = h.Changes[state].Load()
	}
	for _, e := range h.Endpoints() {
		if ref, state := e.Describe(); ref != nil {
			inZone := t.Zones[ref.Spec.Zone]
			inZone[state]++
			t.Zones[ref.Spec.Zone] = inZone
			if up := t.Up[ref.Spec.Zone]; state == healthcheck.Up {
				up[ref.Contact()]++
				t.Up[ref.Spec.Zone] = up
			}
			open, idle, _ := e.Pool.Usage()
			t.Open, t.Idle = t.Open+open, t.Idle+idle
		}
	}
	return t
}
