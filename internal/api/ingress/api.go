// Package ingress lowers Ingresses to rules, so that they behave as they did
// under ingress-nginx. Package nginx reads their annotations, and package step has
// the filters that no other API needs.
//
// Each Ingress is one route. What ingress-nginx settles for a whole host, across
// Ingresses, is kept in a [site].
package ingress

import (
	"reflect"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

const (
	// Controller is the router's name in an IngressClass.
	Controller = "zonerouter.io/ingress-controller"
	// OwnClass stands, among [Config.Classes], also for every class that names Controller.
	OwnClass = "zonerouter"

	classAnnotation = "kubernetes.io/ingress.class"
	// converter turns the Ingresses without a class into Routes.
	converter = "openshift.io/ingress-to-route"
)

// Config says which Ingresses are served.
type Config struct {
	Classes []string
	// Classless serves those without a class, even if no default class is the router's.
	Classless   bool
	Annotations nginx.Defaults
	Admission   admit.Options
	Defaults    annotations.Defaults
}

// API is the [compile.API] of Ingresses. It serves one compiler, after that of Routes.
type API struct {
	cfg Config

	classes map[string]class
	// ingresses holds those of other classes too, which may yet become the router's.
	ingresses keyed.Map[table.ID, *ingress]
	sites     keyed.Map[siteKey, *site]
	// vacant holds the sites whose new elder waits for a Secret. What is served of
	// it meanwhile lacks the host's 404, and the other members may be waiting too.
	vacant map[*site]bool
	// copies lists, by Ingress, the Routes that OpenShift has made of it, and originals leads back.
	copies    map[table.ID][]table.ID
	originals map[table.ID]table.ID

	// served counts the router's own, and notFound says whether they have their last rule.
	served   int
	notFound bool
	// What Settle must look at.
	classesChanged bool
	dirtySites     []*site
}

type class struct {
	controller string
	isDefault  bool
}

// New returns an API that has seen no object.
func New(cfg Config) *API {
	return &API{cfg: cfg, classes: map[string]class{}, vacant: map[*site]bool{}, copies: map[table.ID][]table.ID{}, originals: map[table.ID]table.ID{}}
}

// Kinds returns what it needs of a cluster.
func (*API) Kinds() []object.Kind { return []object.Kind{Kind, classKind} }

// TakesOver reports whether it serves a class that is not named after the router.
func (a *API) TakesOver() bool {
	return slices.ContainsFunc(a.cfg.Classes, func(name string) bool { return !strings.HasPrefix(name, OwnClass) })
}

// Annotations returns those that an Ingress has unless it says otherwise.
func (a *API) Annotations() nginx.Defaults { return a.cfg.Annotations }

// Unserved returns the class of each Ingress that is left to another controller.
func (a *API) Unserved() map[table.ID]string {
	classes := map[table.ID]string{}
	for in := range a.ingresses.All {
		if !in.ours {
			classes[in.id] = in.class
		}
	}
	return classes
}

// Apply implements [compile.API].
func (a *API) Apply(c *compile.Compiler, e *object.Event) {
	switch e.Key.Kind {
	case Kind:
		a.applyIngress(c, e)
	case classKind:
		if delete(a.classes, e.Key.Name); !e.Deleted {
			in := e.Object.(*networkingv1.IngressClass)
			a.classes[in.Name] = class{in.Spec.Controller, in.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"}
		}
		a.classesChanged = true
	case object.Route:
		a.applyRoute(c, e)
	}
}

func (a *API) applyIngress(c *compile.Compiler, e *object.Event) {
	id := table.ID{Kind: string(Kind), Namespace: e.Key.Namespace, Name: e.Key.Name}
	var in *ingress
	if !e.Deleted && a.cfg.Admission.Shard.Selects(shard.Fields{Namespace: id.Namespace, Name: id.Name}, e.Object.GetLabels()) {
		in = a.parse(id, e)
	}
	if old := a.ingresses.Get(id); old != nil {
		if in != nil && old.same(*in) {
			return // as after a write of its status
		}
		a.serve(c, old, false)
		a.ingresses.Delete(id)
	}
	if in != nil {
		a.ingresses.Put(in)
		a.serve(c, in, a.owns(in))
	}
}

func (in *ingress) MapKey() table.ID { return in.id }

func (in *ingress) same(next ingress) bool {
	next.ours = in.ours
	return reflect.DeepEqual(in, &next)
}

// serve puts an Ingress into service, or takes it out.
func (a *API) serve(c *compile.Compiler, in *ingress, ours bool) {
	if in.ours == ours {
		return
	}
	if in.ours = ours; ours {
		a.served++
		c.Set(in.id, &compile.Spec{Claims: in.claims(), Lower: in.lower})
	} else {
		a.served--
		c.Set(in.id, nil)
	}
	a.updateSites(in)
	for _, route := range a.copies[in.id] {
		c.Suspend(route, ours)
	}
}

func (a *API) owns(in *ingress) bool {
	if in.class != "" {
		return a.ownsClass(in.class)
	}
	ours := false
	for name, c := range a.classes {
		if c.controller == converter {
			return a.cfg.Classless
		}
		ours = ours || c.isDefault && a.ownsClass(name)
	}
	return ours || a.cfg.Classless
}

func (a *API) ownsClass(name string) bool {
	c, known := a.classes[name]
	if name == OwnClass && known && c.controller != Controller {
		return false
	}
	return slices.Contains(a.cfg.Classes, name) || c.controller == Controller && slices.Contains(a.cfg.Classes, OwnClass)
}

// applyRoute suspends the Routes that OpenShift has made of an Ingress that is
// served. They outlive a change of class, and have none of its guards.
func (a *API) applyRoute(c *compile.Compiler, e *object.Event) {
	id := table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}
	if original, was := a.originals[id]; was {
		delete(a.originals, id)
		c.Suspend(id, false)
		if a.copies[original] = slices.DeleteFunc(a.copies[original], func(r table.ID) bool { return r == id }); len(a.copies[original]) == 0 {
			delete(a.copies, original)
		}
	}
	if e.Deleted {
		return
	}
	if owner := metav1.GetControllerOfNoCopy(e.Route); owner != nil && owner.Kind == string(Kind) {
		original := table.ID{Kind: string(Kind), Namespace: id.Namespace, Name: owner.Name}
		a.originals[id], a.copies[original] = original, append(a.copies[original], id)
		c.Suspend(id, a.ingresses.Get(original) != nil && a.ingresses.Get(original).ours)
	}
}

// Settle implements [compile.Settler].
func (a *API) Settle(c *compile.Compiler) {
	if a.classesChanged {
		for in := range a.ingresses.All {
			a.serve(c, in, a.owns(in))
		}
	}
	for _, s := range a.dirtySites {
		a.settleSite(c, s)
	}
	a.classesChanged, a.dirtySites = false, nil

	if a.notFound != (a.served > 0) {
		var spec *compile.Spec
		if a.notFound = !a.notFound; a.notFound {
			spec = &compile.Spec{Anywhere: true, Lower: func(refs *compile.Refs) compile.Lowered { return a.lowerUnknown(c, refs) }}
		}
		c.Set(unknownHosts, spec)
	}
}

// unknownHosts answers 404 where nothing else matches, while there is any Ingress.
var unknownHosts = table.ID{Kind: string(Kind)}

func (a *API) lowerUnknown(c *compile.Compiler, refs *compile.Refs) compile.Lowered {
	rules := []table.Rule{notFoundOn("")}
	for s := range a.vacant {
		if refs.Watch(object.Key{Kind: object.Namespace, Name: s.key.namespace}); c.InShard(s.key.namespace) {
			rules = append(rules, notFoundOn(s.key.host))
		}
	}
	slices.SortFunc(rules[1:], func(a, b table.Rule) int { return strings.Compare(a.Host, b.Host) })
	return compile.Lowered{Route: &table.Route{ID: unknownHosts, Rules: rules}}
}

var notFound = []table.Filter{step.NotFound{}}

// notFoundOn returns a rule that any other of its host beats.
func notFoundOn(host string) table.Rule {
	return table.Rule{Serves: anyPort, Match: matchHost(host), Filters: notFound}
}
