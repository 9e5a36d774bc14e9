package pick

import "github.com/zonerouter/zonerouter/internal/prefetch"

// AddFootprint names what most exchanges read until they have a connection. It
// returns false while that is still growing, because likely members have no stats yet.
func (r *Route) AddFootprint(l *prefetch.List) (complete bool) {
	const maxLikely = 2
	s := r.Snapshot()
	l.Add(prefetch.Of(&r.snapshot), prefetch.Of(s))
	if len(s.parts) != 1 || s.picker == nil {
		return true
	}
	p := &s.parts[0]
	l.Add(prefetch.Of(s.picker).First(2), prefetch.Of(p.group).First(2), prefetch.Of(p.group.service), prefetch.Slice(p.stats).First(1))
	l.Add(prefetch.Of(p.group.service.outcomes.Load()).First(4), prefetch.Of(p.group.service.shifter.Load()).First(1))
	complete = true
	if len(p.group.members) > 4*maxLikely {
		return complete
	}
	for m, share := range s.picker.Shares {
		if share > 1./(maxLikely+1)+0.01 {
			stats := p.used(m)
			l.Add(prefetch.Of(m), prefetch.Of(m.server).First(1), prefetch.Of(stats), prefetch.Of(m.Endpoint).First(1))
			complete = complete && stats != nil
		}
	}
	return complete
}

// fetch asks for what an exchange reads of the member that it has chosen.
func (m *Member) fetch() {
	prefetch.Of(m.Endpoint).First(4).Fetch()
	prefetch.Of(&m.Spec.Zone).Fetch()
	prefetch.Of(m.server).Fetch()
}
