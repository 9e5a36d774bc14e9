package audit

// Report is the outcome of an audit. Its JSON form is what check prints.
type Report struct {
	Summary Summary `json:"summary"`
	// Routes are sorted by namespace and name.
	Routes []Route `json:"routes"`
	// Findings are sorted by severity, and then by place.
	Findings []Finding `json:"findings"`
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
