package metrics

import (
	"math"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
)

// row is a line of HAProxy's statistics: a frontend, a backend or a server.
type row struct {
	labels string
	record.Totals
	http, up                 bool
	queued, peakQueue, limit int
	weight                   float64

	denied, malformed       uint64
	checkFailures           uint64
	downtime, checkDuration time.Duration
}

// families is a set of the three kinds of row.
type families uint8

const (
	frontend families = 1 << iota
	backend
	server
)

// column is one of HAProxy's statistics, as the stock router exports it.
type column struct {
	number   int
	in       families
	standard bool
	suffix   string
	help     string
	value    func(*row) float64
}

// The columns that need a route's specification.
const (
	columnLimit  = 6
	columnWeight = 18
)

const allFamilies = frontend | backend | server

var columns = []column{
	{2, backend | server, true, "current_queue", "Requests waiting in the route's queue. An endpoint has none.", func(r *row) float64 { return float64(r.queued) }},
	{3, backend | server, false, "max_queue", "The most that have waited.", func(r *row) float64 { return float64(r.peakQueue) }},
	{4, allFamilies, true, "current_sessions", "Sessions in progress.", func(r *row) float64 { return float64(r.Current) }},
	{5, allFamilies, true, "max_sessions", "The most sessions at once.", func(r *row) float64 { return float64(r.Peak) }},
	{columnLimit, allFamilies, false, "limit_sessions", "The limit on sessions, or 0.", func(r *row) float64 { return float64(r.limit) }},
	{7, backend | server, true, "connections_total", "Requests, or relayed connections.", func(r *row) float64 { return float64(r.Exchanges) }},
	{8, allFamilies, true, "bytes_in_total", "Bytes from clients.", func(r *row) float64 { return float64(r.In) }},
	{9, allFamilies, true, "bytes_out_total", "Bytes to clients.", func(r *row) float64 { return float64(r.Out) }},
	{10, frontend, false, "requests_denied_total", "Requests that a policy refused.", func(r *row) float64 { return float64(r.denied) }},
	{12, frontend, false, "request_errors_total", "Requests that could not be read.", func(r *row) float64 { return float64(r.malformed) }},
	{13, backend | server, true, "connection_errors_total", "Requests that reached no endpoint.", func(r *row) float64 { return float64(r.ConnectErrors) }},
	{14, backend | server, true, "response_errors_total", "Responses that were bad, late or cut short.", func(r *row) float64 { return float64(r.ResponseErrors) }},
	{15, backend | server, false, "retry_warnings_total", "Connects that were tried again.", func(r *row) float64 { return float64(r.Retries) }},
	{16, backend | server, false, "redispatch_warnings_total", "Requests moved to another endpoint.", func(r *row) float64 { return float64(r.Moves) }},
	{17, backend | server, true, "up", "1 unless it is known to be down.", func(r *row) float64 { return bit(r.up) }},
	{columnWeight, backend | server, false, "weight", "The services' weights, or an endpoint's share of them.", func(r *row) float64 { return math.Ceil(r.weight) }},
	{21, server, true, "check_failures_total", "Failed health probes.", func(r *row) float64 { return float64(r.checkFailures) }},
	{24, server, true, "downtime_seconds_total", "Time spent down.", func(r *row) float64 { return math.Floor(r.downtime.Seconds()) }},
	{33, allFamilies, true, "current_session_rate", "Sessions in the last second.", func(r *row) float64 { return float64(r.Rate) }},
	{34, frontend, false, "limit_session_rate", "Always 0: no such limit is set.", func(*row) float64 { return 0 }},
	{35, allFamilies, true, "max_session_rate", "The most sessions in one second.", func(r *row) float64 { return float64(r.PeakRate) }},
	{38, server, false, "check_duration_milliseconds", "Duration of the last probe.", func(r *row) float64 { return millis(r.checkDuration) }},
	{48, frontend, false, "http_requests_total", "HTTP requests.", func(r *row) float64 { return float64(sum(r.ByClass[:])) }},
	{58, backend | server, true, "http_average_queue_latency_milliseconds", "Time queued" + averaged, func(r *row) float64 { return millis(r.Queue) }},
	{59, backend | server, true, "http_average_connect_latency_milliseconds", "Time to connect" + averaged, func(r *row) float64 { return millis(r.Connect) }},
	{60, backend | server, true, "http_average_response_latency_milliseconds", "Time to the response head" + averaged, func(r *row) float64 { return millis(r.Response) }},
	{79, frontend, true, "connections_total", "Connections accepted.", func(r *row) float64 { return float64(r.Exchanges) }},
	{85, backend | server, true, "connections_reused_total", "Requests sent on a pooled connection.", func(r *row) float64 { return float64(r.Reused) }},
}

const averaged = ", averaged over the last 1024 requests."

// classColumns are the numbers of the columns that make up http_responses_total.
var classColumns = [record.Classes]int{1: 39, 2: 40, 3: 41, 4: 42, 5: 43, record.ClassOther: 44}

var backendKinds = [...]string{
	table.Plain: "http", table.Edge: "https-edge", table.Reencrypt: "https", table.Passthrough: "tcp", table.TCP: "tcp",
}

// millis keeps a fraction, where HAProxy would show 0 for any fast pod.
func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func sum(counts []uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (m *Metrics) exports(number int, standard bool) bool {
	if len(m.config.Exported) == 0 {
		return standard
	}
	return slices.Contains(m.config.Exported, number)
}

// writeStock types every statistic as a gauge, as the stock router does.
func (m *Metrics) writeStock(t *text, s *snapshot) {
	_, limit := s.router.Proxy.Connections()
	frontends, backends := m.internalRows(s, limit)
	for i := range s.routes {
		if r := &s.routes[i]; r.route.Kind == "" || len(r.route.Rules) > 0 { // a Gateway is no backend
			backends = append(backends, &r.row)
		}
	}
	var servers []*row
	for i := range s.servers {
		servers = append(servers, &s.servers[i])
	}
	m.writeRows(t, "haproxy_frontend_", frontend, frontends)
	m.writeRows(t, "haproxy_backend_", backend, backends)
	m.writeRows(t, "haproxy_server_", server, servers)

	t.single("haproxy_up", "gauge", "Always 1: the proxy is the process that answers.", 1)
	t.single("haproxy_max_connections", "gauge", "The limit on client connections.", float64(limit))
	t.single("haproxy_exporter_scrape_interval", "gauge", "Always 0: no value is cached.", 0)
	t.single("haproxy_exporter_csv_parse_failures", "counter", "Always 0: nothing is parsed.", 0)
	t.family("haproxy_exporter_server_threshold", "gauge", "Endpoints, and the number above which their series are left out.")
	t.sample(float64(s.endpoints), `type="current"`)
	t.sample(float64(m.config.ServerThreshold), `type="limit"`)

	t.single("template_router_reload_failure", "gauge", "Always 0: there is no reload to fail.", 0)
	t.family("template_router_reload_seconds", "summary", "Time to apply changes, which takes no reload.")
	t.suffixed("_sum", s.Applied.Seconds)
	t.suffixed("_count", float64(sum(s.Applied.Buckets[:])))
	t.family("template_router_write_config_seconds", "summary", "Always 0: no configuration is written.")
	t.suffixed("_sum", 0)
	t.suffixed("_count", 0)
}

// internalRows returns the frontends, and the backends that are no route.
func (m *Metrics) internalRows(s *snapshot, limit int) (frontends, backends []*row) {
	internal := func(name string, totals record.Totals) *row {
		return &row{labels: labels("backend", "other/"+name, "namespace", "", "route", ""), Totals: totals, up: true}
	}
	for section := range record.Sections {
		totals := &s.Sections[section]
		if section == record.SectionTCP && totals.Exchanges == 0 {
			continue
		}
		failed := &totals.Failures
		frontends = append(frontends, &row{
			labels: labels("frontend", section.String()), Totals: totals.Totals, limit: limit,
			http:      section != record.SectionPublicSSL && section != record.SectionTCP,
			denied:    failed[record.CauseAllowlist] + failed[record.CauseRateLimit] + failed[record.CauseClientCertificate],
			malformed: failed[record.CauseBadRequest] + failed[record.CauseHeadTooLarge] + failed[record.CauseEmptyConnection],
		})
		if name := section.Feeder(); name != "" {
			feeder := internal(name, totals.Totals)
			feeder.In, feeder.Out = totals.SocketIn, totals.SocketOut
			backends = append(backends, feeder)
		}
	}
	unrouted := internal("openshift_default", m.unrouted.Read(s.now))
	unrouted.http = true
	return frontends, append(backends, unrouted)
}

func (m *Metrics) writeRows(t *text, prefix string, family families, rows []*row) {
	for _, c := range columns {
		if c.in&family == 0 || !m.exports(c.number, c.standard) {
			continue
		}
		t.family(prefix+c.suffix, "gauge", c.help)
		for _, r := range rows {
			t.sample(c.value(r), r.labels)
		}
	}
	t.family(prefix+"http_responses_total", "gauge", "HTTP responses.")
	for class, number := range classColumns {
		if !m.exports(number, true) {
			continue
		}
		code := labels("code", record.Class(class).String())
		for _, r := range rows {
			if r.http {
				t.sample(float64(r.ByClass[class]), r.labels, code)
			}
		}
	}
}
