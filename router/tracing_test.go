package router_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const (
	clientTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	clientSpan  = "00f067aa0ba902b7"
	sampled     = "Traceparent: 00-" + clientTrace + "-" + clientSpan + "-01"
)

// collector reads exports with the OpenTelemetry Collector's own decoder.
type collector struct {
	ptraceotlp.UnimplementedGRPCServer
	t        *testing.T
	url      string
	refusals atomic.Int32

	mu       sync.Mutex
	spans    []ptrace.Span
	resource pcommon.Map
	raw      []byte
	key      string
}

func newCollector(t *testing.T) *collector {
	c := &collector{t: t}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) settings(more ...string) routertest.Settings {
	return append(routertest.Settings{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_BSP_SCHEDULE_DELAY=5"}, more...)
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		body, _ = gzip.NewReader(r.Body)
	}
	raw, _ := io.ReadAll(body)
	request := ptraceotlp.NewExportRequest()
	if err := request.UnmarshalProto(raw); err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/x-protobuf" {
		c.t.Errorf("an export to %s with %v: %v", r.URL, r.Header, err)
	}
	if _, err := c.Export(r.Context(), request); err != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw, c.key = append(c.raw, raw...), r.Header.Get("Api-Key")
}

func (c *collector) Export(_ context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	if c.refusals.Add(-1) >= 0 {
		return ptraceotlp.NewExportResponse(), status.Error(codes.Unavailable, "starting")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.Traces().ResourceSpans().All() {
		c.resource = resource.Resource().Attributes()
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			c.spans = append(c.spans, span)
		}
	}
	return ptraceotlp.NewExportResponse(), nil
}

// take waits for exactly n spans, and forgets them.
func (c *collector) take(n int) (spans []ptrace.Span) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.spans) != n {
			return fmt.Errorf("%d spans, want %d", len(c.spans), n)
		}
		spans, c.spans = c.spans, nil
		return nil
	})
	return spans
}

func wantAttributes(t *testing.T, attributes pcommon.Map, pairs ...string) {
	t.Helper()
	for _, pair := range pairs {
		key, want, _ := strings.Cut(pair, "=")
		if value, found := attributes.Get(key); !found || value.AsString() != want {
			t.Errorf("want %s among %v", pair, attributes.AsRaw())
		}
	}
}

func TestARequestIsTracedFromTheClientToThePod(t *testing.T) {
	c, pod, access := newCollector(t), routertest.NewPod(t, "blue"), filepath.Join(t.TempDir(), "access.log")
	pod.Zone = "a"
	r := routertest.Start(t, routertest.Route("shop.test").To(pod), c.settings(
		"OTEL_SERVICE_NAME=edge", "OTEL_RESOURCE_ATTRIBUTES=team=web%20shop,service.name=other", "OTEL_EXPORTER_OTLP_HEADERS=api-key=a%3Db",
		"OTEL_EXPORTER_OTLP_COMPRESSION=gzip", "--zone=a", "--access-log="+access))
	response := routertest.Fetch(t, r.Client, "http://shop.test/cart;jsessionid=SECRET?token=SECRET", sampled,
		"Tracestate: vendor=\xff", "Cookie: a=SECRET", "Authorization: Bearer SECRET", "Referer: http://a.test/?SECRET").WantPod(pod)

	spans := c.take(2)
	server, attempt := spans[0], spans[1]
	if server.Kind() != ptrace.SpanKindServer || server.TraceID().String() != clientTrace || server.ParentSpanID().String() != clientSpan ||
		server.Name() != "GET default/shop-test" || server.Status().Code() != ptrace.StatusCodeUnset {
		t.Errorf("the request's span is %s %q in %s under %s", server.Kind(), server.Name(), server.TraceID(), server.ParentSpanID())
	}
	if attempt.Kind() != ptrace.SpanKindClient || attempt.TraceID() != server.TraceID() || attempt.ParentSpanID() != server.SpanID() ||
		attempt.StartTimestamp() < server.StartTimestamp() || attempt.EndTimestamp() <= attempt.StartTimestamp() || attempt.EndTimestamp() > server.EndTimestamp() {
		t.Errorf("the attempt's span is %s under %s, from %s to %s", attempt.Kind(), attempt.ParentSpanID(), attempt.StartTimestamp(), attempt.EndTimestamp())
	}
	response.WantText("Traceparent: 00-" + clientTrace + "-" + attempt.SpanID().String() + "-01").WantText("Tracestate: vendor=")
	wantAttributes(t, server.Attributes(), "http.request.method=GET", "server.address=shop.test", "url.path=/cart", "http.response.status_code=200",
		"network.protocol.version=1.1", "client.address=127.0.0.1", "zonerouter.route.name=shop-test", "zonerouter.pod.name=blue",
		"zonerouter.pod.zone=a", "zonerouter.zone.reason=local", "zonerouter.retries=0")
	wantAttributes(t, attempt.Attributes(), "server.address=127.0.0.1", fmt.Sprint("server.port=", pod.Addr.Port()), "http.response.status_code=200")

	r.Get("http://nobody.test/").WantStatus(503)
	if span := c.take(1)[0]; span.Status().Code() != ptrace.StatusCodeError || !span.ParentSpanID().IsEmpty() {
		t.Errorf("a request without a route has the status %s, under %s", span.Status().Code(), span.ParentSpanID())
	}
	r.Stop()
	testkit.Must(t, r.Wait())
	c.mu.Lock()
	defer c.mu.Unlock()
	wantAttributes(t, c.resource, "service.name=edge", "team=web shop", "cloud.availability_zone=a")
	if c.key != "a=b" || !bytes.Contains(c.raw, []byte("/cart")) || bytes.Contains(c.raw, []byte("SECRET")) {
		t.Errorf("with the key %q, the collector got %q", c.key, c.raw)
	}
	if lines, _ := os.ReadFile(access); !bytes.Contains(lines, []byte(`"trace_id":"`+clientTrace+`","trace_sampled":true`)) {
		t.Errorf("the access log has %s", lines)
	}
}

func TestEachAttemptHasASpan(t *testing.T) {
	for failure, spoil := range map[string]func(*routertest.Pod){
		"connect_failed": (*routertest.Pod).Stop,
		"503": func(pod *routertest.Pod) {
			pod.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) })
		},
	} {
		t.Run(failure, func(t *testing.T) {
			c, near, far := newCollector(t), routertest.NewPod(t, "near"), routertest.NewPod(t, "far")
			near.Zone, far.Zone = "a", "b"
			route := routertest.Route("shop.test").To(near, far).Annotate("zonerouter.io/retry", "[503]").
				Annotate("router.openshift.io/haproxy.health.check.interval", "1h")
			r := routertest.Start(t, route, c.settings("--zone=a", "--zone-policy=local"))
			r.Get("http://shop.test/").WantPod(near)
			c.take(2)
			spoil(near)
			// A first PUT takes a new connection, so that the stopped pod fails in one way only.
			request, _ := http.NewRequest(http.MethodPut, "http://shop.test/page", nil)
			response, err := r.Ports.Client(t, nil).Do(request)
			testkit.Must(t, err)
			defer response.Body.Close()
			seen, _ := io.ReadAll(response.Body)

			spans := c.take(3)
			wantAttributes(t, spans[0].Attributes(), "zonerouter.retries=1", "zonerouter.pod.name=far", "http.response.status_code=200")
			wantAttributes(t, spans[1].Attributes(), "zonerouter.pod.name=near", "zonerouter.zone.reason=local", "error.type="+failure)
			wantAttributes(t, spans[2].Attributes(), "zonerouter.pod.zone=b", "zonerouter.zone.reason=failover", "http.request.resend_count=1")
			if !bytes.Contains(seen, []byte(spans[2].SpanID().String())) || spans[1].EndTimestamp() > spans[2].StartTimestamp() {
				t.Errorf("the second attempt is %s, and its pod saw %s", spans[2].SpanID(), seen)
			}
		})
	}
}

func TestAClientCannotForceSampling(t *testing.T) {
	c, pod := newCollector(t), routertest.NewPod(t, "blue")
	r := routertest.Start(t, routertest.Route("shop.test").To(pod), c.settings("OTEL_TRACES_SAMPLER_ARG=0", "--trace-parent-rate=0"))
	for range 20 {
		response := routertest.Fetch(t, r.Client, "http://shop.test/", sampled).WantPod(pod)
		if !regexp.MustCompile("Traceparent: 00-" + clientTrace + "-[0-9a-f]{16}-00").MatchString(response.Text) {
			t.Fatalf("the pod saw %s", response.Text)
		}
	}
	r.Stop()
	testkit.Must(t, r.Wait())
	c.take(0)
}

func TestSpansGoByGRPCAndAreSentAgain(t *testing.T) {
	c, server := &collector{t: t}, grpc.NewServer()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	ptraceotlp.RegisterGRPCServer(server, c)
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	t.Cleanup(server.Stop)
	c.url = "http://" + listener.Addr().String()
	c.refusals.Store(1)
	r := routertest.Start(t, routertest.Route("shop.test").To(routertest.NewPod(t, "blue")),
		c.settings("OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip"))
	r.Get("http://shop.test/").WantStatus(200)
	wantAttributes(t, c.take(2)[0].Attributes(), "zonerouter.pod.name=blue")
	testkit.Eventually(t, func() error {
		return scrape(t, r).Says(`zonerouter_trace_spans_total{outcome="exported"} 2`)
	})
}

func TestTheCollectorAndTheRouterProveWhoTheyAre(t *testing.T) {
	c, ca := &collector{t: t}, testpki.NewCA("telemetry")
	server := httptest.NewUnstartedServer(c)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("127.0.0.1").TLS()}, ClientCAs: ca.Pool(), ClientAuth: tls.RequireAndVerifyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	c.url = server.URL
	file := func(text string) string { return testkit.WriteFile(t, filepath.Join(t.TempDir(), "pem"), text) }
	own := ca.Issue("router")
	identity := c.settings("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE="+file(own.CertPEM), "OTEL_EXPORTER_OTLP_CLIENT_KEY="+file(own.KeyPEM))

	doubting := routertest.Start(t, identity, routertest.Settings{"--otlp-timeout=1s", "--otlp-ca=" + file(testpki.NewCA("other").CertPEM)})
	doubting.Get("http://nobody.test/").WantStatus(503)
	doubting.AwaitLog("cannot export spans")
	c.take(0)
	routertest.Start(t, identity, routertest.Settings{"--otlp-ca=" + file(ca.CertPEM)}).Get("http://nobody.test/").WantStatus(503)
	c.take(1)
}

func TestTheLastSpansLeaveWhenTheRouterStops(t *testing.T) {
	c := newCollector(t)
	c.refusals.Store(1)
	r := routertest.Start(t, c.settings("--trace-delay=1h"))
	r.Get("http://nobody.test/").WantStatus(503)
	r.Stop()
	testkit.Must(t, r.Wait())
	c.take(1)
}

func TestACollectorThatHangsCostsOnlySpans(t *testing.T) {
	hung := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-hung }))
	t.Cleanup(server.Close)
	pod := routertest.NewPod(t, "blue")
	r := routertest.Start(t, routertest.Route("shop.test").To(pod),
		routertest.Settings{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_BSP_MAX_QUEUE_SIZE=1", "OTEL_EXPORTER_OTLP_TIMEOUT=3600000"})
	defer close(hung)
	for range 20 {
		r.Get("http://shop.test/").WantPod(pod)
	}
	dropped := regexp.MustCompile(`trace_spans_total\{outcome="dropped"\} 3[68]\n`) // all but one in the queue, and one on its way
	testkit.Eventually(t, func() error {
		if !dropped.MatchString(scrape(t, r).Text) {
			return fmt.Errorf("the metrics lack %s", dropped)
		}
		return nil
	})
}

func TestWithoutTracingTheContextPassesUntouched(t *testing.T) {
	pod := routertest.NewPod(t, "blue")
	r := routertest.Start(t, routertest.Route("shop.test").To(pod), newCollector(t).settings("OTEL_SDK_DISABLED=true"))
	routertest.Fetch(t, r.Client, "http://shop.test/", sampled).WantText(sampled)
}

func TestABadVariableIsIgnoredAndNoSecretIsLogged(t *testing.T) {
	r := routertest.Start(t, routertest.Settings{"OTEL_EXPORTER_OTLP_HEADERS=SECRET", "OTEL_EXPORTER_OTLP_ENDPOINT=http://me:SECRET@localhost"})
	r.AwaitLog("OTEL_EXPORTER_OTLP_HEADERS", "ignored")
	if r.AwaitLog("OTEL_EXPORTER_OTLP_ENDPOINT", "without a password"); strings.Contains(r.Log(), "SECRET") {
		t.Error("the log has the secret")
	}
}

func scrape(t *testing.T, r *routertest.Router) *routertest.Response {
	return routertest.Fetch(t, testkit.Ports{HTTP: r.Admin}.Client(t, nil), "http://"+r.Admin+"/metrics")
}
