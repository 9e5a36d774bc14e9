package annotations

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/connlimit"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/rewrite"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

var (
	plain       = Traits{}
	edge        = Traits{Termination: table.Edge}
	passthrough = Traits{Termination: table.Passthrough}
)

// annotated makes annotations from names and values. A name may be short for one of the table's.
func annotated(pairs ...string) map[string]string {
	given := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		name := pair[0]
		if full, ok := fullNames[name]; ok {
			name = full
		}
		given[name] = pair[1]
	}
	return given
}

func parse(traits Traits, pairs ...string) Settings {
	traits.ID = table.ID{Namespace: "shop", Name: "web"}
	return Parse(annotated(pairs...), traits, &Defaults{})
}

func want[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// wantWarnings takes a kind and then a piece of the text, for each warning.
func wantWarnings(t *testing.T, s Settings, wanted ...string) {
	t.Helper()
	if !slices.EqualFunc(s.Warnings, wanted, func(w verdict.Warning, wanted string) bool {
		kind, text, _ := strings.Cut(wanted, " ")
		return string(w.Kind) == kind && strings.Contains(w.String(), text)
	}) {
		t.Errorf("got %+q, want %q", s.Warnings, wanted)
	}
}

func TestStockDefaults(t *testing.T) {
	want(t, parse(plain), Settings{
		Policy: Policy{
			ServerTimeout: 30 * time.Second, TunnelTimeout: time.Hour,
			Cookie: &sticky.Cookie{Name: "4376cfb81fc9447e2fc4f7b5ba62dff0", Attributes: "; path=/; HttpOnly"},
		},
		Backend: table.Backend{Algorithm: table.Random, Check: table.Check{Interval: 5 * time.Second}},
	})
}

var everything = []string{
	"balance", "leastconn", "timeout", "2s", "timeout-tunnel", "3m", "cookie_name", "sid", "cookie-same-site", "Lax",
	"haproxy.health.check.interval", "7s", "pod-concurrent-connections", "4", "rate-limit-connections", "1",
	"rate-limit-connections.concurrent-tcp", "5", "rate-limit-connections.rate-tcp", "6", "rate-limit-connections.rate-http", "+7",
	"set-forwarded-headers", "never", "hsts_header", "max-age=9", "rewrite-target", "/x", "h1-adjust-case", "True",
	"zone-policy", "off", "health-check-path", "/up", "slow-start", "1m", "reject-with-status", "true", "disable_cookies", "false",
}

func TestEveryAnnotation(t *testing.T) {
	got := parse(edge, everything...)
	wantWarnings(t, got, "Differs IPv6")
	got.Warnings = nil
	limit := func(n int) connlimit.Limit { return connlimit.Limit{Set: true, N: n} }
	want(t, got, Settings{
		Policy: Policy{
			ServerTimeout: 2 * time.Second, TunnelTimeout: 3 * time.Minute, Forwarded: forwarded.Never,
			Cookie: &sticky.Cookie{Name: "sid", Attributes: "; path=/; HttpOnly; Secure; SameSite=Lax"},
			HSTS:   "max-age=9", AdjustCase: true, Rewrite: &rewrite.Prefix{Parts: []string{"/x", ""}},
			RateLimits: &connlimit.Limits{Concurrent: limit(5), TCPRate: limit(6), HTTPRate: limit(7), Status: 429},
		},
		Backend: table.Backend{
			Algorithm: table.LeastConn, MaxPerEndpoint: 4, SlowStart: time.Minute, Check: table.Check{Interval: 7 * time.Second, Path: "/up"},
		},
		ZonePolicy: new(table.ZoneOff),
	})
}

func TestBadValuesActAsAbsent(t *testing.T) {
	for i := 0; i < len(everything); i += 2 {
		spoilt := slices.Clone(everything)
		spoilt[i+1] = " " + spoilt[i+1]
		got, absent := parse(edge, spoilt...), parse(edge, slices.Delete(slices.Clone(everything), i, i+2)...)
		if !slices.ContainsFunc(got.Warnings, func(w verdict.Warning) bool { return w.Kind == verdict.BadValue && w.Field == fullNames[spoilt[i]] }) {
			t.Errorf("no warning for %s", spoilt[i])
		}
		got.Warnings, absent.Warnings = nil, nil
		want(t, got, absent)
	}
}

func TestAlgorithmOrder(t *testing.T) {
	general, both := Defaults{Algorithm: new(table.LeastConn)}, Defaults{Algorithm: new(table.LeastConn), PassthroughAlgorithm: new(table.Random)}
	for _, c := range []struct {
		traits   Traits
		defaults Defaults
		balance  string
		want     table.Algorithm
	}{
		{passthrough, Defaults{}, "", table.Source},
		{passthrough, general, "", table.LeastConn},
		{passthrough, both, "", table.Random},
		{edge, both, "", table.LeastConn},
		{Traits{Termination: table.TCP}, Defaults{Algorithm: new(table.Random)}, "", table.LeastConn},
		{Traits{Termination: table.Passthrough, Split: true}, both, "", table.RoundRobin},
		{Traits{Split: true}, both, "source", table.Source},
	} {
		want(t, Parse(annotated("balance", c.balance), c.traits, &c.defaults).Backend.Algorithm, c.want)
	}
}

func TestTimeoutCoversTunnelsOnlyWithoutHTTP(t *testing.T) {
	want(t, parse(passthrough, "timeout", "1s").Policy.TunnelTimeout, time.Second)
	want(t, parse(passthrough, "timeout", "1s", "timeout-tunnel", "1m").Policy.TunnelTimeout, time.Minute)
	want(t, parse(edge, "timeout", "1s").Policy.TunnelTimeout, time.Hour)
}

func TestCookies(t *testing.T) {
	want(t, parse(edge).Policy.Cookie.Attributes, "; path=/; HttpOnly; Secure; SameSite=None")
	want(t, parse(Traits{Termination: table.Edge, Insecure: InsecureAllow}).Policy.Cookie.Attributes, "; path=/; HttpOnly")
	want(t, parse(passthrough).Policy.Cookie, nil)
	want(t, parse(edge, "disable_cookies", "true").Policy.Cookie, nil)
	want(t, Parse(annotated(), plain, &Defaults{CookieName: "all"}).Policy.Cookie.Name, "all")
	want(t, Parse(annotated("cookie_name", "own"), plain, &Defaults{CookieName: "all"}).Policy.Cookie.Name, "own")
}

func TestAllowlists(t *testing.T) {
	for _, c := range []struct {
		stock        bool
		list, former string
		want         string
		warnings     []string
	}{
		{false, "192.0.2.1", "", "&{[192.0.2.1/32] 0 }", nil},
		{false, "", "192.0.2.2", "&{[192.0.2.2/32] 0 }", nil},
		{false, "192.0.2.1", "192.0.2.2", "&{[192.0.2.1/32] 0 }", []string{"NoEffect ip_whitelist"}},
		{false, "192.0.2.1\n", "", "&{[192.0.2.1/32] 0 }", []string{"Differs admits everyone"}},
		{false, "192.0.2.1, 192.0.2.2", "", "&{[192.0.2.1/32 192.0.2.2/32] 0 }", []string{"Differs other clients"}},
		{false, "192.0.2.1 junk", "", "&{[192.0.2.1/32] 0 }", []string{`BadValue skips "junk"`}},
		{false, "junk", "", "&{[] 0 }", []string{"BadValue no one", "Differs admits everyone"}},
		{true, "junk", "", "<nil>", []string{"BadValue everyone is admitted"}},
		{true, "192.0.2.1\n", "192.0.2.2", "&{[192.0.2.2/32] 0 }", nil},
	} {
		got := Parse(annotated("ip_allowlist", c.list, "ip_whitelist", c.former), passthrough, &Defaults{StockAllowlists: c.stock})
		want(t, fmt.Sprint(got.Policy.Allowlist), c.want)
		wantWarnings(t, got, c.warnings...)
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct {
		traits            Traits
		name, value, want string
	}{
		{plain, haproxyPrefix + "timout", "1s", `UnknownAnnotation did you mean "` + timeout + `"`},
		{plain, haproxyPrefix + "ip-allowlist", "::1", `UnknownAnnotation did you mean "` + ipAllowlist + `"`},
		{plain, haproxyPrefix + "cookie_name", "a", `UnknownAnnotation did you mean "` + cookieName + `"`},
		{plain, "haproxy.route.openshift.io/timeout", "1s", `UnknownAnnotation did you mean "` + timeout + `"`},
		{plain, ownPrefix + "something-else", "", "UnknownAnnotation not a known annotation"},
		{plain, "nginx.ingress.kubernetes.io/rewrite-target", "/", "ForeignAnnotation use " + rewriteTarget},
		{plain, "ingress.bluemix.net/appid-auth", "", "ForeignAnnotation not supported"},
		{plain, "hsts_header", "max-age=1", "NoEffect only on edge and reencrypt"},
		{passthrough, "rewrite-target", "/", "NoEffect on passthrough routes"},
		{passthrough, "zone-policy", "local", "NoEffect algorithm is source"},
		{plain, "pool-size", "3", "NoEffect HAProxy"},
		{plain, "rate-limit-connections.rate-http", "3", "NoEffect unless"},
		{plain, "rate-limit-connections", "true", "NoEffect without"},
		{Traits{Termination: table.Edge, Insecure: InsecureAllow}, "cookie-same-site", "Lax", "NoEffect allows plain HTTP"},
		{plain, "haproxy.health.check.interval", "5", "Differs raised to 100ms"},
		{plain, "timeout", "1\x1b[2J" + strings.Repeat("x", 100), `BadValue "1\x1b[2Jxxx`},
	} {
		wantWarnings(t, parse(c.traits, c.name, c.value), c.want)
	}
	wantWarnings(t, parse(plain, "rate-limit-connections", "true", "rate-limit-connections.rate-tcp", "1"), "Differs IPv6", "BadValue every client")
	wantWarnings(t, parse(plain, "virtual-server.f5.com/balance", "x", "openshift.io/host.generated", "true",
		"route.openshift.io/termination", "edge", "route.openshift.io/allow-non-dns-compliant-host", "true"))

	wantWarnings(t, parse(Traits{Path: "/c++"}, "rewrite-target", "/"), "Differs regular expression")
}

// No value may add a line to a message or to a log.
func FuzzAnnotations(f *testing.F) {
	for pair := range slices.Chunk(everything, 2) {
		f.Add(pair[1])
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, a := range rows {
			s := parse(edge, a.name, value, ownPrefix+value, "")
			written := []string{s.Policy.HSTS, s.Backend.Check.Path}
			if c := s.Policy.Cookie; c != nil {
				written = append(written, c.Name, c.Attributes)
			}
			for _, w := range s.Warnings {
				written = append(written, w.String())
			}
			if text := strings.Join(written, ""); !message.IsFieldValue(text) {
				t.Errorf("%s gives %q", a.name, text)
			}
		}
	})
}
