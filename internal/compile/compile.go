// Package compile turns objects into the table that the proxy serves, and into
// a verdict for each route.
//
// The result is a function of the current objects alone. It is computed
// incrementally: an event marks the routes that it can affect, and a flush
// judges those again and reports what came out differently.
//
//	an API's object ─▶ Spec ─▶ claims in the ledger ─┐
//	Namespace ───────▶ in the shard or not ──────────┼─▶ Spec.Lower ─▶ Verdict, table.Route, table.Backend
//	Secret, Service, slices ─▶ Refs ─────────────────┘
//
// It knows no [API], and keeps no Kubernetes object, only the little of each that matters.
// A [Compiler] does all this synchronously; an [Engine] runs one for a router.
package compile

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/compile/claim"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Config configures a [Compiler] or an [Engine].
type Config struct {
	// APIs translate the objects that describe routes.
	APIs  []API
	Shard shard.Shard
	// ShareHosts lets namespaces claim different paths of one host.
	ShareHosts bool
	// AllowLoopback is for objects that the operator wrote. In a cluster, a
	// loopback endpoint would let a tenant reach the router's own host.
	AllowLoopback bool
	// IncludeUDP treats UDP ports like the others.
	IncludeUDP bool
	// Certifier is nil unless the router obtains certificates.
	Certifier Certifier
	// Log, if set, hears of each refusal and warning once.
	Log *zap.Logger

	// The rest is for an Engine only. It calls the functions, which may be nil,
	// from the goroutine of [Engine.Run], in this order.

	// Sources is how many calls of [Engine.Synced] come before anything is published.
	Sources int
	// Fetcher is nil if the sources deliver every Secret and ConfigMap unasked.
	Fetcher object.Fetcher
	// Publish is given the changes to the table, and returns once they are served.
	Publish func([]table.Change)
	// Applied is given the time from an event until its changes were served.
	// The first table does not count.
	Applied func(time.Duration)
	// Verdicts is given the verdicts that have changed. It must not block.
	Verdicts func([]Update)
}

// Compiler is the synchronous core. It is not safe for concurrent use.
type Compiler struct {
	cfg Config

	// routes is keyed by namespace first.
	routes map[string]*keyed.Map[table.ID, *route]
	// namespaces holds the selected ones, if the shard filters them.
	namespaces map[string]struct{}
	ledger     *claim.Ledger
	secrets    map[object.Key]*secret
	watchers   map[object.Key]*set[route]
	services   keyed.Map[table.ID, *service]
	slices     keyed.Map[table.ID, *slice]

	// waking says until when each service that was idled counts as such.
	waking map[*service]time.Time

	// serviceProblems holds only the routes that have any.
	serviceProblems map[*route][]selected

	// fetching means that a Secret of which nothing is known will be heard of.
	fetching bool
	// pending holds the routes that wait for one.
	pending set[route]
	// touchedSecrets may have to be fetched, or no longer.
	touchedSecrets set[secret]

	// What the next flush must look at.
	dirtyRoutes   set[route]
	dirtyServices set[service]
}

// New returns a compiler with no objects.
func New(cfg Config) *Compiler {
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	return &Compiler{
		cfg:             cfg,
		routes:          map[string]*keyed.Map[table.ID, *route]{},
		namespaces:      map[string]struct{}{},
		ledger:          claim.NewLedger(cfg.ShareHosts),
		secrets:         map[object.Key]*secret{},
		watchers:        map[object.Key]*set[route]{},
		serviceProblems: map[*route][]selected{},
		waking:          map[*service]time.Time{},
	}
}

// Apply takes events in. They have no visible effect until [Compiler.Flush].
func (c *Compiler) Apply(events ...object.Event) {
	for i := range events {
		e := &events[i]
		id := table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}
		switch e.Key.Kind {
		case object.Service:
			c.applyService(id, e)
		case object.EndpointSlice:
			c.applySlice(id, e)
		case object.Endpoints:
			c.applyEndpoints(id, e)
		case object.Secret, object.ConfigMap:
			c.applySecret(e)
		case object.Namespace:
			c.applyNamespace(id.Name, e)
		}
		c.Touch(e.Key)
		for _, api := range c.cfg.APIs {
			api.Apply(c, e)
		}
	}
}

func (c *Compiler) applyNamespace(name string, e *object.Event) {
	shard := &c.cfg.Shard
	_, was := c.namespaces[name]
	is := shard.FiltersNamespaces() && !e.Deleted && shard.SelectsNamespace(e.Namespace.Labels)
	switch {
	case is == was:
		return
	case is:
		c.namespaces[name] = struct{}{}
	default:
		delete(c.namespaces, name)
	}
	if routes := c.routes[name]; routes != nil {
		for r := range routes.All {
			c.updateClaims(r)
		}
	}
}

// Flush returns how the table and the verdicts differ from those of the last
// flush, each sorted by route.
func (c *Compiler) Flush() (changes []table.Change, updates []Update) {
	c.endWaking(time.Now().Add(wakeTime)) // only an Engine has a clock
	return c.flush(func(*service) bool { return false })
}

// flush leaves the changed services for which hold is true to a later flush.
func (c *Compiler) flush(hold func(*service) bool) (changes []table.Change, updates []Update) {
	for _, api := range c.cfg.APIs {
		if s, ok := api.(Settler); ok {
			s.Settle(c)
		}
	}
	c.ledger.Settle(func(changed *claim.Claim) { c.dirtyRoutes.add(c.route(changed.ID)) })
	var held set[service]
	for s := range c.dirtyServices.all {
		if s.stale && !s.users.empty() && hold(s) {
			held.add(s)
		} else {
			c.refreshService(s)
		}
	}
	results := c.lowerDirty()
	for _, r := range slices.SortedFunc(maps.Keys(results), compareRoutes) {
		lowered := results[r]
		logRenewal(c.cfg.Log, r.Route, lowered.Route)
		if r.serve(lowered) {
			changes = append(changes, table.Change{ID: r.id, Route: r.Route, Backends: r.Backends})
		}
		if !reflect.DeepEqual(lowered.Verdict, r.Verdict) {
			logVerdict(c.cfg.Log, r.Verdict, lowered.Verdict)
			r.Verdict = lowered.Verdict
			updates = append(updates, Update{ID: r.id, Verdict: r.Verdict})
		}
		if r.spec == nil {
			c.forget(r)
		}
	}
	for s := range c.dirtyServices.all {
		c.reportOrDrop(s)
	}
	c.dirtyServices = held
	if c.cfg.Fetcher == nil {
		c.takeWants()
	}
	return changes, updates
}

// lowerDirty goes on until no route touches another. It leaves out those that wait for a Secret.
func (c *Compiler) lowerDirty() map[*route]Lowered {
	results := map[*route]Lowered{}
	for !c.dirtyRoutes.empty() {
		for _, r := range slices.SortedFunc(c.dirtyRoutes.all, compareRoutes) {
			c.dirtyRoutes.remove(r)
			if results[r] = c.lower(r); c.pending.has(r) {
				delete(results, r)
			}
		}
	}
	return results
}

func compareRoutes(a, b *route) int { return compareIDs(a.id, b.id) }

func compareIDs(a, b table.ID) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// Verdicts returns the verdict of every route in the shard, sorted by route.
func (c *Compiler) Verdicts() []*Verdict { return sortVerdicts(c.unsortedVerdicts()) }

// unsortedVerdicts returns a list for each namespace that has any.
func (c *Compiler) unsortedVerdicts() (lists [][]*Verdict) {
	for _, routes := range c.routes {
		verdicts := make([]*Verdict, 0, routes.Len())
		for r := range routes.All {
			if r.Verdict != nil {
				verdicts = append(verdicts, r.Verdict)
			}
		}
		if len(verdicts) > 0 {
			lists = append(lists, verdicts)
		}
	}
	return lists
}

// sortVerdicts sorts each namespace by itself, which stays in the processor's cache.
func sortVerdicts(lists [][]*Verdict) []*Verdict {
	slices.SortFunc(lists, func(a, b []*Verdict) int { return cmp.Compare(a[0].ID.Namespace, b[0].ID.Namespace) })
	for _, verdicts := range lists {
		slices.SortFunc(verdicts, func(a, b *Verdict) int { return compareIDs(a.ID, b.ID) })
	}
	return slices.Concat(lists...)
}

// Verdict returns one route's verdict, or nil if it is not in the shard.
func (c *Compiler) Verdict(id table.ID) *Verdict {
	if r := c.route(id); r != nil {
		return r.Verdict
	}
	return nil
}

// Served returns a route as the table has it, or nils if it is not admitted.
func (c *Compiler) Served(id table.ID) (*table.Route, []*table.Backend) {
	if r := c.route(id); r != nil {
		return r.Route, r.Backends
	}
	return nil, nil
}

// Problems lists the endpoint addresses that are dropped from the services
// that routes name.
func (c *Compiler) Problems() []object.Problem {
	var problems []object.Problem
	for _, s := range slices.SortedFunc(c.services.All, func(a, b *service) int { return compareIDs(a.id, b.id) }) {
		if !s.users.empty() {
			problems = append(problems, s.problems()...)
		}
	}
	return problems
}
