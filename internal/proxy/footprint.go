package proxy

import (
	"math/rand/v2"

	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/prefetch"
)

// footprint is what a request for a rule goes on to read. Only a rule that is
// in regular use has one.
type footprint struct {
	// of names the snapshot of the rule's backend that the hints were taken from.
	of prefetch.Hint
	// complete is false while more hints are to be expected.
	complete bool
	hints prefetch.List
	room  [27]prefetch.Hint
}

// fetch asks for a rule's footprint.
func (r *rule) fetch() {
	if f := r.footprint.Load(); f != nil {
		f.hints.Fetch()
	}
}

// learn takes a rule's footprint anew, if it has none or its backend has changed.
func (r *rule) learn() {
	t := &r.first
	if t.backend == nil {
		return
	}
	const retryOneIn = 8
	snapshot, old := prefetch.Of(t.backend.Snapshot()), r.footprint.Load()
	current := old != nil && old.of == snapshot
	if current && (old.complete || rand.N(retryOneIn) != 0) {
		return
	}
	var room [len(footprint{}.room)]prefetch.Hint
	l := prefetch.List(room[:0])
	l.Add(prefetch.Of(r.Rule), prefetch.Of(r.route).First(1), prefetch.Of(r.route.Route).First(1), prefetch.Of(&r.route.counters), prefetch.Slice(t.Requests), prefetch.Slice(t.Responses))
	complete := t.backend.AddFootprint(&l)
	for _, step := range t.Responses {
		if c, ok := step.(*sticky.Cookie); ok {
			l.Add(prefetch.Of(c), prefetch.String(c.Name), prefetch.String(c.Attributes))
		}
	}
	if current && len(l) == len(old.hints) && !complete {
		return
	}
	f := &footprint{of: snapshot, complete: complete}
	f.hints = append(f.room[:0], l...)
	r.footprint.Store(f)
}
