package observe_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const stock = "haproxy.router.openshift.io/"

func explainLive(t *testing.T, r *Router, q explain.Query) *explain.Report {
	t.Helper()
	return askFor[*explain.Report](t, r, "/api/explain?"+q.Values().Encode())
}

func explainFiles(t *testing.T, manifests string, q explain.Query, flags ...string) *explain.Report {
	t.Helper()
	dir := t.TempDir()
	config, err := app.Configure(append(flags,
		"--manifests", testkit.WriteFile(t, filepath.Join(dir, "routes.yaml"), manifests),
		"--default-certificate", defaultCertificate), nil)
	if err != nil {
		t.Fatal(err)
	}
	config.Log = zap.NewNop()
	report, err := app.Explain(context.Background(), config, q)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

var defaultCertificate = testpki.NewCA("default").Issue("*.shop.test").PEM()

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func wildcard(r *routev1.Route) { r.Spec.WildcardPolicy = routev1.WildcardPolicySubdomain }

// randomRoute draws from few hosts and paths, so that routes overlap and conflict.
func randomRoute(random *rand.Rand, name string, plain, secure *Pod) RouteSpec {
	host := pick(random, "a.shop.test", "b.shop.test", "any.shop.test")
	route, pod := Route(host).Named(name), plain
	if host == "any.shop.test" {
		route = route.Edit(wildcard)
	}
	path := pick(random, "", "", "/", "/a", "/a/", "/a/b")
	insecure := pick[routev1.InsecureEdgeTerminationPolicyType](random, "None", "Allow", "Redirect")
	switch random.IntN(7) {
	case 0, 1:
		route = route.Edge().Insecure(insecure)
	case 2, 3:
		route, pod = route.Reencrypt().Insecure(insecure), secure
	case 4:
		route, pod, path = route.Passthrough().Insecure(pick[routev1.InsecureEdgeTerminationPolicyType](random, "None", "Redirect")), secure, ""
	}
	if random.IntN(5) == 0 {
		route = route.Annotate(stock+"ip_allowlist", pick(random, "192.0.2.0/24", "127.0.0.0/8")).
			Annotate("zonerouter.io/reject-with-status", pick(random, "true", "false"))
	}
	if random.IntN(4) == 0 {
		route = route.Annotate(stock+"rewrite-target", pick(random, "/", "/new"))
	}
	if random.IntN(6) > 0 {
		route = route.To(pod)
	}
	return route.Path(path)
}

// Each route has pods of its own, so the pod that answers shows which route won.
func TestExplainAgreesWithRealRequests(t *testing.T) {
	const routes, rounds, requests = 6, 30, 16
	certificate := testpki.NewCA("pods").Issue("pod.test")
	var plain, secure []*Pod
	for i := range routes {
		plain, secure = append(plain, NewPod(t, fmt.Sprint("r", i))), append(secure, NewTLSPod(t, fmt.Sprint("r", i), certificate))
	}
	r := Start(t, Settings{"--allow-wildcard-routes", "--insecure-skip-destination-verify"})
	clients := map[bool]*http.Client{
		false: r.Ports.Client(t, nil),
		true:  r.Ports.Client(t, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2", "http/1.1"}}),
	}
	random, seen := rand.New(rand.NewPCG(7, 7)), map[string]int{}
	for range rounds {
		var specs []RouteSpec
		for i := range routes {
			specs = append(specs, randomRoute(random, fmt.Sprint("r", i), plain[i], secure[i]))
		}
		r.Apply(specs...)
		for i := range requests {
			q := explain.Query{Client: "127.0.0.1", URL: pick(random, "http://", "https://") +
				pick(random, "a.shop.test", "A.shop.test", "b.shop.test", "c.shop.test", "shop.test") +
				pick(random, "/", "/a", "/a/", "/ab", "/a/b/c?x=/a", "/%61", "/a;x")}
			client := clients[random.IntN(2) == 0]
			actual := Fetch(t, client, q.URL)
			client.CloseIdleConnections()
			q.HTTP2 = actual.Err == nil && actual.ProtoMajor == 2

			reports := []*explain.Report{explainLive(t, r, q)}
			if i%4 == 0 {
				reports = append(reports, explainFiles(t, Manifests(specs...), q, "--allow-wildcard-routes"))
			}
			for _, report := range reports {
				if err := agrees(report, actual); err != nil {
					t.Fatalf("%+v: %s\nBut %v. The routes:\n%s", q, report.Summary, err, Manifests(specs...))
				}
			}
			seen[fmt.Sprint(reports[0].Outcome, " ", reports[0].Cause)]++
		}
	}
	for _, kind := range []string{"forwarded ", "relayed ", "answered no_route", "answered no_endpoint", "answered redirect", "answered allowlist", "closed allowlist"} {
		if seen[kind] == 0 {
			t.Errorf("no request was %q, of %v", kind, seen)
		}
	}
}

func agrees(report *explain.Report, actual *Response) error {
	if closed := actual.Err != nil; closed != (report.Outcome == explain.Closed) {
		return fmt.Errorf("the client's error is %v", actual.Err) //nolint:errorlint // It may be nil.
	}
	switch report.Outcome {
	case explain.Closed:
		return nil
	case explain.Answered:
		if location := actual.Header.Get("Location"); location != report.Location {
			return fmt.Errorf("the location is %q, not %q", location, report.Location)
		}
		return actual.HasStatus(report.Status)
	case explain.Forwarded:
		if err := actual.Says(strings.TrimSuffix(report.Head[0], "/1.1")); err != nil {
			return err
		}
	}
	return actual.IsFrom(&Pod{Name: report.Route.Name.Name})
}

func TestWhyOtherRoutesLose(t *testing.T) {
	pod := NewPod(t, "blue")
	shop := Route("www.shop.test").To(pod)
	manifests := Manifests(
		shop.Named("root"), shop.Named("api").Path("/api"), shop.Named("zcopy").Path("/api"),
		shop.Named("admin").Path("/api/admin").Edge(), shop.Named("docs").Path("/docs"),
		Route("any.shop.test").Named("wild").Edit(wildcard).To(pod))
	for url, want := range map[string][]string{
		"www.shop.test/api/admin": {
			"api wins", "zcopy: it is refused (HostAlreadyClaimed)", "root: the longer path /api wins", "admin: it is served over HTTPS only",
			"docs: its path /docs does not cover /api/admin", "wild: an exact host comes before a wildcard",
		},
		"https://www.shop.test/api": {"api: it has no spec.tls", "admin: its path /api/admin does not cover /api"},
		"www.shop.tset":             {"its host is spelt differently"},
	} {
		report := explainFiles(t, manifests, explain.Query{URL: url}, "--allow-wildcard-routes")
		var got strings.Builder
		if report.Route != nil {
			fmt.Fprintln(&got, report.Route.Name.Name, "wins")
		}
		for _, other := range report.Others {
			fmt.Fprintf(&got, "%s: %s\n", other.Name.Name, other.Why)
		}
		for _, line := range want {
			if !strings.Contains(got.String(), line) {
				t.Errorf("%s lacks %q:\n%s", url, line, &got)
			}
		}
	}
}

func TestExplainHandshakes(t *testing.T) {
	manifests := Manifests(Route("other.test").Edge().To(NewPod(t, "blue")))
	q := explain.Query{URL: "https://other.test"}
	if report := explainFiles(t, manifests, q); !report.Certificate.Default || !report.Fails || !strings.Contains(report.Summary, "does not cover other.test") {
		t.Errorf("%+v", report)
	}
	if report := explainFiles(t, manifests, q, "--https-port", "off"); report.Outcome != explain.Closed {
		t.Errorf("%+v", report)
	}
}

func TestExplainFollowsACookieAndShowsNoCredential(t *testing.T) {
	set := func(name, value string) routev1.RouteHTTPHeader {
		return routev1.RouteHTTPHeader{Name: name, Action: routev1.RouteHTTPHeaderActionUnion{Type: routev1.Set, Set: &routev1.RouteSetHTTPHeader{Value: value}}}
	}
	pods := []*Pod{NewPod(t, "blue"), NewPod(t, "green")}
	r := Start(t, Route("shop.test").To(pods...).Edit(func(r *routev1.Route) {
		r.Spec.HTTPHeaders = &routev1.RouteHTTPHeaders{Actions: routev1.RouteHTTPHeaderActions{Request: []routev1.RouteHTTPHeader{
			set("X-Api-Key", "sesame"), set("X-Shared", "sesame0123456789abcdef"), set("X-Up", "Bearer sesame"), set("X-Tenant", "acme"),
		}}}
	}))
	first := r.Get("http://shop.test/")
	sticky := first.Cookies()[0]
	report := explainLive(t, r, explain.Query{
		URL: "http://me:sesame@shop.test/", Headers: []string{"Cookie: a=sesame; " + sticky.Name + "=" + sticky.Value, "Authorization: sesame"},
	})
	holder := pods[slices.IndexFunc(pods, func(p *Pod) bool { return first.IsFrom(p) == nil })]
	if !strings.Contains(report.Summary, "the pod "+holder.Name) {
		t.Errorf("%s has the cookie, but: %s", holder.Name, report.Summary)
	}
	text, _ := json.Marshal(report)
	if strings.Contains(string(text), "sesame") || !slices.Contains(report.Head, "x-tenant: acme") || !slices.Contains(report.Head, "cookie: a=<hidden>") {
		t.Errorf("%s", text)
	}
}

func TestExplainShowsRecentFailuresWithoutAnAccessLog(t *testing.T) {
	pod := NewPod(t, "blue")
	pod.HandleFunc("/crash", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r := Start(t, Route("shop.test").To(pod))
	r.Get("http://shop.test/crash?token=sesame").WantStatus(502)
	testkit.Eventually(t, func() error {
		failures := explainLive(t, r, explain.Query{URL: "shop.test"}).Route.Failures
		if len(failures) != 1 || failures[0].Cause != "pod_closed" || failures[0].Request != "GET shop.test/crash" || failures[0].Pod != "blue" {
			return fmt.Errorf("%+v", failures)
		}
		return nil
	})
}

func TestExplainKnowsThatEveryPodIsDown(t *testing.T) {
	pod := NewPod(t, "blue")
	pod.Stop()
	r := Start(t, Route("shop.test").To(pod).Annotate("zonerouter.io/health-check-path", "/healthz"))
	testkit.Eventually(t, func() error {
		if report := explainLive(t, r, explain.Query{URL: "shop.test"}); !report.Fails || report.Route.Pods[0].Health != "down" {
			return fmt.Errorf("%s %+v", report.Summary, report.Route.Pods)
		}
		return nil
	})
}
