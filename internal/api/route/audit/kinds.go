package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Title names a route in a report.
func Title(id table.ID) string { return strings.TrimPrefix(id.Kind+" "+id.String(), " ") }

// checkKind audits an object of Ingress or Gateway API.
func (a *auditor) checkKind(v *compile.Verdict) {
	s := subject{Verdict: v}
	r := a.judgeRoute(s)
	if len(v.Hosts) > 1 {
		r.Hosts = v.Hosts
	}
	if served, backends := a.compiler.Served(v.ID); served != nil && v.Admitted {
		s.backend = listServices(&r, backends)
		a.checkPolicies(s)
	}
	if v.ID.Kind == string(ingress.Kind) {
		a.checkIngress(s, &r)
	}
	if !v.Auxiliary {
		a.report.Routes = append(a.report.Routes, r)
	}
}

// listServices returns a backend with each service once.
func listServices(r *Route, backends []*table.Backend) *table.Backend {
	var all table.Backend
	seen := map[table.ID]bool{}
	for _, b := range backends {
		r.Balance = cmp.Or(r.Balance, b.Algorithm.String())
		for _, service := range b.Services {
			if id := (table.ID{Namespace: service.Namespace, Name: service.Name}); !seen[id] {
				seen[id], all.Services = true, append(all.Services, service)
				r.Services = append(r.Services, Service{service.Name, service.Weight, countReady(service)})
			}
		}
	}
	return &all
}

func (a *auditor) checkIngress(s subject, r *Route) {
	switch moves := &a.report.Summary.Ingresses; {
	case !s.Admitted:
		r.Move, moves.Refused = Refused, moves.Refused+1
	case slices.ContainsFunc(s.Warnings, ingress.Differs):
		r.Move, moves.Differs = Differs, moves.Differs+1
	default:
		r.Move, moves.Alike = Alike, moves.Alike+1
	}
}

// serviceID allows for a Service in another namespace than its route's.
func (s subject) serviceID(service table.Service) table.ID {
	return table.ID{Namespace: cmp.Or(service.Namespace, s.ID.Namespace), Name: service.Name}
}

// checkUnserved reports the Ingresses of other classes. In a cluster they are another
// controller's business, but files are given to the router in order to be served.
func (a *auditor) checkUnserved() {
	for _, api := range a.Compile.APIs {
		api, ok := api.(*ingress.API)
		if !ok {
			continue
		}
		classes, severity := api.Unserved(), Warning
		if a.live {
			severity = Note
		}
		for _, id := range slices.SortedFunc(maps.Keys(classes), func(x, y table.ID) int { return cmp.Compare(x.String(), y.String()) }) {
			s := subject{Verdict: &compile.Verdict{ID: id, Origin: a.origins[finding.KeyOf(id)]}}
			switch class := classes[id]; {
			case !a.compiler.InShard(id.Namespace):
			case class == "":
				a.find(s, severity, "OtherClass", "", "an Ingress without a class is not served; --ingress-without-class would serve it")
			default:
				a.find(s, severity, "OtherClass", "", "an Ingress of the class %.100q is not served; --ingress-class would take that class over", class)
			}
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
