package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// route is a route of any kind. Its rules are in the form of an HTTPRoute's, which can say all that the others can.
type route struct {
	api *API
	meta
	parents  []v1.ParentReference
	hosts    []v1.Hostname
	rules    []v1.HTTPRouteRule
	settings map[string]string
}

// routeStatus is the [compile.Verdict.Status] of a route.
type routeStatus struct {
	parents []parentOutcome
	// unresolved negates ResolvedRefs, and partly is the condition PartiallyInvalid.
	unresolved, partly verdict.Refusal
	// listeners are those that count it as attached, and policies those that it uses.
	listeners []listenerID
	policies  []policyUse
}

type parentOutcome struct {
	ref     v1.ParentReference
	refusal verdict.Refusal
}

type listenerID struct {
	parent table.ID
	name   v1.SectionName
}

type policyUse struct{ policy, gateway table.ID }

// maxRules limits the product of a route's listeners, hostnames and matches.
const maxRules = 8192

func (a *API) parseRoute(e *object.Event) *route {
	r := &route{api: a, meta: metaOf(e), settings: ownAnnotations(e.Object.GetAnnotations())}
	switch in := e.Object.(type) {
	case *v1.HTTPRoute:
		if r.parents, r.hosts, r.rules = in.Spec.ParentRefs, in.Spec.Hostnames, in.Spec.Rules; r.rules == nil {
			r.rules = make([]v1.HTTPRouteRule, 1) // the CRD's default
		}
	case *v1.GRPCRoute:
		r.parents, r.hosts = in.Spec.ParentRefs, in.Spec.Hostnames
		for i := range in.Spec.Rules {
			r.rules = append(r.rules, grpcRule(&in.Spec.Rules[i]))
		}
	case *v1.TLSRoute:
		r.parents, r.hosts = in.Spec.ParentRefs, in.Spec.Hostnames
		for _, rule := range in.Spec.Rules {
			r.rules = append(r.rules, relayRule(rule.BackendRefs))
		}
	case *v1.TCPRoute:
		r.parents = in.Spec.ParentRefs
		for _, rule := range in.Spec.Rules {
			r.rules = append(r.rules, relayRule(rule.BackendRefs))
		}
	}
	return r
}

func relayRule(refs []v1.BackendRef) (rule v1.HTTPRouteRule) {
	for _, ref := range refs {
		rule.BackendRefs = append(rule.BackendRefs, v1.HTTPBackendRef{BackendRef: ref})
	}
	return rule
}

func (r *route) kind() object.Kind { return object.Kind(r.id.Kind) }

// attachment is a route's place on one listener.
type attachment struct {
	parent *parent
	*listener
	hosts []string
}

// attach finds the listeners that take the route, and what each parent of ours says.
func (r *route) attach(refs *compile.Refs) (outcomes []parentOutcome, all []attachment) {
	for _, ref := range r.parents {
		to := refer(r.id, cmp.Or(ref.Group, new(v1.Group(v1.GroupName))), ref.Kind, gatewayKind, ref.Namespace, ref.Name)
		if to.group != v1.GroupName {
			continue
		}
		refs.Watch(parentKey(to.ID))
		if p := r.api.parents[to.ID]; p != nil {
			found, refusal := r.attachTo(refs, p, &ref)
			outcomes = append(outcomes, parentOutcome{ref, refusal})
			for _, at := range found {
				if !slices.ContainsFunc(all, func(other attachment) bool { return other.listener == at.listener }) {
					all = append(all, at)
				}
			}
		}
	}
	return outcomes, all
}

func (r *route) attachTo(refs *compile.Refs, p *parent, ref *v1.ParentReference) (found []attachment, _ verdict.Refusal) {
	if p.refusal.Reason != "" {
		return nil, refuse(v1.RouteReasonNoMatchingParent, "the %s %s is not accepted", p.id.Kind, p.id)
	}
	var named, allowed bool
	for i := range p.listeners {
		l := &p.listeners[i]
		if ptr.Deref(ref.SectionName, l.name) != l.name || ptr.Deref(ref.Port, int32(l.number)) != int32(l.number) {
			continue
		}
		if named = true; l.from.from == v1.NamespacesFromSelector {
			refs.Watch(labelsKey(r.id.Namespace))
		}
		if !slices.Contains(l.kinds, r.kind()) || !r.api.allows(l.from, p.id.Namespace, r.id.Namespace) {
			continue
		}
		allowed = true
		if hosts := r.hostsOn(l); hosts != nil {
			found = append(found, attachment{p, l, hosts})
		}
	}
	switch {
	case !named:
		return nil, refuse(v1.RouteReasonNoMatchingParent, "the %s %s has no listener of that name or port", p.id.Kind, p.id)
	case !allowed:
		return nil, refuse(v1.RouteReasonNotAllowedByListeners, "no listener of the %s %s allows the %ss of this namespace", p.id.Kind, p.id, r.id.Kind)
	case found == nil:
		return nil, refuse(v1.RouteReasonNoMatchingListenerHostname, "no listener of the %s %s has any of spec.hostnames", p.id.Kind, p.id)
	}
	return found, verdict.Refusal{}
}

func (r *route) hostsOn(l *listener) (hosts []string) {
	if len(r.hosts) == 0 {
		return []string{l.host}
	}
	for _, own := range r.hosts {
		if host := intersect(string(own), l.host); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (r *route) lower(refs *compile.Refs) compile.Lowered {
	outcomes, attachments := r.attach(refs)
	if outcomes == nil {
		if r.api.InCluster {
			return compile.Lowered{} // another controller's
		}
		return compile.Lowered{Verdict: r.describe(refuse(v1.RouteReasonNoMatchingParent, "spec.parentRefs names no Gateway or ListenerSet that there is"), nil)}
	}
	b := &builder{route: r, refs: refs, termination: r.termination(attachments), built: map[variant][]table.Rule{}}
	status := &routeStatus{parents: outcomes}
	lowered := &table.Route{ID: r.id, Termination: b.termination}
	var refusal verdict.Refusal
	if r.size(attachments) > maxRules {
		refusal, attachments = refuse(v1.RouteReasonUnsupportedValue, "its listeners, hostnames and matches make more than %d combinations", maxRules), nil
	}
	if attachments == nil {
		b.rulesFor(variant{}) // ResolvedRefs is reported all the same
	}
	for _, at := range attachments {
		lowered.Rules = b.appendRules(lowered.Rules, at)
		status.listeners = append(status.listeners, listenerID{at.parent.id, at.name})
		for _, policy := range b.policies {
			if use := (policyUse{policy, at.parent.gateway}); at.mode != table.SiteRelay && !slices.Contains(status.policies, use) {
				status.policies = append(status.policies, use)
			}
		}
	}
	if status.unresolved = b.unresolved; b.invalid.Reason != "" && !b.anyValid {
		refusal, status.listeners = b.invalid, nil
	} else if b.invalid.Reason != "" {
		status.partly = refuse(b.invalid.Reason, "Dropped Rule: %s", b.invalid.Message)
	}
	for i := range outcomes {
		outcomes[i].refusal = cmp.Or(outcomes[i].refusal, refusal)
	}
	if refusal.Reason == "" && attachments == nil {
		refusal = outcomes[0].refusal
	}
	v := r.describe(refusal, attachments)
	v.Status, v.Termination, v.Warnings = status, b.termination, b.warnings
	for _, outcome := range outcomes {
		if v.Admitted && outcome.refusal.Reason != "" {
			v.Warnings = append(v.Warnings, verdict.Warning{Kind: verdict.NoEffect, Field: "spec.parentRefs", Message: "has one without effect: " + outcome.refusal.Message})
		}
	}
	if why := r.unreachable(refs, attachments); v.Admitted && why != "" {
		v.Warnings = append(v.Warnings, verdict.Warning{Kind: verdict.NotServed, Field: "spec.parentRefs", Message: "brings it no client: " + why})
	}
	if lowered.Rules == nil {
		return compile.Lowered{Verdict: v}
	}
	lowered.Rules = slices.Clone(lowered.Rules) // without room to spare
	lowered.Answers = !slices.ContainsFunc(lowered.Rules, func(rule table.Rule) bool { return !answers(rule.Filters) })
	return compile.Lowered{Verdict: v, Route: lowered, Backends: b.backends}
}

// unreachable says why none of the listeners is open, if that is so. The API has
// the route accepted all the same, but the tools must not show it as sound.
func (r *route) unreachable(refs *compile.Refs, attachments []attachment) (why string) {
	for _, at := range attachments {
		refs.Watch(parentKey(at.parent.gateway))
		fault := cmp.Or(r.api.parents[at.parent.gateway].front.unplaced, at.refusal)
		if fault.Reason == "" {
			return ""
		}
		why = cmp.Or(why, fmt.Sprintf("the listener %s of the %s %s is closed, since %s", at.name, at.parent.id.Kind, at.parent.id, fault.Message))
	}
	return why
}

func (r *route) size(attachments []attachment) (n int) {
	for _, at := range attachments {
		for i := range r.rules {
			n += len(at.hosts) * max(1, len(r.rules[i].Matches))
		}
	}
	return n
}

func (r *route) termination(attachments []attachment) table.Termination {
	switch {
	case r.kind() == tcpKind:
		return table.TCP
	case r.kind() == tlsKind:
		return table.Passthrough
	case slices.ContainsFunc(attachments, func(at attachment) bool { return at.endsTLS }):
		return table.Edge
	}
	return table.Plain
}

// describe returns the route's verdict, with the hosts that it serves, or else those that it asks for.
func (r *route) describe(refusal verdict.Refusal, attachments []attachment) *compile.Verdict {
	v := r.verdict(refusal)
	for _, at := range attachments {
		for _, host := range at.hosts {
			if host = strings.TrimSuffix(host, "."); !slices.Contains(v.Hosts, host) {
				v.Hosts = append(v.Hosts, host)
			}
		}
	}
	if v.Hosts == nil {
		v.Hosts = texts(r.hosts)
	}
	if v.Hosts != nil {
		v.Host = v.Hosts[0]
	}
	return v
}

// appendRules adds the route's rules on one listener.
func (b *builder) appendRules(all []table.Rule, at attachment) []table.Rule {
	stage, as := table.Relay, variant{unopened: at.mode == table.SiteRelay}
	if at.mode == table.SiteHTTP {
		if stage = table.Clear | table.ClearAgain; at.endsTLS {
			stage = table.Secure
		}
	}
	if !as.unopened {
		var refusal verdict.Refusal
		as.client, refusal = b.api.clientCertificate(b.refs, at.parent)
		as.clientBroken = refusal.Reason != ""
	}
	scope := listenerScope(at.parent.id, at.name)
	for _, rule := range b.rulesFor(as) {
		for _, host := range at.hosts {
			rule.Scope, rule.Serves, rule.Host, rule.AnyDepth = scope, stage, host, true
			all = append(all, rule)
		}
	}
	return all
}

// priority ranks rules of one host and path: by method, number of headers and of
// parameters, then the older route, the first by name, and its first rule.
func (r *route) priority(conditions []table.Condition, rule int) string {
	var count [table.PartCookie]int
	for _, c := range conditions {
		count[c.Of]++
	}
	name := []byte(r.id.String())
	for i, c := range name {
		name[i] = ' ' + '~' - c
	}
	return fmt.Sprintf("%d%03d%03d%s%s~%s%s", count[table.PartMethod], count[table.PartHeader], count[table.PartQuery],
		descending(r.created, 10), name, descending(rule, 4), r.id.Kind[:1])
}
