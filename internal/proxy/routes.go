package proxy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/prefetch"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/routeindex"
)

// route is one version of a route, with the live state that all versions share.
type route struct {
	*table.Route
	backend   *upstream.Backend
	counters  *record.Counters
	limiter   *limiter // nil until a version has rate limits
	allowlist allowlist
	// footprint is what a request for the route goes on to read.
	footprint prefetch.Set
}

func (r *route) update(spec *table.Backend) {
	r.backend.Update(spec)
	hints := append(make([]prefetch.Hint, 0, 16), prefetch.Of(r.Route), prefetch.Of(r.counters))
	hints = r.backend.AppendFootprint(hints)
	if c := r.Policy.Cookie; c != nil {
		hints = append(hints, prefetch.Of(c), prefetch.String(c.Name), prefetch.String(c.Attributes))
	}
	r.footprint.Store(hints)
}

// routes is the routing table. Requests read the index, and nothing else.
type routes struct {
	index  atomic.Pointer[routeindex.Index[*route]]
	census census

	mu   sync.Mutex
	byID map[table.ID]*route
	tcp  map[table.ID]*route
}

// The lookups that an index entry takes part in.
const (
	classAny         = 1 << iota // on the HTTP port, to find a redirect
	classClear                   // served on the HTTP port
	classSecure                  // served after TLS termination
	classSNI                     // decides between passthrough and termination
	classCertificate             // has the host's certificate
)

// Apply puts changes into effect. Its cost follows the hosts that they touch.
// The only errors are those of Config.Listen, and the rest applies regardless.
func (s *Server) Apply(changes []table.Change) error {
	t := &s.routes
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID, t.tcp = map[table.ID]*route{}, map[table.ID]*route{}
	}
	edit := tableEdit{routes: t, hosts: map[string]map[table.ID]*route{}}
	for _, change := range changes {
		old := t.byID[change.ID]
		if old != nil && old.Route == change.Route {
			old.update(change.Backend)
			continue
		}
		var next *route
		if change.Route != nil {
			next = s.nextVersion(old, change.Route)
			next.update(change.Backend)
		}
		edit.replace(old, next)
	}
	edit.publish()
	if !edit.touchedTCP {
		return nil
	}
	byAddress := map[string]*route{}
	for _, r := range t.tcp {
		byAddress[r.Listener.Address] = r
	}
	return s.syncTCP(byAddress)
}

func (s *Server) nextVersion(old *route, spec *table.Route) *route {
	r := &route{Route: spec, allowlist: newAllowlist(spec.Policy.Allowlist)}
	if old != nil && old.Termination == spec.Termination {
		r.backend, r.counters, r.limiter = old.backend, old.counters, old.limiter
	} else {
		r.backend, r.counters = s.config.Registry.NewBackend(spec.ID, spec.Termination), new(record.Counters)
	}
	if r.limiter == nil && spec.Policy.RateLimits != nil {
		r.limiter = new(limiter)
	}
	return r
}

// tableEdit gathers the changes of one Apply.
type tableEdit struct {
	*routes
	hosts      map[string]map[table.ID]*route // the new routes of each host touched
	retired    []*upstream.Backend
	touchedTCP bool
}

func (e *tableEdit) replace(old, next *route) {
	if old != nil {
		delete(e.byID, old.ID)
		delete(e.group(old), old.ID)
		e.census.count(old.Route, -1)
		if next == nil || next.backend != old.backend {
			e.retired = append(e.retired, old.backend)
		}
	}
	if next != nil {
		e.byID[next.ID], e.group(next)[next.ID] = next, next
		e.census.count(next.Route, +1)
	}
}

// group returns the routes that share r's place in the table, for editing.
func (e *tableEdit) group(r *route) map[table.ID]*route {
	if r.Termination == table.TCP {
		e.touchedTCP = true
		return e.tcp
	}
	host := r.Host
	if r.Wildcard {
		host = table.WildcardOver(host)
	}
	group := e.hosts[host]
	if group == nil {
		entries := e.index.Load().Entries(host)
		group = make(map[table.ID]*route, len(entries)+1)
		for _, entry := range entries {
			group[entry.Value.ID] = entry.Value
		}
		e.hosts[host] = group
	}
	return group
}

func (e *tableEdit) publish() {
	if len(e.hosts) > 0 {
		editor := e.index.Load().Edit()
		for host, group := range e.hosts {
			editor.Set(host, entriesOf(slices.Collect(maps.Values(group))))
		}
		e.index.Store(editor.Index())
	}
	for _, backend := range e.retired {
		backend.Close()
	}
}

// entriesOf lays out the routes of one host. Among equal paths the first entry
// wins, so the order is the stock router's way of breaking ties.
func entriesOf(group []*route) (entries []routeindex.Entry[*route]) {
	add := func(r *route, path string, classes uint8) {
		entries = append(entries, routeindex.Entry[*route]{Path: path, Classes: classes, Value: r})
	}
	slices.SortFunc(group, func(a, b *route) int {
		if a.Namespace == b.Namespace { // the same order, without building strings
			return strings.Compare(b.Name, a.Name)
		}
		return strings.Compare(b.Namespace+":"+b.Name, a.Namespace+":"+a.Name)
	})
	if i := slices.IndexFunc(group, func(r *route) bool { return r.Certificate != nil }); i >= 0 {
		add(group[i], "", classCertificate)
	}
	rank := [...]int{table.Reencrypt: 0, table.Plain: 1, table.Edge: 2, table.Passthrough: 3}
	slices.SortStableFunc(group, func(a, b *route) int { return cmp.Compare(rank[a.Termination], rank[b.Termination]) })
	for _, r := range group {
		if r.redirects() {
			add(r, r.Path, classAny)
		}
	}
	for _, r := range group {
		add(r, r.Path, r.classes())
	}
	return entries
}

func (r *route) redirects() bool { return r.Insecure == table.InsecureRedirect }

func (r *route) servedInClear() bool {
	return r.Termination == table.Plain || r.Insecure == table.InsecureAllow && r.Termination.IsHTTP()
}

func (r *route) classes() uint8 {
	classes := uint8(classAny)
	if r.servedInClear() {
		classes |= classClear
	}
	if r.Termination == table.Edge || r.Termination == table.Reencrypt {
		classes |= classSecure
	}
	// A wildcard passthrough route captures the hosts of edge routes, as in the
	// stock router, but not those that have a whole re-encrypt route.
	if r.Path == "" && (r.Termination == table.Passthrough || r.Termination == table.Reencrypt && !r.Wildcard) {
		classes |= classSNI
	}
	return classes
}

func (t *routes) lookup(host, path string, classes uint8) *route {
	r, _ := t.index.Load().Lookup(host, path, classes)
	if r != nil {
		r.footprint.Fetch()
	}
	return r
}

// passthrough returns the route that takes a TLS connection unopened, if any.
func (t *routes) passthrough(serverName string) *route {
	if r := t.lookup(serverName, "", classSNI); r != nil && r.Termination == table.Passthrough {
		return r
	}
	return nil
}

func (t *routes) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.byID {
		r.backend.Close()
	}
	t.byID = nil
	t.index.Store(nil)
}

// LiveRoute is a route in service, with its live state.
type LiveRoute struct {
	*table.Route
	Backend  *upstream.Backend
	Counters *record.Counters
}

func (r *route) live() LiveRoute { return LiveRoute{r.Route, r.backend, r.counters} }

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
