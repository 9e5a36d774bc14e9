package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// stockName is the name of the router that every OpenShift cluster has.
const stockName = "default"

// compareStatus sets the verdict beside the one that is in the route's status:
// that of a router of this name, or else of the stock one.
func (a *auditor) compareStatus(s subject) {
	entries := s.object.status
	i := slices.IndexFunc(entries, func(e routev1.RouteIngress) bool { return e.RouterName == a.Name })
	if i < 0 {
		i = slices.IndexFunc(entries, func(e routev1.RouteIngress) bool { return e.RouterName == cmp.Or(a.Replaces, stockName) })
	}
	if i < 0 {
		return
	}
	entry := entries[i]
	for _, c := range entry.Conditions {
		switch was := c.Status == corev1.ConditionTrue; {
		case c.Type != routev1.RouteAdmitted:
		case was && !s.Admitted:
			a.find(s, Error, "VerdictChanges", "", "the router %q serves it now, and this one would not", entry.RouterName)
		case !was && s.Admitted:
			a.find(s, Warning, "VerdictChanges", "", "the router %q refuses it now (%s), and this one would serve it", entry.RouterName, c.Reason)
		case was && entry.Host != s.Host:
			a.find(s, Warning, "HostChanges", "", "the router %q serves it as %s, and this one would as %s", entry.RouterName, entry.Host, s.Host)
		}
	}
}

// compareBehaviour finds the differences from the stock router that depend on
// more than one annotation's value. Messages name no route, so that equal ones
// can be printed together.
func (a *auditor) compareBehaviour(s subject) {
	if s.Direct {
		return
	}
	own := s.served.Certificate()
	if a.SharedHTTP2 && (s.Termination == table.Edge || s.Termination == table.Reencrypt) && (own == nil && !slices.Contains(a.unseen, s.ID) || own != nil && a.holders[own.Digest] > 1) {
		a.find(s, Difference, "HTTP2Offered", "spec.tls", "HTTP/2 is offered, which the stock router does only on a certificate that one route owns")
	}
	if a.Zoned && s.backend.Algorithm != table.Source && slices.ContainsFunc(s.backend.Services, spansZones) {
		a.find(s, Difference, "ZonesPreferred", "spec.to", "pods in the router's own zone are preferred, where the stock router ignores zones")
	}
	for _, service := range s.backend.Services {
		if port := s.object.port; port != 0 && service.Idled && len(service.Endpoints) > 0 && int32(service.Endpoints[0].Addr.Port()) != port {
			a.find(s, Difference, "IdledServiceWakes", "spec.port", "its idled service is woken, which the stock router cannot do by a pod's port number")
		}
	}
	if s.Termination == table.Reencrypt && s.Path == "" && a.relayed[table.WildcardOver(s.Host)] {
		a.find(s, Difference, "ServedBesideWildcard", "spec.host", "it is served although a wildcard passthrough route covers its host, which breaks it on the stock router")
	}
	for _, name := range slices.Sorted(maps.Keys(s.object.annotations)) {
		if strings.HasPrefix(name, "zonerouter.io/") && !s.warnedOf(name) {
			a.find(s, Difference, "OwnAnnotation", "metadata.annotations["+name+"]", "%s applies, which the stock router ignores", name)
		}
	}
}

func (s subject) warnedOf(field string) bool {
	return slices.ContainsFunc(s.Warnings, func(w verdict.Warning) bool { return w.Field == field })
}

func spansZones(s table.Service) bool {
	return s.ZonePolicy != table.ZoneOff && slices.ContainsFunc(s.Endpoints, func(e table.Endpoint) bool { return e.Zone != s.Endpoints[0].Zone })
}
