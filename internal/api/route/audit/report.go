package audit

import "slices"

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
}

// Route is one route's verdict.
type Route struct {
	Shard     string `json:"shard,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Place
	// Host is the effective host. A TCP listener has Listen instead.
	Host        string `json:"host,omitempty"`
	Listen      string `json:"listen,omitempty"`
	Path        string `json:"path,omitempty"`
	Wildcard    bool   `json:"wildcard,omitempty"`
	Termination string `json:"termination"`
	Admitted    bool   `json:"admitted"`
	// Reason and Message say why it is not admitted.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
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
	// Severity is "error", "warning" or "difference".
	Severity string `json:"severity"`
	// Code names the kind of finding, and does not change.
	Code string `json:"code"`
	// Route is namespace/name, or empty.
	Route string `json:"route,omitempty"`
	Place
	Message string `json:"message"`
}

// The severities of a finding.
const (
	// Error means that something is not served, or that clients will fail.
	Error = "error"
	// Warning means that something is ignored, missing or about to fail.
	Warning = "warning"
	// Difference means that the stock router behaves otherwise, by design.
	Difference = "difference"
)
