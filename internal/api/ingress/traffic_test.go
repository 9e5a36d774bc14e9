package ingress_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestHeaders(t *testing.T) {
	s := start(t, site("plain"), Text("{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {X-Extra: $1}}"),
		site("edited", "upstream-vhost", "inner.test", "custom-headers", "extra", "proxy-cookie-domain", "inner.test $host", "proxy-cookie-path", "/app/ /",
			"proxy-redirect-from", "http://inner.test/", "proxy-redirect-to", "https://$host/"))
	s.Get("http://plain.test/", "X-Real-Ip: 192.0.2.1", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Host: else.test", "X_user: root").Want(
		"Server: zonerouter", "> Host: plain.test", "> X-Real-Ip: 127.0.0.1", "> X-Forwarded-For: 127.0.0.1", "!> X-Forwarded-For: 192",
		"> X-Original-Forwarded-For: 192.0.2.1", "> X-Forwarded-Host: plain.test", "> X-Scheme: http", "> X-Request-Id: …", "!> X_")
	s.Get("http://edited.test/", "Reply: Set-Cookie: k=v; Domain=inner.test; Path=/app/x", "Reply: Location: http://inner.test/next").Want(
		"> Host: inner.test", "> X-Forwarded-Host: edited.test", "X-Extra: $1", "Set-Cookie: k=v; Domain=edited.test; Path=/x", "Location: https://edited.test/next")
}

func TestCORS(t *testing.T) {
	s := start(t, Users, site("any", "enable-cors", "true").With(basic...),
		site("some", "enable-cors", "true", "cors-allow-origin", "https://*.app.test", "cors-allow-methods", "POST", "cors-allow-credentials", "false"))
	s.Do("OPTIONS", "http://any.test/", nil).Want("204", "Access-Control-Allow-Origin: *", "Access-Control-Allow-Credentials: true", "Access-Control-Max-Age: 1728000")
	s.Get("http://any.test/").Want("401", "Access-Control-Allow-Origin: *")
	s.Do("OPTIONS", "http://some.test/", nil, "Origin: https://x.app.test").
		Want("Access-Control-Allow-Origin: https://x.app.test", "Access-Control-Allow-Methods: POST", "!Access-Control-Allow-Cred")
	s.Get("http://some.test/", "Origin: https://y.x.app.test").Want("200", "!Access-Control")
}

func wantPods(t *testing.T, got, want map[string]int) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func canaryOf(name string, annotations ...string) Spec {
	return Ingress(name+"-canary").Prefix(name+".test", "b").With("canary", "true").With(annotations...)
}

func TestCanary(t *testing.T) {
	s := start(t, Users, Service("empty"),
		site("all"), canaryOf("all", "canary-by-header", "X-Trial", "canary-by-cookie", "trial", "canary-weight", "25").Created(2001),
		Ingress("second").Prefix("all.test", "c").With("canary", "true", "canary-weight", "100"),
		site("value", basic...), canaryOf("value", "canary-by-header", "X-Trial", "canary-by-header-pattern", "^ye"),
		site("down"), Ingress("empty").Prefix("down.test", "empty").With("canary", "true", "canary-weight", "100"), canaryOf("alone", "canary-weight", "100"))
	if got := s.Pods(400, "http://all.test/"); got["b"] < 50 || got["b"] > 150 || got["a"]+got["b"] != 400 {
		t.Errorf("a quarter should go to b: %v", got)
	}
	wantPods(t, s.Pods(20, "http://all.test/", "X-Trial: always", "Cookie: trial=never"), map[string]int{"b": 20})
	wantPods(t, s.Pods(20, "http://all.test/", "X-Trial: never", "Cookie: trial=always"), map[string]int{"a": 20})
	wantPods(t, s.Pods(20, "http://all.test/", "X-Trial: maybe", "Cookie: k=v; trial=always"), map[string]int{"b": 20})
	s.Get("http://value.test/", "X-Trial: yes").Want("401")
	s.Get("http://value.test/", "X-Trial: yes", Alice).Want("X-Pod: b")
	s.Get("http://value.test/", "X-Trial: always", Alice).Want("X-Pod: a")
	s.leads(map[string]string{"down.test": "a", "alone.test": "404"})
	s.router.AwaitLog("default/alone-canary", "NoMainIngress")

	s.replace(site("all"))
	s.Get("http://all.test/", "X-Trial: always").Want("X-Pod: a")
}

func cookieOf(a Answer) string {
	cookie, _, _ := strings.Cut(a.Header.Get("Set-Cookie"), ";")
	return "Cookie: " + cookie
}

func TestBalancingAndAffinity(t *testing.T) {
	s := start(t, Service("two", testkit.StartPod(t, Echo("1")).Addr, testkit.StartPod(t, Echo("2")).Addr),
		Ingress("turns").Prefix("turns.test", "two"), Ingress("hash").Prefix("hash.test", "two").With("upstream-hash-by", "$remote_addr"),
		Ingress("sticky").Prefix("sticky.test/app", "two").With("affinity", "cookie", "session-cookie-max-age", "60", "session-cookie-samesite", "Lax"),
		site("trial", "affinity", "cookie"), canaryOf("trial", "canary-by-header", "X-Trial"))
	wantPods(t, s.Pods(10, "http://turns.test/"), map[string]int{"1": 5, "2": 5})
	if got := s.Pods(10, "http://hash.test/"); len(got) != 1 {
		t.Errorf("one client reached %v", got)
	}
	first := s.Get("http://sticky.test/app").Want("Set-Cookie: INGRESSCOOKIE=…")
	if cookie := first.Header.Get("Set-Cookie"); !strings.HasSuffix(cookie, "; Path=/app; Max-Age=60; SameSite=Lax; HttpOnly") {
		t.Errorf("got %s", cookie)
	}
	wantPods(t, s.Pods(10, "http://sticky.test/app", cookieOf(first)), map[string]int{first.Header.Get("X-Pod"): 10})

	s.Get("http://trial.test/", cookieOf(s.Get("http://trial.test/", "X-Trial: always"))).Want("X-Pod: b")
	s.Get("http://trial.test/", cookieOf(s.Get("http://trial.test/")), "X-Trial: always").Want("X-Pod: a")
	s.Get("http://trial.test/", "Cookie: INGRESSCOOKIE=from-nginx").Want("X-Pod: a", "Set-Cookie: INGRESSCOOKIE=…")
}

func TestBackendProtocols(t *testing.T) {
	ca := testpki.NewCA("pods")
	pod := testkit.NewPod(t)
	pod.Handler = Echo("secure")
	pod.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("pod.test").TLS()}, ClientAuth: tls.RequestClientCert}
	client := ca.Issue("router")
	secure := func(name string, annotations ...string) Spec {
		return Ingress(name).Prefix(name+".test", "secure").With("backend-protocol", "HTTPS").With(annotations...)
	}
	keys := []string{"ca.crt", ca.CertPEM, "tls.crt", client.CertPEM, "tls.key", client.KeyPEM}
	verify := []string{"proxy-ssl-verify", "on", "proxy-ssl-secret", "pods", "proxy-ssl-name", "pod.test"}
	s := start(t, Service("secure", pod.Start().Addr), Secret("pods", keys...), Secret("other/pods", keys...),
		secure("trusting"), secure("verified", verify...), secure("misnamed", verify...).With("proxy-ssl-name", "else.test"),
		secure("borrowed", verify...).With("proxy-ssl-secret", "other/pods"),
		site("grpc", "backend-protocol", "GRPC"), Ingress("relayed").Prefix("relayed.test", "secure").With("ssl-passthrough", "true"))
	s.Get("http://trusting.test/").Want("X-Pod: secure", "!> Client")
	s.Get("http://verified.test/").Want("X-Pod: secure", "> Client: router")
	s.Get("http://borrowed.test/").Want("X-Pod: secure", "!> Client")
	s.Get("http://misnamed.test/").Want("503")
	s.Get("http://grpc.test/").Want("> GET / HTTP/2.0")
	s.Get("https://relayed.test/").Want("Certificate: pod.test", "!> X-Forwarded")
	s.Get("http://relayed.test/").Want("308")
}

func TestTimeoutsRetriesAndMirrors(t *testing.T) {
	copies := make(chan string, 1)
	silent := testkit.StartPod(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	failing := testkit.StartPod(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(502) })
	shadow := testkit.StartPod(t, func(_ http.ResponseWriter, r *http.Request) { copies <- r.RequestURI })
	s := start(t, Service("silent", silent.Addr), Service("mixed", failing.Addr, testkit.StartPod(t, Echo("good")).Addr), Service("shadow", shadow.Addr),
		Ingress("impatient").Prefix("impatient.test", "silent").With("proxy-read-timeout", "1"),
		Ingress("again").Prefix("again.test", "mixed").With("proxy-next-upstream", "error http_502"),
		site("copied", "mirror-target", "http://shadow.default.svc:80$request_uri"))
	s.HTTP.Timeout = testkit.Patience / 2 // less than the default timeout
	s.Get("http://impatient.test/").Want("504")
	wantPods(t, s.Pods(4, "http://again.test/"), map[string]int{"good": 4})
	s.Get("http://copied.test/x?y").Want("X-Pod: a")
	if got := testkit.Receive(t, copies); got != "/x?y" {
		t.Errorf("the copy is of %s", got)
	}
}

func TestTooManyPaths(t *testing.T) {
	large, aliases := Ingress("large"), ""
	for i := range 100 {
		large, aliases = large.Prefix(fmt.Sprint("large.test/", i), "a"), fmt.Sprintf("%s a%d.test", aliases, i)
	}
	s := start(t, large.With("server-alias", aliases), site("small"))
	s.leads(map[string]string{"large.test/1": "404", "small.test": "a"})
	s.router.AwaitLog("TooManyPaths", "may have 5000")
}
