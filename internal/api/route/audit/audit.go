// Package audit says what a router would make of a set of objects, before it
// is given any traffic.
//
// The verdicts are the compiler's own, and most findings those of package finding.
// The audit adds what a running router does not read: NetworkPolicies in the way,
// and changes from the stock router.
package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Input is a router's settings and all that it would read. [Input.ReadFiles]
// and [Input.ReadCluster] fill in the latter.
type Input struct {
	Compile compile.Config
	// Admission is that of the Route API in Compile.
	Admission admit.Options
	// Name is the router's name in status.
	Name string
	// Replaces names the stock router whose status to compare with, if not default.
	Replaces string
	// SharedHTTP2 means that HTTP/2 is offered on shared certificates too.
	SharedHTTP2 bool
	// Zoned means that the router knows its zone.
	Zoned bool
	// NoDestinationCA means that a router in a cluster has only the system's CAs
	// to verify pods with.
	NoDestinationCA bool
	// DefaultCertificate is nil unless the operator has given one.
	DefaultCertificate *table.Certificate
	Router             Identity
	Now                time.Time

	Events   []object.Event
	Problems []object.Problem

	// live means that the objects are a cluster's, and so complete.
	live     bool
	files    files.Contents
	policies map[string][]policy
	// pods holds labels by pod. It lacks those that could not be read.
	pods map[table.ID]map[string]string
	// homeLabels are those of the namespace that the router's traffic comes
	// from, or nil if it was not read.
	homeLabels map[string]string
	// unseen lists the routes whose certificates the caller may not read.
	unseen []table.ID
	// findings were made while reading.
	findings []Finding
}

// auditor is an audit in progress.
type auditor struct {
	*Input
	report   Report
	compiler *compile.Compiler
	judge    *finding.Judge

	routes map[table.ID]*written
	// selectors are those of the Services.
	selectors map[table.ID]map[string]string
	// origins are those of the Ingresses in files.
	origins map[object.Key]object.Origin
	// holders counts the admitted routes that have each certificate.
	holders map[[32]byte]int
	// certified holds the served names that some route has a certificate for,
	// and relayed those of passthrough routes.
	certified, relayed map[string]bool
}

// subject is a route under audit. served and backend are nil unless it is admitted.
type subject struct {
	*compile.Verdict
	object  *written
	served  *table.Route
	backend *table.Backend
}

// Run makes the report, and uses up in.Events.
func Run(in *Input) *Report {
	a := &auditor{
		Input: in, compiler: compile.New(in.Compile),
		report: Report{Routes: []Route{}, Findings: append([]Finding{}, in.findings...)},
		routes: map[table.ID]*written{}, selectors: map[table.ID]map[string]string{},
		holders:   map[[32]byte]int{},
		certified: map[string]bool{}, relayed: map[string]bool{}, origins: map[object.Key]object.Origin{},
	}
	// The compiler keeps little of an object, so each can go as it is applied.
	for events := range slices.Chunk(in.Events, 100) {
		a.apply(events...)
		clear(events)
	}
	in.files.Drain(a.apply)
	changes, _ := a.compiler.Flush()
	for _, c := range changes {
		for _, own := range c.Route.Certificates {
			if own.Certificate != nil && own.Scope == "" {
				a.certified[own.Host] = true
			}
		}
		if c.ID.Kind != "" {
			continue
		}
		if own := c.Route.Certificate(); own != nil {
			a.holders[own.Digest]++
		} else if c.Route.Termination == table.Passthrough {
			a.relayed[servedName(c.Route)] = true
		}
	}
	for _, id := range in.unseen {
		if route, _ := a.compiler.Served(id); route != nil {
			a.certified[servedName(route)] = true
		}
	}
	a.judge = &finding.Judge{
		Compiler: a.compiler, Now: in.Now, DefaultCertificate: in.DefaultCertificate, InCluster: in.live,
		Certified: func(host string) bool { return a.certified[host] || a.certified[table.WildcardOver(host)] },
	}
	a.problems("BadInput", in.Problems)
	a.problems("EndpointDropped", a.compiler.Problems())
	for _, f := range a.judge.Input() {
		a.report.Findings = append(a.report.Findings, Finding{Severity: f.Severity, Code: f.Code, Message: f.Message})
	}
	verdicts := a.compiler.Verdicts()
	a.report.Routes = make([]Route, 0, len(verdicts))
	for _, v := range verdicts {
		if v.ID.Kind != "" {
			a.checkKind(v)
			continue
		}
		s := subject{Verdict: v, object: a.routes[v.ID]}
		if route, backends := a.compiler.Served(v.ID); route != nil {
			s.served, s.backend = route, append(slices.Clip(backends), new(table.Backend))[0] // a listener has none
		}
		a.checkVerdict(s)
		a.compareStatus(s)
		if v.Admitted && len(s.served.Rules) > 0 {
			a.checkPodTrust(s)
			a.checkPolicies(s)
			a.compareBehaviour(s)
		}
	}
	a.checkUnserved()
	a.sum()
	return &a.report
}

func (a *auditor) apply(events ...object.Event) {
	a.compiler.Apply(events...)
	for _, e := range events {
		switch {
		case e.Direct != nil:
			a.routes[e.Direct.(*direct.Lowered).Verdict.ID] = new(written)
		case e.Route != nil:
			a.routes[table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}] = writtenOf(e.Route)
		case e.Key.Kind == ingress.Kind && !a.live:
			a.origins[e.Key] = e.Origin
		case e.Namespace != nil && e.Key.Name == a.Router.home():
			a.homeLabels = e.Namespace.Labels
		case e.Service != nil:
			a.selectors[table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}] = e.Service.Spec.Selector
		}
	}
}

// written is what the checks read of a Route itself.
type written struct {
	annotations   map[string]string
	status        []routev1.RouteIngress
	destinationCA string
	// port is zero unless spec.port is a number.
	port      int32
	subdomain bool
}

func writtenOf(r *routev1.Route) *written {
	w := &written{annotations: r.Annotations, status: r.Status.Ingress, subdomain: r.Spec.Subdomain != ""}
	if r.Spec.TLS != nil {
		w.destinationCA = r.Spec.TLS.DestinationCACertificate
	}
	if r.Spec.Port != nil {
		w.port = r.Spec.Port.TargetPort.IntVal
	}
	return w
}

func (a *auditor) problems(code string, problems []object.Problem) {
	for _, p := range problems {
		a.report.Findings = append(a.report.Findings, Finding{Severity: finding.OfProblem(p).Severity, Code: code, Place: Place(p.Origin), Message: p.Message})
	}
}

// find records a finding about one field of a route.
func (a *auditor) find(s subject, severity, code, field, format string, args ...any) {
	origin := a.files.Locate(finding.KeyOf(s.ID), s.Origin, field)
	a.report.Findings = append(a.report.Findings, Finding{
		Severity: severity, Code: code, Route: Title(s.ID), Place: Place(origin), Message: fmt.Sprintf(format, args...),
	})
}

func (a *auditor) add(s subject, found ...finding.Finding) {
	for _, f := range found {
		a.find(s, f.Severity, f.Code, f.Field, "%s", f.Message)
	}
}

// judgeRoute records the findings that a running router has too, and returns what all kinds have of a verdict.
func (a *auditor) judgeRoute(s subject) Route {
	r := Route{
		Kind: s.ID.Kind, Namespace: s.ID.Namespace, Name: s.ID.Name, Place: Place(s.Origin), Host: s.Host, Path: s.Path,
		Termination: s.Termination.String(), Admitted: s.Admitted, Reason: string(s.Reason), Message: s.Message,
	}
	found := a.judge.Route(s.Verdict)
	if !s.Admitted && s.ID.Kind == "" {
		a.locateRefusal(s, &found[0])
	}
	a.add(s, found...)
	if worst, _ := finding.Worst(found); worst.Fails && s.Admitted {
		r.Fails = worst.Code
	}
	return r
}

// locateRefusal gives a Route's refusal its field, and the flag that would help.
func (a *auditor) locateRefusal(s subject, f *finding.Finding) {
	switch f.Field = "spec.host"; s.Reason {
	case admit.NoHostValue:
		if a.live && !s.object.subdomain {
			f.Message += "; --hostname-template would give it one"
		} else {
			f.Message += "; --router-domain would give it one"
		}
	case admit.ExtendedValidationFailed:
		f.Field = "spec.tls"
	case admit.ExternalCertificateValidationFailed, admit.ExternalCertificateGetFailed:
		f.Field = "spec.tls.externalCertificate"
	}
}

func (a *auditor) checkVerdict(s subject) {
	r := a.judgeRoute(s)
	r.Wildcard, r.Hosts = s.Wildcard, s.Hosts
	if s.Admitted {
		r.Match, r.Clients = s.served.PathMatch(), clientsOf(s.served)
		r.Balance = s.backend.Algorithm.String()
		for _, service := range s.backend.Services {
			r.Services = append(r.Services, Service{service.Name, service.Weight, countReady(service)})
		}
		for _, l := range s.served.Listeners {
			r.Listen = l.Address
		}
	}
	a.report.Routes = append(a.report.Routes, r)
}

func clientsOf(route *table.Route) string {
	for _, rule := range route.Rules {
		for _, f := range rule.Filters {
			if list, ok := f.(*allowlist.List); ok {
				return list.Written
			}
		}
	}
	return ""
}

func (a *auditor) sum() {
	sum := &a.report.Summary
	sum.Routes, sum.OutsideShard = len(a.report.Routes), len(a.routes)
	for _, r := range a.report.Routes {
		if r.Admitted {
			sum.Admitted++
		}
		if r.Kind == "" {
			sum.OutsideShard--
		}
	}
	if sum.Routes == 0 {
		a.report.Findings = append(a.report.Findings, Finding{Severity: Warning, Code: "NoRoutes", Message: "there is no route for this router to serve"})
	}
	counts := map[string]*int{Error: &sum.Errors, Warning: &sum.Warnings, Difference: &sum.Differences, Note: &sum.Notes}
	for _, f := range a.report.Findings {
		*counts[f.Severity]++
	}
	order := []string{Error, Warning, Difference, Note}
	slices.SortStableFunc(a.report.Findings, func(x, y Finding) int {
		return cmp.Or(slices.Index(order, x.Severity)-slices.Index(order, y.Severity), cmp.Compare(x.File, y.File), x.Line-y.Line)
	})
}
