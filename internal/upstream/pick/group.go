// Package pick chooses the endpoint for a request.
//
// A group is one version of a service's endpoints under one set of settings, with
// its plan of zones. It is built once, however many routes name it. A [Route]
// joins groups by weight into an immutable [Snapshot], and adds only what is its
// own: rotations, and [Stats] for the endpoints that it has used. Choosing takes
// no lock and allocates nothing.
package pick

import (
	"cmp"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/trust"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// Balancer holds the groups of all routes.
type Balancer struct {
	tracker  *health.Tracker
	locality atomic.Pointer[lb.Locality]

	// mu is held to change any group, service or route.
	mu sync.Mutex
	// groups are found by their slice of endpoints, which the compiler hands to
	// every route that selects them. So that costs the same at any size.
	groups map[*table.Endpoint][]*group
	// services are found by the key of any of their servers.
	services map[uint64]*service
	drains   [2]Drains // by DrainSource
}

// NewBalancer returns one without routes.
func NewBalancer(tracker *health.Tracker, at lb.Locality) *Balancer {
	b := &Balancer{tracker: tracker, groups: map[*table.Endpoint][]*group{}, services: map[uint64]*service{}}
	b.locality.Store(&at)
	return b
}

// SetLocality names this router's zone, which is empty if unknown, and the zone
// of every router that shares its inflow. With none, it is the only router.
func (b *Balancer) SetLocality(zone string, routerZones []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.locality.Load()
	next := &lb.Locality{Zone: zone, Routers: slices.Sorted(slices.Values(routerZones)), Tolerance: old.Tolerance}
	if old.Zone != zone || !slices.Equal(old.Routers, next.Routers) {
		b.locality.Store(next)
		for g := range b.allGroups {
			g.refresh()
		}
	}
}

// Locality returns what SetLocality was last given. The slice is read-only.
func (b *Balancer) Locality() (zone string, routerZones []string) {
	at := b.locality.Load()
	return at.Zone, at.Routers
}

// Routes returns those that have endpoints.
func (b *Balancer) Routes() map[*Route]struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := map[*Route]struct{}{}
	for g := range b.allGroups {
		for _, r := range g.routes {
			all[r] = struct{}{}
		}
	}
	return all
}

func (b *Balancer) allGroups(yield func(*group) bool) {
	for _, groups := range b.groups {
		for _, g := range groups {
			if !yield(g) {
				return
			}
		}
	}
}

// groupKey holds what must agree before two routes on one slice share a group.
type groupKey struct {
	id                table.ID
	count             int
	trust, checkTrust trust.Key
	check             table.Check // without its Trust
	slowStart         time.Duration
	algorithm         table.Algorithm
	policy            table.ZonePolicy
	sendProxy         uint8
	idled             bool
}

type group struct {
	members []Member
	service *service
	// shifts says that traffic could shift between the service's zones.
	shifts atomic.Bool
	// bySlot holds the index in members of each server, plus one.
	bySlot   []int32
	byCookie map[string]*Member
	balancer *Balancer
	groupKey

	// These are guarded by Balancer.mu. The picker has the members that were of
	// this rank, the best at the time, and only is set if that is a single one.
	picker *lb.Picker[*Member]
	only   *Member
	rank   Rank
	routes []*Route
	timer  *time.Timer
}

const (
	defaultInterval = 5 * time.Second
	minInterval     = 50 * time.Millisecond
)

// group finds or makes the group of a route's service, which has endpoints.
func (b *Balancer) group(r *Route, spec *table.Backend, s *table.Service, probed bool) *group {
	check := spec.Check
	check.Interval = max(cmp.Or(check.Interval, defaultInterval), minInterval)
	if !probed || s.Idled {
		check = table.Check{}
	}
	key := groupKey{
		id: table.ID{Namespace: cmp.Or(s.Namespace, r.id.Namespace), Name: s.Name}, count: len(s.Endpoints),
		trust: trust.KeyOf(s.Trust), checkTrust: trust.KeyOf(check.Trust), check: check,
		slowStart: spec.SlowStart, algorithm: spec.Algorithm, policy: s.ZonePolicy, sendProxy: spec.SendProxy, idled: s.Idled,
	}
	key.check.Trust, key.check.RouteHost = nil, ""
	first := &s.Endpoints[0]
	for _, g := range b.groups[first] {
		if g.groupKey == key {
			return g
		}
	}

	g := &group{groupKey: key, balancer: b, members: make([]Member, len(s.Endpoints))}
	for i := range g.members {
		m, e := &g.members[i], &s.Endpoints[i]
		m.Spec, m.group = e, g
	}
	// The endpoints that a route begins with do not warm up.
	b.enterService(g, len(r.Snapshot().parts) > 0)
	g.indexCookies()
	for i := range g.members {
		m := &g.members[i]
		verify := cmp.Or(m.Spec.Trust, s.Trust)
		b.tracker.Attach(&m.Ref, g, health.Key{
			Namespace: key.id.Namespace, Pod: m.Spec.Pod, Addr: m.Spec.Addr, TrustKey: trust.KeyOf(verify),
			H2C: m.Spec.H2C, Idled: s.Idled, SendProxy: spec.SendProxy,
		}, verify, check)
	}
	b.groups[first] = append(b.groups[first], g)
	g.refresh()
	return g
}

func (g *group) close() {
	b, first := g.balancer, g.members[0].Spec
	if b.groups[first] = slices.DeleteFunc(b.groups[first], func(other *group) bool { return other == g }); len(b.groups[first]) == 0 {
		delete(b.groups, first)
	}
	for i := range g.members {
		b.tracker.Detach(&g.members[i].Ref)
	}
	b.leaveService(g)
	g.refreshIn(0)
}

func (g *group) Service() string { return g.id.Name }

func (g *group) Refs() iter.Seq[*health.Ref] {
	return func(yield func(*health.Ref) bool) {
		for i := 0; i < len(g.members) && yield(&g.members[i].Ref); i++ {
		}
	}
}

func (g *group) Refresh() {
	g.balancer.mu.Lock()
	defer g.balancer.mu.Unlock()
	if len(g.routes) > 0 {
		g.refresh()
	}
}

var (
	algorithms = [...]lb.Algorithm{table.Random: lb.Random, table.RoundRobin: lb.RoundRobin, table.LeastConn: lb.LeastConn, table.Source: lb.Source}
	policies   = [...]lb.Policy{table.ZoneBalanced: lb.Balanced, table.ZoneLocal: lb.Local, table.ZoneOff: lb.Off}
)

// refresh builds a picker over the best members, and passes it on to the routes.
func (g *group) refresh() {
	at, bySource := g.balancer.locality.Load(), g.algorithm == table.Source
	// Health may change meanwhile, so it is read once.
	ranks, locals := make([]Rank, len(g.members)), 0
	for i := range g.members {
		m := &g.members[i]
		m.tier.Store(uint32(g.tierOf(m.Spec)))
		if ranks[i] = m.Rank(bySource); at.Zone != "" && m.Spec.Zone == at.Zone {
			locals++
		}
	}
	g.rank = slices.Min(ranks)
	g.shifts.Store(!bySource && g.policy == table.ZoneBalanced && locals > 0 && locals < len(g.members))

	s := lb.Service[*Member]{Name: g.id.Name, Weight: 1, Policy: policies[g.policy], Endpoints: make([]lb.Endpoint[*Member], 0, len(g.members))}
	if g.shifts.Load() {
		s.Advice = g.service.shifter.Advice()
	}
	var nextStep time.Duration
	now := netio.Now()
	for i := range g.members {
		if m := &g.members[i]; ranks[i] == g.rank {
			withheld, step := m.withheld(now)
			if step > 0 && (nextStep == 0 || step < nextStep) {
				nextStep = step
			}
			s.Endpoints = append(s.Endpoints, lb.Endpoint[*Member]{Target: m, ID: m.Spec.ID, Zone: m.Spec.Zone, Withheld: withheld})
		}
	}
	if g.picker, g.only = lb.New(algorithms[g.algorithm], *at, []lb.Service[*Member]{s}, nil), nil; len(s.Endpoints) == 1 {
		g.only = s.Endpoints[0].Target
	}
	g.refreshIn(nextStep)
	for _, r := range g.routes {
		r.publish(func(*Snapshot) {})
	}
}

// refreshIn plans the next refresh, or with zero none.
func (g *group) refreshIn(delay time.Duration) {
	const minDelay = 50 * time.Millisecond
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.timer = nil; delay > 0 {
		g.timer = time.AfterFunc(max(delay, minDelay), func() { g.balancer.tracker.RefreshSoon(g) })
	}
}
