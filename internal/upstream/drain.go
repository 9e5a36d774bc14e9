package upstream

import (
	"slices"

	"github.com/zonerouter/zonerouter/internal/table"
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
func (r *Registry) SetDrains(source DrainSource, d Drains) {
	r.mu.Lock()
	old := r.drains[source]
	r.drains[source] = d
	r.mu.Unlock()
	if slices.Equal(old.Zones, d.Zones) && slices.Equal(old.Pods, d.Pods) {
		return
	}
	for _, b := range r.allBackends() {
		b.relocate()
	}
}

// Drains returns what all sources ask for together.
func (r *Registry) Drains() Drains {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, b := r.drains[0], r.drains[1]
	return Drains{slices.Concat(a.Zones, b.Zones), slices.Concat(a.Pods, b.Pods)}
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
func (r *Registry) DrainProgress(d Drains) (p DrainProgress) {
	seen := map[*endpoint]bool{}
	for _, b := range r.allBackends() {
		v, used := b.view.Load(), false
		for i := range v.members {
			if m := &v.members[i]; d.covers(b.id.Namespace, m.spec) {
				seen[m.endpoint], p.InFlight = true, p.InFlight+m.Load()
				used = used || m.service.Weight > 0 && m.rank(false) <= v.rank
			}
		}
		if used {
			p.LastResort++
		}
	}
	p.Endpoints = len(seen)
	return p
}
