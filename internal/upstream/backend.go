package upstream

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/prefetch"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// Backend is the live state of one route's endpoints.
type Backend struct {
	view     atomic.Pointer[view]
	registry *Registry
	id       table.ID
	isHTTP   bool
	queue    queue
	replays  replayBudget

	mu     sync.Mutex // held to publish a view
	closed bool
	ramp   *time.Timer
}

// A view is all that an exchange needs to choose an endpoint. It is immutable.
type view struct {
	// picker has the members that were of this rank, the best at the time.
	// It is nil if no service has both weight and endpoints.
	picker *lb.Picker[*member]
	// sole is set when the picker has only one choice, and spares the walk through it.
	sole       *member
	soleReason lb.Reason
	rank       rank
	roster
}

// A roster is the part of a view that does not depend on health.
type roster struct {
	bySource bool
	// probed says that the members get regular probes.
	probed   bool
	limit    int
	members  []member
	byCookie map[string]*member
	spec     *table.Backend
	at       *lb.Locality
}

var noEndpoints = &view{roster: roster{spec: &table.Backend{}, at: &lb.Locality{}}}

// NewBackend returns a backend without endpoints.
func (r *Registry) NewBackend(id table.ID, termination table.Termination) *Backend {
	b := &Backend{registry: r, id: id, isHTTP: termination.IsHTTP()}
	b.view.Store(noEndpoints)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backends[b] = struct{}{}
	return b
}

// Update replaces the configuration. Endpoints that stay keep their health,
// connections and counters.
func (b *Backend) Update(spec *table.Backend) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.publish(b.enrol(spec))
	}
}

// AppendFootprint names what an exchange reads until it has a connection. A
// change of health outdates some of that, which costs only speed.
func (b *Backend) AppendFootprint(hints []prefetch.Hint) []prefetch.Hint {
	v := b.view.Load()
	hints = append(hints, prefetch.Of(&b.view), prefetch.Of(v), prefetch.Slice(v.members))
	if v.sole == nil {
		return append(hints, prefetch.Of(v.picker))
	}
	chosen := v.sole.footprint()
	return append(hints, chosen[:]...)
}

// Close lets go of the endpoints. An exchange that has already matched the route
// is still served, on a connection of its own.
func (b *Backend) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.closed = true
	r := b.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range b.view.Load().members {
		r.detach(m.seat.use)
	}
	delete(r.backends, b)
}

// relocate follows a change of the router's locality.
func (b *Backend) relocate() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.publish(b.enrol(b.view.Load().spec))
	}
}

// refresh follows a change of health or advice, or a step of a ramp.
func (b *Backend) refresh() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.publish(b.view.Load().roster)
	}
}

// enrol makes the members of spec, and lets go of the endpoints that it lacks.
func (b *Backend) enrol(spec *table.Backend) roster {
	type seatKey struct{ service, id string }
	r, old := b.registry, &b.view.Load().roster
	seats, shifters := make(map[seatKey]*seat, len(old.members)), map[string]*lb.Shifter{}
	for i := range old.members {
		m := &old.members[i]
		seats[seatKey{m.service.Name, m.spec.ID}], shifters[m.service.Name] = m.seat, m.shifter
	}
	var joined netio.Instant
	if len(old.members) > 0 {
		joined = netio.Now()
	}

	next := roster{spec: spec, at: r.locality.Load(), bySource: spec.Algorithm == table.Source, limit: spec.MaxPerEndpoint}
	drains := r.Drains()
	var total, weighted int
	for _, s := range spec.Services {
		if total += len(s.Endpoints); s.Weight > 0 {
			weighted += len(s.Endpoints)
		}
	}
	next.probed = weighted > 1 || spec.Check.Path != "" || spec.Check.Always
	next.members = make([]member, 0, total)
	for i := range spec.Services {
		s := &spec.Services[i]
		var shifter *lb.Shifter
		if next.canShift(s) {
			shifter = cmp.Or(shifters[s.Name], new(lb.Shifter))
		}
		for j := range s.Endpoints {
			e, key := &s.Endpoints[j], seatKey{s.Name, s.Endpoints[j].ID}
			taken := seats[key]
			delete(seats, key)
			if taken == nil {
				taken = &seat{backend: b, joined: joined}
				if b.isHTTP {
					taken.cookies.set(b.id, e)
				}
			}
			tier := tierOf(e)
			if e.Drained || drains.covers(b.id.Namespace, e) {
				tier = rankDrained
			}
			next.members = append(next.members, member{
				seat: taken, shifter: shifter, spec: e, service: s, tier: tier, place: placeOf(e.Zone, next.at.Zone),
			})
		}
	}
	if b.isHTTP {
		next.byCookie = indexCookies(next.members)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range next.members {
		b.attach(&next.members[i], &next)
	}
	for i := range old.members {
		if m := &old.members[i]; m.seat.member.CompareAndSwap(m, nil) { // no successor took the seat
			r.detach(m.seat.use)
		}
	}
	return next
}

func (b *Backend) attach(m *member, to *roster) {
	trust := cmp.Or(m.spec.Trust, m.service.Trust)
	check := to.spec.Check
	check.Interval = max(cmp.Or(check.Interval, defaultInterval), minInterval)
	if !to.probed || m.service.Idled {
		check.Interval = 0
	}
	b.registry.attach(m, endpointKey{
		namespace: cmp.Or(m.service.Namespace, b.id.Namespace), pod: m.spec.Pod, addr: m.spec.Addr, trustKey: keyOf(trust),
		h2c: m.spec.H2C, idled: m.service.Idled, sendProxy: to.spec.SendProxy,
	}, trust, check)
}

func (r *roster) canShift(s *table.Service) bool {
	local := func(e table.Endpoint) bool { return e.Zone == r.at.Zone }
	remote := func(e table.Endpoint) bool { return !local(e) }
	return r.at.Zone != "" && !r.bySource && s.ZonePolicy == table.ZoneBalanced &&
		slices.ContainsFunc(s.Endpoints, local) && slices.ContainsFunc(s.Endpoints, remote)
}

var (
	algorithms = [...]lb.Algorithm{table.Random: lb.Random, table.RoundRobin: lb.RoundRobin, table.LeastConn: lb.LeastConn, table.Source: lb.Source}
	policies   = [...]lb.Policy{table.ZoneBalanced: lb.Balanced, table.ZoneLocal: lb.Local, table.ZoneOff: lb.Off}
)

// publish builds a picker over the best members that the roster has now.
func (b *Backend) publish(from roster) {
	const minRampStep = 50 * time.Millisecond
	v := &view{roster: from, rank: rankUnreachable}
	// Health may change meanwhile, so it is read once.
	ranks := make([]rank, len(v.members))
	for i := range v.members {
		m := &v.members[i]
		if ranks[i] = m.rank(v.bySource); m.service.Weight > 0 {
			v.rank = min(v.rank, ranks[i])
		}
	}

	var services []lb.Service[*member]
	var current *table.Service
	var nextStep time.Duration
	now := netio.Now()
	for i := range v.members {
		m := &v.members[i]
		if ranks[i] != v.rank {
			continue
		}
		if m.service != current {
			current = m.service
			services = append(services, m.emptyService())
		}
		withheld, step := m.withheld(now, v.spec.SlowStart)
		if step > 0 && (nextStep == 0 || step < nextStep) {
			nextStep = step
		}
		s := &services[len(services)-1]
		s.Endpoints = append(s.Endpoints, lb.Endpoint[*member]{Target: m, ID: m.spec.ID, Zone: m.spec.Zone, Withheld: withheld})
	}
	if v.picker = lb.New(algorithms[v.spec.Algorithm], *v.at, services, b.view.Load().picker); v.picker == nil {
		v.rank = rankSuspect // cookies still count, if their endpoints are in use
	}
	if v.picker != nil && len(services) == 1 && len(services[0].Endpoints) == 1 {
		v.sole, v.soleReason = v.picker.Peek(0)
	}
	b.view.Store(v)

	if b.ramp != nil {
		b.ramp.Stop()
	}
	if b.ramp = nil; nextStep > 0 {
		b.ramp = time.AfterFunc(max(nextStep, minRampStep), func() { b.registry.keeper.refreshSoon(b) })
	}
}

func (m *member) emptyService() lb.Service[*member] {
	s := lb.Service[*member]{
		Name: m.service.Name, Weight: m.service.Weight, Policy: policies[m.service.ZonePolicy],
		Endpoints: make([]lb.Endpoint[*member], 0, len(m.service.Endpoints)),
	}
	if m.shifter != nil {
		s.Advice = m.shifter.Advice()
	}
	return s
}
