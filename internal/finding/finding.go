// Package finding says what is wrong with a route, or with the router's input.
//
// It is the one judge behind check, explain and the status page, so they cannot
// disagree. A running router adds what it knows of its pods (package live), and
// check what only it reads, such as NetworkPolicies (package audit). Findings are
// worked out when somebody asks, and nothing is kept.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Finding is something that the operator should know.
type Finding struct {
	Severity string `json:"severity"`
	// Code names the kind of finding, and does not change.
	Code string `json:"code"`
	// Fails means that some or all of the route's clients get an error.
	Fails bool `json:"fails,omitempty"`
	// Origin is the file and line, for a finding about input.
	Origin  string `json:"origin,omitempty"`
	Message string `json:"message"`
	// Field is the path, within the route's object, of what is at fault.
	Field string `json:"-"`
}

// The severities.
const (
	// Error means that something is not served, or that clients will fail.
	Error = "error"
	// Warning means that something is ignored, missing or about to fail.
	Warning = "warning"
	// Difference means that the stock router, or ingress-nginx, behaves otherwise, by design.
	Difference = "difference"
	// Note is what may surprise, although it is as it was.
	Note = "note"
)

// Problem reports whether the finding calls for action.
func (f Finding) Problem() bool { return f.Severity == Error || f.Severity == Warning }

// String returns the message after its origin.
func (f Finding) String() string { return strings.TrimPrefix(f.Origin+": "+f.Message, ": ") }

// Compiler is a [compile.Engine] or a [compile.Compiler].
type Compiler interface {
	Served(table.ID) (*table.Route, []*table.Backend)
	ServiceProblems(table.ID) []compile.ServiceProblem
	ServiceNames() map[string][]string
}

// Judge finds what is wrong at one moment. It is not safe for concurrent use.
type Judge struct {
	Compiler Compiler
	Now      time.Time
	// DefaultCertificate is nil unless the operator has given one.
	DefaultCertificate *table.Certificate
	// Certified reports whether some route has a certificate for a host, which may be a wildcard.
	Certified func(host string) bool
	// Problems are those of the input.
	Problems []object.Problem
	// InCluster means that the objects are a cluster's, and not those of files.
	InCluster bool
	// Brief leaves out guesses at what was meant, which cost too much for a list.
	Brief bool

	serviceNames map[string][]string
}

// Route returns the findings about one route, or about an object such as a Gateway.
func (j *Judge) Route(v *compile.Verdict) (all []Finding) {
	if !v.Admitted {
		all = append(all, Finding{Severity: Error, Code: string(v.Reason), Fails: true, Message: "not admitted: " + v.Message})
	}
	for _, p := range j.Problems {
		if p.Kept && concerns(p, v) {
			all = append(all, OfProblem(p))
		}
	}
	for _, w := range v.Warnings {
		if f := ofWarning(v, w); f.Severity != Difference || !v.Direct {
			all = append(all, f)
		}
	}
	if route, backends := j.Compiler.Served(v.ID); route != nil && v.Admitted {
		all = j.appendServices(all, v, route, backends)
		all = j.appendCertificates(all, v, route)
	}
	return all
}

// Input returns the findings that belong to no one route.
func (j *Judge) Input() (all []Finding) {
	for _, p := range j.Problems {
		all = append(all, OfProblem(p))
	}
	if j.DefaultCertificate != nil {
		all = append(all, j.Lifetime("the default certificate", "", j.DefaultCertificate.NotBefore, j.DefaultCertificate.NotAfter)...)
	}
	return all
}

// The codes of faults in input.
const (
	BadInput = "BadInput"
	// EditRefused is bad input in place of which the last good version is serving.
	EditRefused = "EditRefused"
)

// OfProblem returns a fault in input as a finding.
func OfProblem(p object.Problem) Finding {
	f := Finding{Severity: Error, Code: BadInput, Origin: p.Origin.String(), Message: p.Message}
	if p.Kept {
		f.Code = EditRefused
	} else if p.Warning {
		f.Severity = Warning
	}
	return f
}

// concerns reports whether a problem is about a route's object, or about the whole of its file.
func concerns(p object.Problem, v *compile.Verdict) bool {
	switch p.Key {
	case object.Key{}:
		return p.Origin.File != "" && p.Origin.File == v.Origin.File
	case object.Key{Kind: object.Direct}: // the config file with all that it includes, but no flag
		return v.Direct && v.Origin.Line > 0
	}
	return !v.Direct && p.Key == KeyOf(v.ID)
}

// KeyOf returns the key of a route's object.
func KeyOf(id table.ID) object.Key {
	return object.Key{Kind: cmp.Or(object.Kind(id.Kind), object.Route), Namespace: id.Namespace, Name: id.Name}
}

func ofWarning(v *compile.Verdict, w verdict.Warning) Finding {
	f := Finding{Severity: Warning, Code: string(w.Kind), Field: w.Field, Message: w.String()}
	if w.Field != "" && !strings.HasPrefix(w.Field, "spec") {
		f.Field = "metadata.annotations[" + w.Field + "]"
	}
	switch w.Kind {
	case verdict.Closed, verdict.NotServed:
		f.Severity, f.Fails = Error, true
	case verdict.NotObtained:
		f.Severity = Error
	case verdict.Quirk, verdict.Awaited:
		f.Severity = Note
	case verdict.Differs:
		// An allowlist that starts to work locks somebody out.
		if v.ID.Kind != "" || !strings.Contains(w.Field, "/ip_") {
			f.Severity = Difference
		}
	default:
		f.Fails = f.Starves()
	}
	return f
}

func failure(severity, code, field, format string, args ...any) Finding {
	return Finding{Severity: severity, Code: code, Fails: true, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Worst returns the finding that matters most, if any is a problem.
func Worst(all []Finding) (Finding, bool) {
	for _, wanted := range []func(Finding) bool{
		func(f Finding) bool { return f.Fails }, func(f Finding) bool { return f.Severity == Error }, Finding.Problem,
	} {
		if i := slices.IndexFunc(all, wanted); i >= 0 {
			return all[i], true
		}
	}
	return Finding{}, false
}
