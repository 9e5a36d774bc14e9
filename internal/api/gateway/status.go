package gateway

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// This file merges verdicts into the status that an object has. Each status type
// here is the API's, except that empty lists are sent, which a merge patch needs.

// features are sorted as the API asks. The conformance suite runs its tests for those that are listed.
var features = slices.Sorted(slices.Values([]v1.FeatureName{
	"Gateway", "GatewayAddressEmpty", "GatewayBackendClientCertificate", "GatewayFrontendClientCertificateValidation",
	"GatewayFrontendClientCertificateValidationInsecureFallback", "GatewayHTTPListenerIsolation", "GatewayHTTPSListenerDetectMisdirectedRequests",
	"GatewayInfrastructure", "GatewayPort8080", "GatewayStaticAddresses", "ListenerSet", "ReferenceGrant",
	"BackendTLSPolicy", "BackendTLSPolicySANValidation",
	"GRPCRoute", "GRPCRouteNamedRouteRule", "TCPRoute", "TLSRoute", "TLSRouteModeMixed", "TLSRouteModeTerminate",
	"HTTPRoute", "HTTPRoute303RedirectStatusCode", "HTTPRoute307RedirectStatusCode", "HTTPRoute308RedirectStatusCode",
	"HTTPRouteBackendProtocolH2C", "HTTPRouteBackendProtocolWebSocket", "HTTPRouteBackendRequestHeaderModification", "HTTPRouteBackendTimeout",
	"HTTPRouteCORS", "HTTPRouteDestinationPortMatching", "HTTPRouteHostRewrite", "HTTPRouteMethodMatching", "HTTPRouteNamedRouteRule",
	"HTTPRouteParentRefPort", "HTTPRoutePathRedirect", "HTTPRoutePathRewrite", "HTTPRoutePortRedirect", "HTTPRouteQueryParamMatching",
	"HTTPRouteRequestMirror", "HTTPRouteRequestMultipleMirrors", "HTTPRouteRequestPercentageMirror", "HTTPRouteRequestTimeout",
	"HTTPRouteResponseHeaderModification", "HTTPRouteRetry", "HTTPRouteRetryBackendTimeout", "HTTPRouteRetryConnectionError",
	"HTTPRouteSchemeRedirect",
}))

// The types of the conditions that the router sets. Any other is left to its owner.
const (
	accepted     = string(v1.GatewayConditionAccepted)
	programmed   = string(v1.GatewayConditionProgrammed)
	resolvedRefs = string(v1.GatewayConditionResolvedRefs)
	insecure     = string(v1.GatewayConditionInsecureFrontendValidationMode)
	conflicted   = string(v1.ListenerConditionConflicted)
	overlapping  = string(v1.ListenerConditionOverlappingTLSConfig)
	partly       = string(v1.RouteConditionPartiallyInvalid)
)

var ownConditions = []string{accepted, programmed, resolvedRefs, insecure, conflicted, overlapping, partly}

// holds returns a condition that is true unless there is a fault.
func holds(kind string, fault verdict.Refusal) metav1.Condition {
	if fault.Reason == "" {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind}
	}
	c := raised(kind, fault)
	c.Status = metav1.ConditionFalse
	return c
}

// maxMessage is well within the CRDs' limit.
const maxMessage = 1024

// raised returns a condition that is true because of a fault.
func raised(kind string, fault verdict.Refusal) metav1.Condition {
	message := strings.ToValidUTF8(fault.Message[:min(len(fault.Message), maxMessage)], "")
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: string(fault.Reason), Message: message}
}

// mergeConditions keeps the time of each condition whose status stays.
func mergeConditions(current []metav1.Condition, generation int64, wanted ...metav1.Condition) []metav1.Condition {
	merged := slices.DeleteFunc(slices.Clone(current), func(c metav1.Condition) bool {
		return slices.Contains(ownConditions, c.Type) && apimeta.FindStatusCondition(wanted, c.Type) == nil
	})
	for _, c := range wanted {
		c.ObservedGeneration = generation
		apimeta.SetStatusCondition(&merged, c)
	}
	return merged
}

func mergeClass(v *compile.Verdict, current v1.GatewayClassStatus) v1.GatewayClassStatus {
	if v == nil {
		return current
	}
	merged := v1.GatewayClassStatus{Conditions: mergeConditions(current.Conditions, v.Generation, holds(accepted, refusalOf(v)))}
	for _, name := range features {
		merged.SupportedFeatures = append(merged.SupportedFeatures, v1.SupportedFeature{Name: name})
	}
	return merged
}

func refusalOf(v *compile.Verdict) verdict.Refusal {
	return verdict.Refusal{Reason: v.Reason, Message: v.Message}
}

// setStatus is that of a ListenerSet.
type setStatus struct {
	Conditions []metav1.Condition  `json:"conditions"`
	Listeners  []v1.ListenerStatus `json:"listeners"`
}

type gatewayStatus struct {
	setStatus
	Addresses            []v1.GatewayStatusAddress `json:"addresses"`
	AttachedListenerSets *int32                    `json:"attachedListenerSets"`
}

func readGateway(o object.Object) gatewayStatus {
	s := &o.(*v1.Gateway).Status
	return gatewayStatus{setStatus{s.Conditions, s.Listeners}, s.Addresses, s.AttachedListenerSets}
}

func readSet(o object.Object) setStatus {
	s := &o.(*v1.ListenerSet).Status
	status := setStatus{Conditions: s.Conditions}
	for _, l := range s.Listeners {
		status.Listeners = append(status.Listeners, v1.ListenerStatus(l))
	}
	return status
}

// mergeGateway and mergeSet take a verdict whose Status the [Reporter] has replaced by a *gatewayStatus.
func mergeGateway(v *compile.Verdict, current gatewayStatus) gatewayStatus {
	if v == nil {
		return current
	}
	merged := *v.Status.(*gatewayStatus)
	merged.setStatus = mergeSet(v, current.setStatus)
	return merged
}

func mergeSet(v *compile.Verdict, current setStatus) setStatus {
	if v == nil {
		return current
	}
	wanted := v.Status.(*gatewayStatus)
	merged := setStatus{Conditions: mergeConditions(current.Conditions, v.Generation, wanted.Conditions...)}
	for _, l := range wanted.Listeners {
		var before []metav1.Condition
		if i := slices.IndexFunc(current.Listeners, func(other v1.ListenerStatus) bool { return other.Name == l.Name }); i >= 0 {
			before = current.Listeners[i].Conditions
		}
		l.Conditions = mergeConditions(before, v.Generation, l.Conditions...)
		merged.Listeners = append(merged.Listeners, l)
	}
	return merged
}

func readRoute(o object.Object) v1.RouteStatus {
	switch o := o.(type) {
	case *v1.HTTPRoute:
		return o.Status.RouteStatus
	case *v1.GRPCRoute:
		return o.Status.RouteStatus
	case *v1.TLSRoute:
		return o.Status.RouteStatus
	}
	return o.(*v1.TCPRoute).Status.RouteStatus
}

// The CRDs' limits on a route's parents and a policy's ancestors.
const maxParents, maxAncestors = 32, 16

// mergeEntries replaces one controller's entries where they stand, so that two
// controllers do not reorder each other's. The conditions of wanted are merged in.
func mergeEntries(current, wanted []v1.RouteParentStatus, controller string, generation int64, limit int) []v1.RouteParentStatus {
	merged := make([]v1.RouteParentStatus, 0, len(current))
	for _, entry := range current {
		if string(entry.ControllerName) == controller {
			i := slices.IndexFunc(wanted, func(w v1.RouteParentStatus) bool { return reflect.DeepEqual(w.ParentRef, entry.ParentRef) })
			if i < 0 {
				continue
			}
			entry.Conditions = mergeConditions(entry.Conditions, generation, wanted[i].Conditions...)
			wanted = slices.Delete(wanted, i, i+1)
		}
		merged = append(merged, entry)
	}
	for _, entry := range wanted[:min(len(wanted), max(limit-len(merged), 0))] {
		entry.ControllerName, entry.Conditions = v1.GatewayController(controller), mergeConditions(nil, generation, entry.Conditions...)
		merged = append(merged, entry)
	}
	return merged
}

func (r *Reporter) mergeRoute(v *compile.Verdict, current v1.RouteStatus) v1.RouteStatus {
	var wanted []v1.RouteParentStatus
	if v = cmp.Or(v, &compile.Verdict{}); v.Status != nil {
		status := v.Status.(*routeStatus)
		for _, outcome := range status.parents {
			conditions := []metav1.Condition{holds(accepted, outcome.refusal), holds(resolvedRefs, status.unresolved)}
			if status.partly.Reason != "" && outcome.refusal.Reason == "" {
				conditions = append(conditions, raised(partly, status.partly))
			}
			wanted = append(wanted, v1.RouteParentStatus{ParentRef: outcome.ref, Conditions: conditions})
		}
	}
	return v1.RouteStatus{Parents: mergeEntries(current.Parents, wanted, r.cfg.Controller, v.Generation, maxParents)}
}

func (r *Reporter) mergePolicy(v *compile.Verdict, current v1.PolicyStatus) v1.PolicyStatus {
	var entries, wanted []v1.RouteParentStatus
	for _, a := range current.Ancestors {
		entries = append(entries, v1.RouteParentStatus{ParentRef: a.AncestorRef, ControllerName: a.ControllerName, Conditions: a.Conditions})
	}
	if v = cmp.Or(v, &compile.Verdict{}); v.Status != nil {
		status := v.Status.(*policyStatus)
		for _, g := range status.gateways {
			wanted = append(wanted, v1.RouteParentStatus{
				ParentRef:  v1.ParentReference{Group: new(v1.Group(v1.GroupName)), Kind: new(v1.Kind(g.Kind)), Namespace: new(v1.Namespace(g.Namespace)), Name: v1.ObjectName(g.Name)},
				Conditions: []metav1.Condition{holds(accepted, refusalOf(v)), holds(resolvedRefs, status.unresolved)},
			})
		}
	}
	merged := v1.PolicyStatus{Ancestors: []v1.PolicyAncestorStatus{}}
	for _, e := range mergeEntries(entries, wanted, r.cfg.Controller, v.Generation, maxAncestors) {
		merged.Ancestors = append(merged.Ancestors, v1.PolicyAncestorStatus{AncestorRef: e.ParentRef, ControllerName: e.ControllerName, Conditions: e.Conditions})
	}
	return merged
}
