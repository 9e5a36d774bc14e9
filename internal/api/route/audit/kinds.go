package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Title names a route in a report.
func Title(id table.ID) string { return strings.TrimPrefix(id.Kind+" "+id.String(), " ") }

func keyOf(id table.ID) object.Key {
	return object.Key{Kind: cmp.Or(object.Kind(id.Kind), object.Route), Namespace: id.Namespace, Name: id.Name}
}

func fieldOf(w verdict.Warning) string {
	if w.Field == "" || strings.HasPrefix(w.Field, "spec") {
		return w.Field
	}
	return "metadata.annotations[" + w.Field + "]"
}

// checkKind audits an object of Ingress or Gateway API. Those APIs find missing
// Services and Secrets themselves.
func (a *auditor) checkKind(v *compile.Verdict) {
	s := subject{Verdict: v}
	r := Route{
		Kind: v.ID.Kind, Namespace: v.ID.Namespace, Name: v.ID.Name, Place: placeOf(v.Origin), Host: v.Host, Path: v.Path,
		Termination: v.Termination.String(), Admitted: v.Admitted, Reason: string(v.Reason), Message: v.Message,
	}
	if len(v.Hosts) > 1 {
		r.Hosts = v.Hosts
	}
	if !v.Admitted {
		a.find(s, Error, r.Reason, "", "not admitted: %s", v.Message)
	}
	for _, w := range v.Warnings {
		severity := cmp.Or(map[verdict.Kind]string{verdict.Differs: Difference, verdict.Quirk: Note, verdict.NotServed: Error, verdict.Closed: Error, verdict.Awaited: Note, verdict.NotObtained: Error}[w.Kind], Warning)
		a.find(s, severity, string(w.Kind), fieldOf(w), "%s", w)
	}
	if served, backends := a.compiler.Served(v.ID); served != nil && v.Admitted {
		if own := served.Certificate(); own != nil {
			if severity, code, phrase := a.expiryFor(s, own); severity != "" {
				a.find(s, severity, code, "spec.tls", "its certificate %s", phrase)
			}
		}
		s.backend = listServices(&r, backends)
		a.checkBackends(s)
		a.checkListeners(s, served)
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

func (a *auditor) checkBackends(s subject) {
	a.checkPolicies(s)
	for _, service := range s.backend.Services {
		if a.services[s.serviceID(service)] != nil && countReady(service) == 0 {
			a.find(s, Warning, "NoEndpoints", "spec.rules", "Service %q has no ready endpoint", service.Name)
		}
	}
}

// serviceID allows for a Service in another namespace than its route's.
func (s subject) serviceID(service table.Service) table.ID {
	return table.ID{Namespace: cmp.Or(service.Namespace, s.ID.Namespace), Name: service.Name}
}

// checkListeners finds those of a Gateway whose certificates are for none of their hosts.
func (a *auditor) checkListeners(s subject, served *table.Route) {
	for _, site := range served.Sites {
		var names []string
		covered := site.Host == table.AnyHost
		for _, c := range served.Certificates {
			if c.Scope == site.Inner {
				names, covered = append(names, c.Names...), covered || table.Covers(c.Certificate, site.Host)
			}
		}
		if parent, wild := strings.CutPrefix(site.Host, "*"); wild {
			covered = covered || slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, parent) })
		}
		if names != nil && !covered {
			a.find(s, Warning, "CertificateMismatch", "spec.listeners", "its listener for %s has a certificate only for %.200s", site.Host, strings.Join(names, ", "))
		}
	}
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
			s := subject{Verdict: &compile.Verdict{ID: id, Origin: a.origins[keyOf(id)]}}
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
