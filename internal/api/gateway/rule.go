package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// builder lowers the rules of one route, and gathers their backends and faults.
type builder struct {
	*route
	refs        *compile.Refs
	termination table.Termination

	built    map[variant][]table.Rule
	backends []*table.Backend
	policies []table.ID

	// unresolved and invalid are the first fault of each sort; warnings has all.
	unresolved, invalid verdict.Refusal
	anyValid            bool
	warnings            []verdict.Warning
}

// variant is all that a rule's backends depend on of the listener.
type variant struct {
	// unopened means that the client's TLS, if any, reaches the pod.
	unopened bool
	// client is the Gateway's certificate for pods.
	client       *table.Certificate
	clientBroken bool
}

// ruleBuilder is a builder at one rule.
type ruleBuilder struct {
	*builder
	variant
	in       *v1.HTTPRouteRule
	field    string
	settings annotations.Settings
	faulty   bool
}

// rulesFor returns a rule for each match, without its scope, stage and host.
func (b *builder) rulesFor(as variant) []table.Rule {
	rules, known := b.built[as]
	if known {
		return rules
	}
	for i := range b.rules {
		r := &ruleBuilder{builder: b, variant: as, in: &b.rules[i], field: fmt.Sprintf("spec.rules[%d]", i)}
		rule, matches := r.lowerAction(), r.in.Matches
		if len(matches) == 0 {
			matches = make([]v1.HTTPRouteMatch, 1)
		}
		for j := range matches {
			var err error
			if rule.Match, err = lowerMatch(&matches[j]); err != nil {
				b.note(&b.invalid, fmt.Sprintf("%s.matches[%d]", r.field, j), "matches nothing", refuse(v1.RouteReasonUnsupportedValue, "%v", err))
				continue
			}
			rule.Priority = b.priority(rule.Conditions, i)
			rules, b.anyValid = append(rules, rule), b.anyValid || !r.faulty
		}
	}
	b.built[as] = rules
	return rules
}

// note records a fault as a warning, and in first unless that has one.
func (b *builder) note(first *verdict.Refusal, field, effect string, fault verdict.Refusal) {
	w := verdict.Warning{Kind: verdict.BadValue, Field: field, Message: effect + ": " + fault.Message}
	if effect == failsRequests {
		w.Kind = verdict.NotServed
	}
	b.warn(w)
	*first = cmp.Or(*first, verdict.Refusal{Reason: fault.Reason, Message: w.String()})
}

func (b *builder) warn(warnings ...verdict.Warning) {
	for _, w := range warnings {
		if !slices.Contains(b.warnings, w) {
			b.warnings = append(b.warnings, w)
		}
	}
}

const failsRequests = "fails its requests"

// fail returns a filter that refuses every request. gRPC reads 503 as UNAVAILABLE.
func (b *builder) fail(why string) table.Filter {
	if b.kind() == grpcKind {
		return &respond.Closed{Why: why, Status: 503}
	}
	return &respond.Closed{Why: why, Status: 500}
}

// unresolvable is fail for a reference that is refused.
func (r *ruleBuilder) unresolvable(field string, fault verdict.Refusal) table.Filter {
	r.note(&r.unresolved, field, failsRequests, fault)
	return r.fail(fault.Message)
}

// unsupported is fail for a value that is.
func (r *ruleBuilder) unsupported(field string, err error) table.Filter {
	r.faulty = true
	r.note(&r.invalid, field, failsRequests, refuse(v1.RouteReasonUnsupportedValue, "%v", err))
	return r.fail(err.Error())
}

// lowerAction returns what the rule does, whichever of its matches holds.
func (r *ruleBuilder) lowerAction() table.Rule {
	filters := slices.Concat(r.lowerSettings(), r.lowerFilters(r.field, r.in.Filters, false))
	rule := table.Rule{ServerTimeout: r.settings.Policy.ServerTimeout, TunnelTimeout: r.settings.Policy.TunnelTimeout}
	if err := r.lowerTimeouts(&rule); err != nil {
		filters = append(filters, r.unsupported(r.field+".timeouts", err))
	}
	if r.in.Retry != nil {
		filters = append(filters, r.lowerRetry(r.in.Retry))
	}
	for i := range r.in.BackendRefs {
		ref, field := &r.in.BackendRefs[i], fmt.Sprintf("%s.backendRefs[%d]", r.field, i)
		target := table.Target{Weight: int(ptr.Deref(ref.Weight, 1)), Filters: r.lowerFilters(field, ref.Filters, true)}
		backend, fault := r.backendOf(&ref.BackendObjectReference)
		if fault.Reason != "" {
			backend, target.Filters = new(r.settings.Backend), []table.Filter{r.unresolvable(field, fault)}
		}
		if target.Weight > 0 {
			target.Backend = r.number(backend)
			rule.Targets = append(rule.Targets, target)
		}
	}
	if rule.Targets == nil && r.kind() == grpcKind && !answers(filters) {
		filters = append(filters, r.fail("the rule has no backend"))
	}
	rule.Filters = filters
	return rule
}

// forever stands for a timeout of zero, which turns it off.
const forever = 24 * 24 * time.Hour

func (r *ruleBuilder) lowerTimeouts(rule *table.Rule) error {
	in := ptr.Deref(r.in.Timeouts, v1.HTTPRouteTimeouts{})
	request, err := duration(in.Request, forever)
	attempt, err2 := duration(in.BackendRequest, forever)
	if in.Request == nil && in.BackendRequest == nil || err != nil || err2 != nil {
		return errors.Join(err, err2)
	}
	request, attempt = cmp.Or(request, forever), cmp.Or(attempt, forever)
	rule.ServerTimeout, rule.Timeout = min(request, attempt), min(request, attempt)
	if r.in.Retry != nil {
		rule.Timeout = request
	}
	return nil
}

func duration(text *v1.Duration, absent time.Duration) (time.Duration, error) {
	if text == nil {
		return absent, nil
	}
	d, err := time.ParseDuration(string(*text))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a duration", *text)
	}
	return min(d, forever), nil
}

// backendOf resolves a reference to a Service's port.
func (r *ruleBuilder) backendOf(ref *v1.BackendObjectReference) (*table.Backend, verdict.Refusal) {
	to := refer(r.id, ref.Group, ref.Kind, object.Service, ref.Namespace, ref.Name)
	if !to.is(object.Service) {
		return nil, refuse(v1.RouteReasonInvalidKind, "%s is not a Service", to)
	}
	if refusal := r.api.permit(r.refs, r.id, to); refusal.Reason != "" {
		return nil, refusal
	}
	if ptr.Deref(ref.Port, 0) == 0 {
		return nil, refuse(v1.RouteReasonBackendNotFound, "no port of %s is named", to)
	}
	return r.backendAt(table.ID{Namespace: to.Namespace, Name: to.Name}, *ref.Port, "")
}

// backendAt finds the port by its number, or if that is zero by its name.
func (r *ruleBuilder) backendAt(id table.ID, number int32, name string) (*table.Backend, verdict.Refusal) {
	port, found := r.refs.ServicePort(id, number, name)
	switch found {
	case compile.NoService:
		return nil, refuse(v1.RouteReasonBackendNotFound, "there is no Service %s", id)
	case compile.NoPort:
		return nil, refuse(v1.RouteReasonBackendNotFound, "the Service %s has no TCP port %s", id, cmp.Or(name, fmt.Sprint(number)))
	}
	trust, refusal := r.trustFor(id, port)
	if refusal.Reason != "" {
		return nil, refusal
	}
	isClear := trust == nil && r.termination.IsHTTP()
	selection := compile.Selection{Port: port.Name, ByName: true, Clear: isClear, H2C: isClear && r.kind() == grpcKind}
	service := r.refs.Service(id, selection, r.settings.ZonePolicy, r.api.Defaults.ZonePolicy)
	if service.Weight, service.Trust = 1, trust; id.Namespace != r.id.Namespace {
		service.Namespace = id.Namespace
	}
	backend := r.settings.Backend
	backend.Services = []table.Service{service}
	return &backend, verdict.Refusal{}
}

// trustFor returns nil for a port that is spoken to in clear. A policy that cannot
// be applied fails the backend, since its owner has asked for TLS.
func (r *ruleBuilder) trustFor(service table.ID, port compile.ServicePort) (*table.Trust, verdict.Refusal) {
	if r.unopened {
		return nil, verdict.Refusal{}
	}
	all := r.api.policiesOf(r.refs, policyTarget{service: service})
	if port.Name != "" {
		all = append(r.api.policiesOf(r.refs, policyTarget{service, port.Name}), all...)
	}
	for _, p := range all {
		if !slices.Contains(r.policies, p.id) {
			r.policies = append(r.policies, p.id)
		}
	}
	if len(all) == 0 {
		if protocol := strings.ToLower(port.AppProtocol); r.termination.IsHTTP() && (protocol == "https" || protocol == "kubernetes.io/wss") {
			return nil, refuse(v1.RouteReasonUnsupportedProtocol, "the Service %s has the appProtocol %s, but no BackendTLSPolicy", service, protocol)
		}
		return nil, verdict.Refusal{}
	}
	trust, _, _ := r.api.trust(all[0], r.refs)
	switch {
	case trust == nil:
		return nil, refuse(v1.RouteReasonUnsupportedProtocol, "the BackendTLSPolicy %s cannot be applied; its status says why", all[0].id)
	case r.clientBroken:
		return nil, refuse(v1.RouteReasonUnsupportedProtocol, "the Gateway's certificate for backends cannot be used; its status says why")
	}
	trust.Client = r.client
	return trust, verdict.Refusal{}
}

// number returns a backend's index. Rules that ask for the same share one.
func (b *builder) number(backend *table.Backend) int {
	i := slices.IndexFunc(b.backends, func(other *table.Backend) bool {
		return slices.EqualFunc(other.Services, backend.Services, sameService) && reflect.DeepEqual(other, backend)
	})
	if i < 0 {
		i, b.backends = len(b.backends), append(b.backends, backend)
	}
	return i
}

// sameService keeps DeepEqual from looking into endpoints and keys, unless they are the very same.
func sameService(a, b table.Service) bool {
	return a.Name == b.Name && len(a.Endpoints) == len(b.Endpoints) && (len(a.Endpoints) == 0 || &a.Endpoints[0] == &b.Endpoints[0]) &&
		ptr.Equal(a.Trust, b.Trust)
}
