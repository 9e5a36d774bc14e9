package pick

import (
	"crypto/md5"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/lb"
)

// Route is one route's use of groups. It outlives the route's edits.
type Route struct {
	snapshot atomic.Pointer[Snapshot]
	// forks is nil unless the route is hot, and has rotations.
	forks    atomic.Pointer[forks]
	balancer *Balancer
	// cookieName is the MD5 from which the stock router names its cookie.
	cookieName [md5.Size]byte
	namespace  string
	// These are guarded by Balancer.mu.
	closed, borrowsHost bool
	leaving             []Leaving

	mu sync.Mutex // held to replace the snapshot, or to add stats
}

// Snapshot is all that an exchange needs to choose an endpoint. It is immutable.
type Snapshot struct {
	// picker is nil if no service has both weight and endpoints.
	picker *lb.Picker[*Member]
	// only is set when the picker has only one choice, and spares the walk through it.
	only       *Member
	onlyReason lb.Reason
	// Rank is that of the picker's members.
	Rank Rank
	// Probed says that the members get regular probes.
	BySource, Probed bool
	// rotates says that picking takes turns, and so writes.
	rotates bool
	// Limit is the route's limit of exchanges on each endpoint, or zero.
	Limit int32
	parts []part
	one   [1]part // beneath parts, where it fits
	// hashed indexes the route's hashed cookie values, once a client has sent one.
	hashed *atomic.Pointer[map[uint64]*Member]
}

type part struct {
	group   *group
	service *service // the group's
	weight  int
	// stats has a place for each of the service's slots, once the route has used any.
	stats []atomic.Pointer[Stats]
}

// Stats is what a route has sent to one endpoint. It outlives the edits of both.
type Stats struct {
	Counters record.Counters
	server   *server
	// cookie is the hashed value, in hexadecimal.
	cookie [16]byte
}

var noEndpoints = new(Snapshot)

// Init prepares a route without endpoints.
func (r *Route) Init(b *Balancer, id table.ID) {
	r.balancer, r.namespace, r.cookieName = b, id.Namespace, md5.Sum([]byte(" "+id.Namespace+":"+id.Name))
	r.snapshot.Store(noEndpoints)
}

// Snapshot returns the current one.
func (r *Route) Snapshot() *Snapshot { return r.snapshot.Load() }

// Update replaces the configuration. Endpoints that stay keep their health,
// connections and counters.
func (r *Route) Update(spec *table.Backend) {
	b := r.balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.closed {
		return
	}
	var weighted int
	for _, s := range spec.Services {
		if s.Weight > 0 {
			weighted += len(s.Endpoints)
		}
	}
	probed := weighted > 1 || spec.Check.Path != "" || spec.Check.Always
	var parts []part
	for i := range spec.Services {
		if s := &spec.Services[i]; len(s.Endpoints) > 0 {
			g := b.group(r, spec, s, probed)
			parts, g.routes = append(parts, part{group: g, service: g.service, weight: s.Weight}), append(g.routes, r)
		}
	}
	old := r.Snapshot()
	r.publish(func(next *Snapshot) {
		for i := range parts {
			if was := next.partOf(parts[i].group.service); was != nil {
				parts[i].stats = was.stats
			}
		}
		next.parts, next.hashed = append(next.one[:0], parts...), new(atomic.Pointer[map[uint64]*Member])
		next.rotates = spec.Algorithm == table.RoundRobin || spec.Algorithm == table.LeastConn
		next.BySource, next.Probed, next.Limit = spec.Algorithm == table.Source, probed, int32(min(spec.MaxPerEndpoint, math.MaxInt32))
	})
	r.noteLeaving(old)
	r.leave(old)
}

// Close lets go of the endpoints. An exchange that has already matched the route
// is still served.
func (r *Route) Close() {
	r.balancer.mu.Lock()
	defer r.balancer.mu.Unlock()
	if !r.closed {
		r.closed = true
		r.leave(r.Snapshot())
	}
}

func (r *Route) leave(old *Snapshot) {
	for _, p := range old.parts {
		g := p.group
		i, last := slices.Index(g.routes, r), len(g.routes)-1
		g.routes[i], g.routes[last] = g.routes[last], nil
		if g.routes = g.routes[:last]; last == 0 {
			g.close()
		}
	}
}

// publish edits a copy of the snapshot, and joins its groups' pickers. Balancer.mu is held.
func (r *Route) publish(edit func(*Snapshot)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.Snapshot().clone()
	edit(s)
	s.Rank, s.only = Unreachable, nil
	for _, p := range s.parts {
		if p.weight > 0 {
			s.Rank = min(s.Rank, p.group.rank)
		}
	}
	var pickers []*lb.Picker[*Member]
	var weights []int
	for _, p := range s.parts {
		if p.weight > 0 && p.group.rank == s.Rank {
			pickers, weights, s.only = append(pickers, p.group.picker), append(weights, p.weight), p.group.only
		}
	}
	if len(pickers) == 1 && !s.rotates {
		s.picker = pickers[0]
	} else {
		s.picker = lb.Join(pickers, weights, s.picker)
	}
	switch r.forks.Store(nil); {
	case s.picker == nil:
		s.Rank = Suspect // cookies still count, if their endpoints are in use
	case len(pickers) > 1:
		s.only = nil
	case s.only != nil:
		_, s.onlyReason = s.picker.Peek(0)
	}
	r.snapshot.Store(s)
}

// forks are the copies of a picker in which each shard takes its own turns.
type forks struct {
	of      *lb.Picker[*Member]
	pickers []atomic.Pointer[lb.Picker[*Member]]
}

// fork lets each shard allocate its own copy, so that no two lie side by side.
func (r *Route) fork(of *lb.Picker[*Member], shard percpu.Shard) *lb.Picker[*Member] {
	f := r.forks.Load()
	if f == nil || f.of != of {
		f = &forks{of, make([]atomic.Pointer[lb.Picker[*Member]], percpu.Shards)}
		r.forks.Store(f)
	}
	if f.pickers[shard].Load() == nil {
		f.pickers[shard].Store(of.Fork())
	}
	return f.pickers[shard].Load()
}

func (s *Snapshot) clone() *Snapshot {
	next := new(*s)
	next.parts = append(next.one[:0], s.parts...)
	return next
}

func (s *Snapshot) partOf(of *service) *part {
	for i := range s.parts {
		if p := &s.parts[i]; p.service == of {
			return p
		}
	}
	return nil
}

// Members yields every member, in the table's order.
func (s *Snapshot) Members(yield func(*Member) bool) {
	for _, p := range s.parts {
		for i := range p.group.members {
			if !yield(&p.group.members[i]) {
				return
			}
		}
	}
}

// Count returns how many members there are, and how many of them are up.
func (s *Snapshot) Count() (up, all int) {
	for _, p := range s.parts {
		up, all = up+int(p.group.up.Load()), all+len(p.group.members)
	}
	return up, all
}

// Current returns the member that stands for m now, or nil if m has left the route.
func (r *Route) Current(m *Member) *Member {
	if p := r.Snapshot().partOf(m.service); p != nil {
		return p.group.member(m.server)
	}
	return nil
}

// Weighted reports whether m's service takes requests that have no cookie.
func (s *Snapshot) Weighted(m *Member) bool {
	p := s.partOf(m.service)
	return p != nil && p.weight > 0
}

// Used returns the route's stats for m, or nil if it has sent it nothing.
func (r *Route) Used(m *Member) *Stats {
	if p := r.Snapshot().partOf(m.service); p != nil {
		return p.used(m)
	}
	return nil
}

func (p *part) used(m *Member) *Stats {
	if int(m.slot) < len(p.stats) {
		if stats := p.stats[m.slot].Load(); stats != nil && stats.server == m.server {
			return stats
		}
	}
	return nil
}

// Load returns the route's exchanges in flight on m.
func (r *Route) Load(m *Member) int {
	if stats := r.Used(m); stats != nil {
		return stats.inFlight()
	}
	return 0
}

func (s *Stats) inFlight() int {
	current, _ := s.Counters.Gauge.InFlight()
	return current
}

// Stats returns the route's stats for m, which it makes on first use.
func (r *Route) Stats(m *Member) *Stats {
	if stats := r.Used(m); stats != nil {
		return stats
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if stats := r.Used(m); stats != nil {
		return stats
	}
	stats, s, slot := r.newStats(m), r.Snapshot(), int(m.server.slot)
	p := s.partOf(m.service)
	if p == nil || m.server.gone.Load() { // its slot may be another's by now
		return stats
	}
	if old := p.stats; slot >= len(old) {
		s = s.clone()
		p = s.partOf(m.service)
		p.stats = make([]atomic.Pointer[Stats], max(len(m.group.bySlot), 2*len(old)))
		for i := range old {
			p.stats[i].Store(old[i].Load())
		}
	}
	p.stats[slot].Store(stats)
	r.snapshot.Store(s)
	return stats
}
