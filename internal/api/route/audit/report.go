package audit

import (
	"slices"

	"github.com/zonerouter/zonerouter/internal/finding"
)

// Report is the outcome of an audit. Its JSON form is what check prints.
type Report struct {
	Summary Summary `json:"summary"`
	// Routes are sorted by namespace and name.
	Routes []Route `json:"routes"`
	// Findings are sorted by severity, and then by place.
	Findings []Finding `json:"findings"`
	// Shards is set if IngressControllers were audited, each by itself. The rest
	// is then their sum, a shard at a time, so that a route may appear in several.
	Shards []Shard `json:"shards,omitempty"`
}

// Shard is one IngressController's part of a report.
type Shard struct {
	Name    string  `json:"name"`
	Summary Summary `json:"summary"`
}

// AddShard appends the report on one IngressController.
func (r *Report) AddShard(name string, part *Report) {
	if r.Shards == nil {
		r.Routes, r.Findings = []Route{}, []Finding{}
	}
	r.Shards = append(r.Shards, Shard{name, part.Summary})
	for _, route := range part.Routes {
		route.Shard = name
		r.Routes = append(r.Routes, route)
	}
	for _, finding := range part.Findings {
		finding.Shard = name
		r.Findings = append(r.Findings, finding)
	}
	sum, s := &r.Summary, part.Summary
	sum.Routes, sum.Admitted = sum.Routes+s.Routes, sum.Admitted+s.Admitted
	sum.Errors, sum.Warnings, sum.Differences = sum.Errors+s.Errors, sum.Warnings+s.Warnings, sum.Differences+s.Differences
	sum.Notes += s.Notes
	sum.Ingresses = Moves{sum.Ingresses.Alike + s.Ingresses.Alike, sum.Ingresses.Differs + s.Ingresses.Differs, sum.Ingresses.Refused + s.Ingresses.Refused}
}

// OfShard returns one IngressController's part.
func (r *Report) OfShard(shard Shard) *Report {
	return &Report{
		Summary:  shard.Summary,
		Routes:   slices.DeleteFunc(slices.Clone(r.Routes), func(route Route) bool { return route.Shard != shard.Name }),
		Findings: slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Shard != shard.Name }),
	}
}

// Summary counts routes and findings.
type Summary struct {
	Routes   int `json:"routes"`
	Admitted int `json:"admitted"`
	// OutsideShard counts the further routes that the selectors leave out.
	OutsideShard int `json:"outsideShard"`
	Errors       int `json:"errors"`
	Warnings     int `json:"warnings"`
	Differences  int `json:"differences"`
	Notes        int `json:"notes,omitempty"`
	// Ingresses counts those among Routes by their [Route.Move].
	Ingresses Moves `json:"ingresses,omitzero"`
}

// Moves counts Ingresses by what a move from ingress-nginx means for them.
type Moves struct {
	Alike   int `json:"alike"`
	Differs int `json:"differs"`
	Refused int `json:"refused"`
}

// The values of [Route.Move].
const (
	Alike   = "alike"
	Differs = "differs"
	Refused = "refused"
)

// Route is one route's verdict.
type Route struct {
	Shard string `json:"shard,omitempty"`
	// Kind is empty for an OpenShift Route, and for the operator's own.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Place
	// Host is the effective host. A TCP listener has Listen instead.
	Host string `json:"host,omitempty"`
	// Hosts lists them all, where there are several or Host cannot spell one.
	Hosts       []string `json:"hosts,omitempty"`
	Listen      string   `json:"listen,omitempty"`
	Path        string   `json:"path,omitempty"`
	Wildcard    bool     `json:"wildcard,omitempty"`
	Termination string   `json:"termination"`
	Admitted    bool     `json:"admitted"`
	// Reason and Message say why it is not admitted.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Fails is the code of the finding, if any, for which clients of an admitted route get errors.
	Fails string `json:"fails,omitempty"`
	// Match is the config file's key of that name, and Clients its allow and deny where it has the latter.
	Match   string `json:"match,omitempty"`
	Clients string `json:"clients,omitempty"`
	// Move says how an Ingress fares, compared with ingress-nginx.
	Move string `json:"move,omitempty"`
	// Balance and Services are set when it is.
	Balance  string    `json:"balance,omitempty"`
	Services []Service `json:"services,omitempty"`
}

// Service is one of a route's backends.
type Service struct {
	Name   string `json:"name"`
	Weight int    `json:"weight"`
	// Endpoints counts the ready ones.
	Endpoints int `json:"endpoints"`
}

// Place is a file and line, or a flag. It is empty for a cluster's object.
type Place struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// Finding is something that the operator should know.
type Finding struct {
	Shard string `json:"shard,omitempty"`
	// Severity is "error", "warning", "difference" or "note".
	Severity string `json:"severity"`
	// Code names the kind of finding, and does not change.
	Code string `json:"code"`
	// Route is namespace/name, after the kind and a blank if it has one, or empty.
	Route string `json:"route,omitempty"`
	Place
	Message string `json:"message"`
}

// The severities of a finding.
const (
	Error      = finding.Error
	Warning    = finding.Warning
	Difference = finding.Difference
	Note       = finding.Note
)
