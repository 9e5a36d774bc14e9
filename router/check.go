package router

import (
	"context"

	"github.com/zonerouter/zonerouter/internal/app"
)

// Report is the outcome of [Check].
type Report struct {
	// Verdicts are sorted by namespace and name.
	Verdicts []Verdict
	// Findings are sorted by severity, and then by place.
	Findings []Finding
}

// Verdict says whether a route is served.
type Verdict struct {
	Namespace, Name string
	// Host is the effective host. It is empty for a TCP listener.
	Host, Path string
	Admitted   bool
	// Reason and Message say why it is not, as the Route's status would.
	Reason, Message string
}

// Finding is something that the operator should know.
type Finding struct {
	// Severity is "error", "warning", or "difference" from the stock router.
	Severity string
	// Code is one of those that docs/check.md lists.
	Code string
	// Route is namespace/name, or empty.
	Route string
	// File may also be a flag. It is empty for a cluster's object.
	File    string
	Line    int
	Message string
}

// Check reads what a router would read and reports on it, as "zonerouter check"
// does without flags of its own. It opens no port and writes nothing. The error
// is for what would keep that router from starting.
func Check(ctx context.Context, config *Config) (*Report, error) {
	resolved, err := config.resolve()
	if err != nil {
		return nil, err
	}
	audit, err := app.Check(ctx, resolved, app.CheckOptions{})
	if err != nil {
		return nil, err
	}
	report := new(Report)
	for _, r := range audit.Routes {
		report.Verdicts = append(report.Verdicts, Verdict{
			Namespace: r.Namespace, Name: r.Name, Host: r.Host, Path: r.Path, Admitted: r.Admitted, Reason: r.Reason, Message: r.Message,
		})
	}
	for _, f := range audit.Findings {
		report.Findings = append(report.Findings, Finding{
			Severity: f.Severity, Code: f.Code, Route: f.Route, File: f.File, Line: f.Line, Message: f.Message,
		})
	}
	return report, nil
}
