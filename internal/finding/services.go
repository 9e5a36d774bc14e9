package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// The codes of a backend that has nowhere to send requests.
const (
	ServiceMissing = "ServiceMissing"
	PortMissing    = "PortMissing"
	NoEndpoints    = "NoEndpoints"
	NoWeight       = "NoWeight"
)

// Starves reports whether the finding says why a backend has no pod.
func (f Finding) Starves() bool {
	return f.Code == ServiceMissing || f.Code == PortMissing || f.Code == NoEndpoints || f.Code == NoWeight
}

// appendServices looks for the reasons why an admitted route would answer 503.
func (j *Judge) appendServices(all []Finding, v *compile.Verdict, route *table.Route, backends []*table.Backend) []Finding {
	if !route.NeedsPods() || len(backends) == 0 {
		return all
	}
	main := backends[0].Services
	if v.ID.Kind == "" && !slices.ContainsFunc(main, func(s table.Service) bool { return s.Weight > 0 }) {
		all = append(all, failure(Warning, NoWeight, "spec.to.weight", "every service has the weight 0, so only clients that hold a cookie are served"))
	}
	for _, d := range j.Compiler.ServiceProblems(v.ID) {
		f := j.ofServiceProblem(d)
		switch i := slices.IndexFunc(main, func(s table.Service) bool { return s.Name == d.Service.Name }); {
		case v.ID.Kind != "":
			// Ingress and Gateway API report a missing Service or port themselves.
			if f.Field = "spec.rules"; d.Why == compile.ServiceAbsent || slices.ContainsFunc(v.Warnings, func(w verdict.Warning) bool { return string(w.Kind) == f.Code }) {
				continue
			}
		case i < 0: // a mirror or a canary
			f.Fails = false
		default:
			idle := main[i].Weight == 0
			if idle && (d.Why == compile.NoneReady || d.Why == compile.Unlisted) {
				continue
			}
			if f.Fails = f.Fails && !idle; i == 0 {
				f.Field = cmp.Or(f.Field, "spec.to.name")
			}
			f.Field = cmp.Or(f.Field, fmt.Sprintf("spec.alternateBackends[%d].name", i-1))
			// The other services take over its share.
			f.Fails = f.Fails && !slices.ContainsFunc(main, func(s table.Service) bool { return s.Weight > 0 && len(s.Endpoints) > 0 })
		}
		if !slices.Contains(all, f) {
			all = append(all, f)
		}
	}
	return all
}

func (j *Judge) ofServiceProblem(d compile.ServiceProblem) Finding {
	name, advice := d.Service.Name, ""
	switch d.Why {
	case compile.ServiceAbsent:
		return failure(Warning, ServiceMissing, "", "there is no Service %q in %s%s", name, d.Service.Namespace, j.serviceHint(d.Service))
	case compile.ExternalName:
		return failure(Warning, NoEndpoints, "", "Service %q is an ExternalName, which a route cannot follow", name)
	case compile.PortAbsent:
		if d.OwnPort {
			advice = "; a route names a port by the Service's name for it or by the pod's number"
		}
		return failure(Warning, PortMissing, "spec.port.targetPort", "the pods of Service %q have no port %q, only %s%s", name, d.Port, strings.Join(d.Ports, ", "), advice)
	case compile.SeveralPorts:
		return Finding{Severity: Warning, Code: "PortAmbiguous", Message: fmt.Sprintf("Service %q has %d ports, and without spec.port requests go to all of them", name, len(d.Ports))}
	case compile.Unlisted:
		if !j.InCluster {
			advice = "; from files, it needs an EndpointSlice"
		}
	case compile.NoneReady:
		if d.Dropped != "" {
			advice = "; " + d.Dropped
		}
	}
	return failure(Warning, NoEndpoints, "", "Service %q has no ready endpoint%s", name, advice)
}

// maxCandidates keeps a namespace full of missing services from taking quadratic time.
const maxCandidates = 1000

func (j *Judge) serviceHint(id table.ID) string {
	if j.Brief {
		return ""
	}
	if j.serviceNames == nil {
		j.serviceNames = j.Compiler.ServiceNames()
	}
	names := j.serviceNames[id.Namespace]
	if len(names) > maxCandidates {
		return ""
	}
	slices.Sort(names)
	return nearmiss.Hint(id.Name, names)
}
