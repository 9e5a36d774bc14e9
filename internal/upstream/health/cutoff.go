package health

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	cutOffWindow = 10 * time.Second
	cutOffCache  = 250 * time.Millisecond
)

type cutOff struct {
	unreachable atomic.Int32
	// lastLoss is the Instant at which an endpoint last became unreachable.
	lastLoss atomic.Int64

	mu      sync.Mutex
	verdict bool
	until   netio.Instant
}

func (c *cutOff) lost(now netio.Instant) {
	c.unreachable.Add(1)
	c.lastLoss.Store(int64(now))
}

// CutOff reports whether the fault seems to lie with this router's own network.
// Each namespace has one vote, which is yes if most of its endpoints that have been
// tried lately are unreachable. It takes a majority, two votes where there are two
// namespaces, and endpoints of more than one service and more than one node.
func (t *Tracker) CutOff() bool {
	c := &t.cutOff
	if c.unreachable.Load() < 2 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := netio.Now(); now >= c.until {
		// Unreachable endpoints are probed for ever, and healthy ones perhaps
		// never. Counting back from the last loss, and not from now, keeps a
		// quiet router from drifting into a verdict.
		c.verdict, c.until = t.mostlyUnreachable(netio.Instant(c.lastLoss.Load()).Add(-cutOffWindow)), now.Add(cutOffCache)
	}
	return c.verdict
}

func (t *Tracker) mostlyUnreachable(since netio.Instant) bool {
	type ballot struct {
		lost, others int
		untried      *Endpoint
	}
	ballots, services, nodes := map[string]ballot{}, map[[2]string]bool{}, map[string]bool{}
	for _, e := range t.Endpoints() {
		b := ballots[e.Namespace]
		switch ref, _ := e.Describe(); {
		case ref == nil || e.Idled:
			continue
		case e.State() == healthcheck.Unreachable:
			b.lost++
			services[[2]string{e.Namespace, ref.group.Service()}] = true
			nodes[cmp.Or(ref.Spec.Node, e.Addr.Addr().String())] = true
		case e.triedSince(since):
			b.others++
		default:
			b.untried = e
		}
		ballots[e.Namespace] = b
	}
	// Quiet namespaces would leave the vote to a few, so some are asked.
	const maxAsked = 16
	var yes, no, asked int
	for _, b := range ballots {
		switch {
		case b.lost > b.others:
			yes++
		case b.others > 0:
			no++
		case asked < maxAsked:
			asked++
			b.untried.probeWithin(0)
		}
	}
	return yes > no && yes >= min(len(ballots), 2) && len(services) > 1 && len(nodes) > 1
}

func (e *Endpoint) triedSince(since netio.Instant) bool {
	_, _, usedAt := e.Pool.Usage()
	e.mu.Lock()
	defer e.mu.Unlock()
	at := max(usedAt, e.triedAt)
	return at != 0 && at >= since
}
