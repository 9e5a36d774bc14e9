package status

import (
	"slices"
	"strings"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
)

// Upgrade says what becomes of an admitted route's UnservableInFutureVersions
// condition. No check of this router's ever sets it.
type Upgrade uint8

// The policies for that condition.
const (
	UpgradeRemove Upgrade = iota
	UpgradeKeep
	// UpgradeForce sets it, to test the software that reads it.
	UpgradeForce
)

// entryOf returns the first entry of a router, or nil.
func entryOf(route *routev1.Route, router string) *routev1.RouteIngress {
	for i := range route.Status.Ingress {
		if entry := &route.Status.Ingress[i]; entry.RouterName == router {
			return entry
		}
	}
	return nil
}

// revise returns what an entry should be, and whether that is a change. It
// leaves the old entry alone, which may be nil. A different message counts only
// if exact: stock replicas word theirs differently, and would write them back.
func (cfg *Config) revise(old *routev1.RouteIngress, v *compile.Verdict, exact bool, now time.Time) (routev1.RouteIngress, bool) {
	entry := routev1.RouteIngress{
		RouterName: cfg.Name, Host: v.Host, RouterCanonicalHostname: cfg.CanonicalHostname, WildcardPolicy: routev1.WildcardPolicyNone,
	}
	if v.Wildcard {
		entry.WildcardPolicy = routev1.WildcardPolicySubdomain
	}
	moved := old == nil || old.Host != entry.Host || old.RouterCanonicalHostname != entry.RouterCanonicalHostname || old.WildcardPolicy != entry.WildcardPolicy
	if old != nil {
		entry.Conditions = slices.Clone(old.Conditions)
	}

	changed := moved
	set := func(want routev1.RouteIngressCondition) {
		want.LastTransitionTime = new(metav1.NewTime(now.Truncate(time.Second)))
		switch i := slices.IndexFunc(entry.Conditions, hasType(want.Type)); {
		case i < 0:
			entry.Conditions, changed = append(entry.Conditions, want), true
		case moved || !agree(entry.Conditions[i], want, exact):
			entry.Conditions[i], changed = want, true
		}
	}
	if !v.Admitted {
		set(routev1.RouteIngressCondition{Type: routev1.RouteAdmitted, Status: corev1.ConditionFalse, Reason: string(v.Reason), Message: v.Message})
		return entry, changed
	}
	set(routev1.RouteIngressCondition{Type: routev1.RouteAdmitted, Status: corev1.ConditionTrue})

	switch unservable := hasType(routev1.RouteUnservableInFutureVersions); {
	case cfg.Upgrade == UpgradeForce:
		set(routev1.RouteIngressCondition{
			Type: routev1.RouteUnservableInFutureVersions, Status: corev1.ConditionTrue,
			Reason: "ForceUpgradeValidationCondition", Message: "a debug setting of the router forces this condition",
		})
	case cfg.Upgrade == UpgradeRemove && slices.ContainsFunc(entry.Conditions, unservable):
		entry.Conditions, changed = slices.DeleteFunc(entry.Conditions, unservable), true
	}
	return entry, changed
}

func hasType(t routev1.RouteIngressConditionType) func(routev1.RouteIngressCondition) bool {
	return func(c routev1.RouteIngressCondition) bool { return c.Type == t }
}

func agree(have, want routev1.RouteIngressCondition, exact bool) bool {
	switch {
	case have.Status != want.Status:
		return false
	case exact:
		return have.Reason == want.Reason && have.Message == want.Message
	}
	// A stock replica announces each event of a Secret with a passing reason,
	// which it soon replaces itself.
	return have.Reason == want.Reason || strings.HasPrefix(have.Reason, "ExternalCertificateSecret")
}
