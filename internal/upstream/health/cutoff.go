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

// CutOff reports whether the fault seems to lie with this router's own network:
// most endpoints that it has tried lately are unreachable, and they belong to
// more than one service and more than one node.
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
	var lost, others int
	services, nodes := map[[2]string]bool{}, map[string]bool{}
	for _, e := range t.Endpoints() {
		if e.own.load() != healthcheck.Unreachable {
			_, _, usedAt := e.Pool.Usage()
			e.mu.Lock()
			if at := max(usedAt, e.triedAt); at != 0 && at >= since {
				others++
			}
			e.mu.Unlock()
		} else if ref, _ := e.Describe(); ref != nil {
			lost++
			services[[2]string{e.Namespace, ref.group.Service()}] = true
			nodes[cmp.Or(ref.Spec.Node, e.Addr.Addr().String())] = true
		}
	}
	return lost > others && len(services) > 1 && len(nodes) > 1
}
