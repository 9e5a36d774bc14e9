package proxy

import (
	"crypto/tls"
	"regexp"
	"strconv"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// ruled returns a route of one rule for the HTTP port.
func ruled(name, priority string, match table.Match) testRoute {
	r := to(nowhere, at(name, "", ""))
	rule := &r.Route.Rules[0]
	rule.Match, rule.Priority = match, priority
	return r
}

func TestPredicatesAndWildcards(t *testing.T) {
	when := func(path string, conditions ...table.Condition) table.Match {
		return table.Match{Host: "a.test", Path: path, Conditions: conditions}
	}
	regular := func(host, text string) table.Match {
		return table.Match{Host: host, Path: text, PathKind: table.PathByCondition, Conditions: []table.Condition{{Pattern: regexp.MustCompile("^" + text)}}}
	}
	r := start(t, Config{},
		ruled("root", "1", when("/")),
		ruled("prefix", "1", when("/api")),
		ruled("exact", "0", table.Match{Host: "a.test", Path: "/api", PathKind: table.PathExact}),
		ruled("header", "3", when("/api", table.Condition{Of: table.PartHeader, Name: "v", Value: "2"})),
		ruled("both", "4", when("/api", table.Condition{Of: table.PartHeader, Name: "v", Value: "2"}, table.Condition{Of: table.PartQuery, Name: "q", Value: "a b"})),
		ruled("cookie", "2", when("/api", table.Condition{Of: table.PartCookie, Name: "c", Value: "1"})),
		ruled("post", "1", when("/api/x", table.Condition{Of: table.PartMethod, Value: "POST"})),
		ruled("regular", "1", regular("a.test", "/api/v[0-9]")),
		ruled("short", "1", regular("a.test", "/a.")),
		ruled("far", "1", regular("*.test", "/api/long/enough")),
		ruled("one", "1", table.Match{Host: "*.w.test"}),
		ruled("deep", "1", table.Match{Host: "*.test", Path: "/deep", AnyDepth: true}),
		ruled("any", "1", table.Match{Host: table.AnyHost, AnyDepth: true}),
	)
	for _, c := range []struct{ host, target, fields, want string }{
		{"a.test", "/api", "v: 2", "exact"},
		{"a.test", "/api/x", "", "prefix"},
		{"a.test", "/api/x", "v: 2", "header"},
		{"a.test", "/api/x?z&q=a%20b&q=c", "v: 2", "both"},
		{"a.test", "/api/x", "cookie: a=1|cookie: b=2; c=1", "cookie"},
		{"a.test", "/api/v1", "", "regular"},
		{"a.test", "/ab", "", "short"},
		{"a.test", "/api/long/enough", "", "prefix"},
		{"b.test", "/api/long/enough", "", "far"},
		{"a.test", "/deep", "", "root"},
		{"x.w.test", "/deep", "", "one"},
		{"y.x.w.test", "/deep", "", "deep"},
		{"y.x.w.test", "/", "", "any"},
		{"", "/", "", "any"},
	} {
		if trace, _ := r.trace(false, c.host, c.target, fields(c.fields)...); trace.Route == nil || trace.Route.Name != c.want {
			t.Errorf("%+v: got %+v", c, trace.Route)
		}
	}
}

func TestTargetsShareByWeightAndHaveTheirOwnFilters(t *testing.T) {
	split := to(nowhere)
	split.Route.Rules[0].Targets = nil
	for _, weight := range []int{1, 0, 3} {
		edits := headers.Edits{Actions: []headers.Action{set("weight", headers.ValuePart{Text: strconv.Itoa(weight)})}}
		split.Route.Rules[0].Targets = append(split.Route.Rules[0].Targets, table.Target{Weight: weight, Filters: headers.Filters(edits, headers.Edits{})})
	}
	r, got := start(t, Config{}, split), map[string]int{}
	for range 4000 {
		_, req := r.trace(false, "a.test", "/")
		got[req.Fields[0].Value]++
	}
	if len(got) != 2 || got["1"] < 800 || got["1"] > 1200 {
		t.Errorf("got %v", got)
	}
}

func TestAListenerWithItsOwnRulesAndCertificateComesAndGoes(t *testing.T) {
	var address string
	r := start(t, Config{Listen: func(string) (*netio.Listener, error) {
		l, err := netio.Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
		address = l.Addr().String()
		return l, err
	}}, to(named(t, "shared"), at("shared", "a.example", ""), both))
	apart := to(named(t, "apart"), at("apart", "a.example", ""), own(certificate("a.example")))
	apart.Route.Rules[0].Scope, apart.Route.Certificates[0].Scope = "apart", "apart"
	apart.Route.Listeners = []table.Listener{{Address: ":1", Protocol: table.ProtocolTLS, Scope: "apart"}}
	r.apply(apart)

	const request = "GET / HTTP/1.1|host: a.example||"
	conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: testCA.Pool(), ServerName: "a.example"})
	testkit.Must(t, err)
	for want, client := range map[string]*peer{"apart": newPeer(t, conn), "shared": r.dialTLS("any.test")} {
		if _, _, got := client.send(request).response(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if trace, _ := r.trace(true, "a.example", "/"); !trace.DefaultCertificate {
		t.Error("the HTTPS port presents another listener's certificate")
	}
	if r.apply(testRoute{ID: apart.ID}); len(r.listeners.ofRoutes) > 0 || len(r.routes.scopes) != 1 {
		t.Errorf("listeners %v and scopes %v are left", r.listeners.ofRoutes, r.routes.scopes)
	}
}

// BenchmarkChangeOfOnePath should not grow with the host's other paths.
func BenchmarkChangeOfOnePath(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			routes := make([]testRoute, n)
			for i := range routes {
				routes[i] = to(nowhere, at(strconv.Itoa(i), "a.test", "/"+strconv.Itoa(i)))
			}
			r := start(b, Config{}, routes...)
			for b.Loop() {
				r.apply(testRoute{ID: routes[n/2].ID})
				r.apply(routes[n/2])
			}
		})
	}
}
