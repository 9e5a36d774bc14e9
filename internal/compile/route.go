package compile

import (
	"reflect"
	"slices"

	"github.com/zonerouter/zonerouter/internal/compile/claim"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// API translates one family of objects.
type API interface {
	// Apply is shown every event, and calls [Compiler.Set] for the routes that it changes.
	Apply(*Compiler, *object.Event)
}

// Settler is an [API] that puts work off until just before each flush.
type Settler interface{ Settle(*Compiler) }

// Kinds returns the kinds that APIs want of a cluster beyond those of Routes. They
// name them with a method of this name.
func (cfg *Config) Kinds() (kinds []object.Kind) {
	for _, api := range cfg.APIs {
		if a, ok := api.(interface{ Kinds() []object.Kind }); ok {
			kinds = append(kinds, a.Kinds()...)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// Spec is one version of a route: all that follows from its own object.
type Spec struct {
	// Anywhere exempts it from the shard's choice of namespaces.
	Anywhere bool
	// Outside marks one that the shard's selectors leave out. It is never lowered.
	Outside bool
	Claims  []claim.Terms
	// Lower is called again whenever something changes that it has read through Refs.
	Lower func(*Refs) Lowered
}

// Lowered is what becomes of a route. Any part may be missing: a refused route
// has only a Verdict, unless it has rules that keep its paths closed.
type Lowered struct {
	Verdict  *Verdict
	Route    *table.Route
	Backends []*table.Backend
}

// route follows one owner through its versions.
type route struct {
	id table.ID
	// spec is nil from the route's deletion until the next flush.
	spec      *Spec
	claims    []*claim.Claim
	suspended bool
	// What the last flush read, and what it reported.
	services []*service
	secrets  []*secret
	watched  []object.Key
	Lowered
}

func (r *route) MapKey() table.ID { return r.id }

func (c *Compiler) route(id table.ID) *route {
	if routes := c.routes[id.Namespace]; routes != nil {
		return routes.Get(id)
	}
	return nil
}

// Set replaces a route's spec. With nil it deletes the route.
func (c *Compiler) Set(id table.ID, spec *Spec) {
	r := c.route(id)
	if r == nil {
		if spec == nil {
			return
		}
		if c.routes[id.Namespace] == nil {
			c.routes[id.Namespace] = new(keyed.Map[table.ID, *route])
		}
		r = &route{id: id}
		c.routes[id.Namespace].Put(r)
	}
	r.spec = spec
	c.updateClaims(r)
}

func (c *Compiler) forget(r *route) {
	if c.routes[r.id.Namespace].Delete(r.id); c.routes[r.id.Namespace].Len() == 0 {
		delete(c.routes, r.id.Namespace)
	}
}

// InShard reports whether the router serves a namespace.
func (c *Compiler) InShard(namespace string) bool {
	_, selected := c.namespaces[namespace]
	return selected || !c.cfg.Shard.FiltersNamespaces()
}

func (c *Compiler) inShard(r *route) bool {
	return r.spec != nil && !r.suspended && !r.spec.Outside && (r.spec.Anywhere || c.InShard(r.id.Namespace))
}

// Suspend treats a route as outside the shard, or no longer, until it is deleted.
func (c *Compiler) Suspend(id table.ID, suspended bool) {
	if r := c.route(id); r != nil && r.suspended != suspended {
		r.suspended = suspended
		c.updateClaims(r)
	}
}

// Relower has a route lowered again at the next flush, if there is such a route.
func (c *Compiler) Relower(id table.ID) {
	if r := c.route(id); r != nil {
		c.dirtyRoutes.add(r)
	}
}

// Touch is [Compiler.Relower] for the routes that watch a key.
func (c *Compiler) Touch(key object.Key) {
	if watchers := c.watchers[key]; watchers != nil {
		for r := range watchers.all {
			c.dirtyRoutes.add(r)
		}
	}
}

// updateClaims brings a route's claims in line with its spec and its namespace.
// An edit that leaves the terms alone disturbs no other route.
func (c *Compiler) updateClaims(r *route) {
	c.dirtyRoutes.add(r)
	var wanted []claim.Terms
	if c.inShard(r) {
		wanted = r.spec.Claims
	}
	if slices.EqualFunc(r.claims, wanted, func(held *claim.Claim, terms claim.Terms) bool { return *held.Terms == terms }) {
		return
	}
	for _, held := range r.claims {
		c.ledger.Withdraw(held)
	}
	r.claims = make([]*claim.Claim, len(wanted))
	for i := range wanted {
		r.claims[i] = c.ledger.Add(&wanted[i])
	}
}

// Refs is how a route reads what it refers to.
type Refs struct {
	compiler *Compiler
	route    *route
}

// Refusal returns the standing of one of [Spec.Claims].
func (r *Refs) Refusal(claim int) verdict.Refusal { return r.route.claims[claim].Refusal }

// Pending reports whether the route has read a Secret that is still being fetched.
// What it is lowered to is then not served.
func (r *Refs) Pending() bool { return r.compiler.pending.has(r.route) }

// Relower has another route lowered again, in this flush.
func (r *Refs) Relower(id table.ID) { r.compiler.Relower(id) }

// Watch has the route lowered again at the next event or [Compiler.Touch] with
// that key. An API may make up kinds for its own indexes.
func (r *Refs) Watch(key object.Key) {
	watchers := r.compiler.watchers
	if watchers[key] == nil {
		watchers[key] = &set[route]{}
	}
	if !watchers[key].has(r.route) {
		watchers[key].add(r.route)
		r.route.watched = append(r.route.watched, key)
	}
}

// lower judges a route, and subscribes it to what that took.
func (c *Compiler) lower(r *route) (lowered Lowered) {
	for _, s := range r.secrets {
		s.users.remove(r)
		c.touchedSecrets.add(s)
	}
	for _, s := range r.services {
		s.users.remove(r)
		c.dirtyServices.add(s)
	}
	for _, key := range r.watched {
		if c.watchers[key].remove(r); c.watchers[key].empty() {
			delete(c.watchers, key)
		}
	}
	c.pending.remove(r)
	delete(c.serviceProblems, r)
	if r.services, r.secrets, r.watched = nil, nil, nil; c.inShard(r) {
		lowered = r.spec.Lower(&Refs{c, r})
	}
	return lowered
}

// serve records what a route now serves, and reports whether that has changed.
// Whatever is equal to before keeps its pointer.
func (r *route) serve(next Lowered) (changed bool) {
	if len(r.Backends) != len(next.Backends) || !sameRoute(r.Route, next.Route) {
		r.Route, changed = next.Route, true
	}
	if !slices.EqualFunc(r.Backends, next.Backends, sameBackend) {
		r.Backends, changed = next.Backends, true
	}
	return changed
}

// sameRoute never looks inside a certificate, whose key is in use; see [Chain].
func sameRoute(a, b *table.Route) bool {
	return a == b || a != nil && b != nil && slices.Equal(a.Certificates, b.Certificates) && reflect.DeepEqual(a, b)
}

// sameBackend never looks inside a service's endpoints. They are equal only if
// they are one and the same slice, which DeepEqual sees at once.
func sameBackend(a, b *table.Backend) bool {
	return slices.EqualFunc(a.Services, b.Services, func(a, b table.Service) bool {
		return len(a.Endpoints) == 0 || len(b.Endpoints) == 0 || &a.Endpoints[0] == &b.Endpoints[0]
	}) && reflect.DeepEqual(a, b)
}
