package proxy

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
)

// route is one version of a route, with the live state that all versions share.
type route struct {
	*table.Route
	*kept
	backends []*upstream.Backend
	specs    []*table.Backend // of the backends; guarded by routes.mu
	rules    []rule
}

// kept is what outlives a route's edits.
type kept struct {
	counters record.Counters
	filters  filter.State
}

// rule is a rule of a route, ready to be run.
type rule struct {
	*table.Rule
	route *route
	// These repeat what every request reads of the two above, to spare it their cache misses.
	owner         *table.Route
	counters      *record.Counters
	serverTimeout time.Duration
	serves        table.Stage
	normalised    bool
	// plain says that the index alone decides whether it matches.
	plain bool

	// first is the only target, unless there are others.
	first  target
	others *[]target
	// guards is nil for a rule without any.
	guards *filter.Chain
}

// target has no backend if its rule has no targets.
type target struct {
	filter.Chain
	backend *upstream.Backend
	upTo    int // the sum of its weight and of those before it
}

// pick chooses a target by weight.
func (r *rule) pick() *target {
	if r.others == nil {
		return &r.first
	}
	others := *r.others
	lot := rand.IntN(max(1, others[len(others)-1].upTo))
	if i := slices.IndexFunc(others, func(t target) bool { return lot < t.upTo }); i >= 0 && lot >= r.first.upTo {
		return &others[i]
	}
	return &r.first
}

// routes is the routing table. Requests read their listener's scope, and nothing else.
type routes struct {
	// own is the scope of the HTTP and HTTPS ports.
	own *scope

	mu     sync.Mutex
	byID   map[table.ID]*route
	scopes map[string]*scope
	// listening holds the listeners that routes ask for, by address.
	listening map[string]*table.Listener
}

// Apply puts changes into effect. Its cost follows the rules that they touch.
// The only errors are those of Config.Listen, and the rest applies regardless.
func (s *Server) Apply(changes []table.Change) error {
	t := &s.routes
	t.mu.Lock()
	defer t.mu.Unlock()
	var retired []*upstream.Backend
	touched, listeners := map[string]*scope{}, false
	scopeOf := func(name string) *scope {
		if t.scopes[name] == nil {
			t.scopes[name] = new(scope)
		}
		touched[name] = t.scopes[name]
		return touched[name]
	}
	// enter adds a route's entries, or with -1 takes them away.
	enter := func(r *route, delta int) {
		for i := range r.rules {
			scopeOf(r.rules[i].Scope).editRule(&r.rules[i], delta)
		}
		for i := range r.Certificates {
			scopeOf(r.Certificates[i].Scope).editCertificate(&r.Certificates[i], delta)
		}
		for i := range r.Sites {
			scopeOf(r.Sites[i].Scope).editSite(&r.Sites[i], scopeOf(r.Sites[i].Inner), delta)
		}
		for i := range r.Listeners {
			l := &r.Listeners[i]
			if scopeOf(l.Scope).entries, listeners = scopeOf(l.Scope).entries+delta, true; delta > 0 {
				t.listening[l.Address] = l
			} else if t.listening[l.Address] == l {
				delete(t.listening, l.Address)
			}
		}
	}
	for _, change := range changes {
		old, next := t.byID[change.ID], t.byID[change.ID]
		if old == nil || old.Route != change.Route {
			if next = s.nextVersion(old, change); old != nil {
				delete(t.byID, change.ID)
				enter(old, -1)
				for _, backend := range old.backends {
					if next == nil || !slices.Contains(next.backends, backend) {
						retired = append(retired, backend)
					}
				}
			}
			if next != nil {
				t.byID[change.ID] = next
				enter(next, +1)
			}
		}
		for i, spec := range change.Backends {
			next.backends[i].Update(spec)
			next.specs = change.Backends
		}
	}
	for name, scope := range touched {
		if scope.publish(); scope.entries == 0 && scope != t.own {
			delete(t.scopes, name)
		}
	}
	for _, backend := range retired {
		backend.Close()
	}
	if !listeners {
		return nil
	}
	return s.syncListeners()
}

// inherit takes over the backends that still lead to the same service, with their
// counts and queues. No other may change under the old rules, which are still in use.
func (r *route) inherit(old *route, specs []*table.Backend) {
	same := func(a, b *table.Backend, pods bool) bool {
		if len(a.Services) == 0 || len(b.Services) == 0 {
			return false
		}
		x, y := &a.Services[0], &b.Services[0]
		return x.Namespace == y.Namespace && x.Name == y.Name && (!pods || len(x.Endpoints) > 0 && len(y.Endpoints) > 0 && &x.Endpoints[0] == &y.Endpoints[0])
	}
	taken := make([]bool, len(old.specs))
	for i, spec := range specs {
		for j, was := range old.specs {
			if !taken[j] && same(was, spec, len(specs) > 1 || len(old.specs) > 1) {
				r.backends[i], taken[j] = old.backends[j], true
				break
			}
		}
	}
}

func (s *Server) nextVersion(old *route, change table.Change) *route {
	if change.Route == nil {
		return nil
	}
	r := &route{Route: change.Route, backends: make([]*upstream.Backend, len(change.Backends)), rules: make([]rule, len(change.Route.Rules))}
	if old != nil && old.Termination == r.Termination {
		r.kept = old.kept
		r.inherit(old, change.Backends)
	} else {
		r.kept = new(kept)
	}
	for i := range r.backends {
		if r.backends[i] == nil {
			r.backends[i] = s.config.Registry.NewBackend(r.ID)
		}
	}
	r.filters.Owner, r.filters.Env, r.filters.Send = r.ID, &s.config.Env, r.send
	for i := range r.rules {
		r.rules[i] = s.newRule(r, &r.Rules[i])
	}
	return r
}

func (s *Server) newRule(r *route, spec *table.Rule) rule {
	wanted := func(p filter.Phase) bool { return p == filter.Admit || spec.Serves&table.Relay == 0 }
	built := rule{
		Rule: spec, route: r, owner: r.Route, counters: &r.counters, serverTimeout: spec.ServerTimeout, serves: spec.Serves,
		plain: spec.PathKind == table.PathSegments && len(spec.Conditions) == 0 && !spec.Fallback, normalised: spec.Normalised,
	}
	if guards := filter.NewChain(&r.filters, isGuard, spec.Filters); len(guards.Requests) > 0 {
		built.guards = &guards
	}
	if len(spec.Targets) == 0 {
		built.first.Chain = filter.NewChain(&r.filters, wanted, spec.Filters)
	}
	var targets []target
	weight := 0
	for _, to := range spec.Targets {
		weight += to.Weight
		targets = append(targets, target{filter.NewChain(&r.filters, wanted, s.config.Filters, spec.Filters, to.Filters), r.backends[to.Backend], weight})
	}
	if len(targets) > 0 {
		built.first = targets[0]
	}
	if len(targets) > 1 {
		built.others = new(targets[1:])
	}
	return built
}

func (t *routes) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.byID {
		for _, backend := range r.backends {
			backend.Close()
		}
	}
	clear(t.byID)
	t.own.indexes.Store(nil)
}

// LiveRoute is a route in service, with its live state.
type LiveRoute struct {
	*table.Route
	Backends []*upstream.Backend
	Counters *record.Counters
}

func (r *route) live() LiveRoute { return LiveRoute{r.Route, r.backends, &r.counters} }

// AppendEndpoints appends those of all its backends.
func (r LiveRoute) AppendEndpoints(all []upstream.EndpointStatus) []upstream.EndpointStatus {
	for _, backend := range r.Backends {
		all = backend.AppendEndpoints(all)
	}
	return all
}

// Routes returns the routes in service, in no order.
func (s *Server) Routes() []LiveRoute {
	s.routes.mu.Lock()
	defer s.routes.mu.Unlock()
	all := make([]LiveRoute, 0, len(s.routes.byID))
	for _, r := range s.routes.byID {
		all = append(all, r.live())
	}
	return all
}

// Route returns one of the routes in service.
func (s *Server) Route(id table.ID) (LiveRoute, bool) {
	s.routes.mu.Lock()
	defer s.routes.mu.Unlock()
	if r := s.routes.byID[id]; r != nil {
		return r.live(), true
	}
	return LiveRoute{}, false
}
