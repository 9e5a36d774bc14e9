package router_test

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// seen returns the values that the pod got under names that match.
func seen(t *testing.T, r *Router, url, names string, headers ...string) string {
	t.Helper()
	var values []string
	for line := range strings.Lines(Fetch(t, r.Client, url, headers...).WantStatus(200).Text) {
		if name, value, _ := strings.Cut(line, ":"); regexp.MustCompile("(?i)^" + names + "$").MatchString(name) {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return strings.Join(values, " | ")
}

func TestLookAlikesOfOurHeadersAreDropped(t *testing.T) {
	pod := NewPod(t, "pod")
	r := Start(t, Route("a.test").To(pod), Settings{
		"--unique-id-header", "X-Id", "--unique-id-format", "ours", "--set-delete-http-request-header", "X-Role:guest:Set",
	})
	forged := []string{"X_Forwarded_For: no", "X.Forwarded-Proto: no", "X_Id: no", "X_Role: no", "X.SSL.Client_CN: no", "X_Other: yes"}
	if got := seen(t, r, "http://a.test/", "x.(forwarded.(for|proto)|id|role|ssl.*|other)", forged...); got != "127.0.0.1 | http | ours | guest | yes" {
		t.Errorf("the pod got %s", got)
	}
}

func TestOnlyTrustedProxiesAreBelieved(t *testing.T) {
	pod := NewPod(t, "pod")
	claims := []string{"X-Forwarded-For: 203.0.113.9, 192.0.2.7, 10.0.0.1", "X-Forwarded-Proto: https"}
	guarded := func(list string) RouteSpec {
		return Route(list+".test").To(pod).Annotate("haproxy.router.openshift.io/ip_allowlist", list).Annotate("zonerouter.io/reject-with-status", "true")
	}
	for trusted, want := range map[string]struct{ route, flag, admitted string }{
		"":                       {"203.0.113.9, 192.0.2.7, 10.0.0.1 | 127.0.0.1 | https | http", "127.0.0.1 | http", "127.0.0.1"},
		"10.0.0.0/8":             {"127.0.0.1 | http", "127.0.0.1 | http", "127.0.0.1"},
		"10.0.0.0/8,127.0.0.1/8": {"203.0.113.9, 192.0.2.7, 10.0.0.1 | 127.0.0.1 | https | http", "203.0.113.9, 192.0.2.7, 10.0.0.1 | 127.0.0.1 | https", "192.0.2.7"},
	} {
		log := filepath.Join(t.TempDir(), "access.log")
		r := Start(t, Route("route.test").To(pod), guarded("127.0.0.1"), guarded("192.0.2.7"), guarded("203.0.113.9"),
			Settings{"--trusted-proxies=" + trusted, "--route", "flag.test=" + pod.Addr.String(), "--access-log", log})
		for host, want := range map[string]string{"route.test": want.route, "flag.test": want.flag} {
			if got := seen(t, r, "http://"+host+"/", "x-forwarded-(for|proto)", claims...); got != want {
				t.Errorf("trusting %q, the pod of %s got %s", trusted, host, got)
			}
		}
		for _, list := range []string{"127.0.0.1", "192.0.2.7", "203.0.113.9"} {
			Fetch(t, r.Client, "http://"+list+".test/", claims...).WantStatus(map[bool]int{true: 200, false: 403}[list == want.admitted])
		}
		testkit.Eventually(t, func() error {
			if text, _ := os.ReadFile(log); strings.Count(string(text), `"client":"`+want.admitted) != 5 {
				return fmt.Errorf("trusting %q, the log has %s", trusted, text)
			}
			return nil
		})
	}
}

func TestAStrangersProxyHeaderIsRefused(t *testing.T) {
	pod := NewPod(t, "pod")
	for trusted, want := range map[string]string{"127.0.0.1": "HTTP/1.1 200", "192.0.2.1": "HTTP/1.1 400"} {
		r := Start(t, Route("a.test").To(pod), Settings{"--proxy-protocol", "--trusted-proxies", trusted})
		conn, err := net.Dial("tcp", r.Addrs().HTTP.String())
		testkit.Must(t, err)
		fmt.Fprint(conn, "PROXY TCP4 203.0.113.7 192.0.2.9 5000 80\r\nGET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n")
		if answer, _ := io.ReadAll(conn); !strings.HasPrefix(string(answer), want) {
			t.Errorf("trusting %s: got %.80q", trusted, answer)
		}
		conn.Close()
	}
}

func TestARouteCannotLeadIntoItsOwnRouter(t *testing.T) {
	r := Start(t)
	for _, own := range []netip.AddrPort{r.Addrs().HTTP, r.Addrs().HTTPS, r.Addrs().Stats} {
		self := NewPod(t, "self")
		self.Addr = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), own.Port())
		r.Apply(Route("a.test").To(self))
		r.Get("http://a.test/metrics").WantStatus(508)
	}
}

func TestPodsAreToldThePublicPort(t *testing.T) {
	r := Start(t, Route("a.test").To(NewPod(t, "pod")).Edge().Insecure("Allow"), Settings{"--public-http-port=80", "--public-https-port=443"})
	if got := seen(t, r, "http://a.test/", "x-forwarded-port") + " " + seen(t, r, "https://a.test/", "x-forwarded-port"); got != "80 443" {
		t.Errorf("got %s", got)
	}
}

func TestAZoneIsDrainedLiveFromTheConfigFile(t *testing.T) {
	near, far := NewPod(t, "near"), NewPod(t, "far")
	near.Zone, far.Zone = "a", "b"
	const config = "kind: RouterConfig\nzone: a\nzonePolicy: local\n"
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), config+"drainZones: [a]\n")
	r := Start(t, Route("a.test").To(near, far), Settings{"--config", file})
	for range 20 {
		r.Get("http://a.test/").WantPod(far)
	}
	testkit.WriteFile(t, file, config)
	testkit.Eventually(t, func() error { return r.Get("http://a.test/").IsFrom(near) })
	if strings.Contains(r.Log(), "need a") {
		t.Error("it asks for a restart")
	}
}
