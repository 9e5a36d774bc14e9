package pick

import (
	"slices"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
)

// Drains names what gets no new request while anything else is usable.
type Drains struct {
	Zones []string
	Pods  []Pod
}

// Pod names a pod.
type Pod struct{ Namespace, Name string }

// DrainSource says who asks for a drain.
type DrainSource uint8

// The sources of drains.
const (
	DrainedBySettings DrainSource = iota
	DrainedByCluster
)

func (d Drains) covers(namespace string, e *table.Endpoint) bool {
	return e.Zone != "" && slices.Contains(d.Zones, e.Zone) || e.Pod != "" && slices.Contains(d.Pods, Pod{namespace, e.Pod})
}

// SetDrains replaces what one source asks for, and keeps d's slices. Once it
// returns, new requests avoid all that any source names.
func (b *Balancer) SetDrains(source DrainSource, d Drains) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.drains[source]
	if b.drains[source] = d; slices.Equal(old.Zones, d.Zones) && slices.Equal(old.Pods, d.Pods) {
		return
	}
	for g := range b.allGroups {
		for i := range g.members {
			if m := &g.members[i]; Rank(m.tier.Load()) != g.tierOf(m.Spec) {
				g.refresh()
				break
			}
		}
	}
}

// Drains returns what all sources ask for together.
func (b *Balancer) Drains() Drains {
	b.mu.Lock()
	defer b.mu.Unlock()
	d := &b.drains
	return Drains{slices.Concat(d[0].Zones, d[1].Zones), slices.Concat(d[0].Pods, d[1].Pods)}
}

// DrainProgress is how far this router has come in leaving some endpoints alone.
type DrainProgress struct {
	// Endpoints counts those that the drain covers. Zero may mean a misspelt name.
	Endpoints int
	// InFlight counts their requests, tunnels and relayed connections.
	InFlight int
	// LastResort counts the routes that still send them new requests, for want
	// of any other usable endpoint.
	LastResort int
}

// DrainProgress reports on the endpoints that d covers, whether or not it is in force.
func (b *Balancer) DrainProgress(d Drains) (p DrainProgress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen, routes := map[*health.Endpoint]bool{}, map[*Route]bool{}
	for g := range b.allGroups {
		var covered []*Member
		best := Unreachable + 1
		for i := range g.members {
			if m := &g.members[i]; d.covers(g.id.Namespace, m.Spec) {
				covered, seen[m.Endpoint], best = append(covered, m), true, min(best, m.Rank(false))
			}
		}
		for _, r := range g.routes {
			s := r.Snapshot()
			own := s.partOf(g.service)
			routes[r] = routes[r] || own.weight > 0 && best <= s.Rank
			for i := 0; i < len(covered) && own.stats != nil; i++ {
				p.InFlight += r.Load(covered[i])
			}
		}
	}
	for r, lastResort := range routes {
		if lastResort {
			p.LastResort++
		}
		for _, l := range r.leaving {
			if d.covers(l.namespace, &l.Endpoint) {
				p.InFlight += l.stats.inFlight()
			}
		}
	}
	p.Endpoints = len(seen)
	return p
}

// Leaving is an endpoint that has left a route while exchanges were in flight on it.
type Leaving struct {
	Endpoint           table.Endpoint
	namespace, Service string
	stats              *Stats
}

// Counters is live.
func (l *Leaving) Counters() *record.Counters { return &l.stats.Counters }

// Leaving returns those on which exchanges are still in flight.
func (r *Route) Leaving() []Leaving {
	r.balancer.mu.Lock()
	defer r.balancer.mu.Unlock()
	r.forgetLeft()
	return slices.Clone(r.leaving)
}

func (r *Route) forgetLeft() {
	r.leaving = slices.DeleteFunc(r.leaving, func(l Leaving) bool {
		returned := func(p part) bool { return p.group.member(l.stats.server) != nil }
		return l.stats.inFlight() == 0 || slices.ContainsFunc(r.Snapshot().parts, returned)
	})
}

// noteLeaving follows the step from old to the current snapshot. Balancer.mu is held.
func (r *Route) noteLeaving(old *Snapshot) {
	r.forgetLeft()
	for i := range old.parts {
		was := &old.parts[i]
		var next *group
		if p := r.Snapshot().partOf(was.group.service); p != nil {
			next = p.group
		}
		if was.stats == nil || next == was.group {
			continue
		}
		for _, m := range was.group.droppedBy(next) {
			if stats := was.used(m); stats != nil && stats.inFlight() > 0 {
				r.leaving = append(r.leaving, Leaving{*m.Spec, m.group.id.Namespace, m.Service(), stats})
			}
		}
	}
}

// A step leads from one group to another, which lacks some of its members.
type step struct {
	to      *group
	dropped []*Member
}

// droppedBy returns the members that next, which may be nil, lacks.
func (g *group) droppedBy(next *group) []*Member {
	if g.step == nil || g.step.to != next {
		g.step = &step{to: next}
		for i := range g.members {
			if m := &g.members[i]; next == nil || next.member(m.server) == nil {
				g.step.dropped = append(g.step.dropped, m)
			}
		}
	}
	return g.step.dropped
}
