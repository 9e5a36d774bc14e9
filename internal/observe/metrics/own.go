package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/record"
)

func (s *snapshot) writeTraffic(t *text) {
	t.family("zonerouter_requests_total", "counter", "HTTP requests, by the class of their status.")
	for class := range record.Class(record.Classes) {
		t.sample(float64(s.ByClass[class]), labels("code", class.String()))
	}
	t.family("zonerouter_failures_total", "counter", "Requests and connections that did not end normally.")
	for cause := range record.Causes {
		if cause.Failure() {
			t.sample(float64(s.Failures[cause]), labels("cause", cause.String()))
		}
	}

	t.family("zonerouter_request_duration_seconds", "histogram", "From a request's head to the end of its response.")
	t.histogram(&s.Duration, "")
	t.family("zonerouter_connect_duration_seconds", "histogram", "Time to get a new connection to a pod.")
	t.histogram(&s.Connect, "")
	t.family("zonerouter_handshake_duration_seconds", "histogram", "From accepting a client to the end of its TLS handshake.")
	t.histogram(&s.Handshake, "")

	t.family("zonerouter_zone_info", "gauge", "The router's own zone, if it is known.")
	own, _ := s.router.Registry.Locality()
	t.sample(1, labels("router_zone", own))
	t.single("zonerouter_cut_off", "gauge", "1 while most endpoints tried lately are unreachable.", bit(s.router.Registry.CutOff()))
	// Zeros are written too, or rate() would miss the first burst of a failover.
	t.family("zonerouter_zone_requests_total", "counter", "Requests and relayed connections, by the pod's zone and the reason for going there.")
	for _, zone := range s.Zones {
		for reason, n := range zone.Crossings {
			t.sample(float64(n), labels("pod_zone", zone.Name, "reason", record.Crossing(reason).String()))
		}
	}
}

func (s *snapshot) writePods(t *text) {
	p := &s.pods
	t.family("zonerouter_endpoints", "gauge", "Endpoints, by zone and health.")
	for _, zone := range slices.Sorted(maps.Keys(p.Zones)) {
		for state, n := range p.Zones[zone] {
			t.sample(float64(n), labels("pod_zone", zone, "health", healthcheck.State(state).String()))
		}
	}
	t.family("zonerouter_health_changes_total", "counter", "How often an endpoint entered each state of health.")
	for state, n := range p.Changes {
		t.sample(float64(n), labels("health", healthcheck.State(state).String()))
	}
	t.family("zonerouter_probes_total", "counter", "Health probes.")
	t.sample(float64(p.ProbesPassed), `outcome="passed"`)
	t.sample(float64(p.ProbesFailed), `outcome="failed"`)
	t.family("zonerouter_upstream_connections", "gauge", "Open connections to endpoints.")
	t.sample(float64(p.Open-p.Idle), `state="busy"`)
	t.sample(float64(p.Idle), `state="idle"`)
	t.single("zonerouter_surplus_responses_total", "counter", "Times that an endpoint sent more than the response.", float64(p.Surpluses))
	t.family("zonerouter_zone_drained", "gauge", "1 for each zone that is being drained.")
	for _, zone := range slices.Compact(slices.Sorted(slices.Values(s.router.Registry.Drains().Zones))) {
		t.sample(1, labels("pod_zone", zone))
	}
	t.single("zonerouter_retries_total", "counter", "New tries after a failed connect or a refused stream.", float64(p.Retries))
	t.single("zonerouter_second_dials_total", "counter", "Dials to another zone while the first was silent.", float64(p.SecondDials))
	t.single("zonerouter_replays_total", "counter", "Requests that were sent a second time.", float64(p.Replays))
	t.single("zonerouter_replays_denied_total", "counter", "Replays that the budget did not allow.", float64(p.ReplaysDenied))
}

// writeRoutes leaves out what is normal, so that a healthy route costs no series.
func (s *snapshot) writeRoutes(t *text) {
	t.family("zonerouter_route_failures_total", "counter", "A route's failures, for the causes that it has seen.")
	for i := range s.routes {
		r := &s.routes[i]
		if failures := r.route.Counters.Failures(); failures != nil {
			for cause := range record.Causes {
				if n := failures.Count(cause); n > 0 && cause.Failure() {
					t.sample(float64(n), r.name, labels("cause", cause.String()))
				}
			}
		}
	}
	t.family("zonerouter_route_unavailable", "gauge", "1 for each admitted route that has no healthy endpoint, and each Gateway with a port that cannot be opened.")
	for i := range s.routes {
		if r := &s.routes[i]; !r.available && r.route.NeedsPods() || s.router.ClosedPorts(r.route.Route) != nil {
			t.sample(1, r.name)
		}
	}
	t.family("zonerouter_route_request_duration_seconds", "histogram", "From a request's head to the end of its response, by route.")
	for i := range s.routes {
		var d record.Distribution
		if s.routes[i].route.Counters.AddTimes(&d) {
			t.histogram(&d, s.routes[i].name)
		}
	}
	t.family("zonerouter_certificate_expiry_timestamp_seconds", "gauge", "When a route's certificate expires. The default one has no route.")
	if c := s.router.DefaultCertificate(); c != nil {
		t.sample(float64(c.NotAfter.Unix()), labels("namespace", "", "route", ""))
	}
	for i := range s.routes {
		if c := s.routes[i].route.Certificate(); c != nil {
			t.sample(float64(c.NotAfter.Unix()), s.routes[i].name)
		}
	}
}

func (s *snapshot) writeControl(t *text, verdicts []*compile.Verdict) {
	counts, warned := map[string]int{"Admitted": 0}, 0
	t.family("zonerouter_route_rejected", "gauge", "1 for each route that is refused, with the reason.")
	for _, v := range verdicts {
		if len(v.Warnings) > 0 {
			warned++
		}
		if !v.Admitted {
			t.sample(1, labels("namespace", v.ID.Namespace, "route", v.ID.Label(), "reason", string(v.Reason)))
		}
		if !v.Auxiliary {
			counts[cmp.Or(string(v.Reason), "Admitted")]++
		}
	}
	t.family("zonerouter_routes", "gauge", "Routes in the shard: Admitted, or the reason for refusing them.")
	for _, verdict := range slices.Sorted(maps.Keys(counts)) {
		t.sample(float64(counts[verdict]), labels("verdict", verdict))
	}
	t.single("zonerouter_routes_with_warnings", "gauge", "Routes with an annotation or field that does not do what it seems to.", float64(warned))
	var refused, kept float64
	for _, p := range s.router.Problems() {
		refused, kept = refused+bit(!p.Warning && !p.Kept), kept+bit(p.Kept)
	}
	t.family("zonerouter_input_errors", "gauge", "Faults in manifests, the config file and the files that it names, by what is serving in their place.")
	t.sample(refused, `serving="nothing"`)
	t.sample(kept, `serving="last_good"`)
	t.single("zonerouter_ready", "gauge", "1 while the readiness probe passes.", bit(s.router.Unready() == nil))
	t.single("zonerouter_watch_stale_seconds", "gauge", "How long the watch of the cluster has been broken; 0 while it works.", s.router.Stale().Seconds())
	t.family("zonerouter_apply_duration_seconds", "histogram", "From learning of a change until it is served.")
	t.histogram(&s.Applied, "")
}

func writeAccessLog(t *text, log *accesslog.Logger) {
	t.family("zonerouter_access_log_lines_total", "counter", "Access log lines, written or dropped.")
	for _, lines := range log.Lines() {
		t.sample(float64(lines.Written), labels("sink", lines.Sink, "outcome", "written"))
		t.sample(float64(lines.Dropped), labels("sink", lines.Sink, "outcome", "dropped"))
	}
}
