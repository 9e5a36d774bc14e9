package pick

import (
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/outlier"
)

func TestAResponseCountsForTheZoneThatWonTheDial(t *testing.T) {
	w := newWorld(1, "abc", table.Random, table.ZoneBalanced, 1)
	g := w.route.Snapshot().parts[0].group
	home, away := &g.members[0], &g.members[1]
	for range 300 {
		w.now = w.now.Add(10 * time.Millisecond)
		away.Timed(w.now, time.Millisecond, 1)
		var s Sample
		s.Begin(&Choice{Route: &w.route}, home, w.now)
		s.Drop()
		s.Timed(away, w.now, outlier.Quick-1, 1)
	}
	if advice := g.service.shifter.Load().Advice(); advice.Shift > 0 {
		t.Errorf("the local zone has answered nothing, and counts as slow: %+v", advice)
	}
}
