package ingress_test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestBasicAuth(t *testing.T) {
	staff := Ingress("staff").Prefix("s.test/admin", "b").With(basic...).With("auth-realm", "Staff")
	s := start(t, Users, staff, Ingress("open").Prefix("s.test", "a"),
		Secret("map", "alice", "$apr1$8sFt66rZ$eup.HOtZcQ/VrnApBM3rR/"), site("map", "auth-type", "basic", "auth-secret", "default/map", "auth-secret-type", "auth-map"),
		site("near", basic...).With("satisfy", "any", "whitelist-source-range", "127.0.0.0/8"),
		site("far", basic...).With("satisfy", "any", "whitelist-source-range", "192.0.2.0/24"))
	s.Get("http://s.test/admin").Want("401", `Www-Authenticate: Basic realm="Staff"…`)
	s.Get("http://s.test/admin", Alice).Want("X-Pod: b", "!> Authorization")
	s.leads(map[string]string{"s.test/": "a", "s.test/x/../admin": "401", "s.test/ADMIN": "401", "s.test/admin;x": "401", "map.test": "401", "near.test": "a", "far.test": "401"})
	s.Get("http://map.test/", Alice).Want("200")
	s.Get("http://far.test/", Alice).Want("200")
	s.replace(staff)
	s.Get("http://s.test/admin", Alice).Want("503")
}

func TestExternalAuth(t *testing.T) {
	server := testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Seen", r.Method+" "+r.Header.Get("X-Original-Url")+" "+r.Header.Get("X-Realm"))
		w.WriteHeader(map[string]int{"good": 204, "": 401, "banned": 403, "odd": 302}[r.Header.Get("Token")])
	})
	ask := []string{"auth-url", "http://" + server.Addr.String() + "/check", "auth-response-headers", "X-Seen, X-User"}
	s := start(t, site("api", ask...).With("auth-method", "POST", "auth-snippet", "proxy_set_header X-Realm $host;"),
		site("web", ask...).With("auth-signin", "https://$host/start?rd=$escaped_request_uri", "auth-proxy-set-headers", "realm"),
		Text("{apiVersion: v1, kind: ConfigMap, metadata: {name: realm}, data: {X-Realm: staff}}"))
	s.Get("http://api.test/x?y", "Token: good", "X-User: root").Want("200", "> X-Seen: POST http://api.test/x?y api.test", "!> X-User")
	s.Get("http://web.test/", "Token: good").Want("> X-Seen: GET http://web.test/ staff")
	for token, status := range map[string]string{"": "401", "banned": "403", "odd": "500"} {
		s.Get("http://api.test/", "Token: "+token).Want(status)
	}
	s.Get("http://web.test/x?y").Want("302", "Location: https://web.test/start?rd=%2Fx%3Fy")
	server.Stop()
	s.Get("http://api.test/", "Token: good").Want("500")
}

func TestAddressesAndLimits(t *testing.T) {
	s := start(t, site("in", "allowlist-source-range", "192.0.2.1, 127.0.0.0/8"), site("out", "whitelist-source-range", "192.0.2.0/24"),
		site("denied", "denylist-source-range", "127.0.0.1"), site("usual"), site("any", "proxy-body-size", "0"), site("tiny", "proxy-body-size", "1k"),
		site("slow", "limit-rpm", "1", "limit-burst-multiplier", "2"), site("spared", "limit-rpm", "1", "limit-whitelist", "127.0.0.1/32"))
	s.leads(map[string]string{"in.test": "a", "out.test": "403", "denied.test": "403"})
	s.Get("http://out.test/", "X-Forwarded-For: 192.0.2.1").Want("403")
	post := func(host string, size int) Answer {
		return s.Do("POST", "http://"+host, strings.NewReader(strings.Repeat("x", size)), "Expect: 100-continue")
	}
	s.HTTP.Transport.(*http.Transport).ExpectContinueTimeout = testkit.Patience
	post("usual.test", 1<<20).Want("200")
	post("usual.test", 1<<20+1).Want("413")
	post("any.test", 2<<20).Want("200")
	post("tiny.test", 1025).Want("413")
	for _, status := range []string{"200", "200", "200", "503"} {
		s.Get("http://slow.test/").Want(status)
	}
	s.Pods(10, "http://spared.test/")
}

func TestConnectionLimit(t *testing.T) {
	arrived, release := make(chan bool), make(chan bool)
	pod := testkit.StartPod(t, func(http.ResponseWriter, *http.Request) { arrived <- true; <-release })
	s := start(t, Service("slow", pod.Addr), Ingress("one").Prefix("one.test", "slow").With("limit-connections", "2"))
	answers := make(chan Answer, 2)
	for range 2 {
		go func() { answers <- s.Get("http://one.test/") }()
		testkit.Receive(t, arrived)
	}
	s.Get("http://one.test/").Want("503")
	close(release)
	testkit.Receive(t, answers).Want("200")
	testkit.Receive(t, answers).Want("200")
}

func TestClientCertificates(t *testing.T) {
	ca := testpki.NewCA("clients")
	alice, bob, revoked, stranger := ca.Issue("alice"), ca.Issue("bob"), ca.Issue("eve"), certificateFor("alice")
	s := start(t, Secret("other/ca", "ca.crt", ca.CertPEM, "ca.crl", ca.CRLPEM(revoked)),
		site("m", "auth-tls-secret", "other/ca", "auth-tls-pass-certificate-to-upstream", "true").Created(2001), Ingress("sibling").Prefix("m.test/b", "b"),
		Ingress("stricter").Prefix("m.test/alice", "c").With("auth-tls-secret", "other/ca", "auth-tls-match-cn", "CN=alice"),
		site("optional", "auth-tls-secret", "other/ca", "auth-tls-verify-client", "optional"),
		site("page", "auth-tls-secret", "other/ca", "auth-tls-error-page", "https://help.test/"), site("open"))
	s.as(alice).Get("https://m.test/").Want("200", "> Ssl-Client-Verify: SUCCESS", "> Ssl-Client-Subject-Dn: CN=alice", "> Ssl-Client-Cert: -----BEGIN%20CERT…")
	for _, c := range []Client{s.Client, s.as(stranger), s.as(revoked)} {
		c.Get("https://m.test/").Want("400")
		c.Get("https://m.test/b").Want("400")
	}
	s.Get("http://m.test/").Want("400")
	s.as(alice).Get("https://m.test/alice").Want("X-Pod: c")
	s.as(bob).Get("https://m.test/alice").Want("403")
	s.Get("https://optional.test/", "Ssl-Client-Subject-Dn: CN=alice").Want("200", "> Ssl-Client-Verify: NONE", "!> Ssl-Client-Subject")
	s.as(stranger).Get("https://optional.test/").Want("400")
	s.Get("https://page.test/").Want("302", "Location: https://help.test/")
}

func TestWhatMayBeAGuardClosesOnlyItsIngress(t *testing.T) {
	faults := map[string][]string{
		"the router has nothing like it":     {"enable-modsecurity", "true"},
		"digest is not supported":            {"auth-type", "digest", "auth-secret", "users"},
		`there is no Secret "absent"`:        {"auth-type", "basic", "auth-secret", "absent"},
		"it is of another namespace":         {"auth-type", "basic", "auth-secret", "other/users"},
		`"office" is not an address`:         {"whitelist-source-range", "127.0.0.1, office"},
		`did you mean "auth-url"`:            {"auth-ulr", "http://auth.test/"},
		`the directive "if" is not`:          {"configuration-snippet", "if ($http_x) { return 403; }"},
		"does more than deny all or return":  {"server-snippet", "location /admin { allow 192.0.2.1; deny all; }"},
		"nginx.org/basic-auth-secret cannot": {"nginx.org/basic-auth-secret", "users"},
		"would pass its logins":              append([]string{"ssl-passthrough", "true"}, basic...),
		"it has no key named ca.crt":         {"auth-tls-secret", "users"},
	}
	manifests := []fmt.Stringer{Users, Ingress("open").Prefix("all.test", "a"), Ingress("part").Prefix("all.test/part", "a").With("enable-owasp-core-rules", "true"),
		Ingress("wild").Prefix("*.w.test", "a").With("auth-url", "http://$host/auth")}
	hosts := map[string]string{}
	for why, annotations := range faults {
		hosts[why] = fmt.Sprint("n", len(hosts))
		manifests = append(manifests, site(hosts[why], annotations...))
	}
	s := start(t, manifests...)
	for why, name := range hosts {
		s.Get("http://"+name+".test/", Alice).Want("503")
		s.Get("https://"+name+".test/", Alice).Want("503")
		s.router.AwaitLog("route:default/"+name+"]", why)
	}
	s.leads(map[string]string{"all.test/": "a", "all.test/part/x": "503", "all.test/PART": "503", "x.w.test": "503"})
}

func TestSnippetsThatAreUnderstood(t *testing.T) {
	s := start(t,
		site("headers", "configuration-snippet", `
			more_set_headers "X-Id: $req_id" 'X-Frame-Options: DENY'; # a comment
			more_clear_headers X-Powered-By;
			add_header Cache-Control "no-store" always;
			proxy_set_header X-From $http_x_origin;
			proxy_set_header Upgrade $http_upgrade;`),
		site("deny", "configuration-snippet", "allow 192.0.2.1; deny all;"), site("allow", "configuration-snippet", "allow 127.0.0.1; deny all;"),
		site("places", "server-snippet", `
			location = / { return 302 /home; }
			location ~* "^/metrics" { deny all; }
			location ~ ^/m.*long-pattern { return 200 second; }
			location /internal { return 404; }`))
	s.Get("http://headers.test/", "X-Request-Id: 7", "X-Origin: here", "Reply: X-Powered-By: php").
		Want("X-Id: 7", "X-Frame-Options: DENY", "Cache-Control: no-store", "!X-Powered-By", "> X-From: here")
	s.leads(map[string]string{
		"deny.test": "403", "allow.test": "a", "places.test/": "302", "places.test/home": "a", "places.test/METRICS/long-pattern": "403",
		"places.test/metrics/long-pattern": "403", "places.test/x/..//metrics": "403", "places.test/internal/x": "404", "places.test/INTERNAL": "404",
	})
}

func TestChallengesPassRedirectAndLogin(t *testing.T) {
	const root = "/.well-known/acme-challenge/"
	for name, main := range map[string]Spec{
		"prefix":  site("s"),
		"pattern": Ingress("s").Specific("s.test/(.*)", "a").With("rewrite-target", "/$1"),
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, Users, main.With(basic...).TLS("pending", "s.test").Specific("s.test"+root+"In-Place", "c"),
				Ingress("solver-1").Specific("s.test"+root+"To-Ken", "b").With("whitelist-source-range", "0.0.0.0/0,::/0"),
				Ingress("solver-2").Exact("s.test"+root+"Ex_Act", "b"))
			s.leads(map[string]string{"s.test" + root + "To-Ken": "b", "s.test" + root + "Ex_Act": "b", "s.test/": "308", "s.test" + root + "other": "308"})
			s.Get("http://s.test"+root+"In-Place").Want("X-Pod: c", "> GET "+root+"In-Place HTTP/1.1")
			s.Get("https://s.test" + root + "In-Place/../../../admin").Want("401")
			s.Get("https://s.test/").Want("401")
		})
	}
}

func TestTheRoutersOwnAnnotations(t *testing.T) {
	s := start(t, Users, site("own", "zonerouter.io/basic-auth", "users"), site("stock", "haproxy.router.openshift.io/ip_allowlist", "192.0.2.1"))
	s.Get("http://own.test/").Want("401")
	s.Get("http://own.test/", Alice).Want("200")
	s.Get("http://stock.test/").Want("!200")
}

// The example of oauth2-proxy has its login on the same host, behind the load balancer.
func TestExternalAuthThroughTheRouter(t *testing.T) {
	var router atomic.Pointer[url.URL]
	balancer := testkit.StartPod(t, (&httputil.ReverseProxy{Transport: &http.Transport{DisableKeepAlives: true}, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(router.Load())
		r.Out.Host = r.In.Host
	}}).ServeHTTP)
	s := start(t, Users, Ingress("login").Prefix("localhost/oauth2", "b").With(basic...),
		Ingress("app").Prefix("localhost", "a").With("auth-url", fmt.Sprintf("http://$host:%d/oauth2/auth", balancer.Addr.Port())))
	router.Store(&url.URL{Scheme: "http", Host: s.router.HTTP})
	s.Get("http://localhost/").Want("401")
	s.Get("http://localhost/", Alice).Want("X-Pod: a")
}

func TestDefaultAnnotations(t *testing.T) {
	login := testkit.StartPod(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(401) })
	near := []string{"whitelist-source-range", "127.0.0.1"}
	s := startWith(t, []string{"--ingress-defaults", "allowlist-source-range=192.0.2.1,192.0.2.2 auth-url=http://" + login.Addr.String()},
		site("plain"), site("near", near...), site("asks", near...).With("enable-global-auth", "true"), site("open", near...).With("enable-global-auth", "false"))
	s.leads(map[string]string{"plain.test": "403", "near.test": "401", "asks.test": "401", "open.test": "a"})
}
