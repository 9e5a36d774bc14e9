package gateway

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// policy is a BackendTLSPolicy.
type policy struct {
	meta
	targets    []policyTarget
	validation v1.BackendTLSPolicyValidation
}

// policyTarget has no port if it is for all of a Service's.
type policyTarget struct {
	service table.ID
	port    string
}

// policyStatus is the [compile.Verdict.Status] of a policy.
type policyStatus struct {
	unresolved verdict.Refusal
	// gateways are those whose routes use it. The [Reporter] fills them in.
	gateways []table.ID
}

func (a *API) applyPolicy(e *object.Event) {
	id := idOf(e.Key)
	before := a.policies[id.Namespace][id.Name]
	var p *policy
	var spec *compile.Spec
	if !e.Deleted {
		in := &e.Object.(*v1.BackendTLSPolicy).Spec
		if p = (&policy{meta: metaOf(e), validation: in.Validation}); before != nil && p.repeats(&before.meta) {
			return
		}
		for _, ref := range in.TargetRefs {
			if ref.Group == "" && ref.Kind == v1.Kind(object.Service) {
				p.targets = append(p.targets, policyTarget{table.ID{Namespace: id.Namespace, Name: string(ref.Name)}, string(ptr.Deref(ref.SectionName, ""))})
			}
		}
		spec = &compile.Spec{Lower: func(refs *compile.Refs) compile.Lowered { return a.lowerPolicy(p, refs) }}
	}
	put(a.policies, id, p)
	a.compiler.Set(id, spec)
	for _, version := range []*policy{before, p} {
		if version != nil {
			for _, target := range version.targets {
				a.compiler.Touch(policiesKey(target.service))
			}
		}
	}
}

// policiesOf returns those that name a target, the one that applies first.
func (a *API) policiesOf(refs *compile.Refs, target policyTarget) (all []*policy) {
	refs.Watch(policiesKey(target.service))
	for _, p := range a.policies[target.service.Namespace] {
		if slices.Contains(p.targets, target) {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *policy) int { return byAge(&a.meta, &b.meta) })
	return all
}

func (a *API) lowerPolicy(p *policy, refs *compile.Refs) compile.Lowered {
	if refs.Watch(anyParentKey); len(a.parents) == 0 {
		return compile.Lowered{}
	}
	_, refusal, unresolved := a.trust(p, refs)
	for _, target := range p.targets {
		if first := a.policiesOf(refs, target)[0]; first != p {
			refusal = refuse(v1.PolicyReasonConflicted, "the older policy %s applies to the Service %s", first.id.Name, target.service.Name)
		}
	}
	v := p.verdict(refusal)
	v.Status = &policyStatus{unresolved: unresolved}
	return compile.Lowered{Verdict: v}
}

// trust returns how a policy has pods verified. It is nil if the policy is refused, or if any of its CAs is missing.
func (a *API) trust(p *policy, refs *compile.Refs) (_ *table.Trust, refusal, unresolved verdict.Refusal) {
	in := &p.validation
	trust := &table.Trust{Roots: table.RootsSystem, Name: string(in.Hostname), SendSNI: true}
	names := make([]string, len(in.SubjectAltNames))
	for i, name := range in.SubjectAltNames {
		if names[i] = cmp.Or(string(name.Hostname), string(name.URI)); len(strings.Fields(names[i])) != 1 {
			return nil, refuse(v1.PolicyReasonInvalid, "spec.validation.subjectAltNames[%d] is neither a host name nor a URI", i), unresolved
		}
	}
	trust.AltNames = strings.Join(names, " ")
	switch {
	case !isPreciseHost(trust.Name):
		return nil, refuse(v1.PolicyReasonInvalid, "spec.validation.hostname is not a host name"), unresolved
	case len(in.CACertificateRefs) > 0:
		list := make([]reference, len(in.CACertificateRefs))
		for i, ref := range in.CACertificateRefs {
			list[i] = refer(p.id, &ref.Group, &ref.Kind, "", nil, ref.Name)
		}
		trust.Roots = table.RootsOwn
		if trust.CA, unresolved = a.authority(refs, p.id, list, string(v1.BackendTLSPolicyReasonInvalidKind)); trust.CA == nil {
			refusal = refuse(v1.BackendTLSPolicyReasonNoValidCACertificate, "%s", unresolved.Message)
		}
		if unresolved.Reason != "" {
			trust = nil
		}
	case ptr.Deref(in.WellKnownCACertificates, "") != v1.WellKnownCACertificatesSystem:
		return nil, refuse(v1.PolicyReasonInvalid, "spec.validation needs caCertificateRefs, or the wellKnownCACertificates System"), unresolved
	}
	return trust, refusal, unresolved
}
