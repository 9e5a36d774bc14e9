package live

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Judge adds to the findings of check what only a running router knows.
type Judge struct {
	finding.Judge
	router *Router
}

// Judge returns one for this moment.
func (r *Router) Judge() *Judge {
	j := finding.Judge{Compiler: r.Compiler, Now: time.Now(), Problems: r.Problems(), InCluster: r.InCluster}
	j.Certified = func(host string) bool {
		_, own := r.Proxy.Presents(host)
		return own
	}
	if !r.SelfSigned {
		j.DefaultCertificate = r.DefaultCertificate()
	}
	return &Judge{j, r}
}

// Pods counts a route's pods. Those that are neither up nor untried fail.
type Pods struct{ All, Up, Untried int }

// maxNamed bounds the pods of one route that get a finding of their own.
const maxNamed = 3

// Route returns the findings about a route, and the count of its pods.
func (j *Judge) Route(v *compile.Verdict) (all []finding.Finding, pods Pods) {
	all = j.Judge.Route(v)
	route, served := j.router.Proxy.Route(v.ID)
	if !served || j.router.Offline {
		return all, pods
	}
	for _, address := range j.router.ClosedPorts(route.Route) {
		all = append(all, finding.Finding{Severity: finding.Error, Code: "PortClosed", Fails: true, Message: "the router cannot listen on " + address + "; its log says why"})
	}
	first, failing := len(all), 0
	for _, e := range route.AppendEndpoints(nil) {
		pods.All++
		switch pod := PodOf(e); {
		case pod.Health == Untried:
			pods.Untried++
		case pod.Fault == "":
			pods.Up++
		default:
			if failing++; failing <= maxNamed {
				all = append(all, finding.Finding{Severity: finding.Warning, Code: "PodFailing", Message: pod.String()})
			}
		}
	}
	if failing > maxNamed {
		all = append(all, finding.Finding{Severity: finding.Warning, Code: "PodFailing", Message: fmt.Sprintf("%d more pods fail", failing-maxNamed)})
	}
	for i := first; i < len(all) && failing == pods.All; i++ {
		all[i].Severity, all[i].Fails = finding.Error, true
	}
	if pods.All == 0 && route.NeedsPods() && !slices.ContainsFunc(all, func(f finding.Finding) bool { return f.Starves() || f.Code == string(verdict.NotServed) }) {
		all = append(all, finding.Finding{Severity: finding.Warning, Code: finding.NoEndpoints, Fails: true, Message: "it has no address to send requests to"})
	}
	return all, pods
}

// The words for a pod's health, beside those of [healthcheck.State]. The balancer
// treats both as up.
const (
	// Untried has had neither a probe nor a connection.
	Untried = "untried"
	// Failing has failed its latest connection or probe, or its latest requests.
	Failing = "failing"
)

// errorStreak is how many requests in a row must get a 5xx before their pod counts as failing.
const errorStreak = 3

// Pod is what the router believes of one pod of a route.
type Pod struct {
	upstream.EndpointStatus
	Health string
	// Fault is empty unless a request to the pod is expected to fail. Cause is
	// then CauseNone if the router can connect to it.
	Fault string
	Cause record.Cause
}

// PodOf judges an endpoint.
func PodOf(e upstream.EndpointStatus) Pod {
	p := Pod{EndpointStatus: e, Health: e.State.String()}
	switch streak := e.Counters.ErrorStreak(); {
	case e.State == healthcheck.Unreachable:
		p.Fault, p.Cause = cmp.Or(textOf(e.Cause), "it does not answer"), record.CausePodUnreachable
	case e.Contact == health.Failed:
		p.Fault, p.Cause = cmp.Or(textOf(e.Cause), "its latest connection or probe failed"), record.CauseConnectFailed
		// A probe's error is that of crypto/tls, which has no one type.
		if errors.Is(e.Cause, upstream.ErrHandshake) || strings.Contains(p.Fault, "tls: ") || strings.Contains(p.Fault, "x509: ") {
			p.Cause = record.CausePodHandshake
		}
	case streak >= errorStreak:
		p.Fault = fmt.Sprintf("its last %d requests all ended in a 5xx", streak)
	case !e.Up():
		p.Fault = cmp.Or(textOf(e.Cause), "it has not passed enough probes yet")
	case e.Contact == health.Untried && e.State == healthcheck.Up:
		p.Health = Untried
	}
	if p.Fault != "" && e.Up() {
		p.Health = Failing
	}
	return p
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Name returns "the pod NAME at ADDRESS", or the address alone.
func (p Pod) Name() string {
	if p.Endpoint.Pod == "" {
		return p.Endpoint.Addr.String()
	}
	return "the pod " + p.Endpoint.Pod + " at " + p.Endpoint.Addr.String()
}

// String says what is wrong with the pod.
func (p Pod) String() string { return p.Name() + " is " + p.Health + ": " + p.Fault }
