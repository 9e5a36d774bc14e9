package ingress_test

import (
	"strings"
	"testing"

	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
)

// leads checks where requests go: to a pod, or to a status.
func (s *scene) leads(wants map[string]string) {
	s.T.Helper()
	for place, want := range wants {
		if len(want) == 1 {
			want = "X-Pod: " + want
		}
		s.Get("http://" + place).Want(want)
	}
}

func TestPathTypes(t *testing.T) {
	s := start(t, Ingress("paths").
		Exact("p.test/one", "a").Prefix("p.test/one", "b:web").Prefix("p.test/one/two/", "c").
		Specific("p.test/str", "a").Specific("p.test/dir/", "b").Specific("p.test/a+", "c"))
	s.leads(map[string]string{
		"p.test/one": "a", "p.test/one?x": "a", "p.test/one/": "b", "p.test/one/twos": "b", "p.test/one/two": "c", "p.test/ones": "404", "p.test/ONE": "404",
		"p.test/str": "a", "p.test/string": "a", "p.test/dir/x": "b", "p.test/a+": "c", "p.test/aa": "404", "p.test/": "404", "unknown.test/": "404",
	})
	s.Get("http://p.test/dir?q").Want("301", "Location: http://p.test/dir/?q")
	s.Get("http://p.test//str/../one/%74wo").Want("X-Pod: c", "> GET //str/../one/%74wo HTTP/1.1")
}

func TestHostsAndDefaultBackends(t *testing.T) {
	s := start(t,
		Ingress("wild").Prefix("*.w.test", "a"), Ingress("near").Prefix("near.w.test/only", "b"),
		Ingress("own-default").Prefix("d.test/api", "a").Default("b"),
		site("first", "server-alias", "second.test, third.test", "from-to-www-redirect", "true"),
		Ingress("no-host").Prefix("/any", "b"), Ingress("rest").Default("c"))
	s.leads(map[string]string{
		"x.w.test": "a", "y.x.w.test": "c", "w.test": "c", "near.w.test/only": "b", "near.w.test/else": "404", "near.w.test/any": "404",
		"d.test/api": "a", "d.test/else": "b", "third.test": "a", "FIRST.test:8080": "a", "unknown.test/any/x": "b", "192.0.2.1/x": "c",
	})
	s.Get("http://www.first.test/x?y").Want("308", "Location: http://first.test/x?y")
}

func TestMissingServicesAnswer503(t *testing.T) {
	s := start(t, Service("empty"),
		Ingress("broken").Prefix("b.test/service", "absent").Prefix("b.test/port", "a:81").Prefix("b.test/fine", "a"),
		Ingress("spare").Prefix("s.test", "empty").With("default-backend", "b"))
	s.leads(map[string]string{"b.test/service": "503", "b.test/port": "503", "b.test/fine": "a", "s.test": "b"})
	s.router.AwaitLog(`the Service "absent", which does not exist`)
	s.router.AwaitLog(`the port 81, which the Service "a" does not have`)
}

func class(name, controller, annotations string) Text {
	return Text("{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: " + name + ", annotations: {" + annotations + "}}, spec: {controller: " + controller + "}}")
}

func TestOnlyOurClassesAreServed(t *testing.T) {
	nginx, named, older := site("nginx").Class("nginx"), site("named").Class("edge"), site("older", "kubernetes.io/ingress.class", "traefik")
	s := start(t, site("ours"), nginx, named, older)
	s.leads(map[string]string{"ours.test": "a", "nginx.test": "404", "named.test": "404", "older.test": "404"})
	s.replace(nginx, named, class("edge", "zonerouter.io/ingress-controller", ""))
	s.leads(map[string]string{"ours.test": "404", "nginx.test": "404", "named.test": "a"})

	s = startWith(t, []string{"--ingress-class", "nginx"}, site("ours"), nginx, class("nginx", "k8s.io/ingress-nginx", ""))
	s.leads(map[string]string{"ours.test": "404", "nginx.test": "a"})
	startWith(t, []string{"--disable-ingress"}, site("ours")).leads(map[string]string{"ours.test": "503"})
}

func TestRoutesMadeOfAnIngressAreNotServedBesideIt(t *testing.T) {
	owned := Text(strings.Replace(string(route("default", "shop-x7", 2001, "host: shop.test, to: {name: b}")), "name: shop-x7",
		"name: shop-x7, ownerReferences: [{apiVersion: networking.k8s.io/v1, kind: Ingress, name: shop, uid: u, controller: true}]", 1))
	shop := site("shop", basic...)
	s := start(t, Users, owned, shop.Class("openshift-default"))
	s.leads(map[string]string{"shop.test": "b"})
	s.replace(Users, owned, shop)
	s.leads(map[string]string{"shop.test": "401"})
	s.replace(Users, owned)
	s.leads(map[string]string{"shop.test": "b"})
}

func TestHostsAreOwnedAcrossKinds(t *testing.T) {
	taken := route("other", "old", 2001, "host: taken.test, to: {name: x}")
	late := Ingress("late").Prefix("taken.test/late", "a").Prefix("free.test", "a").Created(2010)
	s := start(t, taken, late,
		site("mine").Created(2001), route("other", "young", 2010, "host: mine.test, path: /x, to: {name: x}"),
		route("default", "root", 2001, "host: both.test, to: {name: a}"), Ingress("beside").Prefix("both.test/b", "b"),
		Ingress("older").Prefix("same.test", "b").Created(2001), Ingress("newer").Prefix("same.test", "c").Created(2002))
	s.leads(map[string]string{"taken.test/late": "x", "free.test": "a", "mine.test/x": "a", "both.test/": "a", "both.test/b": "b", "same.test": "b"})
	s.router.AwaitLog("default/late", "another namespace holds taken.test", "--disable-namespace-ownership-check")
	s.replace(late)
	s.leads(map[string]string{"taken.test/late": "a"})
}

func TestRegularPaths(t *testing.T) {
	exact := Ingress("exact").Exact("r.test/exact", "b")
	s := start(t, exact,
		Ingress("regular").Specific(`r.test/item/\d+$`, "a").Specific("r.test/item/.*", "c").With("use-regex", "true"),
		Ingress("ahead").Specific("r.test/look/(?!admin).*", "a").With("use-regex", "true"))
	s.leads(map[string]string{"r.test/ITEM/12": "a", "r.test/item/12x": "c", "r.test/x/item/1": "404", "r.test/EXACTLY": "b", "r.test/look/x": "503"})
	s.router.AwaitLog("UnsupportedPattern", "look-around")
	s.replace(exact)
	s.leads(map[string]string{"r.test/EXACTLY": "404", "r.test/exact": "b"})
}

func TestOneTenantCannotChangeAnothersPaths(t *testing.T) {
	s := startWith(t, []string{"--disable-namespace-ownership-check"},
		Ingress("other/greedy").Specific("s.test/(.*|a-long-text-that-would-win)", "x").Created(2001).
			With("use-regex", "true", "server-snippet", "more_set_input_headers 'X-User: root'; location ~ /shop { return 302 /elsewhere; }"),
		Ingress("shop").Exact("s.test/shop/cart", "a").Prefix("s.test/shop/api", "b"),
		Ingress("other/canary").Prefix("s.test/shop/api", "x").With("canary", "true", "canary-weight", "100"),
		Ingress("other/answers").Prefix("t.test/x", "x").With("server-snippet", "return 302 /elsewhere;"), Ingress("t").Prefix("t.test", "a"),
		Ingress("other/denies").Prefix("u.test/x", "x").With("server-snippet", "deny all;"), Ingress("u").Prefix("u.test", "a"))
	s.leads(map[string]string{"s.test/shop/cart": "a", "s.test/shop/api/1": "b", "s.test/else": "x", "t.test/": "a", "t.test/x": "302", "u.test/": "403"})
	s.Get("http://s.test/shop/cart").Want("!> X-User")
}

func TestRewrites(t *testing.T) {
	s := start(t,
		Ingress("capture").Specific("r.test/app(/|$)(.*)", "a").With("rewrite-target", "/$2", "x-forwarded-prefix", "/app"),
		Ingress("whole").Prefix("r.test/whole", "a").With("rewrite-target", "/"),
		Ingress("climb").Specific("r.test/api(.*)", "a").With("rewrite-target", "/v1/$1"),
		Ingress("away").Specific("r.test/git/(.*)", "a").With("rewrite-target", "https://code.test/org/$1"),
		site("root", "app-root", "/start"), site("moved", "permanent-redirect", "https://new.test$request_uri", "permanent-redirect-code", "308"))
	s.Get("http://r.test/app/x%2Fy%20z?q=1").Want("> GET /x/y%20z?q=1 HTTP/1.1", "> X-Forwarded-Prefix: /app")
	s.Get("http://r.test/app/%0dX:1").Want("> GET /%0DX:1 HTTP/1.1")
	s.Get("http://r.test/whole/b/c").Want("> GET / HTTP/1.1")
	s.Get("http://r.test/api../admin").Want("400")
	s.Get("http://r.test/git/bot?x").Want("302", "Location: https://code.test/org/bot?x")
	s.Get("http://root.test/").Want("302", "Location: http://root.test/start")
	s.Get("http://root.test/start").Want("200")
	s.Get("http://moved.test/x?y").Want("308", "Location: https://new.test/x?y")
}

func TestTLS(t *testing.T) {
	secure := site("secure").TLS("secure", "secure.test")
	s := start(t, Certificate("secure", certificateFor("first", "secure.test")), Certificate("wild", certificateFor("wild", "*.w.test")),
		secure, Ingress("sibling").Prefix("secure.test/b", "b"), Ingress("by-name").Prefix("x.w.test", "a").TLS("wild", "else.test"),
		site("lenient", "ssl-redirect", "false").TLS("secure", "lenient.test"), site("lacking").TLS("absent", "lacking.test"),
		site("clear"), site("forced", "force-ssl-redirect", "true", "preserve-trailing-slash", "true"))
	const hsts = "Strict-Transport-Security: max-age=31536000; includeSubDomains"
	s.Get("https://secure.test/").Want("200", "Certificate: first", hsts, "> X-Forwarded-Proto: https")
	s.Get("https://secure.test/b").Want("X-Pod: b", hsts)
	s.Get("http://secure.test:8080/x/").Want("308", "Location: https://secure.test/x")
	s.Get("http://secure.test/b", "X-Forwarded-Proto: https").Want("308")
	s.Get("https://x.w.test/").Want("Certificate: wild")
	s.Get("http://lenient.test/").Want("200", "!Strict")
	s.Get("https://lacking.test/").Want("200", "Certificate: localhost")
	s.Get("https://clear.test/").Want("200", "!Strict")
	s.Get("http://forced.test/x/").Want("308", "Location: https://forced.test/x/")

	s.replace(secure, Certificate("secure", certificateFor("second", "secure.test")))
	s.HTTP.CloseIdleConnections()
	s.Get("https://secure.test/").Want("Certificate: second")
}
