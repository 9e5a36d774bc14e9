package observe_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// ask makes a request of the stats port.
func ask(t testing.TB, r *Router, path string) *Response {
	t.Helper()
	client := &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	return Fetch(t, client, "http://"+r.Admin+path)
}

// wantSeries waits for a well-formed scrape in which each pattern matches a
// whole line, or with a leading "!" matches none. A "*" stands for anything.
func wantSeries(t *testing.T, r *Router, patterns ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		scrape := ask(t, r, "/metrics").WantStatus(200).Text
		parser := expfmt.NewTextParser(model.LegacyValidation)
		if _, err := parser.TextToMetricFamilies(strings.NewReader(scrape)); err != nil {
			t.Fatal(err)
		}
		seen := map[string]bool{}
		for line := range strings.Lines(scrape) {
			series := line[:strings.LastIndexByte(line, ' ')]
			if line[0] != '#' && seen[series] {
				t.Fatalf("%s occurs twice", series)
			}
			seen[series] = true
		}
		for _, pattern := range patterns {
			pattern, absent := strings.CutPrefix(pattern, "!")
			line := regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
			if line.MatchString(scrape) == absent {
				family := regexp.MustCompile("(?m)^" + regexp.MustCompile(`^\w*`).FindString(pattern) + ".*\n")
				return fmt.Errorf("%s: absent should be %t, in\n%s", pattern, absent, family.FindAllString(scrape, 30))
			}
		}
		return nil
	})
}

func TestSeriesFollowTrafficAndRoutes(t *testing.T) {
	near, far, tls := NewPod(t, "near"), NewPod(t, "far"), NewTLSPod(t, "tls", testpki.NewCA("pods").Issue("pass.test"))
	near.Zone, far.Zone = "a", "b\"\\\n"
	certificate := testpki.NewCA("web").Issue("web.test")
	web := Route("web.test").Named("web").Edge().Certificate(certificate).To(near)
	r := Start(t, Settings{"--zone", "a", "--metrics-route-histograms"}, web,
		Route("far.test").Named("far").To(far),
		Route("pass.test").Named("pass").Passthrough().To(tls),
		Route("empty.test").Named("empty"), Route("web.test").Named("zcopy").Edge())
	for range 3 {
		r.Get("https://web.test/").WantPod(near)
	}
	r.Get("http://far.test/").WantPod(far)
	r.Get("https://pass.test/").WantPod(tls)
	r.Get("http://empty.test/").WantStatus(503)
	r.Get("http://made-up-by-a-client.test/").WantStatus(503)
	r.Client.CloseIdleConnections()

	wantSeries(t, r,
		`haproxy_frontend_http_responses_total{frontend="fe_sni",code="2xx"} 3`,
		`haproxy_frontend_connections_total{frontend="public_ssl"} 2`,
		`haproxy_frontend_connections_total{frontend="fe_sni"} 1`,
		`haproxy_frontend_current_sessions{frontend="public_ssl"} 0`,
		`!haproxy_frontend_bytes_out_total{frontend="public_ssl"} 0`,
		`haproxy_backend_connections_total{backend="other/be_sni",namespace="",route=""} 1`,
		`haproxy_backend_http_responses_total{backend="other/openshift_default",*code="5xx"} 1`,
		`haproxy_backend_connections_reused_total{backend="https-edge",namespace="default",route="web"} 2`,
		`haproxy_backend_connections_total{backend="tcp",namespace="default",route="pass"} 1`,
		`!haproxy_backend_http_responses_total{backend="tcp"*`,
		`haproxy_backend_up{*route="empty"} 1`,
		`haproxy_backend_connection_errors_total{*route="empty"} 1`,
		`haproxy_server_http_responses_total{*route="web",pod="near",server="`+near.Addr.String()+`",service="web",code="2xx"} 3`,
		`!haproxy_backend_weight*`,

		`zonerouter_requests_total{code="5xx"} 2`,
		`zonerouter_request_duration_seconds_count 6`,
		`zonerouter_handshake_duration_seconds_count 1`,
		`zonerouter_route_request_duration_seconds_bucket{*route="web",le="+Inf"} 3`,
		`zonerouter_failures_total{cause="no_route"} 1`,
		`zonerouter_route_failures_total{namespace="default",route="empty",cause="no_endpoint"} 1`,
		`zonerouter_route_unavailable{namespace="default",route="empty"} 1`,
		`!zonerouter_route_unavailable{*route="web"}*`,
		`zonerouter_zone_requests_total{pod_zone="a",reason="local"} 3`,
		`zonerouter_zone_requests_total{pod_zone="b\"\\\n",reason="no_local_pod"} 1`,
		`zonerouter_endpoints{pod_zone="a",health="up"} 1`,
		`zonerouter_routes{verdict="Admitted"} 4`,
		`zonerouter_route_rejected{namespace="default",route="zcopy",reason="HostAlreadyClaimed"} 1`,
		fmt.Sprintf(`zonerouter_certificate_expiry_timestamp_seconds{*route="web"} %d`, certificate.TLS().Leaf.NotAfter.Unix()),
		`!*made-up-by-a-client*`)

	r.Apply(web.Annotate("haproxy.router.openshift.io/timeout", "9s"))
	wantSeries(t, r, `haproxy_backend_connections_total{*route="web"} 3`, `haproxy_server_connections_total{*route="web"*} 3`,
		`!zonerouter_apply_duration_seconds_count 0`)
	r.Delete(web)
	wantSeries(t, r, `!*route="web"*`, `zonerouter_zone_requests_total{pod_zone="a",reason="local"} 3`)
}

func TestServerThresholdAndChosenColumns(t *testing.T) {
	blue, green := NewPod(t, "blue"), NewPod(t, "green")
	r := Start(t, Settings{"ROUTER_METRICS_HAPROXY_SERVER_THRESHOLD=1", "ROUTER_METRICS_HAPROXY_EXPORTED=6,18,40"},
		Route("a.test").Annotate("haproxy.router.openshift.io/pod-concurrent-connections", "7").To(blue))
	wantSeries(t, r, `haproxy_server_weight{*} 100`, `haproxy_server_limit_sessions{*} 7`, `haproxy_server_http_responses_total{*code="2xx"} 0`,
		`!haproxy_server_up*`, `!haproxy_*code="5xx"*`)
	r.Apply(Route("b.test").To(green))
	wantSeries(t, r, `!haproxy_server_*`, `haproxy_exporter_server_threshold{type="current"} 2`, `haproxy_backend_weight{*route="b-test"} 100`)
}

func TestEmptyConnectionsCountUnlessTheyAreProbes(t *testing.T) {
	for setting, count := range map[string]int{"false": 1, "true": 0} {
		r := Start(t, Settings{"ROUTER_HTTP_IGNORE_PROBES=" + setting}, Route("a.test"))
		r.Connect().Close()
		wantSeries(t, r, `haproxy_frontend_connections_total{frontend="public"} 1`, `haproxy_frontend_current_sessions{frontend="public"} 0`,
			fmt.Sprint(`zonerouter_failures_total{cause="empty_connection"} `, count))
	}
}

// Each of the 10,000 routes has three endpoints. The time includes the client's
// reading and, as Prometheus asks, gzip.
func BenchmarkScrape(b *testing.B) {
	pods := []*Pod{NewPod(b, "a"), NewPod(b, "b"), NewPod(b, "c")}
	var routes []Option
	for i := range 10000 {
		routes = append(routes, Route(fmt.Sprintf("route-%d.test", i)).To(pods...))
	}
	r := Start(b, routes...)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, path := range []string{"metrics", "api/overview", "api/routes?sort=traffic"} {
		b.Run(path, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				response, err := client.Get("http://" + r.Admin + "/" + path)
				if err != nil || response.StatusCode != 200 {
					b.Fatal(response, err)
				}
				size, _ := io.Copy(io.Discard, response.Body)
				response.Body.Close()
				b.ReportMetric(float64(size), "bytes")
			}
		})
	}
}

func TestTwoNamesForOnePortAreOneSeries(t *testing.T) {
	pod := NewPod(t, "blue")
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "slice.yaml"), fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: twins, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: %[1]d}, {name: web, port: %[1]d}]
endpoints: [{addresses: [127.0.0.1]}]
`, pod.Addr.Port()))
	r := Start(t, Settings{"--manifests", file}, Route("web.test").Named("web").Annotate("haproxy.router.openshift.io/balance", "roundrobin"))
	r.Get("http://web.test/").WantPod(pod)
	r.Get("http://web.test/").WantPod(pod)
	wantSeries(t, r, `haproxy_exporter_server_threshold{type="current"} 2`, `haproxy_server_connections_total{*} 2`)
}
