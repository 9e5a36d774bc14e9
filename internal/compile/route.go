package compile

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// route follows one Route through its versions.
type route struct {
	id table.ID
	// spec is nil from the route's deletion until the next flush.
	spec *spec
	// claim is nil while the route claims no host.
	claim *admit.Claim
	// external is the certificate last read from the route's Secret.
	external *memoEntry[*table.Certificate]

	// What the last flush reported.
	verdict *Verdict
	served  *table.Route
	backend *table.Backend
}

func (c *Compiler) route(id table.ID) *route { return c.routes[id.Namespace][id.Name] }

func (c *Compiler) applyRoute(id table.ID, e *object.Event) {
	var next *spec
	if !e.Deleted && (e.Direct != nil || c.cfg.Admission.Shard.SelectsRoute(e.Route)) {
		next = c.parse(id, e)
	}
	r := c.route(id)
	if r == nil {
		if next == nil {
			return
		}
		if c.routes[id.Namespace] == nil {
			c.routes[id.Namespace] = map[string]*route{}
		}
		r = &route{id: id}
		c.routes[id.Namespace][id.Name] = r
	}
	// The new version was parsed first, so that certificates which both hold
	// stay in the memo.
	if r.spec != nil {
		c.unlink(r)
	}
	if r.spec = next; next != nil {
		c.link(r)
	}
	c.stake(r)
}

// link subscribes a route to the objects that its spec names.
func (c *Compiler) link(r *route) {
	if r.spec.tls.secret != "" {
		c.secret(r.sibling(r.spec.tls.secret)).users.add(r)
	}
	if r.spec.usesServices() {
		for _, t := range r.spec.targets {
			s := c.service(r.sibling(t.name))
			s.users.add(r)
			c.dirtyServices.add(s)
		}
	}
}

// unlink undoes link, and releases the spec.
func (c *Compiler) unlink(r *route) {
	if r.spec.tls.secret != "" {
		id := r.sibling(r.spec.tls.secret)
		c.secrets[id].users.remove(r)
		c.pruneSecret(id)
	}
	if r.spec.usesServices() {
		for _, t := range r.spec.targets {
			s := c.services[r.sibling(t.name)]
			s.users.remove(r)
			c.dirtyServices.add(s)
		}
	}
	c.chains.release(r.spec.tls.chain)
	c.authorities.release(r.spec.tls.authority)
}

// sibling names an object in the route's namespace, the only one it can reach.
func (r *route) sibling(name string) table.ID { return table.ID{Namespace: r.id.Namespace, Name: name} }

func (c *Compiler) forget(r *route) {
	delete(c.routes[r.id.Namespace], r.id.Name)
	if len(c.routes[r.id.Namespace]) == 0 {
		delete(c.routes, r.id.Namespace)
	}
}

func (c *Compiler) inShard(r *route) bool {
	if r.spec == nil {
		return false
	}
	_, selected := c.namespaces[r.id.Namespace]
	return selected || r.spec.direct != nil || !c.cfg.Admission.Shard.FiltersNamespaces()
}

// stake brings a route's claim in line with its spec and its namespace. An edit
// that leaves the terms alone disturbs no other route.
func (c *Compiler) stake(r *route) {
	c.dirtyRoutes.add(r)
	wanted := c.inShard(r) && r.spec.screened.Reason == "" && r.spec.route.Termination != table.TCP
	if r.claim != nil && (!wanted || r.claim.Terms != r.spec.terms()) {
		c.ledger.Withdraw(r.claim)
		r.claim = nil
	}
	if wanted && r.claim == nil {
		r.claim = c.ledger.Add(r.spec.terms())
	}
}

// judge returns a route's verdict, and what to serve if it is admitted.
func (c *Compiler) judge(r *route) (*Verdict, *table.Route) {
	// Released last, so that an unchanged certificate is not parsed again.
	defer c.chains.release(r.external)
	r.external = nil
	if !c.inShard(r) {
		return nil, nil
	}
	s := r.spec
	v := &Verdict{
		ID: r.id, UID: s.uid, Origin: s.origin,
		Host: s.route.Host, Path: s.route.Path, Wildcard: s.wildcard, Termination: s.route.Termination,
		Direct: s.direct != nil, Secret: s.tls.secret, Warnings: s.warnings,
	}

	// Ownership comes before certificates, so a route with a broken one keeps
	// its host. Otherwise a bad rotation would hand it to another namespace.
	refusal := s.screened
	if r.claim != nil {
		refusal = r.claim.Refusal
	}
	var certificate *table.Certificate
	if refusal.Reason == "" {
		certificate, refusal = c.judgeTLS(r, v)
	}
	if refusal.Reason != "" {
		v.Reason, v.Message = refusal.Reason, refusal.Message
		return v, nil
	}
	v.Admitted = true
	if s.route.Certificate != certificate {
		// The proxy may be reading the old value.
		next := *s.route
		next.Certificate, s.route = certificate, &next
	}
	return v, s.route
}

// serve records what a route now serves, and reports whether that has changed.
// Whatever is equal to before keeps its pointer.
func (c *Compiler) serve(r *route, served *table.Route) bool {
	was, wasBackend := r.served, r.backend
	if served == nil {
		r.served, r.backend = nil, nil
		return was != nil
	}
	if was != nil && was != served && was.Certificate == served.Certificate && reflect.DeepEqual(was, served) {
		served, r.spec.route = was, was
	}
	backend := c.backendOf(r)
	if wasBackend != nil && sameBackend(wasBackend, backend, r.spec.usesServices()) {
		backend = wasBackend
	}
	r.served, r.backend = served, backend
	return served != was || backend != wasBackend
}

// sameBackend never looks inside a service's endpoints: those from views are
// equal only if they are one and the same slice, which DeepEqual sees at once.
func sameBackend(a, b *table.Backend, fromViews bool) bool {
	shared := func(a, b table.Service) bool {
		return len(a.Endpoints) == 0 || len(b.Endpoints) == 0 || &a.Endpoints[0] == &b.Endpoints[0]
	}
	return (!fromViews || slices.EqualFunc(a.Services, b.Services, shared)) && reflect.DeepEqual(a, b)
}

func (c *Compiler) backendOf(r *route) *table.Backend {
	s := r.spec
	backend := s.backend
	backend.Services = make([]table.Service, len(s.targets))
	for i, t := range s.targets {
		out := &backend.Services[i]
		*out = table.Service{Name: t.name, Weight: t.weight, ZonePolicy: c.cfg.Defaults.ZonePolicy}
		switch {
		case s.usesServices():
			service := c.services[r.sibling(t.name)]
			view := service.view(s.selection())
			out.Endpoints, out.Idled = view.endpoints, view.idled
			if service.info != nil && service.info.prefersLocal {
				out.ZonePolicy = table.ZoneLocal
			}
		case i == 0:
			out.Endpoints = sortEndpoints(append([]table.Endpoint(nil), s.direct.Endpoints...))
		}
		out.ZonePolicy = *cmp.Or(s.zonePolicy, &out.ZonePolicy)
		if s.route.Termination == table.Reencrypt {
			out.Trust = s.trust(t.name)
		}
	}
	return &backend
}

// trust says how the pods of a reencrypt route are verified. As in the stock
// router, a route's own CA vouches for any name.
func (s *spec) trust(service string) *table.Trust {
	if s.tls.authority != nil {
		return &table.Trust{Roots: table.RootsOwn, CA: s.tls.authority.value}
	}
	return &table.Trust{Roots: table.RootsDefault, Name: service + "." + s.route.Namespace + ".svc"}
}
