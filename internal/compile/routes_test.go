package compile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func sharded(t testing.TB, selectors shard.Selectors) Config {
	selected, err := shard.Parse(selectors)
	if err != nil {
		t.Fatal(err)
	}
	return Config{Admission: admit.Options{Shard: selected}}
}

func TestPathEditsLeaveNoClaimBehind(t *testing.T) {
	f := compiled(t, Config{}, newRoute("heir", "host: a.test, path: /a", createdIn(2021)))
	for range 2 {
		f.apply(newRoute("owner", "host: a.test, path: /a", createdIn(2020)))
		f.wantVerdicts("heir=HostAlreadyClaimed", "owner")
		f.apply(newRoute("owner", "host: a.test, path: /b", createdIn(2020)))
		f.wantVerdicts("heir", "owner")
	}
	f.apply(deleted(newRoute("owner", "")))
	f.wantVerdicts("heir")
}

func TestAgeWithoutATimestamp(t *testing.T) {
	f := compiled(t, Config{}, newRoute("b", "host: a.test"), newRoute("a", "host: a.test"))
	f.wantVerdicts("a", "b=HostAlreadyClaimed")
	f.apply(newRoute("c", "host: a.test", createdIn(2020)))
	f.wantVerdicts("a=HostAlreadyClaimed", "b=HostAlreadyClaimed", "c")
}

func TestBrokenCertificateKeepsItsHostAndHarmsNoOtherRoute(t *testing.T) {
	broken := *ca.Issue("a.test")
	broken.KeyPEM = ca.KeyPEM
	f := compiled(t, Config{},
		newRoute("a/broken", "host: a.test, "+edgeWith(&broken), createdIn(2020)),
		newRoute("b/rival", "host: a.test, path: /b", createdIn(2021)),
		newRoute("c/sound", "host: c.test, "+edgeWith(ca.Issue("c.test"))))
	f.wantVerdicts("broken=ExtendedValidationFailed", "rival=HostAlreadyClaimed", "sound")
}

func TestScreenedRouteClaimsNothing(t *testing.T) {
	compiled(t, Config{},
		newRoute("a/wild", "host: a.x.test, wildcardPolicy: Subdomain", createdIn(2020)),
		newRoute("b/exact", "host: a.x.test", createdIn(2021)),
	).wantVerdicts("wild=RouteNotAdmitted", "exact")
}

func TestLeavingTheShardReactivatesAtOnce(t *testing.T) {
	cfg := sharded(t, shard.Selectors{RouteLabels: "!skip", NamespaceLabels: "shard=mine"})
	cfg.Admission.AllowWildcards = true
	const wild = "host: any.x.test, wildcardPolicy: Subdomain"
	f := compiled(t, cfg, newRoute("a/wild", wild, createdIn(2020)), newRoute("b/exact", "host: b.x.test", createdIn(2021)))
	f.wantVerdicts()
	f.apply(newNamespace("a", "shard: mine"), newNamespace("b", "shard: mine"))
	f.wantVerdicts("wild", "exact=HostAlreadyClaimed")
	f.apply(newNamespace("a", "shard: theirs"))
	f.wantVerdicts("exact")
	f.apply(newNamespace("a", "shard: mine"), newRoute("a/wild", wild, createdIn(2020), "labels: {skip: it}"))
	f.wantVerdicts("exact")
}

func TestExternalCertificate(t *testing.T) {
	route := newRoute("a", "host: a.test, tls: {termination: edge, externalCertificate: {name: tls}}")
	secret := newSecret("tls", ca.Issue("first.test"))
	f := compiled(t, Config{}, route, newSecret("other/tls", ca.Issue("foreign.test")))
	f.wantVerdicts("a=ExternalCertificateValidationFailed")
	f.apply(secret)
	first := f.served("a").Certificate()
	f.apply(newSecret("tls", ca.Issue("second.test")))
	if got := fmt.Sprint(first.Names, f.served("a").Certificate().Names); got != "[first.test] [second.test]" {
		t.Errorf("served %s", got)
	}
	f.apply(object.Event{Key: secret.Key, Err: errors.New("timeout")})
	f.wantVerdicts("a=ExternalCertificateGetFailed")
	secret.Secret.Type = "Opaque"
	f.apply(secret)
	f.wantVerdicts("a=ExternalCertificateValidationFailed")

	f = compiled(t, Config{Admission: admit.Options{IgnoreExternalCertificates: true}}, route)
	if f.served("a").Certificate() != nil || len(f.Verdict(idOf("a")).Warnings) != 1 {
		t.Errorf("with Secrets ignored: %+v", f.Verdict(idOf("a")))
	}
}

func TestTrust(t *testing.T) {
	f := compiled(t, Config{},
		newRoute("edge", "host: a.test, tls: {termination: edge}"),
		newRoute("own", fmt.Sprintf("host: b.test, tls: {termination: reencrypt, destinationCACertificate: %q}", ca.CertPEM)),
		newRoute("default", "host: c.test, tls: {termination: reencrypt}, alternateBackends: [{name: next}]"))
	if got := f.services("edge")[0].Trust; got != nil {
		t.Errorf("edge has %+v", got)
	}
	if got := f.services("own")[0].Trust; got.Roots != table.RootsOwn || got.Name != "" || !got.CA.Pool.Equal(ca.Pool()) {
		t.Errorf("own has %+v", got)
	}
	if got := *f.services("default")[1].Trust; got != (table.Trust{Roots: table.RootsDefault, Name: "next.shop.svc"}) {
		t.Errorf("default has %+v", got)
	}
}

func TestWithoutExtendedValidationBadTrustFailsClosed(t *testing.T) {
	f := compiled(t, Config{Admission: admit.Options{SkipExtendedValidation: true}},
		newRoute("a", "host: a.test, tls: {termination: reencrypt, certificate: junk, destinationCACertificate: junk}"))
	f.wantVerdicts("a")
	trust := f.services("a")[0].Trust
	if f.served("a").Certificate() != nil || trust.Roots != table.RootsOwn || trust.CA.Pool == nil || len(f.Verdict(idOf("a")).Warnings) != 2 {
		t.Errorf("got %+v and %+v", f.Verdict(idOf("a")), trust)
	}
}

// The stock router admits such a route, and serves what is left of its chain.
func TestADamagedBlockWarns(t *testing.T) {
	leaf, cut := ca.Issue("a.test"), ca.CertPEM+ca.CertPEM[:200]
	secret := newSecret("cut", leaf)
	secret.Secret.Data["tls.crt"] = []byte(leaf.CertPEM + cut)
	for field, tls := range map[string]string{
		"certificate":              fmt.Sprintf("certificate: %q", leaf.PEM()+cut),
		"caCertificate":            fmt.Sprintf("certificate: %q, caCertificate: %q", leaf.PEM(), cut),
		"destinationCACertificate": fmt.Sprintf("destinationCACertificate: %q", cut),
		"externalCertificate":      "externalCertificate: {name: cut}",
	} {
		f := compiled(t, Config{}, secret, newRoute("a", "host: a.test, tls: {termination: reencrypt, "+tls+"}"))
		f.wantVerdicts("a")
		if w := f.Verdict(idOf("a")).Warnings; len(w) != 1 || w[0].Field != "spec.tls."+field || !strings.Contains(w[0].Message, "is unreadable") {
			t.Errorf("%s: got %+v", field, w)
		}
	}
}

func TestARouteReachesOnlyItsOwnNamespace(t *testing.T) {
	f := compiled(t, Config{}, newSecret("bank/tls", ca.Issue("b.test")), newSlice("bank/web", "web", addresses("10.0.0.1")),
		newRoute("a", "host: a.test"), newRoute("b", "host: b.test, tls: {termination: edge, externalCertificate: {name: tls}}"),
		newRoute("c", "host: c.test, to: {name: bank/web}"))
	f.wantVerdicts("a", "b=ExternalCertificateValidationFailed", "c")
	f.wantEndpoints("a")
	f.wantEndpoints("c")
}

func TestWeights(t *testing.T) {
	f := compiled(t, Config{},
		newRoute("split", "host: a.test, to: {name: web, weight: 9}, alternateBackends: [{name: b, weight: 999}, {name: c}, {name: web, weight: -1}]"),
		newRoute("standby", "host: b.test, alternateBackends: [{name: b, weight: 0}]"))
	for name, want := range map[string]string{"split": "roundrobin web=0 b=256 c=1", "standby": "random web=1 b=0"} {
		_, backends := f.Served(idOf(name))
		backend := backends[0]
		got := backend.Algorithm.String()
		for _, s := range backend.Services {
			got += fmt.Sprintf(" %s=%d", s.Name, s.Weight)
		}
		if got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
}

func TestDirectRoutes(t *testing.T) {
	spec, err := routespec.FromFlags(routespec.Flags{Routes: []string{"a.test=:2,:1"}, TCP: []string{"5432=:2,:1", "80=shop/web:80"}})
	testkit.Must(t, err)
	given, _, err := direct.Read(t.Context(), spec, direct.Config{})
	testkit.Must(t, err)
	cfg := sharded(t, shard.Selectors{RouteLabels: "mine"})
	cfg.Admission.HostTemplate, cfg.Admission.OverrideHostname = "a.test", true
	f := compiled(t, cfg,
		newRoute("tenant", "", createdIn(2000), "labels: {mine: a}"),
		newService("web", "spec: {ports: [{name: http, port: 80}]}"), newSlice("web", "web", addresses("10.0.0.1")))
	f.apply(given...)
	f.wantVerdicts("a.test", "tcp:5432", "tcp:80", "tenant=HostAlreadyClaimed")
	f.wantEndpoints("_direct/a.test", "ept:a.test::127.0.0.1:1", "ept:a.test::127.0.0.1:2")
	f.wantEndpoints("tcp:80", "ept:web:http:10.0.0.1:8080")
	route, backend := f.Served(idOf("_direct/tcp:5432"))
	if route.Termination != table.TCP || route.Listeners[0].Address != ":5432" || backend[0].Algorithm != table.LeastConn {
		t.Errorf("got %+v and %+v", route, backend)
	}
}

func TestEachFaultIsLoggedOnce(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	events := []object.Event{
		newRoute("a", "host: a.test", "annotations: {haproxy.router.openshift.io/timeout: soon}"),
		newRoute("b", "host: B.test"),
		newSlice("web", "web", addresses("10.0.0.1", "127.0.0.1")),
	}
	f := compiled(t, Config{Log: zap.New(core)}, events...)
	f.apply(events...)
	f.apply(newSlice("more", "web", addresses("10.0.0.2")))
	var got []string
	for _, entry := range logs.All() {
		got = append(got, entry.Message)
	}
	if want := "route has a warning, route not admitted, endpoint address dropped"; strings.Join(got, ", ") != want {
		t.Errorf("logged %q", got)
	}
}
