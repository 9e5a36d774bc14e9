package pick

import (
	"slices"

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
	seen := map[*health.Endpoint]bool{}
	for r := range b.Routes() {
		s, used := r.Snapshot(), false
		for m := range s.Members {
			if d.covers(m.Endpoint.Namespace, m.Spec) {
				seen[m.Endpoint], p.InFlight = true, p.InFlight+r.Load(m)
				used = used || s.Weighted(m) && m.Rank(false) <= s.Rank
			}
		}
		if used {
			p.LastResort++
		}
	}
	p.Endpoints = len(seen)
	return p
}
