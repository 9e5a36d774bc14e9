// Package gateway lowers Gateway API to the table, and reports its status.
//
//	GatewayClass, Gateway, ListenerSet ─▶ plan: addresses, conflicts ─▶ listeners and sites
//	HTTPRoute, GRPCRoute, TLSRoute, TCPRoute ─▶ attach to the plan ─▶ rules and backends
//	verdicts, once served ─▶ Reporter ─▶ status, and a Service for each Gateway
//
// Each port of a Gateway is a scope of its own, and so is each listener, which is
// why no request can cross from one to another. The plan depends on no Secret and
// on no route, so a route is lowered again only when what it attaches to changes.
package gateway

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Config says which Gateways the router serves, and where.
type Config struct {
	// Controller is the controllerName of its GatewayClasses.
	Controller string
	// Addresses are local ones, of which each Gateway gets its own. Without any, a
	// Gateway in a cluster gets ports from the Ledger, and one in a file those that it names.
	Addresses []netip.Prefix
	// Reserved are the router's own ports. Those of the config file's listeners come as events.
	Reserved []routespec.ListenAddress
	// InCluster means that the objects come from an API server.
	InCluster bool
	// Ledger is the ConfigMap that says to which of the routers' ports each Service leads.
	Ledger   table.ID
	Defaults annotations.Defaults
}

// behindServices reports whether Gateways are reached through their Services alone.
func (c *Config) behindServices() bool { return c.InCluster && len(c.Addresses) == 0 }

// API is the [compile.API] of Gateway API. It serves one compiler at a time.
type API struct {
	Config
	state
}

type state struct {
	compiler *compile.Compiler

	// classes holds ours, each with what is wrong with it.
	classes  map[string]verdict.Refusal
	gateways map[table.ID]given[*v1.Gateway]
	sets     map[table.ID]given[*v1.ListenerSet]
	labels   map[string]labels.Set
	// grants and policies are keyed by namespace, and then by name.
	grants   map[string]map[string]*v1.ReferenceGrantSpec
	policies map[string]map[string]*policy

	// direct has the addresses of the listeners of the flags and the config file.
	direct map[object.Key]routespec.ListenAddress

	// parents is the plan, and stale means that it must be made again.
	parents map[table.ID]*parent
	stale   bool
}

// given is an object with what is kept of its metadata.
type given[T any] struct {
	meta
	object T
}

type meta struct {
	id                  table.ID
	uid                 string
	origin              object.Origin
	generation, created int64
	// acme asks for the certificates of all its listeners.
	acme bool
}

func metaOf(e *object.Event) meta {
	m := meta{id: idOf(e.Key), uid: string(e.Object.GetUID()), origin: e.Origin, generation: e.Object.GetGeneration(), created: min(max(object.Created(e.Object), 0), math.MaxUint32)}
	m.acme, _ = strconv.ParseBool(e.Object.GetAnnotations()[compile.ACMEAnnotation]) // What is not true is false.
	return m
}

func idOf(key object.Key) table.ID {
	return table.ID{Kind: string(key.Kind), Namespace: key.Namespace, Name: key.Name}
}

// byAge is the order in which Gateway API settles conflicts.
func byAge(a, b *meta) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.id.String(), b.id.String()))
}

// repeats reports whether a cluster's object differs from before in nothing but its metadata or status.
func (m *meta) repeats(before *meta) bool { return m.generation != 0 && *m == *before }

func (m *meta) verdict(refusal verdict.Refusal) *compile.Verdict {
	return &compile.Verdict{
		ID: m.id, UID: m.uid, Origin: m.origin, Generation: m.generation, Auxiliary: !slices.Contains(routeKinds, object.Kind(m.id.Kind)),
		Admitted: refusal.Reason == "", Reason: refusal.Reason, Message: refusal.Message,
	}
}

// refuse is [verdict.Refuse] for the API's many types of reason.
func refuse[R ~string](reason R, format string, args ...any) verdict.Refusal {
	return verdict.Refuse(verdict.Reason(reason), format, args...)
}

// What lowering watches, besides objects. Those change with every status that is written.

func parentKey(id table.ID) object.Key {
	return object.Key{Kind: object.Kind("plan of " + id.Kind), Namespace: id.Namespace, Name: id.Name}
}
func labelsKey(namespace string) object.Key { return object.Key{Kind: "labels", Namespace: namespace} }
func grantsKey(namespace string) object.Key { return object.Key{Kind: "grants", Namespace: namespace} }
func policiesKey(service table.ID) object.Key {
	return object.Key{Kind: "policies", Namespace: service.Namespace, Name: service.Name}
}

// anyParentKey is touched when the first Gateway comes, and when the last goes.
var anyParentKey = object.Key{Kind: "any plan"}

// Kinds returns what the API needs of a cluster.
func (*API) Kinds() []object.Kind {
	return append([]object.Kind{object.Namespace, classKind, gatewayKind, setKind, grantKind, policyKind}, routeKinds...)
}

func (a *API) serve(c *compile.Compiler) {
	if a.compiler != c {
		a.state = state{
			compiler: c, classes: map[string]verdict.Refusal{}, labels: map[string]labels.Set{},
			gateways: map[table.ID]given[*v1.Gateway]{}, sets: map[table.ID]given[*v1.ListenerSet]{},
			grants: map[string]map[string]*v1.ReferenceGrantSpec{}, policies: map[string]map[string]*policy{},
			direct: map[object.Key]routespec.ListenAddress{},
		}
	}
}

// Apply implements [compile.API].
func (a *API) Apply(c *compile.Compiler, e *object.Event) {
	a.serve(c)
	switch id := idOf(e.Key); e.Key.Kind {
	case httpKind, grpcKind, tlsKind, tcpKind:
		if e.Deleted {
			c.Set(id, nil)
		} else {
			c.Set(id, &compile.Spec{Lower: a.parseRoute(e).lower})
		}
	case object.Namespace:
		a.applyNamespace(e)
	case object.Direct:
		a.applyDirect(e)
	case classKind:
		a.applyClass(e)
	case gatewayKind:
		was := a.gateways[id].object
		changed := keep(a.gateways, e)
		// The address in its status is how routers agree on one.
		a.stale = a.stale || changed || !e.Deleted && !reflect.DeepEqual(was.Status.Addresses, a.gateways[id].object.Status.Addresses)
	case setKind:
		a.stale = keep(a.sets, e) || a.stale
	case grantKind:
		var spec *v1.ReferenceGrantSpec
		if !e.Deleted {
			spec = &e.Object.(*v1.ReferenceGrant).Spec
		}
		put(a.grants, id, spec)
		c.Touch(grantsKey(id.Namespace))
	case policyKind:
		a.applyPolicy(e)
	}
}

// keep stores or deletes an event's object, and reports whether its spec may have changed.
func keep[T object.Object](all map[table.ID]given[T], e *object.Event) (changed bool) {
	id := idOf(e.Key)
	before, existed := all[id]
	if e.Deleted {
		delete(all, id)
		return existed
	}
	now := given[T]{metaOf(e), e.Object.(T)}
	all[id] = now
	return !now.repeats(&before.meta)
}

// put stores a value under a namespace and a name, or with nil deletes it.
func put[T any](all map[string]map[string]*T, id table.ID, value *T) {
	if value == nil {
		if delete(all[id.Namespace], id.Name); len(all[id.Namespace]) == 0 {
			delete(all, id.Namespace)
		}
		return
	}
	if all[id.Namespace] == nil {
		all[id.Namespace] = map[string]*T{}
	}
	all[id.Namespace][id.Name] = value
}

func (a *API) applyNamespace(e *object.Event) {
	name := e.Key.Name
	before, existed := a.labels[name]
	if e.Deleted {
		delete(a.labels, name)
	} else if a.labels[name] = e.Namespace.Labels; existed && maps.Equal(before, a.labels[name]) {
		return
	}
	a.stale = a.stale || len(a.gateways) > 0
	a.compiler.Touch(labelsKey(name))
}

// applyDirect notes the port of one of the operator's listeners, which beats a Gateway's.
func (a *API) applyDirect(e *object.Event) {
	var address routespec.ListenAddress
	if l, ok := e.Direct.(*direct.Lowered); ok && len(l.Route.Listeners) > 0 {
		address, _ = routespec.ParseListen(l.Route.Listeners[0].Address) // it has been checked
	}
	a.stale = a.stale || address != a.direct[e.Key]
	if a.direct[e.Key] = address; address.Port == 0 {
		delete(a.direct, e.Key)
	}
}

func (a *API) applyClass(e *object.Event) {
	id := idOf(e.Key)
	a.stale = true
	class, _ := e.Object.(*v1.GatewayClass)
	if e.Deleted || string(class.Spec.ControllerName) != a.Controller {
		delete(a.classes, id.Name)
		a.compiler.Set(id, nil)
		return
	}
	var refusal verdict.Refusal
	if class.Spec.ParametersRef != nil {
		refusal = refuse(v1.GatewayClassReasonInvalidParameters, "spec.parametersRef is set, but the router takes no parameters")
	}
	a.classes[id.Name] = refusal
	m := metaOf(e)
	a.compiler.Set(id, &compile.Spec{Anywhere: true, Lower: func(*compile.Refs) compile.Lowered {
		return compile.Lowered{Verdict: m.verdict(refusal)}
	}})
}

// Settle implements [compile.Settler].
func (a *API) Settle(c *compile.Compiler) {
	if a.serve(c); !a.stale {
		return
	}
	before := a.parents
	a.parents, a.stale = a.plan(), false
	for id, p := range a.parents {
		was := before[id]
		if reflect.DeepEqual(was, p) {
			a.parents[id] = was
			continue
		}
		c.Set(id, &compile.Spec{Lower: func(refs *compile.Refs) compile.Lowered { return a.lowerParent(p, refs) }})
		if was == nil || !was.attachesLike(p) {
			c.Touch(parentKey(id))
		}
	}
	for id := range before {
		if a.parents[id] == nil {
			c.Set(id, nil)
			c.Touch(parentKey(id))
		}
	}
	if (len(before) == 0) != (len(a.parents) == 0) {
		c.Touch(anyParentKey)
	}
}
