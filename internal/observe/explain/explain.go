// Package explain says what would happen to a request, and why.
//
// It decides nothing itself. The route, the certificate and the edited head come
// from [proxy.Server.Trace], and the pod from [upstream.Backend.WouldPick], which
// run the request path's own code. This package puts their results into words.
package explain

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"time"

	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Outcome is the fate of a request.
type Outcome string

// The outcomes.
const (
	// Forwarded goes to a pod as HTTP, and Relayed as the client's own TLS.
	Forwarded Outcome = "forwarded"
	Relayed   Outcome = "relayed"
	// Answered gets the router's own response, and Closed none.
	Answered Outcome = "answered"
	Closed   Outcome = "closed"
)

// Report is what would happen to one request.
type Report struct {
	// Request is the method and the URL, as they were understood.
	Request string `json:"request"`
	Client  string `json:"client"`
	// Source says where the routes came from. The caller sets it.
	Source string `json:"source,omitempty"`

	Outcome Outcome `json:"outcome"`
	// Fails means that the client gets an error, or will unless a pod recovers.
	Fails bool `json:"fails"`
	// Uncertain means that it may fail all the same, for a reason that Notes gives.
	Uncertain bool `json:"uncertain,omitempty"`
	// Status is set when the router answers.
	Status   int    `json:"status,omitempty"`
	Location string `json:"location,omitempty"`
	Cause    string `json:"cause,omitempty"`
	Summary  string `json:"summary"`
	Fix      string `json:"fix,omitempty"`
	// Notes qualify the summary.
	Notes []string `json:"notes,omitempty"`
	// Findings are the faults in the router's input that may be the cause. The route has its own.
	Findings []finding.Finding `json:"findings,omitempty"`

	// Listener is the port of the Gateway that the request comes to, if it does.
	Listener string `json:"listener,omitempty"`
	Route    *Route `json:"route,omitempty"`
	// Others are the routes that one might have expected instead.
	Others      []Other      `json:"others,omitempty"`
	Certificate *Certificate `json:"certificate,omitempty"`
	// Head is what the pod would receive, a line each, without credentials.
	Head []string `json:"head,omitempty"`
}

// Certificate is what the handshake presents.
type Certificate struct {
	Default   bool      `json:"default"`
	Names     []string  `json:"names"`
	Issuer    string    `json:"issuer,omitempty"`
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
	ALPN      []string  `json:"alpn,omitempty"`
}

func describeCertificate(c *table.Certificate, isDefault bool) *Certificate {
	described := &Certificate{Default: isDefault, Names: c.Names, NotBefore: c.NotBefore, NotAfter: c.NotAfter}
	if leaf, err := x509.ParseCertificate(c.TLS.Certificate[0]); err == nil {
		described.Issuer = leaf.Issuer.String()
	}
	return described
}

// Explain answers a query. The error is about the query alone.
func Explain(router *live.Router, q Query) (*Report, error) {
	probe, url, err := q.probe()
	if err != nil {
		return nil, err
	}
	r := &Report{Request: probe.Request.Method + " " + url, Client: probe.Client.Addr().String()}
	sent := *probe.Request // the trace edits it
	trace := router.Proxy.Trace(probe)
	if r.Summary, r.Fix = whyClosed(router, probe, &trace); r.Summary != "" {
		r.Outcome, r.Fails = Closed, true
		return r, nil
	}
	if trace.Listener != nil {
		r.Listener = trace.Listener.Scope
	}
	judge, host := router.Judge(), hostOf(&sent)
	if trace.Route != nil {
		r.Route = describe(router, judge, trace.Route.ID, trace.Rule)
		if n := len(trace.Rule.Targets); n > 1 {
			r.Notes = append(r.Notes, fmt.Sprintf("The rule shares its requests among %d backends. This is one of them, drawn by weight.", n))
		}
	}
	r.Others = others(router, &trace, probe.Secure, &sent)

	switch {
	case trace.Cause != record.CauseNone:
		r.Location = trace.Location
		if r.refuse(trace.Cause, trace.Status); trace.Listener != nil {
			r.refuseAtGateway(&trace)
		}
	case trace.Route == nil:
		r.Outcome, r.Status = Answered, trace.Status
		r.Summary = fmt.Sprintf("The router answers %s: this is its own health path.", statusText(r.Status))
	default:
		r.forward(&trace, probe, router.Offline)
	}
	r.weigh(router, judge, &trace, host)
	if trace.Certificate != nil {
		r.judgeHandshake(router, judge, &trace, probe)
	}
	r.Uncertain = r.Uncertain && !r.Fails
	return r, nil
}

// weigh gives the outcome its cause, where the findings have one.
func (r *Report) weigh(router *live.Router, judge *live.Judge, trace *proxy.Trace, host string) {
	switch {
	case trace.Cause == record.CauseNoRoute:
		atGateway := r.Fix
		if r.whyNoRoute(router, judge, host); trace.Listener != nil && r.Findings == nil {
			r.Fix = atGateway
		}
	case r.Route != nil && r.Cause == record.CauseNoEndpoint.String():
		r.whyNoEndpoint(judge)
	}
	if r.Route == nil {
		return
	}
	for _, f := range r.Route.Findings {
		if f.Code == finding.EditRefused {
			r.Caution("The last good version is serving, since an edit is refused. %s", f)
		} else if f.Fails && !r.Fails && len(trace.Rule.Targets) > 1 {
			r.Caution("Another of its backends may fail: %s.", f.Message)
		}
	}
}

// refuseAtGateway replaces the advice that holds for the router's own ports only.
func (r *Report) refuseAtGateway(trace *proxy.Trace) {
	switch cause := trace.Cause; {
	case cause == record.CauseNoRoute:
		r.Fix = "Attach a route for it to a listener of this Gateway that has the host, or see its route's status."
	case cause == record.CauseClientHandshake && trace.Certificate == nil:
		r.Summary, r.Fix = "The TLS handshake fails: the listener for this name has no certificate.", "See the listener's ResolvedRefs condition."
	case cause == record.CauseClientHandshake:
		r.Summary, r.Fix = "The TLS handshake fails unless the client presents a certificate that the Gateway's CAs have signed.", ""
	case cause == record.CauseMisdirected:
		r.Summary, r.Fix = "The router answers "+statusText(r.Status)+". The Host belongs to another listener than the TLS server name.", "Send both alike."
	case cause == record.CauseNoEndpoint:
		r.Fix = "Give the rule a backend with a weight above 0."
	}
}

func statusText(status int) string { return fmt.Sprint(status, " ", http.StatusText(status)) }

func (r *Report) refuse(cause record.Cause, status int) {
	advice := Advise(cause)
	r.Outcome, r.Summary = Closed, "The router closes the connection. "+advice.Meaning
	if status != 0 {
		r.Outcome, r.Summary = Answered, "The router answers "+statusText(status)+". "+advice.Meaning
	}
	r.Status, r.Cause, r.Fails, r.Fix = status, cause.String(), cause.Failure(), advice.Fix
	if cause == record.CauseDottedServerName {
		r.Summary = "The TLS handshake fails for clients that keep the final dot in the server name, as browsers do and curl does not."
	}
	if cause == record.CauseClientHandshake { // all else about a made-up handshake is sound
		r.Summary = "The TLS handshake fails: ROUTER_STRICT_SNI is set, and no certificate has this name."
		r.Fix = "Give the host's route a certificate, or add the name to the default certificate."
	}
}

func (r *Report) forward(trace *proxy.Trace, probe proxy.Probe, offline bool) {
	route := trace.Route
	choice, ok := trace.Backend.WouldPick(trace.Cookie, probe.Client.Addr())
	if !ok {
		r.refuse(record.CauseNoEndpoint, trace.NoEndpointStatus)
		return
	}
	if route.Termination.IsHTTP() {
		r.Outcome, r.Head = Forwarded, headLines(probe.Request, &choice)
		r.Summary = fmt.Sprintf("The %s sends it to %s.", called(route.ID), destination(&choice))
	} else {
		r.Outcome = Relayed
		r.Summary = fmt.Sprintf("The %s relays the TLS connection, unopened, to %s.", called(route.ID), destination(&choice))
		if route.Termination == table.TCP {
			r.Summary = fmt.Sprintf("The %s relays the connection to %s.", called(route.ID), destination(&choice))
		} else if trace.Certificate != nil {
			r.Summary = fmt.Sprintf("The %s ends the TLS, and relays what is inside to %s.", called(route.ID), destination(&choice))
		}
	}
	if trace.Cookie != "" && !choice.Pinned {
		r.Notes = append(r.Notes, "The sticky cookie names no usable pod, so the client gets a new one.")
	}
	if !offline {
		r.judgePods(trace, &choice)
	}
	for _, f := range trace.Rule.Filters {
		switch name, _ := f.Describe(); name { // what a dry run lets through untried
		case "rate limit":
			r.Notes = append(r.Notes, "This assumes that the client is within the route's rate limits.")
		case "basic auth", "JWT", "forward auth":
			r.Caution("This assumes that the request passes the route's %s, since explain checks no credentials.", name)
		case "client certificate":
			r.Caution("This assumes that the client has whatever certificate the route asks for.")
		}
	}
}

func destination(choice *upstream.Choice) string {
	if !choice.Certain {
		return "one of its pods"
	}
	text := live.Pod{EndpointStatus: choice.EndpointStatus}.Name()
	switch {
	case choice.Pinned:
		text += ", which its cookie names"
	case choice.Share < 1:
		text += ", by the client's address"
	}
	return text
}

func headLines(request *message.Request, choice *upstream.Choice) []string {
	version := message.HTTP11
	if choice.Endpoint.H2C {
		version = message.HTTP2
	}
	lines := []string{request.Method + " " + request.Target + " " + version.String(), "host: " + request.Host}
	for _, field := range request.Fields {
		lines = append(lines, field.Name+": "+redact(field.Name, field.Value))
	}
	return lines
}
