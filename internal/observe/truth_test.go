package observe_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// In each story here something fails, and no tool may show it as well.

// site is a router with a file of its own, for what the builders cannot write.
type site struct {
	*Router
	t    *testing.T
	file string
}

func startSite(t *testing.T, flag, text string, options ...Option) *site {
	t.Helper()
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "site.yaml"), text)
	return &site{Start(t, append(options, Settings{flag, file})...), t, file}
}

func (s *site) write(text string) { testkit.WriteFile(s.t, s.file, text) }

// await waits until the stats port's answer matches each pattern.
func await(t *testing.T, r *Router, path string, patterns ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		text := ask(t, r, path).Text
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(text) {
				return fmt.Errorf("%s has no %s: %.3000s", path, pattern, text)
			}
		}
		return nil
	})
}

func explainPath(target string) string { return "/api/explain?url=" + url.QueryEscape(target) }

func routePath(name string) string { return "/api/route?namespace=default&name=" + name }

const fails, doubtful, allClear = `"fails":true,"(status|cause|summary)`, `"fails":false,"uncertain":true`, `"fails":false,"(status|summary)`

func check(t *testing.T, flags ...string) *audit.Report {
	t.Helper()
	config, err := app.Configure(flags, nil)
	testkit.Must(t, err)
	config.Log = zap.NewNop()
	report, err := app.Check(t.Context(), config, app.CheckOptions{})
	testkit.Must(t, err)
	return report
}

func routeYAML(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: route.openshift.io/v1\nkind: Route\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func sliceYAML(name string, pod *Pod) string {
	return fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}}, addressType: IPv4,
 ports: [{name: http, port: %d}], endpoints: [{addresses: [%q], targetRef: {kind: Pod, name: %s}}]}
`, name, pod.Addr.Port(), pod.Addr.Addr(), pod.Name)
}

func TestRefusedInputIsListedWithItsLine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ text, want string }{
		"bad value": {routeYAML("shop", "host: shop.test, to: {name: web}, tls: {termination: bogus}"), `site.yaml:5","message":"Route default/shop is refused: spec.tls.termination`},
		"syntax":    {routeYAML("shop", "host: *.shop.test"), `site.yaml:5","message":"not valid YAML.*quote a value that starts with \*`},
		"twice":     {routeYAML("shop", "host: a.test, to: {name: web}") + routeYAML("shop", "host: shop.test, to: {name: web}"), `site.yaml:7","message":"Route default/shop .* also defined at`},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, "--manifests", c.text)
			await(t, s.Router, "/api/overview", c.want)
			await(t, s.Router, explainPath("shop.test"), fails, c.want, `"fix":"Its route`)
			await(t, s.Router, "/metrics", `input_errors\{serving="nothing"\} 1`)
			if offline := explainFiles(t, c.text, explain.Query{URL: "shop.test"}); len(offline.Findings) != 1 || strings.Contains(offline.Fix, "Create") {
				t.Errorf("%+v", offline)
			}
		})
	}
}

func TestARefusedEditSaysThatTheLastGoodVersionIsServing(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "blue")
	manifest := func(more string) string {
		return routeYAML("shop", "host: shop.test, to: {name: web}"+more) + sliceYAML("web", pod)
	}
	config := func(more string) string {
		return fmt.Sprintf("apiVersion: zonerouter.io/v1\nkind: RouterConfig\nroutes:\n- {name: shop, host: shop.test, termination: none, to: '%s'%s}\n", pod.Addr, more)
	}
	for name, c := range map[string]struct{ flag, good, bad, route string }{
		"route":       {"--manifests", manifest(""), manifest(", tls: {termination: bogus}"), routePath("shop")},
		"whole file":  {"--manifests", manifest(""), manifest(", [oops"), routePath("shop")},
		"config file": {"--config", config(""), config(", match: bogus"), "/api/route?namespace=_direct&name=shop"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, c.flag, c.good, Route("other.test").To(pod))
			s.write(c.bad)
			await(t, s.Router, c.route, `"admitted":true`, `"code":"EditRefused".*last good`)
			await(t, s.Router, "/api/routes?problems=true", `"found":1,`, `"code":"EditRefused"`)
			await(t, s.Router, "/metrics", `input_errors\{serving="last_good"\} 1`)
			s.Get("http://shop.test/").WantPod(pod)
			await(t, s.Router, explainPath("shop.test"), doubtful, "The last good version is serving")

			s.write(c.good)
			await(t, s.Router, "/metrics", `input_errors\{serving="last_good"\} 0`)
			await(t, s.Router, explainPath("shop.test"), allClear)
		})
	}
}

func validFor(ca *testpki.Cert, host string, fromDays, toDays int) *testpki.Cert {
	return ca.Sign(testpki.Spec{Hosts: []string{host}, Edit: func(c *x509.Certificate) {
		c.NotBefore, c.NotAfter = time.Now().AddDate(0, 0, fromDays), time.Now().AddDate(0, 0, toDays)
	}})
}

func ingressYAML(name, host string, c *testpki.Cert) string {
	return fmt.Sprintf(`---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {tls: [{hosts: [%s], secretName: %[1]s}],
 rules: [{host: %[2]s, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: %[1]s, port: {name: http}}}}]}}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, type: kubernetes.io/tls, stringData: {tls.crt: %[3]q, tls.key: %[4]q}}
`, name, host, c.CertPEM, c.KeyPEM)
}

func TestABadCertificateIsAFailureInEveryTool(t *testing.T) {
	t.Parallel()
	ca, pod := testpki.NewCA("Shop CA"), NewPod(t, "blue")
	text := Manifests(
		Route("ended.test").Named("ended").Edge().Certificate(validFor(ca, "ended.test", -9, -1)).To(pod),
		Route("early.test").Named("early").Edge().Certificate(validFor(ca, "early.test", 2, 90)).To(pod),
		Route("other.test").Named("other").Edge().Certificate(ca.Issue("else.test")).To(pod),
		Route("good.test").Named("good").Edge().Certificate(ca.Issue("good.test")).To(pod),
	) + ingressYAML("ingress", "ingress.test", validFor(ca, "ingress.test", -9, -1)) + sliceYAML("ingress", pod)
	s, checked := startSite(t, "--manifests", text), check(t, "--manifests", testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"), text))
	for name, code := range map[string]string{
		"ended": "CertificateExpired", "early": "CertificateNotYetValid", "other": "CertificateMismatch", "ingress": "CertificateExpired",
	} {
		page := routePath(name)
		if name == "ingress" {
			page += "&kind=Ingress"
		}
		await(t, s.Router, page, `"code":"`+code+`","fails":true`, `"names":\["\w+.test"\],"issuer":"CN=Shop CA".*"notAfter"`)
		await(t, s.Router, explainPath("https://"+name+".test"), fails, "Clients refuse the TLS handshake")
		if !slices.ContainsFunc(checked.Routes, func(r audit.Route) bool { return r.Name == name && r.Fails == code }) {
			t.Errorf("check does not fail %s for %s: %+v", name, code, checked.Routes)
		}
	}
	await(t, s.Router, "/api/routes?problems=true", `"found":4,`)
}

func TestARenewedCertificateIsLogged(t *testing.T) {
	t.Parallel()
	ca, shop := testpki.NewCA("ca"), Route("shop.test").Edge()
	r := Start(t, shop.Certificate(ca.Issue("shop.test")))
	if r.Apply(shop.Certificate(ca.Issue("shop.test", "www.shop.test"))); strings.Count(r.Log(), "route has a new certificate") != 1 {
		t.Error("the renewal is not logged once")
	}
	r.AwaitLog("new certificate", "default/shop-test", "www.shop.test", "expires")
}

func TestAPodThatAnswersOnly500IsAProblem(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "blue")
	pod.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) })
	r := Start(t, Route("shop.test").Named("shop").To(pod))
	r.Get("http://shop.test/").WantPod(pod)
	for range 3 {
		r.Get("http://shop.test/broken").WantStatus(500)
	}
	await(t, r, "/api/routes?problems=true", `"found":1,`, `"podsUp":0`)
	await(t, r, routePath("shop"), `"health":"failing"`, `"cause":"pod_error","count":\d,"status":500.*"pod":"blue"`)
	await(t, r, explainPath("shop.test"), fails, "the pod blue at .* its last 3 requests all ended in a 5xx")
	if metrics := ask(t, r, "/metrics").Text; strings.Contains(metrics, "zonerouter_route_failures_total{") {
		t.Error("a pod's own answer counts as a failure of the router's")
	}

	r.Get("http://shop.test/").WantPod(pod)
	await(t, r, explainPath("shop.test"), allClear)
	await(t, r, "/api/routes?problems=true", `"found":0,`)
}

func TestExplainKnowsThePorts(t *testing.T) {
	t.Parallel()
	pod, inner, raw := NewPod(t, "blue"), testkit.FreePort(t), testkit.FreePort(t)
	s := startSite(t, "--config", fmt.Sprintf(`{apiVersion: zonerouter.io/v1, kind: RouterConfig,
 listeners: [{name: inner, protocol: http, listen: "127.0.0.1:%d"}, {name: raw, listen: "127.0.0.1:%d", to: "%s"}],
 routes: [{host: shop.test, to: "%[3]s"}, {host: inner.test, listeners: [inner], to: "%[3]s"}]}`, inner, raw, pod.Addr))
	plain, secure := netip.MustParseAddrPort(s.HTTP).Port(), netip.MustParseAddrPort(s.HTTPS).Port()
	for target, want := range map[string]string{
		fmt.Sprint("http://shop.test:", secure):  fails + ".*expects TLS",
		"http://shop.test:443":                   fails + ".*expects TLS",
		fmt.Sprint("https://shop.test:", plain):  fails + ".*speaks plain HTTP",
		fmt.Sprint("https://inner.test:", inner): fails + ".*speaks plain HTTP",
		"http://shop.test:9":                     fails + fmt.Sprint(".*does not listen on the port 9 .*but on ", plain),
		fmt.Sprint("http://shop.test:", plain):   `"outcome":"forwarded"`,
		fmt.Sprint("http://inner.test:", inner):  `"outcome":"forwarded"`,
		fmt.Sprint("http://shop.test:", inner):   `"cause":"no_route"`,
		fmt.Sprint("http://any.test:", raw):      `"outcome":"relayed"`,
	} {
		await(t, s.Router, explainPath(target), want)
	}
}

func TestAPodThatNobodyHasReachedIsNotKnownToBeUp(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "blue")
	pod.Stop()
	r := Start(t, Route("shop.test").Named("shop").To(pod))
	await(t, r, routePath("shop"), `"health":"untried"`)
	await(t, r, "/api/routes", `"podsUp":0,"podsUntried":1`)
	await(t, r, "/api/overview", `"pods":\{"untried":1\}`)
	await(t, r, explainPath("shop.test"), doubtful, "not known to be up")

	r.Get("http://shop.test/").WantStatus(503)
	await(t, r, explainPath("shop.test"), fails, `"cause":"connect_failed"`, "connection refused")
}

func TestExplainGivesTheCauseThatCheckKnows(t *testing.T) {
	t.Parallel()
	pod, stranger := NewPod(t, "blue"), NewTLSPod(t, "stranger", testpki.NewCA("other").Issue("pod.test"))
	text := routeYAML("port", "host: port.test, to: {name: web}, port: {targetPort: htp}") + sliceYAML("web", pod) +
		routeYAML("typo", "host: typo.test, to: {name: wbe}") +
		routeYAML("outer", "host: outer.test, to: {name: outer}") +
		"---\n{apiVersion: v1, kind: Service, metadata: {name: outer}, spec: {type: ExternalName, externalName: db.test}}\n"
	distrusted := Route("secure.test").Reencrypt().To(stranger).Edit(func(r *routev1.Route) {
		r.Spec.TLS.DestinationCACertificate, r.Spec.TLS.InsecureEdgeTerminationPolicy = testpki.NewCA("ours").CertPEM, "Allow"
	})
	s := startSite(t, "--manifests", text, distrusted)
	checked := check(t, "--manifests", s.file).Findings
	if len(checked) != 3 {
		t.Fatalf("check finds %+v", checked)
	}
	for _, f := range checked {
		name := strings.TrimPrefix(f.Route, "default/")
		for _, report := range []*explain.Report{explainLive(t, s.Router, explain.Query{URL: name + ".test"}), explainFiles(t, text, explain.Query{URL: name + ".test"})} {
			same := slices.ContainsFunc(report.Route.Findings, func(g finding.Finding) bool { return g.Code == f.Code && g.Message == f.Message })
			if !report.Fails || !same || !strings.Contains(report.Summary, f.Message) {
				t.Errorf("check says %q, but explain %q and %+v", f.Message, report.Summary, report.Route.Findings)
			}
		}
	}

	s.Get("http://secure.test/").WantStatus(503)
	await(t, s.Router, explainPath("secure.test"), fails, `"cause":"pod_handshake","summary":"[^"]*stranger[^"]*unknown authority`)
}

func TestALoginThatExplainCannotTryIsNotAllClear(t *testing.T) {
	t.Parallel()
	pod, guard := NewPod(t, "blue"), NewPod(t, "guard")
	guard.HandleFunc("/auth", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(401) })
	s := startSite(t, "--config", fmt.Sprintf(`{apiVersion: zonerouter.io/v1, kind: RouterConfig,
 routes: [{host: shop.test, to: "%s", forwardAuth: {url: "http://%s/auth"}}]}`, pod.Addr, guard.Addr))
	s.Get("http://shop.test/").WantStatus(401)
	await(t, s.Router, explainPath("shop.test"), doubtful, "passes the route's forward auth")
}

func TestAHostOfAnotherShardIsNoSlipOfTheFingers(t *testing.T) {
	t.Parallel()
	in := func(shard string) func(*routev1.Route) {
		return func(r *routev1.Route) { r.Labels = map[string]string{"shard": shard} }
	}
	r := Start(t, Settings{"ROUTE_LABELS=shard=a"}, Route("shop1.test").Edit(in("a")), Route("shop2.test").Edit(in("b")))
	for host, want := range map[string]string{
		"shop2.test": "default/shop2-test has this host, but is outside this router's shard (ROUTE_LABELS shard=a)",
		"shop3.test": "sees only its shard (ROUTE_LABELS shard=a)",
	} {
		if report := explainLive(t, r, explain.Query{URL: host}); !report.Fails || report.Others != nil || !strings.Contains(report.Fix, want) {
			t.Errorf("%s: %+v", host, report)
		}
	}
}

func TestOnlyARealRecoveryIsShownAsOne(t *testing.T) {
	t.Parallel()
	pod := testkit.StartPod(t, func(http.ResponseWriter, *http.Request) {})
	other := NewPod(t, "other")
	r := Start(t, Settings{"--route", fmt.Sprint("shop.test=", pod.Addr, ",", other.Addr), "--health-check-interval", "1s"})
	await(t, r, "/api/overview", `"pods":\{"up":2\}`)
	pod.Stop()
	testkit.Eventually(t, func() error {
		r.Get("http://shop.test/").WantPod(other)
		return ask(t, r, "/api/overview").Says(`"failovers":[`)
	})
	// The ejection runs out before the third probe has failed.
	await(t, r, "/api/overview", `"to":"down"`)
	if text := ask(t, r, "/api/overview").Text; strings.Contains(text, `"to":"up"`) || strings.Contains(r.Log(), "endpoint is up") {
		t.Errorf("the pod is said to be back: %s", text)
	}
	pod.Start()
	await(t, r, "/api/overview", `"to":"up"`)
}

func TestTheConfigFileIsShownAsWritten(t *testing.T) {
	t.Parallel()
	s := startSite(t, "--config", `{apiVersion: zonerouter.io/v1, kind: RouterConfig,
 routes: [{name: deep, host: "**.shop.test", path: /img, match: prefix, deny: [198.51.100.7], respond: 204}]}`)
	await(t, s.Router, explainPath("a.b.shop.test/imgs"), `"host":"\*\*\.shop\.test"`, `"name":"match","text":"prefix"`, `"text":"deny 198.51.100.7"`)
	if r := check(t, "--config", s.file).Routes[0]; r.Hosts[0] != "**.shop.test" || r.Match != "prefix" || r.Clients != "deny 198.51.100.7" {
		t.Errorf("%+v", r)
	}
}

func TestSearchTakesWhatPeoplePaste(t *testing.T) {
	t.Parallel()
	blue, green := NewPod(t, "blue-6d5f7"), NewPod(t, "green-x2x7q")
	r := Start(t, Settings{"--allow-wildcard-routes"},
		Route("shop.test").Named("shop").To(blue), Route("any.wild.test").Named("wild").Edit(wildcard).To(green), Route("shop.test").Named("zcopy"))
	for query, want := range map[string]string{
		"q=" + url.QueryEscape("https://me@SHOP.test:8443/cart?a=b"): "shop zcopy", "q=shop.test:443": "shop zcopy", "q=http://a.wild.test/": "wild",
		"q=pod/blue-6d5f7": "shop", "q=default/green-x2x7q": "wild", "q=" + green.Addr.String(): "wild", "q=127.0.0.1": "shop wild", "refused=true": "zcopy",
	} {
		list := askFor[struct {
			Refused int
			Routes  []explain.Name
		}](t, r, "/api/routes?"+query)
		var got []string
		for _, route := range list.Routes {
			got = append(got, route.Name)
		}
		if strings.Join(got, " ") != want || list.Refused != 1 {
			t.Errorf("%s finds %q, want %q; %d are refused", query, got, want, list.Refused)
		}
	}
}
