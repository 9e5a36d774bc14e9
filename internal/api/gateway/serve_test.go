package gateway_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// These tests serve manifests from files. The upstream suite, in test/gateway, covers the API itself.

type site struct {
	*routertest.Router
	t    *testing.T
	file string
	port int
}

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

// gateway has the listeners, in which PORT stands for the site's.
func gateway(name, listeners string) string {
	return object("Gateway", name, "gatewayClassName: ours, addresses: [{value: 127.0.0.1}], listeners: ["+listeners+"]")
}

func httpRoute(name, spec string) string {
	return object("HTTPRoute", name, "parentRefs: [{name: front}], "+spec)
}

func to(service string) string { return "backendRefs: [{name: " + service + ", port: 80}]" }

var front = gateway("front", "{name: http, protocol: HTTP, port: PORT}")

// service starts a pod that answers with its name and the URL that it got.
func service(t *testing.T, name string) string {
	return serviceOf(t, name, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, name, " ", r.Host, r.RequestURI) })
}

func serviceOf(t *testing.T, name string, handler http.HandlerFunc) string {
	at := testkit.StartPod(t, handler).Addr
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}},
 addressType: IPv4, ports: [{port: %d}], endpoints: [{addresses: [%s]}]}
`, name, at.Port(), at.Addr())
}

func secret(name string, c *testpki.Cert) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}}\n", name, c.CertPEM, c.KeyPEM)
}

func start(t *testing.T, manifests ...string) *site {
	return startOn(t, testkit.FreePort(t), nil, manifests...)
}

func startOn(t *testing.T, port int, settings routertest.Settings, manifests ...string) *site {
	s := &site{t: t, file: filepath.Join(t.TempDir(), "gateway.yaml"), port: port}
	s.write(manifests...)
	s.Router = routertest.Start(t, settings, routertest.Settings{"--manifests", s.file})
	return s
}

func (s *site) write(manifests ...string) {
	text := object("GatewayClass", "ours", "controllerName: zonerouter.io/gateway-controller") + strings.Join(manifests, "")
	testkit.WriteFile(s.t, s.file+".new", strings.ReplaceAll(text, "PORT", fmt.Sprint(s.port)))
	testkit.Must(s.t, os.Rename(s.file+".new", s.file))
}

// client takes every URL to the Gateway.
func (s *site) client() *http.Client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", fmt.Sprint("127.0.0.1:", s.port))
	}}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (s *site) get(url string, headers ...string) *routertest.Response {
	s.t.Helper()
	return routertest.Fetch(s.t, s.client(), url, headers...)
}

func TestGatewaysAndRoutesDoNotSeeEachOther(t *testing.T) {
	s := start(t, front, service(t, "blue"), httpRoute("shop", "hostnames: [shop.test], rules: [{"+to("blue")+"}]"))
	green := routertest.NewPod(t, "green")
	s.Apply(routertest.Route("route.test").To(green))
	s.get("http://shop.test/").WantText("blue")
	s.get("http://route.test/").WantStatus(404)
	s.get("http://route.test/_______internal_router_healthz").WantStatus(404)
	s.Get("http://route.test/").WantPod(green)
	s.Get("http://shop.test/").WantStatus(503)
}

func TestAListenerOfTheConfigFileTakesAGatewaysPortAndGivesItBack(t *testing.T) {
	port, file := testkit.FreePort(t), filepath.Join(t.TempDir(), "router.yaml")
	configure := func(keys string) { testkit.WriteFile(t, file, "{kind: RouterConfig, "+keys+"}") }
	configure("")
	s := startOn(t, port, routertest.Settings{"--config", file}, front, service(t, "blue"), httpRoute("shop", "rules: [{"+to("blue")+"}]"))
	s.get("http://shop.test/").WantText("blue")

	for _, ip := range []string{"127.0.0.1", "0.0.0.0"} {
		configure(fmt.Sprintf("listeners: [{name: own, listen: '%s:%d', protocol: http}], routes: [{host: '*', listeners: own, respond: 201}]", ip, port))
		testkit.Eventually(t, func() error { return s.get("http://shop.test/").HasStatus(201) })
		s.AwaitLog("PortUnavailable")

		configure("")
		testkit.Eventually(t, func() error { return s.get("http://shop.test/").Says("blue") })
	}
}

func TestACORSOriginMayNameItsSchemesPort(t *testing.T) {
	s := start(t, front, service(t, "blue"), httpRoute("shop", "rules: [{filters: [{type: CORS, cors: {allowOrigins: ['https://app.test:443']}}], "+to("blue")+"}]"))
	for origin, want := range map[string]string{"https://app.test": "https://app.test", "https://app.test:8443": ""} {
		if got := s.get("http://shop.test/", "Origin: "+origin).Header.Get("Access-Control-Allow-Origin"); got != want {
			t.Errorf("%s is allowed as %q", origin, got)
		}
	}
}

func TestPrecedence(t *testing.T) {
	rule := func(match, service string) string { return "{matches: [{" + match + "}], " + to(service) + "}" }
	s := start(t, front, service(t, "one"), service(t, "two"), service(t, "three"),
		httpRoute("a", "rules: ["+rule("path: {value: /tie}", "one")+","+rule("path: {value: /tie}", "two")+","+rule("path: {value: /}", "one")+"]"),
		httpRoute("a-b", "rules: ["+rule("path: {value: /tie/}", "three")+","+rule("path: {type: Exact, value: /}", "two")+","+
			rule(`path: {type: RegularExpression, value: "/n/[0-9]+"}`, "three")+","+rule("headers: [{name: X-Beta, type: RegularExpression, value: y|yes}]", "three")+"]"))
	for path, want := range map[string]string{"/tie": "one", "/tie/x": "one", "/": "two", "/n/12": "three", "/n/12x": "one", "/x/n/1": "one"} {
		s.get("http://any.test" + path).WantText(want + " any.test" + path)
	}
	s.get("http://any.test/x", "X-Beta: yes").WantText("three")
	s.get("http://any.test/x", "X-Beta: yesterday").WantText("one")
}

func TestAFilterThatCannotBeAppliedFailsItsRequests(t *testing.T) {
	for name, filter := range map[string]string{
		"another's extension": "{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: staff}}",
		"a missing ConfigMap": `{type: ExtensionRef, extensionRef: {group: "", kind: ConfigMap, name: none}}`,
		"an unknown key":      `{type: ExtensionRef, extensionRef: {group: "", kind: ConfigMap, name: odd}}`,
		"an unknown type":     "{type: Login}",
		"a line break":        `{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: A, value: "x\r\nB: y"}]}}`,
		"a framing header":    `{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: Transfer-Encoding, value: chunked}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, front, service(t, "blue"), "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: odd}, data: {login: staff}}\n",
				httpRoute("shop", "rules: [{"+to("blue")+"}, {matches: [{path: {value: /admin}}], filters: ["+filter+"], "+to("blue")+"}]"))
			s.get("http://shop.test/").WantText("blue")
			for _, path := range []string{"/admin", "/admin/x", "//admin", "/%61dmin", "/x/../admin"} {
				s.get("http://shop.test" + path).WantStatus(500)
			}
		})
	}
}

func TestOwnFiltersAttachByExtensionRef(t *testing.T) {
	settings := func(data string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: staff}, data: {" + data + "}}\n"
	}
	rest := front + service(t, "blue") +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: users}, stringData: {auth: 'alice:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g='}}\n" +
		httpRoute("shop", `rules: [{`+to("blue")+`}, {matches: [{path: {value: /admin}}], `+to("blue")+`,
  filters: [{type: ExtensionRef, extensionRef: {group: "", kind: ConfigMap, name: staff}}]}]`)
	s := start(t, rest, settings("basic-auth: users, zone-policy: local"))
	s.get("http://shop.test/").WantText("blue")
	s.get("http://shop.test/admin").WantStatus(401)
	s.get("http://alice:password@shop.test/admin").WantText("blue")

	s.write(rest, settings("zone-policy: local"))
	testkit.Eventually(t, func() error { return s.get("http://shop.test/admin").Says("blue") })
}

func TestZoneSettingsAttachToARouteOrARule(t *testing.T) {
	pods := "---\n{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{port: 80}]}}\n"
	for _, zone := range []string{"near", "far"} {
		at := testkit.StartPod(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, zone) }).Addr
		pods += fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: shop}},
 addressType: IPv4, ports: [{port: %d}], endpoints: [{addresses: [%s], zone: %[1]s}]}
`, zone, at.Port(), at.Addr())
	}
	route := httpRoute("shop", `rules: [{`+to("shop")+`}, {matches: [{path: {value: /spread}}], `+to("shop")+`,
  filters: [{type: ExtensionRef, extensionRef: {group: "", kind: ConfigMap, name: spread}}]}]`)
	s := startOn(t, testkit.FreePort(t), routertest.Settings{"--zone", "near", "--router-zones", "near"}, front, pods,
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: spread}, data: {zone-policy: 'off', balance: roundrobin}}\n",
		strings.Replace(route, "{name: shop}", "{name: shop, annotations: {zonerouter.io/zone-policy: local}}", 1))
	for path, want := range map[string]int{"/": 0, "/spread": 5} {
		far := 0
		for range 10 {
			if s.get("http://shop.test"+path).WantStatus(200).Text == "far" {
				far++
			}
		}
		if far != want {
			t.Errorf("%d of 10 requests for %s left the zone; expected %d", far, path, want)
		}
	}
}

func TestGuardsInAnnotationsHoldOrFailClosed(t *testing.T) {
	for annotation, want := range map[string]int{
		"zonerouter.io/rate-limit: 1/h":  429,
		"zonerouter.io/rate-limit: some": 503,
		"zonerouter.io/basic-auth: none": 503,
		"haproxy.router.openshift.io/ip_allowlist: 192.0.2.0/24, zonerouter.io/reject-with-status: 'true'": 403,
	} {
		t.Run(annotation, func(t *testing.T) {
			s := start(t, front, service(t, "blue"), strings.Replace(httpRoute("shop", "rules: [{"+to("blue")+"}]"), "{name: shop}", "{name: shop, annotations: {"+annotation+"}}", 1))
			s.get("http://shop.test/")
			s.get("http://shop.test/").WantStatus(want)
		})
	}
}

func TestAListenerWithoutItsCertificateKeepsItsHosts(t *testing.T) {
	wide, own := testpki.NewCA("ca").Issue("*.shop.test"), testpki.NewCA("ca").Issue("pay.shop.test")
	rest := service(t, "blue") + secret("wide", wide) + httpRoute("all", "rules: [{"+to("blue")+"}]") + gateway("front", `
  {name: wide, protocol: HTTPS, port: PORT, hostname: "*.shop.test", tls: {certificateRefs: [{name: wide}]}},
  {name: pay, protocol: HTTPS, port: PORT, hostname: pay.shop.test, tls: {certificateRefs: [{name: own}]}}`)
	s := start(t, rest)
	s.get("https://a.b.shop.test/").WantText("blue").WantCertificate(wide)
	s.get("https://pay.shop.test/").WantFailure()
	s.get("https://other.test/").WantFailure()

	s.write(rest, secret("own", own))
	testkit.Eventually(t, func() error { return s.get("https://pay.shop.test/").HasCertificate(own) })
}

func TestAPortThatIsInUseOpensOnceItIsFree(t *testing.T) {
	port := testkit.FreePort(t)
	other, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	testkit.Must(t, err)
	s := startOn(t, port, nil, front, service(t, "blue"), httpRoute("shop", "rules: [{"+to("blue")+"}]"))
	other.Close()
	testkit.Eventually(t, func() error { return s.get("http://shop.test/").Says("blue") })

	s.write()
	testkit.Eventually(t, func() error {
		if conn, err := net.Dial("tcp", other.Addr().String()); err == nil {
			conn.Close()
			return os.ErrExist
		}
		return nil
	})
}

func TestARequestTimeoutEndsAResponseThatDrips(t *testing.T) {
	drip := serviceOf(t, "drip", func(w http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			fmt.Fprint(w, ".")
			w.(http.Flusher).Flush()
		}
	})
	s := start(t, front, drip, httpRoute("shop", "rules: [{timeouts: {request: 500ms}, "+to("drip")+"}]"))
	response, err := s.client().Get("http://shop.test/")
	testkit.Must(t, err)
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusGatewayTimeout {
		t.Error("a response that was cut short looks whole")
	}
}

// Each edit moves the backends to other places in the route's list.
func TestEditsNeitherFailNorMisrouteARequest(t *testing.T) {
	pods := front + service(t, "a") + service(t, "b")
	version := func(n int) string {
		rules := []string{"{matches: [{path: {value: /a}}], " + to("a") + "}", "{matches: [{path: {value: /b}}], " + to("b") + "}"}
		return httpRoute("shop", fmt.Sprintf("rules: [%s, %s, {matches: [{path: {value: /v%d}}], %s}]", rules[n%2], rules[1-n%2], n, to("a")))
	}
	s := start(t, pods, version(0))
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		load.Go(func() {
			for client := s.client(); ctx.Err() == nil; {
				if err := routertest.Fetch(t, client, "http://shop.test/"+name).Says(name + " shop.test"); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for n := 1; n <= 10; n++ {
		s.write(pods, version(n))
		testkit.Eventually(t, func() error { return s.get(fmt.Sprint("http://shop.test/v", n)).HasStatus(200) })
	}
	stop()
	load.Wait()
}
