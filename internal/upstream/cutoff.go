package upstream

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
func (r *Registry) CutOff() bool {
	c := &r.cutOff
	if c.unreachable.Load() < 2 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := netio.Now(); now >= c.until {
		// Unreachable endpoints are probed for ever, and healthy ones perhaps
		// never. Counting back from the last loss, and not from now, keeps a
		// quiet router from drifting into a verdict.
		c.verdict, c.until = r.mostlyUnreachable(netio.Instant(c.lastLoss.Load()).Add(-cutOffWindow)), now.Add(cutOffCache)
	}
	return c.verdict
}

func (r *Registry) mostlyUnreachable(since netio.Instant) bool {
	var lost, others int
	services, nodes := map[[2]string]bool{}, map[string]bool{}
	for _, e := range r.allEndpoints() {
		if e.health.load() != healthcheck.Unreachable {
			e.mu.Lock()
			if e.used || e.triedAt != 0 && e.triedAt >= since {
				others++
			}
			e.mu.Unlock()
		} else if m := e.anyMember(); m != nil {
			lost++
			services[[2]string{e.namespace, m.service.Name}] = true
			nodes[cmp.Or(m.spec.Node, e.addr.Addr().String())] = true
		}
	}
	return lost > others && len(services) > 1 && len(nodes) > 1
}
