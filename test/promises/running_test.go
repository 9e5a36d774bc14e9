package promises

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const stock = "haproxy.router.openshift.io/"

// eventful returns a router that has seen enough to fill every optional field.
func eventful(t *testing.T, accessLog string) *Router {
	far, gone := NewPod(t, "far"), NewPod(t, "gone")
	far.Zone, gone.Zone = "b", "b"
	gone.Stop()
	far.HandleFunc("/cart/dropped", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	far.HandleFunc("/cart/login", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "session=new") })
	shop := Route("shop.test").Named("shop").Path("/cart").Edge().Insecure("Redirect").Certificate(testpki.NewCA("ca").Issue("shop.test"))
	r := Start(t, shop.To(far).Annotate(stock+"pod-concurrent-connections", "1").Annotate(stock+"timout", "1s"),
		Route("shop.test").Named("other").Path("/other").To(far),
		Route("gone.test").Named("gone").Path("/a").To(gone).Annotate("zonerouter.io/health-check-path", "/healthz"),
		Route("*.test").Named("refused"),
		Settings{
			"--zone", "a", "--access-log", accessLog, "--metrics-route-histograms",
			"--connect-timeout", "10m", "--server-timeout", "10m", "--health-check-interval", "100ms",
			"--unique-id-header", "X-Id", "--unique-id-format", "%rt", "--capture-http-cookie", "session:32", "--cookie-name", "session",
			"--capture-http-request-headers", "Host:32", "--capture-http-response-headers", "X-Pod:32",
		})
	r.Get("https://shop.test/cart/dropped").WantStatus(http.StatusBadGateway)
	r.Get("https://shop.test/cart/login").WantPod(far)
	r.Get("http://nowhere.test/").WantStatus(http.StatusServiceUnavailable)

	// One request fills the pod, and a second one queues.
	arrived, release := far.Hold(t, "/cart/held")
	done := make(chan error, 2)
	for range 2 {
		request, err := http.NewRequest("GET", "https://shop.test/cart/held", nil)
		testkit.Must(t, err)
		request.Header.Set("Cookie", "session=stale")
		go func() {
			response, err := r.Client.Do(request)
			if err == nil {
				err = response.Body.Close()
			}
			done <- err
		}()
	}
	testkit.Receive(t, arrived)
	await(t, r, "/metrics", `(?m)^haproxy_backend_current_queue\{.*"shop".*\} 1$`)
	release()
	testkit.Must(t, errors.Join(testkit.Receive(t, done), testkit.Receive(t, done)))
	await(t, r, "/api/overview", `"failovers":\[\{`)
	await(t, r, "/metrics", `(?m)^zonerouter_access_log_lines_total\{.*"written".*\} [5-9]$`)
	return r
}

// get asks the stats port, and returns the body and its media type.
func get(t *testing.T, r *Router, target string) (body []byte, mediaType string) {
	t.Helper()
	client := http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + r.Addrs().Stats.String() + target)
	testkit.Must(t, err)
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", target, response.Status, err)
	}
	mediaType, _, _ = strings.Cut(response.Header.Get("Content-Type"), ";")
	return body, mediaType
}

func await(t *testing.T, r *Router, target, pattern string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if body, _ := get(t, r, target); !regexp.MustCompile(pattern).Match(body) {
			return fmt.Errorf("%s has no %s", target, pattern)
		}
		return nil
	})
}

func TestARunningRouter(t *testing.T) {
	accessLog := filepath.Join(t.TempDir(), "access.log")
	r := eventful(t, accessLog)
	t.Run("access log", func(t *testing.T) {
		all := facts{}
		for line := range bytes.Lines(read(t, accessLog)) {
			all.addShape(t, "", line)
		}
		all.keep(t, "access-log.txt")
	})
	t.Run("stats port", func(t *testing.T) { statsPort(t, r).keep(t, "stats-port.txt") })
	t.Run("explain", func(t *testing.T) { explanations(t, r).keep(t, "explain.txt") })
	t.Run("metrics", func(t *testing.T) { metrics(t, r).keep(t, "metrics.txt") })
}

func statsPort(t *testing.T, r *Router) facts {
	all := facts{}
	for _, target := range []string{
		"/", "/healthz", "/healthz/ready", "/healthz/zone", "/metrics", "/debug/pprof/", "/api/overview",
		"/api/routes?q=shop&problems=true&sort=traffic&offset=0&limit=1",
		"/api/route?namespace=default&name=refused", "/api/route?namespace=default&name=shop",
		"/api/explain?url=shop.test/other&method=PUT&client=192.0.2.1&header=A:b&http2=true",
	} {
		body, mediaType := get(t, r, target)
		all.add("%s %s", target, mediaType)
		if path, _, _ := strings.Cut(target, "?"); mediaType == "application/json" && path != "/api/explain" { // It has its own list.
			all.addShape(t, path, body)
		}
	}
	// These have a key for each state of health and each reason that has occurred.
	maps.DeleteFunc(all, func(fact string, _ bool) bool {
		return strings.Contains(fact, ".zones[].pods.") && !strings.Contains(fact, ".pods.up ") ||
			strings.Contains(fact, ".zones[].sent.") && !strings.Contains(fact, ".sent.no_local_pod ")
	})
	return all
}

func explanations(t *testing.T, r *Router) facts {
	all := facts{}
	for url, exit := range map[string]int{"https://shop.test/cart": 0, "http://shop.test/cart": 0, "http://gone.test/a": 1} {
		all.addShape(t, "", output(t, exit, testkit.Command(t, "explain", "--router", r.Addrs().Stats.String(),
			"-H", "Cookie: session=stale", "-o", "json", url)))
	}
	var crowd []string // too many to list
	for port := range 250 {
		crowd = append(crowd, fmt.Sprint(3000+port))
	}
	all.addShape(t, "", output(t, 0, testkit.Command(t, "explain", "--route", "shop.test="+strings.Join(crowd, ","), "-o", "json", "shop.test")))
	return all
}

// metrics lists each of our series with its labels, and the values of the
// labels that are words of ours.
func metrics(t *testing.T, r *Router) facts {
	body, _ := get(t, r, "/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	testkit.Must(t, err)
	all := facts{}
	for name, family := range families {
		prefix, _, _ := strings.Cut(name, "_")
		if prefix != "zonerouter" && prefix != "haproxy" && prefix != "template" || strings.HasPrefix(name, "haproxy_process_") {
			continue // Those of the process depend on the system.
		}
		for _, series := range family.GetMetric() {
			var labels []string
			for _, label := range series.GetLabel() {
				labels = append(labels, label.GetName())
				if slices.Contains([]string{"cause", "code", "health", "outcome", "reason", "sink", "state", "verdict"}, label.GetName()) {
					all.add("label %s=%s", label.GetName(), label.GetValue())
				}
			}
			slices.Sort(labels)
			all.add("%s{%s} %s", name, strings.Join(labels, ","), strings.ToLower(family.GetType().String()))
		}
	}
	return all
}
