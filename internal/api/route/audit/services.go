package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/table"
)

func (s *service) addPort(name string, number int32) {
	for _, port := range []string{name, strconv.Itoa(int(number))} {
		if port != "" && port != "0" && !slices.Contains(s.ports, port) {
			s.ports = append(s.ports, port)
		}
	}
}

func countReady(s table.Service) (n int) {
	for _, e := range s.Endpoints {
		if !e.Terminating {
			n++
		}
	}
	return n
}

// checkServices looks for the reasons why an admitted route would answer 503.
func (a *auditor) checkServices(s subject) {
	if s.Direct && s.object.Spec.Port == nil || !s.served.NeedsPods() {
		return // It lists its own addresses, or needs none.
	}
	weighted := func(service table.Service) bool { return service.Weight > 0 }
	if !slices.ContainsFunc(s.backend.Services, weighted) {
		a.find(s, Warning, "NoWeight", "spec.to.weight", "every service has the weight 0, so only clients that hold a cookie are served")
	}
	for _, service := range s.backend.Services {
		field := "spec.to.name"
		if service.Name != s.object.Spec.To.Name {
			i := slices.IndexFunc(s.object.Spec.AlternateBackends, func(b routev1.RouteTargetReference) bool { return b.Name == service.Name })
			field = fmt.Sprintf("spec.alternateBackends[%d].name", i)
		}
		known := a.services[table.ID{Namespace: s.ID.Namespace, Name: service.Name}]
		switch {
		case known == nil:
			a.find(s, Warning, "ServiceMissing", field, "there is no Service %q in %s%s", service.Name, s.ID.Namespace, a.serviceHint(s.ID.Namespace, service.Name))
		case countReady(service) > 0:
			a.checkAmbiguousPort(s, service, field)
		case known.object != nil && known.object.Spec.Type == corev1.ServiceTypeExternalName:
			a.find(s, Warning, "NoEndpoints", field, "Service %q is an ExternalName, which a route cannot follow", service.Name)
		case a.checkPort(s, service.Name, known) && service.Weight > 0:
			advice := ""
			if !a.live && len(known.ports) == 0 {
				advice = "; from files, it needs an EndpointSlice"
			}
			a.find(s, Warning, "NoEndpoints", field, "Service %q has no ready endpoint%s", service.Name, advice)
		}
	}
}

func (a *auditor) serviceHint(namespace, name string) string {
	names := a.serviceNames[namespace]
	if len(names) > maxCandidates {
		return ""
	}
	return nearmiss.Hint(name, names)
}

// maxCandidates keeps a namespace full of missing services from taking
// quadratic time.
const maxCandidates = 1000

// checkPort reports whether the port that a route names may exist.
func (a *auditor) checkPort(s subject, name string, known *service) bool {
	if s.object.Spec.Port == nil {
		return true
	}
	want := s.object.Spec.Port.TargetPort
	offered, advice := service{ports: slices.Clone(known.ports)}, ""
	if known.object != nil {
		for _, p := range known.object.Spec.Ports {
			// Until there are endpoints, a named target may stand for any number.
			if len(known.ports) == 0 && p.TargetPort.StrVal != "" && want.StrVal == "" || s.Direct && p.Port == want.IntVal {
				return true
			}
			if len(known.ports) == 0 {
				offered.addPort(p.Name, p.TargetPort.IntVal)
			}
			if p.Port == want.IntVal || p.TargetPort.StrVal != "" && p.TargetPort.StrVal == want.StrVal {
				advice = "; a route names a port by the Service's name for it or by the pod's number"
			}
		}
	}
	if len(offered.ports) == 0 || slices.Contains(offered.ports, want.String()) {
		return true
	}
	a.find(s, Warning, "PortMissing", "spec.port.targetPort", "the pods of Service %q have no port %q, only %s%s",
		name, want.String(), strings.Join(offered.ports, ", "), advice)
	return false
}

// checkAmbiguousPort warns of traffic that is spread over all of a pod's ports.
func (a *auditor) checkAmbiguousPort(s subject, service table.Service, field string) {
	known := a.services[table.ID{Namespace: s.ID.Namespace, Name: service.Name}]
	if s.object.Spec.Port != nil || known.object == nil {
		return
	}
	tcp := 0
	for _, p := range known.object.Spec.Ports {
		if p.Protocol == corev1.ProtocolTCP {
			tcp++
		}
	}
	if tcp > 1 {
		a.find(s, Warning, "PortAmbiguous", field, "Service %q has %d ports, and without spec.port requests go to all of them", service.Name, tcp)
	}
}
