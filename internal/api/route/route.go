// Package route lowers OpenShift's Routes to rules. Package admit has the stock
// router's rules of admission, and package annotations what a Route can ask for.
package route

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/claim"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// API is the [compile.API] of Routes. The zero value has the stock router's defaults.
type API struct {
	Admission admit.Options
	Defaults  annotations.Defaults
}

// Apply implements [compile.API].
func (a *API) Apply(c *compile.Compiler, e *object.Event) {
	switch id := (table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}); {
	case e.Key.Kind != object.Route:
	case e.Deleted:
		c.Set(id, nil)
	case !a.Admission.Selects(e.Route): // Only files deliver these.
		c.Set(id, &compile.Spec{Outside: true, Claims: []claim.Terms{{Host: a.Admission.Host(e.Route)}}})
	default:
		s := a.parse(id, e)
		spec := &compile.Spec{Lower: s.lower}
		if s.verdict.Reason == "" {
			spec.Claims = Claims(s.verdict, object.Created(e.Route))
		}
		c.Set(id, spec)
	}
}

// spec is one version of a Route, parsed: all that follows from the route
// alone, without a look at any other object.
type spec struct {
	api *API
	// verdict has the refusal that comes before ownership, if there is one, and
	// else admits the route. It is the one given out, unless other objects alter it.
	verdict *compile.Verdict
	// route lacks its certificate. Of backend, which is the one given out last, the services do not count.
	route      *table.Route
	backend    *table.Backend
	zonePolicy *table.ZonePolicy
	targets    []target
	// port is spec.port.targetPort, or empty for every port.
	port string
	// tls is nil for a plain route.
	tls *tlsSpec
	// rules is nil without any of their annotations.
	rules  *everyday.Rules
	faults []everyday.Fault
}

// target is a service that a route names.
type target struct {
	name   string
	weight int
}

func (a *API) parse(id table.ID, e *object.Event) *spec {
	in := e.Route
	s := &spec{api: a, targets: targetsOf(&in.Spec), verdict: &compile.Verdict{
		ID: id, UID: string(in.UID), Origin: e.Origin, Host: a.Admission.Host(in), Path: in.Spec.Path,
		Wildcard: in.Spec.WildcardPolicy == routev1.WildcardPolicySubdomain,
	}}
	v := s.verdict
	screened := a.Admission.Screen(v.Host, in.Spec.WildcardPolicy)
	v.Reason, v.Message, v.Admitted = screened.Reason, screened.Message, screened.Reason == ""
	if in.Spec.Port != nil {
		s.port = in.Spec.Port.TargetPort.String()
	}

	traits, weighted := annotations.Traits{ID: id, Path: v.Path, Check: table.Check{RouteHost: v.Host}}, 0
	var faults []string
	traits.Termination, traits.Insecure, faults = a.Admission.CheckTLS(in)
	for _, t := range s.targets {
		weighted += min(t.weight, 1)
	}
	v.Termination, traits.Split = traits.Termination, weighted > 1
	settings := annotations.Parse(in.Annotations, traits, &a.Defaults)
	v.Warnings = settings.Warnings
	s.rules, s.faults = everyday.FromAnnotations(in.Annotations)
	s.readActions(in.Spec.HTTPHeaders, &settings.Policy)
	s.route, s.backend, s.zonePolicy = Lower(v, traits.Insecure, &settings.Policy), new(settings.Backend), settings.ZonePolicy

	if in.Spec.TLS != nil {
		s.tls = &tlsSpec{faults: faults, unverified: settings.Unverified, acme: settings.ACME != nil && *settings.ACME}
		s.readTLS(in)
	}
	if v.Termination == table.Passthrough && v.Path != "" {
		s.warn(verdict.NoEffect, "spec.path", "keeps a passthrough route from being served: its paths are encrypted")
	}
	if v.Wildcard && !isWildcard(v) && v.Host != "" {
		s.warn(verdict.NoEffect, "spec.wildcardPolicy", "has no effect on a host of one label")
	}
	return s
}

func (s *spec) warn(kind verdict.Kind, field, format string, args ...any) {
	s.verdict.Warnings = append(s.verdict.Warnings, verdict.Warning{Kind: kind, Field: field, Message: fmt.Sprintf(format, args...)})
}

func targetsOf(spec *routev1.RouteSpec) []target {
	targets := make([]target, 0, 1+len(spec.AlternateBackends))
	for _, ref := range append([]routev1.RouteTargetReference{spec.To}, spec.AlternateBackends...) {
		t := target{name: ref.Name, weight: 1}
		if ref.Weight != nil {
			t.weight = min(max(int(*ref.Weight), 0), 256)
		}
		if i := slices.IndexFunc(targets, func(other target) bool { return other.name == t.name }); i >= 0 {
			targets[i] = t
		} else {
			targets = append(targets, t)
		}
	}
	return targets
}

func (s *spec) lower(refs *compile.Refs) compile.Lowered {
	v, route := *s.verdict, s.route
	if v.Reason != "" {
		return compile.Lowered{Verdict: s.verdict}
	}
	// Ownership comes before certificates, so a route with a broken one keeps
	// its host. Otherwise a bad rotation would hand it to another namespace.
	refusal := refs.Refusal(0)
	if refusal.Reason == "" && s.tls != nil {
		var certificate *table.Certificate
		certificate, refusal = s.judgeTLS(refs, &v)
		if s.tls.acme && refusal.Reason == "" {
			certificate = cmp.Or(refs.Obtain(&v, table.Subject{Host: route.Rules[0].Host}), certificate)
		}
		route = WithCertificate(route, certificate)
	}
	if v.Reason, v.Message, v.Admitted = refusal.Reason, refusal.Message, refusal.Reason == ""; !v.Admitted {
		return compile.Lowered{Verdict: &v}
	}

	backends := []*table.Backend{s.backendOf(refs, s.targets, s.port)}
	if s.rules != nil || s.faults != nil {
		filters, warnings := Tenant{refs, v.Path, !v.Termination.IsHTTP(), func(service, port string) int {
			backends = append(backends, s.backendOf(refs, []target{{service, 1}}, cmp.Or(port, s.port)))
			return len(backends) - 1
		}}.Filters(s.rules, s.faults)
		route, v.Warnings = WithFilters(route, filters), slices.Concat(warnings, v.Warnings)
	}
	lowered := compile.Lowered{Verdict: &v, Route: route, Backends: backends}
	if s.backend = backends[0]; reflect.DeepEqual(&v, s.verdict) {
		lowered.Verdict = s.verdict
	}
	return lowered
}

func (s *spec) backendOf(refs *compile.Refs, targets []target, port string) *table.Backend {
	backend, v := *s.backend, s.verdict
	backend.Services = make([]table.Service, len(targets))
	ports := compile.Selection{Port: port, Clear: v.Termination <= table.Edge}
	for i, t := range targets {
		service := &backend.Services[i]
		*service = refs.Service(table.ID{Namespace: v.ID.Namespace, Name: t.name}, ports, s.zonePolicy, s.api.Defaults.ZonePolicy)
		if service.Weight = t.weight; v.Termination == table.Reencrypt {
			service.Trust = s.tls.trust(t.name + "." + v.ID.Namespace + ".svc")
		}
	}
	return &backend
}
