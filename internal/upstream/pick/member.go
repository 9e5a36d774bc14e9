package pick

import (
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Member is an endpoint as one group has it.
type Member struct {
	server *server
	group  *group
	tier   atomic.Uint32 // its Rank while it is healthy
	health.Ref
}

// Rank orders members. Only those of the best rank that a route has get traffic.
type Rank uint8

// The ranks, from best to worst.
const (
	Primary Rank = iota
	Backup
	Terminating
	Drained
	Suspect
	Down
	// Unreachable is dialled so briefly that no client waits on it, in case the
	// verdict is wrong or out of date.
	Unreachable
)

func (g *group) tierOf(e *table.Endpoint) Rank {
	switch drains := &g.balancer.drains; {
	case e.Drained || drains[0].covers(g.id.Namespace, e) || drains[1].covers(g.id.Namespace, e):
		return Drained
	case e.Terminating:
		return Terminating
	case e.Backup:
		return Backup
	}
	return Primary
}

// Rank is the member's standing now. A sticky client, which a cookie or its
// address ties to the endpoint, does not move on mere suspicion.
func (m *Member) Rank(sticky bool) Rank {
	switch state := m.State(); {
	case state == healthcheck.Up || sticky && state <= healthcheck.Busy:
		return Rank(m.tier.Load())
	case state <= healthcheck.Busy:
		return Suspect
	case state == healthcheck.Unreachable:
		return Unreachable
	}
	return Down
}

// Load implements [lb.Target]. Load belongs to a route: see [Route.Load].
func (*Member) Load() int { return 0 }

// Service returns the name of the member's service.
func (m *Member) Service() string { return m.group.id.Name }

// Is reports whether both stand for one endpoint, in whichever versions of its service.
func (m *Member) Is(other *Member) bool { return other != nil && m.server == other.server }

// Observe tells the comparison of zones of one response or failure.
func (m *Member) Observe(now netio.Instant, latency time.Duration, failed bool) {
	g := m.group
	if g.shifts.Load() && g.service.shifter.Observe(time.Duration(now), m.Spec.Zone == g.balancer.locality.Load().Zone, latency, failed) {
		g.balancer.tracker.RefreshSoon(g)
	}
}

const (
	recoveryRamp = 10 * time.Second
	rampSteps    = 10
)

// withheld returns the part of its share that a new or recovered member does
// not get yet, and the length of its ramp's steps. Both are zero after the ramp.
func (m *Member) withheld(now netio.Instant) (part float64, step time.Duration) {
	ramp := func(start netio.Instant, length time.Duration) {
		elapsed := max(now.Sub(start), 0)
		if start == 0 || elapsed >= length {
			return
		}
		if left := float64(rampSteps-1-elapsed*rampSteps/length) / rampSteps; left > part {
			part, step = left, length/rampSteps
		}
	}
	ramp(m.server.joined, m.group.slowStart)
	ramp(m.Recovered(), recoveryRamp)
	return part, step
}
