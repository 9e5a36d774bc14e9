package admit

import (
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

func route(spec routev1.RouteSpec) *routev1.Route {
	r := &routev1.Route{Spec: spec}
	r.Namespace, r.Name, r.Labels = "shop", "web", map[string]string{"shard": "a"}
	return r
}

func TestHost(t *testing.T) {
	const template = `"${name}-$namespace.t.test"`
	for _, c := range []struct {
		options               Options
		host, subdomain, want string
	}{
		{Options{Domain: "apps.test"}, "a.test", "sub", "a.test"},
		{Options{Domain: "apps.test", HostTemplate: template}, "", "a.b", "a.b.apps.test"},
		{Options{}, "", "sub", ""},
		{Options{HostTemplate: template}, "", "", "web-shop.t.test"},
		{Options{HostTemplate: template}, "a.test", "", "a.test"},
		{Options{HostTemplate: template, OverrideHostname: true}, "a.test", "", "web-shop.t.test"},
		{Options{HostTemplate: template, OverrideDomains: []string{"a.test"}}, "x.a.test", "", "web-shop.t.test"},
		{Options{HostTemplate: template, OverrideDomains: []string{"a.test"}}, "xa.test", "", "xa.test"},
		{Options{HostTemplate: "${other}.test", OverrideHostname: true}, "a.test", "", "a.test"},
	} {
		if got := c.options.Host(route(routev1.RouteSpec{Host: c.host, Subdomain: c.subdomain})); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestScreen(t *testing.T) {
	options := Options{AllowedDomains: []string{"a.test"}, DeniedDomains: []string{"no.a.test"}}
	for _, c := range []struct {
		host   string
		policy routev1.WildcardPolicyType
		want   verdict.Reason
	}{
		{"a.test", "", ""},
		{"yesno.a.test", "None", ""},
		{"x.no.a.test", "None", RouteNotAdmitted},
		{"b.test", "None", RouteNotAdmitted},
		{"x.A.test", "None", RouteNotAdmitted},
		{"x.a.test", "Subdomain", RouteNotAdmitted},
		{"x.a.test", "Other", RouteNotAdmitted},
		{"", "None", NoHostValue},
		{"", "Subdomain", RouteNotAdmitted},
	} {
		if got := options.Screen(c.host, c.policy); got.Reason != c.want {
			t.Errorf("%+v gives %+v", c, got)
		}
	}
}

func TestShard(t *testing.T) {
	for selectors, want := range map[shard.Selectors]bool{
		{}:                                  true,
		{RouteLabels: "shard in (a,b)"}:     true,
		{RouteLabels: "shard=b"}:            false,
		{RouteFields: "spec.host=a.test"}:   true,
		{RouteFields: "metadata.name!=web"}: false,
		{Namespace: "shop"}:                 true,
		{Namespace: "other"}:                false,
	} {
		selected, err := shard.Parse(selectors)
		if err != nil || (&Options{Shard: selected}).Selects(route(routev1.RouteSpec{Host: "a.test"})) != want {
			t.Errorf("%+v: want %v, error %v", selectors, want, err)
		}
	}
	if all, err := shard.Parse(shard.Selectors{ProjectLabels: "*"}); err != nil || !all.Projects || !all.FiltersNamespaces() || !all.SelectsNamespace(nil) {
		t.Errorf("every project gives %+v, %v", all, err)
	}
	for selectors, want := range map[shard.Selectors]string{
		{RouteLabels: "a in b"}:                  "ROUTE_LABELS",
		{NamespaceLabels: "=="}:                  "NAMESPACE_LABELS",
		{ProjectLabels: "a b"}:                   "PROJECT_LABELS",
		{RouteFields: "spec.host"}:               "ROUTE_FIELDS",
		{RouteFields: "spec.tls=a"}:              "use metadata.name",
		{NamespaceLabels: "a", Namespace: "one"}: "exclude each other",
	} {
		if _, err := shard.Parse(selectors); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", selectors, err)
		}
	}
}

func TestCheckTLS(t *testing.T) {
	for _, c := range []struct {
		tls             routev1.TLSConfig
		faults, relaxed int
	}{
		{routev1.TLSConfig{Termination: "reencrypt", DestinationCACertificate: "x", InsecureEdgeTerminationPolicy: "Allow"}, 0, 0},
		{routev1.TLSConfig{Termination: "passthrough", InsecureEdgeTerminationPolicy: "Redirect"}, 0, 0},
		{routev1.TLSConfig{Termination: "passthrough", InsecureEdgeTerminationPolicy: "Allow"}, 1, 0},
		{routev1.TLSConfig{Termination: "passthrough", Certificate: "x", Key: "x", CACertificate: "x", DestinationCACertificate: "x"}, 4, 0},
		{routev1.TLSConfig{Termination: "edge", DestinationCACertificate: "x", InsecureEdgeTerminationPolicy: "allow"}, 2, 0},
		{routev1.TLSConfig{Termination: "other"}, 1, 1},
	} {
		r := route(routev1.RouteSpec{TLS: &c.tls})
		_, _, faults := (&Options{}).CheckTLS(r)
		_, _, relaxed := (&Options{SkipExtendedValidation: true}).CheckTLS(r)
		if len(faults) != c.faults || len(relaxed) != c.relaxed {
			t.Errorf("%+v gives %q, and without extended validation %q", c.tls, faults, relaxed)
		}
	}
}
