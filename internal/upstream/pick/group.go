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

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/outlier"
	"github.com/zonerouter/zonerouter/internal/upstream/trust"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// Balancer holds the groups of all routes.
type Balancer struct {
	tracker  *health.Tracker
	locality atomic.Pointer[lb.Locality]
	now      func() netio.Instant

	// mu is held to change any group, service or route.
	mu sync.Mutex
	// groups are found by their slice of endpoints, which the compiler hands to
	// every route that selects them. So that costs the same at any size.
	groups map[*table.Endpoint][]*group
	// services are found by the key of any of their servers.
	services map[uint64]*service
	// latest is shared with the next group if it can be, as it mostly can.
	latest *settings
	drains [2]Drains // by DrainSource
}

// NewBalancer returns one without routes.
func NewBalancer(tracker *health.Tracker, at lb.Locality) *Balancer {
	b := &Balancer{tracker: tracker, now: netio.Now, groups: map[*table.Endpoint][]*group{}, services: map[uint64]*service{}}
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

type serviceID struct{ Namespace, Name string }

// settings holds what else must agree before two routes on one slice share a group.
type settings struct {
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
	// peers is nil for a single member.
	peers atomic.Pointer[peers]
	// up counts the members that are not ejected, down or unreachable.
	up atomic.Int32
	// bySlot holds the index in members of each server, plus one.
	bySlot   []int32
	byCookie map[string]*Member
	balancer *Balancer
	id       serviceID
	*settings

	// These are guarded by Balancer.mu. The picker has the members that were of
	// this rank, the best at the time, and only is set if that is a single one.
	picker *lb.Picker[*Member]
	only   *Member
	rank   Rank
	routes []*Route
	timer  *time.Timer
	// step is the latest that a route took from it, which the others will take too.
	step *step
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
	first := &s.Endpoints[0]
	check.Host = r.probeHost(check, s.Name, b.groups[first])
	id := serviceID{Namespace: cmp.Or(s.Namespace, r.namespace), Name: s.Name}
	key := settings{
		trust: trust.KeyOf(s.Trust), checkTrust: trust.KeyOf(check.Trust), check: check,
		slowStart: spec.SlowStart, algorithm: spec.Algorithm, policy: s.ZonePolicy, sendProxy: spec.SendProxy, idled: s.Idled,
	}
	key.check.Trust, key.check.RouteHost = nil, ""
	for _, g := range b.groups[first] {
		if *g.settings == key && g.id == id && len(g.members) == len(s.Endpoints) {
			return g
		}
	}

	if b.latest == nil || *b.latest != key {
		b.latest = new(key)
	}
	g := &group{id: id, settings: b.latest, balancer: b, members: make([]Member, len(s.Endpoints))}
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
			Namespace: id.Namespace, Pod: m.Spec.Pod, Addr: m.Spec.Addr, TrustKey: trust.KeyOf(verify),
			H2C: m.Spec.H2C, Idled: s.Idled, SendProxy: spec.SendProxy,
		}, verify, check)
	}
	b.groups[first] = append(b.groups[first], g)
	g.refresh()
	return g
}

// maxProbeHosts keeps a thousand routes on one service from probing it a thousand times.
const maxProbeHosts = 8

// probeHost returns the Host of the route's HTTP probes. Where the service is probed
// under many routes' hosts already, the route makes do with one of those.
func (r *Route) probeHost(check table.Check, service string, others []*group) string {
	if check.Path == "" || check.Host != "" {
		r.borrowsHost = false
		return check.Host
	}
	for _, p := range r.Snapshot().parts {
		if r.borrowsHost && p.group.id.Name == service && p.group.check.Path == check.Path {
			return p.group.check.Host
		}
	}
	var hosts []string
	for _, g := range others {
		if g.check.Path == check.Path && !slices.Contains(hosts, g.check.Host) {
			hosts = append(hosts, g.check.Host)
		}
	}
	if r.borrowsHost = len(hosts) >= maxProbeHosts && !slices.Contains(hosts, check.RouteHost); r.borrowsHost {
		return hosts[0]
	}
	return check.RouteHost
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
	g.step = nil
}

func (g *group) Service() string { return g.id.Name }

func (g *group) Refs() iter.Seq[*health.Ref] {
	return func(yield func(*health.Ref) bool) {
		for i := range g.members {
			if !yield(&g.members[i].Ref) {
				return
			}
		}
	}
}

func (g *group) Refresh() {
	g.balancer.mu.Lock()
	defer g.balancer.mu.Unlock()
	if g.service.stale.Swap(false) {
		for _, g := range g.service.groups {
			g.refresh()
		}
	} else if len(g.routes) > 0 {
		g.refresh()
	}
}

var (
	algorithms = [...]lb.Algorithm{table.Random: lb.Random, table.RoundRobin: lb.RoundRobin, table.LeastConn: lb.LeastConn, table.Source: lb.Source}
	policies   = [...]lb.Policy{table.ZoneBalanced: lb.Balanced, table.ZoneLocal: lb.Local, table.ZoneOff: lb.Off}
)

// refresh builds a picker over the best members, and passes it on to the routes.
func (g *group) refresh() {
	at, now := g.balancer.locality.Load(), g.balancer.now()
	ranks, anyOutlier := g.rankMembers(now)
	g.rank = slices.Min(ranks)
	g.findPeers()
	locals := 0
	for i := range g.members {
		if g.members[i].home() {
			locals++
		}
	}
	shifts := g.algorithm != table.Source && g.policy == table.ZoneBalanced && locals > 0 && locals < len(g.members)
	for i := range g.members {
		g.members[i].shifts.Store(shifts)
	}

	s := lb.Service[*Member]{Name: g.id.Name, Weight: 1, Policy: policies[g.policy], Endpoints: make([]lb.Endpoint[*Member], 0, len(g.members))}
	if shifter := g.service.shifter.Load(); shifts && shifter != nil {
		s.Advice = shifter.Advice()
	}
	var nextStep time.Duration
	if anyOutlier {
		nextStep = outlier.MaxSilence / 4
	}
	for i := range g.members {
		if m := &g.members[i]; ranks[i] == g.rank {
			withheld, step := m.withheld(now)
			if step > 0 && (nextStep == 0 || step < nextStep) {
				nextStep = step
			}
			s.Endpoints = append(s.Endpoints, lb.Endpoint[*Member]{Target: m, ID: m.Spec.ID, Zone: m.Spec.Zone, Weight: int(m.weight()), Withheld: withheld})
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

// rankMembers reads each member's health once, since it may change meanwhile.
func (g *group) rankMembers(now netio.Instant) (ranks []Rank, anyOutlier bool) {
	var up int32
	ranks = make([]Rank, len(g.members))
	for i := range g.members {
		m, r := &g.members[i], &g.members[i].server.record
		if r.Out() && g.service.learn().Expire(r, now) {
			m.announce(now, health.ErrOnTrial)
		}
		m.tier.Store(uint32(g.tierOf(m.Spec)))
		// An outlier stays in a picker by source, so that its own clients can try it.
		if ranks[i] = m.Rank(false); g.algorithm == table.Source {
			ranks[i] = m.healthRank(true)
		}
		if m.Outlier.Store(r.Out()); r.Out() {
			anyOutlier = true
		} else if m.State() < healthcheck.Ejected {
			up++
		}
	}
	g.up.Store(up)
	return ranks, anyOutlier
}

func (g *group) findPeers() {
	p := new(peers)
	var all, out float32
	for i := range g.members {
		if m := &g.members[i]; m.healthRank(g.algorithm == table.Source) <= g.rank {
			p.members, p.maxWeight = append(p.members, m), max(p.maxWeight, m.weight())
			if all += float32(m.weight()); m.Outlier.Load() {
				out += float32(m.weight())
			}
		}
	}
	if len(p.members) < 2 {
		p = nil
	} else {
		p.out = out / all
	}
	g.peers.Store(p)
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
