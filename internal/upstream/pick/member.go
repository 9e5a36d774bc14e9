package pick

import (
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Member is an endpoint as one group has it.
type Member struct {
	server *server
	group  *group
	// These repeat what every request reads of the two above and of Spec, to spare it their
	// cache misses. Shifts says that traffic could shift between the service's zones.
	service *service
	zone    string
	slot    int32
	single  bool
	shifts  atomic.Bool

	tier atomic.Uint32 // its Rank while it is healthy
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
	// Failing is an outlier among its service's endpoints.
	Failing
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
// address ties to the endpoint, does not move on mere suspicion, nor for
// failures unless nearly everything fails.
func (m *Member) Rank(sticky bool) Rank {
	rank := m.healthRank(sticky)
	if r := &m.server.record; r.Out() && (!sticky || r.Broken()) {
		return max(rank, Failing)
	}
	return rank
}

// healthRank leaves outcomes aside.
func (m *Member) healthRank(sticky bool) Rank {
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
func (m *Member) Service() string { return m.service.sharing.Service }

// Zone is that of Spec.
func (m *Member) Zone() string { return m.zone }

// Is reports whether both stand for one endpoint, in whichever versions of its service.
func (m *Member) Is(other *Member) bool { return other != nil && m.server == other.server }

// Sharing says whether clients may share the connections of m's service.
func (m *Member) Sharing() *pool.Sharing { return &m.service.sharing }

// Drained reports whether the member is drained, by whichever source.
func (m *Member) Drained() bool { return Rank(m.tier.Load()) == Drained }

// Status adds the verdict of outcomes to that of probes and connects.
func (m *Member) Status(now netio.Instant) health.Status {
	s := m.Ref.Status(now)
	if r := &m.server.record; r.Out() && s.State < healthcheck.Ejected {
		s.State, s.Cause = healthcheck.Ejected, m.service.learn().Cause(r)
	}
	return s
}

func (m *Member) weight() uint16 { return min(max(m.Spec.Weight, 1), 256) }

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
	if o := m.service.outcomes.Load(); o != nil {
		if at := o.Returned(&m.server.record); at != 0 {
			ramp(at.Add(-recoveryRamp/3), recoveryRamp) // its probation has warmed it up
		}
	}
	return part, step
}
