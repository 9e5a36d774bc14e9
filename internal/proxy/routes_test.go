package proxy

import (
	"crypto/tls"
	"net/netip"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

var nowhere = netip.MustParseAddrPort("127.0.0.1:1") // traced, never dialled

func kind(termination table.Termination, insecure annotations.Insecure) func(*shape) {
	return func(r *shape) { r.Termination, r.Insecure = termination, insecure }
}

func wildcard(r *shape) { r.Wildcard = true }

func (r *rig) trace(secure bool, host, target string, fields ...message.Field) (Trace, *message.Request) {
	req := &message.Request{Method: "GET", Host: host, Target: target, Head: message.Head{Fields: fields}}
	return r.Trace(Probe{
		Secure: secure, SNI: host, Request: req,
		Client: netip.MustParseAddrPort("192.0.2.1:5"), Dialled: netip.MustParseAddrPort("192.0.2.2:80"),
	}), req
}

func TestPrecedence(t *testing.T) {
	r := start(t, Config{},
		to(nowhere, at("redirect", "a.test", "/"), kind(table.Edge, annotations.InsecureRedirect)),
		to(nowhere, at("tied-plain", "a.test", "")),
		to(nowhere, at("hidden", "a.test", "/admin"), kind(table.Edge, annotations.InsecureNone)),
		to(nowhere, at("tie-edge", "b.test", ""), both),
		to(nowhere, at("tie-reencrypt", "b.test", "/"), kind(table.Reencrypt, annotations.InsecureAllow)),
		to(nowhere, at("x", "c.test", "")), to(nowhere, at("y", "c.test", "/")),
		to(nowhere, at("slash", "c.test", "/a/")), to(nowhere, at("escape", "c.test", "/a/%41")),
		to(nowhere, at("pass", "any.p.test", ""), passthrough, wildcard),
		to(nowhere, at("captured", "edge.p.test", ""), both),
		to(nowhere, at("spared", "re.p.test", ""), kind(table.Reencrypt, annotations.InsecureNone)),
		to(nowhere, at("pass-path", "d.test", "/a"), passthrough),
		to(nowhere, at("wild", "any.w.test", ""), wildcard),
	)
	for _, c := range []struct {
		secure       bool
		host, target string
		route        string
		status       int
	}{
		{false, "a.test", "/", "redirect", 302},
		{false, "a.test", "/admin", "tied-plain", 0},
		{true, "a.test", "/admin", "hidden", 0},
		{false, "b.test", "/", "tie-reencrypt", 0},
		{false, "C.test.:80", "/", "y", 0},
		{false, "c.test", "/a/%41", "escape", 0},
		{true, "edge.p.test", "/", "pass", 0},
		{true, "re.p.test", "/", "spared", 0},
		{true, "d.test", "/a", "", 503},
		{false, "x", "/y.w.test/", "", 503},
	} {
		trace, _ := r.trace(c.secure, c.host, c.target)
		name := ""
		if trace.Route != nil {
			name = trace.Route.Name
		}
		if name != c.route || trace.Status != c.status {
			t.Errorf("%+v: got route %q, status %d", c, name, trace.Status)
		}
	}
}

func TestARedirectUsesPathAndQueryOfAnAbsoluteTarget(t *testing.T) {
	r := start(t, Config{}, to(nowhere, kind(table.Edge, annotations.InsecureRedirect)))
	client := r.dial().send("POST http://A.test:81/x?y HTTP/1.1|host: a.test:81|content-length: 1||z" + get)
	client.expect("HTTP/1.1 302 Found|cache-control: no-cache|location: https://a.test/x?y|content-length: 0||").expectStatus(302)
}

func TestEachRequestUsesTheCurrentTable(t *testing.T) {
	blue := newPod(t)
	r := start(t, Config{}, to(blue.addr))
	client := r.dial()
	server := exchangeOnce(client, blue)
	r.apply(to(named(t, "green")))
	server.Close()
	if _, _, body := client.send(get).response(); body != "green" {
		t.Fatalf("got %q", body)
	}

	for _, path := range []string{"/a", "/b", "/a"} {
		r.apply(to(nowhere, at("a", "a.test", path)))
		for _, target := range []string{"/", "/a", "/b"} {
			if trace, _ := r.trace(false, "a.test", target); (trace.Cause == record.CauseNone) != (target == path) {
				t.Fatalf("with path %s, %s gives cause %q", path, target, trace.Cause)
			}
		}
	}
	r.apply(testRoute{ID: table.ID{Namespace: "ns", Name: "a"}})
	if trace, _ := r.trace(false, "a.test", "/a"); len(r.Routes())+len(trace.Candidates) != 0 {
		t.Fatal("a withdrawn route is left behind")
	}
}

func own(c *table.Certificate) func(*shape) {
	return func(r *shape) { r.Termination, r.Certificate = table.Edge, c }
}

func TestALPN(t *testing.T) {
	shared := certificate("x.test", "y.test")
	routes := []testRoute{
		to(nowhere, at("own", "own.test", ""), own(certificate("own.test"))),
		to(nowhere, at("x", "x.test", ""), own(shared)), to(nowhere, at("y", "y.test", ""), own(shared)),
		to(nowhere, at("bare", "bare.test", ""), both),
		to(nowhere, at("edge", "edge.mixed.test", ""), own(certificate("*.mixed.test"))),
		to(nowhere, at("pass", "pass.mixed.test", ""), passthrough),
	}
	for _, c := range []struct {
		config Config
		want   map[string]string
	}{
		{Config{}, map[string]string{"own.test": "h2", "x.test": "h2", "bare.test": "h2", "edge.mixed.test": "http/1.1"}},
		{Config{StockALPN: true}, map[string]string{"own.test": "h2", "x.test": "", "bare.test": "", "edge.mixed.test": "h2"}},
		{Config{DisableHTTP2: true}, map[string]string{"own.test": ""}},
	} {
		r := start(t, c.config, routes...)
		for host, want := range c.want {
			if got := r.dialTLS(host, "h2", "http/1.1").Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol; got != want {
				t.Errorf("%s, stock rule %v: got %q, want %q", host, c.config.StockALPN, got, want)
			}
		}
		r.dialTLS("own.test", "spdy/3").send("GET / HTTP/1.1|host: none.test||").expectStatus(503)
	}
}

func TestTheMostSpecificCertificateWins(t *testing.T) {
	exact, wild := certificate("elsewhere"), certificate("*.w.test")
	r := start(t, Config{StrictSNI: true},
		to(nowhere, at("wild", "any.w.test", ""), own(wild), wildcard),
		to(nowhere, at("a", "exact.w.test", "/a"), own(wild)),
		to(nowhere, at("b", "exact.w.test", "/b"), own(exact)))
	for host, want := range map[string]*table.Certificate{
		"exact.w.test": exact, "other.w.test": wild, "b.test": r.defaultCertificate.Load(), "a.b.w.test": nil,
	} {
		if trace, _ := r.trace(true, host, "/"); trace.Certificate != want {
			t.Errorf("%s got %+v", host, trace.Certificate)
		}
	}
}
