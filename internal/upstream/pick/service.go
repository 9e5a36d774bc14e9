package pick

import (
	"crypto/md5"
	"encoding/hex"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/upstream/outlier"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// A service is what outlives its groups, for as long as one overlaps the next.
type service struct {
	sharing pool.Sharing
	// outcomes is nil until there is one to learn from, and stale says that the
	// groups have yet to follow a change in it or of the shift.
	outcomes atomic.Pointer[outlier.Detector]
	shifter  atomic.Pointer[lb.Shifter] // nil until a response has been timed
	stale    atomic.Bool
	// These are guarded by Balancer.mu. A free slot of servers is nil.
	servers []*server
	groups  []*group
}

// A server is what outlives the members that stand for one endpoint ID.
type server struct {
	slot   int32 // in service.servers, and in each route's stats
	gone   atomic.Bool
	record outlier.Record
	// cookie is the MD5 of the ID, in hexadecimal.
	cookie [32]byte
	// joined is zero unless it has to warm up.
	joined netio.Instant
	id     string
	refs   int32 // guarded by Balancer.mu
}

// enterService gives a new group its service, and its members their servers.
func (b *Balancer) enterService(g *group, warmUp bool) {
	for i := 0; i < len(g.members) && g.service == nil; i++ {
		g.service = b.services[g.keyOf(g.members[i].Spec.ID)]
	}
	if g.service == nil {
		g.service = &service{sharing: pool.Sharing{Namespace: g.id.Namespace, Service: g.id.Name}}
	}
	s, free, now := g.service, 0, b.now()
	s.groups = append(s.groups, g)
	known := make(map[string]*server, len(s.servers))
	for _, v := range s.servers {
		if v != nil {
			known[v.id] = v
		}
	}
	g.bySlot = make([]int32, len(s.servers))
	for i := range g.members {
		m := &g.members[i]
		if m.server = known[m.Spec.ID]; m.server == nil {
			for free < len(s.servers) && s.servers[free] != nil {
				free++
			}
			if free == len(s.servers) {
				s.servers, g.bySlot = append(s.servers, nil), append(g.bySlot, 0)
			}
			m.server = &server{id: m.Spec.ID, slot: int32(free)}
			if warmUp {
				m.server.joined = now
			}
			sum := md5.Sum([]byte(m.Spec.ID))
			hex.Encode(m.server.cookie[:], sum[:])
			s.servers[free], known[m.Spec.ID], b.services[g.keyOf(m.Spec.ID)] = m.server, m.server, s
		}
		m.server.refs++
		m.service, m.zone, m.slot, m.single = s, m.Spec.Zone, m.server.slot, len(g.members) == 1
		g.bySlot[m.server.slot] = int32(i + 1)
	}
}

func (b *Balancer) leaveService(g *group) {
	s := g.service
	for i := range g.members {
		v := g.members[i].server
		if v.refs--; v.refs == 0 {
			v.gone.Store(true)
			if o := s.outcomes.Load(); o != nil {
				o.Retire(&v.record)
			}
			if s.servers[v.slot] = nil; b.services[g.keyOf(v.id)] == s {
				delete(b.services, g.keyOf(v.id))
			}
		}
	}
	s.groups = slices.DeleteFunc(s.groups, func(other *group) bool { return other == g })
}

var keySeed = maphash.MakeSeed()

func (g *group) keyOf(id string) uint64 {
	return maphash.Comparable(keySeed, [...]string{g.id.Namespace, g.id.Name, id})
}

// member returns the group's member for v, or nil.
func (g *group) member(v *server) *Member {
	if int(v.slot) < len(g.bySlot) {
		if i := g.bySlot[v.slot]; i > 0 && g.members[i-1].server == v {
			return &g.members[i-1]
		}
	}
	return nil
}
