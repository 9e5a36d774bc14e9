package direct

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func fromText(text string) (routespec.Spec, error) {
	root, err := yamldoc.Document{Text: []byte(text), Line: 1}.Parse()
	if err != nil {
		return routespec.Spec{}, err
	}
	return checked(routespec.FromFile(root, "router.yaml"))
}

func checked(spec routespec.Spec, err error) (routespec.Spec, error) {
	if err == nil {
		err = Check(spec)
	}
	return spec, err
}

func FromFlags(flags routespec.Flags) (routespec.Spec, error) {
	return checked(routespec.FromFlags(flags))
}

func mustText(t *testing.T, text string) routespec.Spec {
	t.Helper()
	spec, err := fromText(text)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// unread returns the faults of a plan's certificates and CAs.
func unread(p *plan) error {
	_, err := load(p.spec.Certificates, p.entries, material{})
	return err
}

// compiled returns what the router would serve, by name.
func compiled(t *testing.T, spec routespec.Spec) map[string]table.Change {
	t.Helper()
	p, err := newPlan(spec, &Config{InCluster: false})
	if err != nil {
		t.Fatal(err)
	}
	testkit.Must(t, unread(p))
	c := compile.New(compile.Config{APIs: []compile.API{API{}}})
	c.Apply(p.events(nil)...)
	changes, _ := c.Flush()
	for _, v := range c.Verdicts() {
		if !v.Admitted {
			t.Fatalf("%s: %s", v.ID, v.Message)
		}
	}
	byName := map[string]table.Change{}
	for _, change := range changes {
		byName[change.ID.String()] = change
	}
	return byName
}

func describe(endpoints []table.Endpoint) string {
	var all []string
	for _, e := range endpoints {
		text := e.Addr.String()
		if e.Zone != "" {
			text += "@" + e.Zone
		}
		if e.H2C {
			text += " h2c"
		}
		if e.Backup {
			text += " backup"
		}
		if e.Trust != nil {
			text += fmt.Sprintf(" %s CA, %s, SNI %v", []string{"default", "own", "system", "no"}[e.Trust.Roots], e.Trust.Name, e.Trust.SendSNI)
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func TestFlags(t *testing.T) {
	spec, err := FromFlags(routespec.Flags{
		Routes: []string{
			"Shop.test=127.0.0.1:3001@a, 127.0.0.1:3000@b,",
			"shop.test/api/v=1=h2c://[::1]:50051,https://192.0.2.1/,3000,:3000",
			"*.shop.test=http://192.0.2.2",
		},
		TCP: []string{"6443=192.0.2.1:6443@a", "127.0.0.1:5432=shop/db:postgres"},
	})
	if err != nil {
		t.Fatal(err)
	}
	got := compiled(t, spec)
	for name, want := range map[string]string{
		"_direct/shop.test":                             "127.0.0.1:3000@b; 127.0.0.1:3001@a",
		"_direct/" + routeName("shop.test", "/api/v=1"): "127.0.0.1:3000; 192.0.2.1:443 system CA, 192.0.2.1, SNI false; [::1]:50051 h2c",
		"_direct/wildcard.shop.test":                    "192.0.2.2:80",
		"_direct/tcp:6443":                              "192.0.2.1:6443@a",
	} {
		if got := describe(got[name].Backends[0].Services[0].Endpoints); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	if r := got["_direct/shop.test"].Route; r.Termination != table.Edge || r.Rules[0].Serves&table.Clear == 0 {
		t.Errorf("both ports should serve %+v", r)
	}
	if got["_direct/wildcard.shop.test"].Route.Rules[0].Host != "*.shop.test" {
		t.Error("not a wildcard")
	}
	db := got["shop/tcp:127.0.0.1:5432"]
	if db.Route.Listeners[0].Address != "127.0.0.1:5432" || db.Backends[0].Algorithm != table.LeastConn || db.Backends[0].Services[0].Name != "db" || !spec.NeedsServices() {
		t.Errorf("got %+v, %+v", db.Route, db.Backends[0])
	}
}

func TestBadFlags(t *testing.T) {
	for values, want := range map[string]string{
		"shop.test":                  `--route "shop.test": expected HOST[/PATH]=ADDR`,
		"http://shop.test=:1":        "expected HOST[/PATH]=ADDR",
		"shop.test=":                 "an address is required",
		"=:1":                        "a host is required",
		"shop.test:8080=:1":          "no scheme and no port",
		"shop_1=:1":                  "not a DNS name",
		"shop.test/*=:1":             "it covers all that lies below it",
		"shop.test=10.0.0.1":         "expected HOST:PORT",
		"shop.test=::1:80":           "in brackets",
		"shop.test=10.0.0.256:80":    "neither an IP address nor a name",
		"shop.test=0.0.0.0:80":       "give 127.0.0.1",
		"shop.test=web:65536":        "from 1 to 65535",
		"shop.test=web:80@":          "expected a zone",
		"shop.test=htps://web":       `did you mean "http`,
		"shop.test=http://web/api":   "has no path",
		"shop.test=:1 shop.test/=:2": "the route shop.test is already given at --route",
		"shop.test/caf\xe9=:1":       "not UTF-8; in a path, write other bytes as %XX",
		"tcp 80=:1@\xe9":             "not UTF-8",
		"tcp 80":                     `--tcp "80": expected LISTEN=`,
		"tcp web:80=:1":              "expected PORT or IP:PORT",
		"tcp 80=https://web":         "takes no scheme",
		"tcp 80=shop/db":             "expected one NAMESPACE/SERVICE:PORT",
		"tcp 80=:1 127.0.0.1:80=:2":  "port 80 is already given",
	} {
		flags := routespec.Flags{Routes: strings.Fields(values)}
		if flags.Routes[0] == "tcp" {
			flags = routespec.Flags{TCP: flags.Routes[1:]}
		}
		if _, err := FromFlags(flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", values, err, want)
		}
	}
}

const everything = `
routes:
- host: shop.test
  name: shop
  to: https://192.0.2.1:8443
  serverName: shop.internal
  ca: {file: ca.pem}
  certificate: shop
  http: Redirect
  timeout: 90s
  annotations: {haproxy.router.openshift.io/disable_cookies: true}
- {host: db.test, termination: passthrough, to: [443]}
listeners:
- listen: 6443
  name: api
  to: [192.0.2.1:6443@a]
  backup: [192.0.2.9:6443]
  balance: source
  timeout: 1d
  check: {path: /readyz, port: 6444, https: true, ca: {file: ca.pem}, interval: 2s}
  sendProxy: v2
  acceptProxy: yes
certificates:
- {name: shop, certificate: {file: shop.crt}, key: {env: TEST_SHOP_KEY}}
`

func writePKI(t *testing.T) *testpki.Cert {
	t.Chdir(t.TempDir())
	ca := testpki.NewCA("root")
	leaf := ca.Issue("shop.test")
	testkit.WriteFile(t, "ca.pem", "\ufeff"+strings.ReplaceAll(ca.CertPEM, "\n", "\r\n"))
	testkit.WriteFile(t, "shop.crt", leaf.CertPEM)
	t.Setenv("TEST_SHOP_KEY", leaf.KeyPEM)
	return leaf
}

func TestConfigFile(t *testing.T) {
	writePKI(t)
	got := compiled(t, mustText(t, everything))
	shop, api := got["_direct/shop"], got["_direct/tcp:api"]
	if r := shop.Route; r.Certificate().Names[0] != "shop.test" || r.Rules[1].Filters[0].(*redirect.To).Scheme != "https" || len(r.Rules[0].Filters) != 2 || r.Rules[0].ServerTimeout.Seconds() != 90 {
		t.Errorf("got %+v", r)
	}
	if got := describe(shop.Backends[0].Services[0].Endpoints); got != "192.0.2.1:8443 own CA, shop.internal, SNI true" {
		t.Errorf("got %s", got)
	}
	if r := got["_direct/db.test"].Route; r.Termination != table.Passthrough {
		t.Errorf("got %+v", r)
	}
	if r := api.Route; r.Listeners[0] != (table.Listener{Address: ":6443", Protocol: table.ProtocolTCP, Scope: ":6443", AcceptProxy: true}) || r.Rules[0].TunnelTimeout.Hours() != 24 {
		t.Errorf("got %+v", r)
	}
	b := api.Backends[0]
	if c := b.Check; c.Path != "/readyz" || c.Port != 6444 || c.Interval.Seconds() != 2 || c.Trust.CA == nil || b.SendProxy != 2 || b.Algorithm != table.Source {
		t.Errorf("got %+v", b)
	}
	if got := describe(b.Services[0].Endpoints); got != "192.0.2.1:6443@a; 192.0.2.9:6443 backup" {
		t.Errorf("got %s", got)
	}
}

func TestBadConfigFile(t *testing.T) {
	leaf := writePKI(t)
	t.Setenv("TEST_CUT_CHAIN", leaf.CertPEM+leaf.CertPEM[:200])
	t.Setenv("TEST_OTHER_KEY", testpki.NewCA("other").KeyPEM)
	for _, c := range []struct{ old, new, want string }{
		{"  serverName", "  servername", `router.yaml:6: routes[0].servername: unknown field; did you mean "serverName"?`},
		{"https://192.0.2.1:8443", "192.0.2.1:8443", "router.yaml:5: routes[0].to: ca, serverName and insecureSkipVerify need"},
		{"certificate: shop", "certificate: shpo", `router.yaml:8: routes[0].certificate: none of certificates is named "shpo"; did you mean "shop"?`},
		{"90s", "90", `router.yaml:10: routes[0].timeout: "90": needs a unit, as in 90s`},
		{"[192.0.2.1:6443@a]", "[{address: 1, weight: 257}]", "listeners[0].to[0].weight: expected 0 to 256"},
		{"[192.0.2.1:6443@a]", "[{address: 1, wieght: 2}]", `did you mean "weight"`},
		{"port: 6444", "rise: 0", `check.rise: "0": expected a whole number from 1 to 100`},
		{"timeout: 90s", "basicAuth:", "router.yaml:10: routes[0].basicAuth: has no value"},
		{"timeout: 90s", "allow: # 192.0.2.0/24", "router.yaml:10: routes[0].allow: has no value"},
		{"timeout: 90s", "deny: office", `routes[0].deny: "office" is no address or range`},
		{"timeout: 90s", "match: exact", "routes[0].match: needs a path"},
		{"90s", "1m30s", `router.yaml:10: routes[0].timeout: "1m30s": expected`},
		{"disable_cookies", "disable_cookie", `router.yaml:11: routes[0].annotations[haproxy.router.openshift.io/disable_cookie]: is not a known annotation; did you mean`},
		{"haproxy.router.openshift.io/", "", "needs its prefix"},
		{"db.test,", "shop.test, path: /db,", "router.yaml:12: routes[1].path: not possible with passthrough"},
		{"[192.0.2.9:6443]", "\n  - 192.0.2.9:1\n  - 192.0.2.9", `router.yaml:19: listeners[0].backup[1]: "192.0.2.9": expected HOST:PORT`},
		{"source", "least-con", `router.yaml:18: listeners[0].balance: "least-con" is not one of random, roundrobin, leastconn, source; did you mean "leastconn"?`},
		{"6444", "70000", "router.yaml:20: listeners[0].check.port: 70000 is out of range"},
		{"true, ca: {file: ca.pem}", "true", "check.https: needs ca, serverName or insecureSkipVerify"},
		{"{file: shop.crt}", "shop.crt", "router.yaml:24: certificates[0].certificate: expected PEM text, {file: PATH} or {env: NAME}"},
		{"{file: shop.crt}", "{env: TEST_CUT_CHAIN}", "router.yaml:24: certificates[0]: certificate: the block on line "},
		{"shop.crt", "absent.crt", "absent.crt: no such file"},
		{"TEST_SHOP_KEY", "TEST_OTHER_KEY", "router.yaml:24: certificates[0]: "},
	} {
		spec, err := fromText(strings.Replace(everything, c.old, c.new, 1))
		if err == nil {
			p, _ := newPlan(spec, &Config{})
			if err = unread(p); p.lower(p.entries[0], nil).Verdict.Reason == "" || p.lower(p.entries[1], nil).Verdict.Reason != "" {
				t.Errorf("%s: the fault is not that of its route alone", c.new)
			}
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v\nwant %s", c.new, err, c.want)
		}
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	flags, _ := FromFlags(routespec.Flags{Routes: []string{"a.test=:1"}, TCP: []string{":80=:1"}})
	got := compiled(t, flags.Over(mustText(t, "routes: [{host: A.test, to: 2}, {host: b.test, to: 2}]\nlisteners: [{listen: 80, to: 2}]")))
	for name, port := range map[string]uint16{"_direct/a.test": 1, "_direct/b.test": 2, "_direct/tcp:80": 1} {
		if e := got[name].Backends[0].Services[0].Endpoints; e[0].Addr.Port() != port {
			t.Errorf("%s: got %s", name, describe(e))
		}
	}
}

func TestWrittenConfigReadsBackAndHoldsNoKey(t *testing.T) {
	leaf := writePKI(t)
	spec := mustText(t, everything+fmt.Sprintf("- {name: inline, certificate: %q, key: %q}\n- {name: both, certificate: %q}\n", leaf.CertPEM, leaf.KeyPEM, leaf.PEM()))
	text := string(spec.YAML())
	if strings.Contains(text, "PRIVATE") || !strings.Contains(text, "KEY_WAS_NOT_WRITTEN") || !strings.Contains(text, "BEGIN CERTIFICATE") {
		t.Errorf("got\n%s", text)
	}
	again := mustText(t, text)
	if string(again.YAML()) != text {
		t.Errorf("first\n%s\nthen\n%s", text, again.YAML())
	}
	if wd, _ := os.Getwd(); !slices.Contains(again.Files(), filepath.Join(wd, "shop.crt")) {
		t.Errorf("got %q", again.Files())
	}
	if empty := (routespec.Spec{}).YAML(); !strings.Contains(string(empty), "\nroutes: []\n") || !reflect.DeepEqual(mustText(t, string(empty)).YAML(), empty) {
		t.Errorf("got\n%s", empty)
	}
}

// FuzzFlags checks that whatever is accepted is also admitted, and survives
// being written to a config file.
func FuzzFlags(f *testing.F) {
	f.Add("shop.test/api=h2c://[::1]:80@a,https://web,3000", "127.0.0.1:80=web:80@b")
	f.Add("*.a=1", "80=shop/db:5432")
	f.Fuzz(func(t *testing.T, route, tcp string) {
		spec, err := FromFlags(routespec.Flags{Routes: []string{route}, TCP: []string{tcp}})
		if err != nil {
			return
		}
		if got, again := compiled(t, spec), compiled(t, mustText(t, string(spec.YAML()))); len(got) != 2 || !reflect.DeepEqual(got, again) {
			t.Errorf("got %v, and after writing %v", got, again)
		}
	})
}

func TestWeightsDrainsAndChecks(t *testing.T) {
	spec := mustText(t, "routes: [{host: a.test, to: [1, {address: 2, weight: 3}, {address: 3, drained: true}, {address: 4, weight: 0}], check: {path: /, rise: 1, fall: 5}}]")
	for _, spec := range []routespec.Spec{spec, mustText(t, string(spec.YAML()))} {
		backend, got := compiled(t, spec)["_direct/a.test"].Backends[0], ""
		for _, e := range backend.Services[0].Endpoints {
			got += fmt.Sprint(e.Weight, " ", e.Drained, "; ")
		}
		if c := backend.Check; got != "0 false; 3 false; 0 true; 0 true; " || c.Rise != 1 || c.Fall != 5 || c.RouteHost != "a.test" {
			t.Errorf("got %s%+v", got, c)
		}
	}
}
