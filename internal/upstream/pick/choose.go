package pick

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// Traffic places an exchange among the others of its route. The zero value is always right.
type Traffic struct {
	Shard percpu.Shard
	// Alone says that no other is in flight, and Hot that each shard has many.
	Alone, Hot bool
}

// Choice is one exchange's way through a route's members. Route, Client and Now are set first.
type Choice struct {
	Route  *Route
	Client netip.Addr
	Now    netio.Instant
	Traffic
	// Snapshot is the one last consulted.
	Snapshot *Snapshot
	// Named is the member that the client's cookie names, if that is in use.
	Named *Member
	// Tried lists the members that failed or were outrun, in order.
	Tried  []*Member
	Reason lb.Reason
	// Bound says that the client is tied to the member, and waits for it.
	Bound bool
	// Steered says that the member was chosen to compare endpoints, not by the plan.
	Steered bool
}

// First returns the member that a new exchange should try, or nil if there is none.
// Prefer, which may be nil, comes before the cookie. With peek no rotation advances.
func (c *Choice) First(cookie string, prefer *Member, peek bool) *Member {
	s := c.Route.Snapshot()
	c.Snapshot, c.Named, c.Bound, c.Steered = s, nil, true, false
	if cookie != "" {
		if m := c.Route.named(s, cookie); m != nil && m.Rank(true) <= s.Rank {
			c.Named = m
		}
	}
	if prefer != nil && prefer.Rank(true) <= s.Rank {
		return prefer
	}
	if c.Named == nil && s.picker == nil {
		return nil
	}

	m := c.Named
	switch c.Bound = m != nil || s.BySource; {
	case m != nil:
	case s.only != nil:
		m, c.Reason = s.only, s.onlyReason
	case peek:
		m, c.Reason = c.picker().PeekBy(c.hash(), c.load)
	default:
		m, c.Reason = c.picker().PickBy(c.hash(), c.load)
	}
	if d := m.unsettled(); d != nil && !peek {
		if !c.Bound {
			if outlier := c.trial(d, m); outlier != nil {
				c.Steered = true
				return outlier
			}
		} else if c.Named == nil && m.server.record.Broken() && c.admitted(d, m) {
			return m
		}
		m = c.divert(d, m)
	}
	// The snapshot is about to be replaced, or a client's hash has led to an outlier.
	if m.Rank(c.Bound) > s.Rank {
		if other := c.Other(Unreachable); other != nil {
			return other
		}
	}
	return m
}

// picker returns the snapshot's, or its fork. While forks take the turns, its own stand still.
func (c *Choice) picker() *lb.Picker[*Member] {
	if c.Hot && c.Snapshot.rotates {
		return c.Route.fork(c.Snapshot.picker, c.Shard)
	}
	return c.Snapshot.picker
}

// load spares a quiet route the way to each member's stats.
func (c *Choice) load(m *Member) int {
	if c.Alone {
		return 0
	}
	return c.Route.Load(m)
}

func (c *Choice) hash() uint64 {
	if !c.Snapshot.BySource {
		return 0
	}
	return lb.Hash(c.Client)
}

// HasTried reports whether m is among Tried.
func (c *Choice) HasTried(m *Member) bool { return slices.ContainsFunc(c.Tried, m.Is) }

// Where returns a member in use that the exchange has not tried and accept holds for, or nil.
func (c *Choice) Where(accept func(*Member) bool) (m *Member) {
	if s := c.Snapshot; s.picker != nil {
		m, _ = c.picker().PickWhere(c.hash(), func(m *Member) bool {
			return m.Rank(s.BySource && len(c.Tried) == 0) <= s.Rank && !c.HasTried(m) && accept(m)
		})
	}
	return m
}

// Other returns the best member that the exchange has not tried, in a zone that
// it has not tried if there is one. It returns nil if all are worse than worst.
func (c *Choice) Other(worst Rank) *Member {
	s := c.Route.Snapshot()
	if c.Snapshot = s; s.picker == nil {
		return nil
	}
	sameZone := func(m *Member) bool {
		return m.Spec.Zone != "" && slices.ContainsFunc(c.Tried, func(t *Member) bool { return t.Spec.Zone == m.Spec.Zone })
	}
	sticky := s.BySource && len(c.Tried) == 0
	for _, anyZone := range [...]bool{false, true} {
		if m := c.Where(func(m *Member) bool { return m.Rank(sticky) <= worst && (anyZone || !sameZone(m)) }); m != nil {
			return m
		}
	}

	// The picker has only the best rank, and that is used up.
	var best *Member
	bestScore, equals := 2*int(worst)+1, 0
	for m := range s.Members {
		score := 2 * int(m.Rank(sticky))
		if sameZone(m) {
			score++
		}
		if score > bestScore || !s.Weighted(m) || c.HasTried(m) {
			continue
		}
		if equals++; score < bestScore {
			bestScore, equals = score, 1
		}
		if rand.N(equals) == 0 {
			best = m
		}
	}
	return best
}

// Shares returns the planned part of the requests without a cookie, for each member that has any.
func (s *Snapshot) Shares() map[*Member]float64 {
	if s.picker == nil {
		return nil
	}
	return maps.Collect(s.picker.Shares)
}
