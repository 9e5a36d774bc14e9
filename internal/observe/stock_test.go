package observe_test

import (
	"maps"
	"strings"
	"testing"

	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// The stock router's statistics: whether a frontend, a backend and a server have
// each, and its column.
const usualColumns = `
fbs current_sessions 4, fbs max_sessions 5, fbs bytes_in_total 8, fbs bytes_out_total 9,
fbs current_session_rate 33, fbs max_session_rate 35, fbs http_responses_total 40,
f connections_total 79, bs connections_total 7, bs current_queue 2, bs connection_errors_total 13,
bs response_errors_total 14, bs up 17, bs connections_reused_total 85,
bs http_average_queue_latency_milliseconds 58, bs http_average_connect_latency_milliseconds 59,
bs http_average_response_latency_milliseconds 60, s check_failures_total 21, s downtime_seconds_total 24`

const otherColumns = `
fbs limit_sessions 6, f requests_denied_total 10, f request_errors_total 12, f limit_session_rate 34,
f http_requests_total 48, bs max_queue 3, bs retry_warnings_total 15, bs redispatch_warnings_total 16,
bs weight 18, s check_duration_milliseconds 38`

func TestEveryStockSeriesIsExported(t *testing.T) {
	prefixes := map[rune]string{'f': "haproxy_frontend_", 'b': "haproxy_backend_", 's': "haproxy_server_"}
	route := Route("a.test").To(NewPod(t, "blue"))
	for name, c := range map[string]struct {
		columns string
		chosen  bool
	}{"by default": {usualColumns, false}, "the usual by number": {usualColumns, true}, "the others": {otherColumns, true}} {
		var numbers []string
		want := map[string]bool{}
		for column := range strings.SplitSeq(c.columns, ",") {
			words := strings.Fields(column)
			numbers = append(numbers, words[2])
			for _, family := range words[0] {
				want[prefixes[family]+words[1]] = true
			}
		}
		var settings Settings
		if c.chosen {
			settings = Settings{"ROUTER_METRICS_HAPROXY_EXPORTED=" + strings.Join(numbers, ",")}
		}
		scrape, got := ask(t, Start(t, route, settings), "/metrics").WantStatus(200).Text, map[string]bool{}
		for line := range strings.Lines(scrape) {
			series, _, _ := strings.Cut(line, "{")
			for _, prefix := range prefixes {
				if strings.HasPrefix(series, prefix) {
					got[series] = strings.Contains(scrape, "# TYPE "+series+" gauge\n")
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: got the gauges\n%v\nwant\n%v", name, got, want)
		}
	}

	var others []string
	for kind, names := range map[string]string{
		"gauge": "haproxy_up haproxy_max_connections haproxy_exporter_scrape_interval haproxy_exporter_server_threshold " +
			"template_router_reload_failure go_goroutines",
		"counter": "haproxy_exporter_total_scrapes haproxy_exporter_csv_parse_failures promhttp_metric_handler_requests_total",
		"summary": "template_router_reload_seconds template_router_write_config_seconds",
	} {
		for name := range strings.FieldsSeq(names) {
			others = append(others, "# TYPE "+name+" "+kind)
		}
	}
	wantSeries(t, Start(t, route), append(others, "haproxy_up 1", "template_router_reload_failure 0", "process_*", "haproxy_process_*")...)
}
