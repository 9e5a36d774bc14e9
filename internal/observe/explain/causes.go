package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/upstream"
)

// This file weighs the findings against what the trace says.

// maxFaults bounds the faults of input that one report lists.
const maxFaults = 5

// Caution adds a note that keeps the report from being all clear.
func (r *Report) Caution(format string, args ...any) {
	r.Uncertain, r.Notes = !r.Fails, append(r.Notes, fmt.Sprintf(format, args...))
}

// whyNoRoute replaces the general advice by what is known about the host.
func (r *Report) whyNoRoute(router *live.Router, judge *live.Judge, host string) {
	named := false
	for _, p := range judge.Problems {
		if mayHold(p, host) && len(r.Findings) < maxFaults {
			r.Findings, named = append(r.Findings, finding.OfProblem(p)), named || p.Host == host
		}
	}
	switch outside := router.Compiler.Outside(host); {
	case named:
		r.Fix = "Its route is refused. Mend the file."
	case len(r.Others) > 0:
		r.Fix = fmt.Sprintf("See why the host's routes do not get it. For %s, %s.", r.Others[0].Title(), r.Others[0].Why)
	case outside != nil:
		r.Fix = fmt.Sprintf("The %s has this host, but is outside this router's shard (%s). Ask the router that serves it.", called(outside[0]), router.Shard)
	case r.Findings != nil:
		r.Fix = "Its route may be in what could not be read. Mend that first."
	case router.Shard != "": // A like name is then no slip, but somebody else's.
		r.Fix = fmt.Sprintf("This router sees only its shard (%s), where no route has this host. Another router may serve it.", router.Shard)
	default:
		r.Others = similarHost(router.Compiler.Verdicts(), host)
	}
}

// mayHold reports whether a fault in the input may be what keeps a host from being served.
func mayHold(p object.Problem, host string) bool {
	switch p.Key.Kind {
	case object.Service, object.EndpointSlice, object.Endpoints, object.Secret:
		return false
	}
	return !p.Warning && (p.Host == "" || p.Host == host)
}

// whyNoEndpoint replaces the general advice by the route's findings.
func (r *Report) whyNoEndpoint(judge *live.Judge) {
	var causes []string
	for _, f := range r.Route.Findings {
		if f.Starves() {
			causes = append(causes, f.Message)
		}
	}
	if causes != nil {
		r.Summary, r.Fix = strings.TrimSuffix(r.Summary, ".")+": "+strings.Join(causes, "; "), ""
	}
	for _, p := range judge.Problems {
		if !p.Warning && p.Host == "" && len(r.Findings) < maxFaults {
			r.Findings = append(r.Findings, finding.OfProblem(p))
		}
	}
}

// judgePods weighs what is known of the pods that the request may go to.
func (r *Report) judgePods(trace *proxy.Trace, choice *upstream.Choice) {
	var failing []live.Pod
	likely, untried, spare := 0, 0, false
	for _, e := range trace.Backend.AppendEndpoints(nil) {
		pod := live.PodOf(e)
		spare = spare || pod.Fault == ""
		if chosen := e.Endpoint.ID == choice.Endpoint.ID; !chosen && (choice.Certain || e.Share == 0) {
			continue
		}
		if likely++; pod.Fault != "" {
			failing = append(failing, pod)
		} else if pod.Health == live.Untried {
			untried++
		}
	}
	// After a failed connect another pod is tried, but not after an answer.
	retried := spare && choice.Up() && slices.ContainsFunc(failing, func(p live.Pod) bool { return p.Cause != record.CauseNone })
	switch {
	case len(failing) > 0 && len(failing) == likely && !retried:
		pod := failing[0]
		r.Summary = fmt.Sprintf("The %s has no healthy pod for it, so expect a failure: %s.", called(trace.Route.ID), pod)
		r.Fails, r.Cause, r.Fix = true, causeName(pod.Cause), Advise(pod.Cause).Fix
	case len(failing) > 0:
		r.Caution("It may go to a pod that fails: %s.", failing[0])
	case untried == likely:
		r.Caution("No request or probe has reached its pod yet, so that is not known to be up.")
	}
}

// judgeHandshake takes the part of a client that verifies the certificate's name and dates.
func (r *Report) judgeHandshake(router *live.Router, judge *live.Judge, trace *proxy.Trace, probe proxy.Probe) {
	r.Certificate = describeCertificate(trace.Certificate, trace.DefaultCertificate)
	r.Certificate.ALPN = trace.ALPN
	if router.RequiresClientCertificate && trace.Listener == nil {
		r.Caution("The handshake fails unless the client presents a valid certificate.")
	}
	subject := "the host's certificate"
	if trace.DefaultCertificate {
		if subject = "the default certificate"; router.SelfSigned {
			r.Caution("The router has been given no default certificate and signs its own, which clients that verify it will refuse.")
			return
		}
	}
	found := judge.Certificate(subject, "", trace.Certificate, cmp.Or(probe.SNI, probe.Dialled.Addr().String()))
	if worst, _ := finding.Worst(found); worst.Fails && r.Fails {
		r.Notes = append(r.Notes, "Clients that verify the certificate do not get that far: "+worst.Message+".")
	} else if worst.Fails {
		r.Notes = append(r.Notes, "For a client that does not verify it: "+r.Summary)
		r.Summary = "Clients refuse the TLS handshake: " + worst.Message + "."
		r.Fails, r.Cause, r.Fix = true, record.CauseClientHandshake.String(), "Give the host's route a certificate that has its name and is valid now."
	}
}
