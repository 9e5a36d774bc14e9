package router_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// configured starts a router with a config file in dir.
func configured(t *testing.T, dir, text string, args ...any) *Router {
	return Start(t, Settings{"--config", testkit.WriteFile(t, filepath.Join(dir, "router.yaml"), "kind: RouterConfig\n"+fmt.Sprintf(text, args...))})
}

func TestHostsHeadersRewritesAndAllowlists(t *testing.T) {
	shop, rest := NewPod(t, "shop"), NewPod(t, "rest")
	r := configured(t, t.TempDir(), `
routes:
- host: [a.test, "*.b.test"]
  path: /api
  to: %s
  rewrite: /v2
  requestHeaders: {set: {X-Real-IP: $remote_addr, Host: inner, X-Was: $host $$1}, delete: Accept-Encoding}
  responseHeaders: {set: {X-Frame-Options: DENY}}
- {host: "*", to: %s}
- {host: office.test, to: %[2]s, allow: [192.0.2.0/24]}
- {host: nobody.test, to: %[2]s, allow: []}
- {host: banned.test, to: %[2]s, deny: 127.0.0.1}
- {host: holed.test, to: %[2]s, allow: 127.0.0.0/8, deny: 127.0.0.0/30}
- {host: others.test, to: %[2]s, deny: 192.0.2.0/24}
- {host: "**.deep.test", path: /p, match: prefix, respond: 201}
- {host: "**.deep.test", path: /p, match: exact, respond: 202}
- {host: "**.deep.test", path: /Shut, match: prefix, allow: []}
- {host: moved.test, to: %[2]s, redirect: {scheme: https}}
- {host: secure.test, to: %[2]s, http: redirect}
`, shop.Addr, rest.Addr)
	got := Fetch(t, r.Client, "https://x.b.test/api/x?q", "X_Real_IP: forged").WantPod(shop).WantText("GET /v2/x?q ").WantText("Host: inner").WantText("X-Was: x.b.test $1")
	if got.WantText("X-Real-Ip: 127.0.0.1"); got.Says("forged") == nil || got.Says("gzip") == nil || got.Header.Get("X-Frame-Options") != "DENY" || got.Header.Get("Set-Cookie") != "" {
		t.Errorf("got %v and %s", got.Header, got.Text)
	}
	r.Get("http://a.test/api").WantText("GET /v2 ")
	r.Get("http://a.test/else").WantPod(rest)
	r.Get("http://127.0.0.1/").WantPod(rest)
	r.Get("http://office.test/").WantStatus(403)
	for url, status := range map[string]int{
		"nobody.test/": 403, "banned.test/": 403, "holed.test/": 403, "others.test/": 200, "a.b.deep.test/p": 202, "a.b.deep.test/px": 201,
		"a.deep.test/p/x": 201, "deep.test/p": 200, "a.deep.test/Shutter": 403, "a.deep.test//shut/x": 403, "a.deep.test/%53hutter": 403,
	} {
		r.Get("http://" + url).WantStatus(status)
	}
	for _, host := range []string{"secure.test", "moved.test"} {
		if got := r.Get("http://" + host + "/x").WantStatus(302).Header.Get("Location"); got != fmt.Sprintf("https://%s:%d/x", host, r.Addrs().HTTPS.Port()) {
			t.Errorf("it leads to %s", got)
		}
	}
}

func TestListedCertificatesServeTheirHostsAndFailAlone(t *testing.T) {
	dir, pod, ca := t.TempDir(), NewPod(t, "pod"), testpki.NewCA("ca")
	a, b := ca.Issue("a.test", "other.test"), ca.Issue("b.test")
	testkit.WriteFile(t, filepath.Join(dir, "a.pem"), a.PEM())
	r := configured(t, dir, `
certificates: [{name: a, certificate: {file: a.pem}}, {name: b, certificate: {file: b.pem}}]
routes: [{host: a.test, to: "%s"}, {host: b.test, to: "%[1]s", certificate: b}, {host: "*", path: /any, to: "%[1]s"}]
`, pod.Addr)
	r.Get("https://a.test/").WantCertificate(a)
	r.Get("https://other.test/any").WantCertificate(a)
	r.Get("https://b.test/").WantStatus(503)
	r.AwaitLog("route not admitted", "b.pem")
	testkit.WriteFile(t, filepath.Join(dir, "b.pem"), b.PEM())
	testkit.Eventually(t, func() error { return r.Get("https://b.test/").IsFrom(pod) })
}

func TestFurtherListenersAUnixSocketAndIncludes(t *testing.T) {
	dir, err := os.MkdirTemp("", "zr") // a socket's path must be short
	testkit.Must(t, err)
	defer func() { testkit.Must(t, os.RemoveAll(dir)) }()
	socket, err := net.Listen("unix", filepath.Join(dir, "app.sock"))
	testkit.Must(t, err)
	local := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("unix", 100_000)) })}
	go local.Serve(socket) //nolint:errcheck // It ends with Close.
	defer local.Close()
	pod, also, inner, secure := NewPod(t, "pod"), testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "conf.d"), 0o755))
	testkit.WriteFile(t, filepath.Join(dir, "conf.d", "inner.yml"), fmt.Sprintf(`routes: [{host: a.test, to: "unix:%s", listeners: [inner, secure], check: {path: /}}]`, socket.Addr()))
	r := configured(t, dir, `
include: conf.d
listeners: [{listen: "%s", protocol: http}, {name: inner, listen: "%s", protocol: http}, {name: secure, listen: "%s", protocol: https}]
routes: [{host: a.test, to: "%s"}]
`, also, inner, secure, pod.Addr)
	r.Get("http://a.test/").WantPod(pod)
	Fetch(t, testkit.Ports{HTTP: also}.Client(t, nil), "http://a.test/").WantPod(pod)
	for _, url := range []string{"http://a.test/", "https://a.test/"} {
		Fetch(t, testkit.Ports{HTTP: inner, HTTPS: secure}.Client(t, nil), url).WantText(strings.Repeat("unix", 100_000))
	}
	for _, path := range []string{"/metrics", "/api/routes?problems=true", "/api/route?namespace=_direct&name=http:inner"} {
		if got := Fetch(t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "http://"+r.Admin+path); got.Err != nil || strings.Contains(got.Text, "zonerouter_route_unavailable{") || strings.Contains(path, "problems") && strings.Contains(got.Text, "http:") {
			t.Errorf("%s: a listener counts as a route without pods: %v %.300s", path, got.Err, got.Text)
		}
	}

	testkit.WriteFile(t, filepath.Join(dir, "conf.d", "new.yaml"), fmt.Sprintf("\ufeffroutes:\r\n- {host: b.test, to: '%s'}\r\n", pod.Addr))
	testkit.Eventually(t, func() error { return r.Get("http://b.test/").IsFrom(pod) })
	testkit.WriteFile(t, filepath.Join(dir, "conf.d", "new.yaml"), "httpPort: 1\n")
	r.AwaitLog("new.yaml:1", "an included file holds only")
	r.Get("http://b.test/").WantPod(pod)
}

func TestOnePortServesEveryHostInBothFamilies(t *testing.T) {
	pod, port := NewPod(t, "pod"), strconv.Itoa(testkit.FreePort(t))
	testkit.Start(t, testkit.Command(t, "--route", strconv.Itoa(int(pod.Addr.Port())), "--http-port", port, "--https-port=off", "--stats-port=off")).AwaitOutput("ready")
	for _, ip := range []string{"127.0.0.1", "::1"} {
		if probe, err := net.Listen("tcp", net.JoinHostPort(ip, "0")); err == nil {
			probe.Close()
			Fetch(t, testkit.Ports{HTTP: net.JoinHostPort(ip, port)}.Client(t, nil), "http://whatever.test/").WantPod(pod)
		}
	}
}

func TestAnHTTPSListenerNeedsNoHTTPSPort(t *testing.T) {
	file, first, second := filepath.Join(t.TempDir(), "router.yaml"), testkit.FreeAddr(t), testkit.FreeAddr(t)
	write := func(addr, protocol string) string {
		return testkit.WriteFile(t, file, fmt.Sprintf("{kind: RouterConfig, listeners: [{name: l, listen: '%s', protocol: %s}], routes: [{host: '*', listeners: l, respond: 201}]}", addr, protocol))
	}
	start := func() *testkit.Router { return testkit.StartRouter(t, "--config", file, "--https-port=off") }
	serves := func(addr string) {
		client := testkit.Ports{HTTPS: addr}.Client(t, nil)
		testkit.Eventually(t, func() error { return Fetch(t, client, "https://a.test/").HasStatus(201) })
	}
	write(first, "https")
	r := start()
	serves(first)
	r.Kill()

	write(first, "http")
	start()
	write(second, "https")
	serves(second)
}

func TestAnHtpasswdFileIsFollowed(t *testing.T) {
	dir := t.TempDir()
	r := configured(t, dir, "routes: [{host: a.test, respond: 201, basicAuth: {users: {file: users}}}]")
	await := func(status int) {
		testkit.Eventually(t, func() error { return Fetch(t, r.Client, "http://a.test/", basic("alice:secret")).HasStatus(status) })
	}
	await(503)
	file := testkit.WriteFile(t, filepath.Join(dir, "users"), users)
	await(201)
	testkit.WriteFile(t, file, strings.Replace(users, "alice", "bob", 1))
	await(401)
	testkit.Must(t, os.Remove(file))
	await(503)
}
