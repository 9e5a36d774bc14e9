package router_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/router"
)

// These are the settings that the conformance suite does not turn.

func TestTheCookiesNameAndForm(t *testing.T) {
	t.Parallel()
	shop := Route("shop.test").To(NewPod(t, "pod"))
	for manager, pattern := range map[string]string{"false": `^sticky=[0-9a-f]{32};`, "true": `^sticky=[0-9a-f]{16};`} {
		r := Start(t, shop, Settings{"ROUTER_COOKIE_NAME=sticky", "ROUTER_HAPROXY_CONFIG_MANAGER=" + manager})
		if got := r.Get("http://shop.test/").WantStatus(200).Header.Get("Set-Cookie"); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("got %q; want %s", got, pattern)
		}
	}
}

func TestTheDefaultAlgorithm(t *testing.T) {
	t.Parallel()
	a, b := NewPod(t, "a"), NewPod(t, "b")
	r := Start(t, Route("shop.test").To(a, b), Settings{"ROUTER_LOAD_BALANCE_ALGORITHM=roundrobin"})
	if r.Get("http://shop.test/").IsFrom(b) != nil {
		a, b = b, a
	}
	for range 10 {
		r.Get("http://shop.test/").WantPod(a)
		r.Get("http://shop.test/").WantPod(b)
	}
}

func TestTheZoneSettings(t *testing.T) {
	t.Parallel()
	var pods []*Pod
	for i, zone := range []string{"a", "b", "b", "b"} {
		pods = append(pods, NewPod(t, fmt.Sprint(zone, i)))
		pods[i].Zone = zone
	}
	// Zone a has a quarter of the pods. The shares are in percent.
	for flags, want := range map[string]int{
		"--zone=a --zone-policy=off":                         25,
		"--zone=a --zone-policy=local":                       100,
		"--zone=a --router-zones=a,b":                        60,
		"--zone=a --router-zones=a,b --zone-tolerance=2":     100,
		"--zone=a --router-zones=a,b,b,b,b,b --single-entry": 30,
	} {
		r := Start(t, Route("shop.test").To(pods...), Settings(strings.Fields(flags+" --balance=roundrobin")))
		const requests = 400
		local := 0
		for range requests {
			if r.Get("http://shop.test/").WantStatus(200).IsFrom(pods[0]) == nil {
				local++
			}
		}
		if got := local * 100 / requests; got < want-15 || got > want+15 {
			t.Errorf("%s: %d%% stay in the zone; want about %d%%", flags, got, want)
		}
	}
}

func TestTheBufferSizesLimitAHead(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	r := Start(t, Route("shop.test").To(pod), Settings{"ROUTER_BUF_SIZE=65536", "ROUTER_MAX_REWRITE_SIZE=16384"})
	Fetch(t, r.Client, "http://shop.test/", "X-Big: "+strings.Repeat("x", 48000)).WantPod(pod)
	Fetch(t, r.Client, "http://shop.test/", "X-Big: "+strings.Repeat("x", 50000)).WantStatus(431)
}

func TestSilentClientsAreDropped(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	pod.HandleFunc("/upload", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	// Each row leaves only its own timeouts short enough to end the connection.
	long := Settings{"--head-timeout=1h", "--inspect-delay=1h", "--client-timeout=1h", "--server-timeout=1h"}
	for _, c := range []struct {
		flags      string
		https      bool
		send, want string
	}{
		{flags: "--head-timeout=50ms", want: "HTTP/1.1 408"},
		{flags: "--head-timeout=50ms --ignore-probes"},
		{flags: "--inspect-delay=50ms --head-timeout=50ms", https: true},
		{flags: "--client-timeout=50ms", send: "POST /upload HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 2\r\n\r\n1", want: "HTTP/1.1 408"},
	} {
		r := Start(t, Route("shop.test").To(pod), long, Settings(strings.Fields(c.flags)))
		conn := Connect(t, map[bool]string{false: r.HTTP, true: r.HTTPS}[c.https])
		_, err := io.WriteString(conn, c.send)
		testkit.Must(t, err)
		if got, err := io.ReadAll(conn); err != nil || string(got[:min(len(got), 12)]) != c.want {
			t.Errorf("%s: got %q, %v; want %q and the end", c.flags, got, err, c.want)
		}
	}
}

func TestTheStockReadingOfAllowlists(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	shop := Route("shop.test").To(pod).Annotate("haproxy.router.openshift.io/ip_allowlist", "192.0.2.1,192.0.2.2")
	Start(t, shop).Get("http://shop.test/").WantFailure()
	Start(t, shop, Settings{"--stock-allowlists"}).Get("http://shop.test/").WantPod(pod)
}

func TestTheStockRuleForHTTP2(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	shared, own := Route("shared.test").Edge().To(pod), Route("own.test").Edge().Certificate(testpki.NewCA("ca").Issue("own.test")).To(pod)
	for flag, want := range map[string]string{"--stock-alpn=false": "2 2", "--stock-alpn": "1 2", "--disable-http2": "1 1"} {
		r := Start(t, shared, own, Settings{flag})
		version := func(url string) int {
			return fresh(t, r, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2", "http/1.1"}}, url).WantPod(pod).ProtoMajor
		}
		if got := fmt.Sprint(version("https://shared.test/"), version("https://own.test/")); got != want {
			t.Errorf("%s: got the versions %s; want %s", flag, got, want)
		}
	}
}

func TestTheSelfSignedCertificateAndTheNewestVersion(t *testing.T) {
	t.Parallel()
	r := Start(t, Settings{"DEFAULT_CERTIFICATE_DIR=", "ROUTER_DOMAIN=apps.test", "SSL_MAX_VERSION=TLSv1.2"})
	state := r.Get("https://shop.apps.test/").WantStatus(503).TLS
	testkit.Must(t, state.PeerCertificates[0].VerifyHostname("shop.apps.test"))
	if state.Version != tls.VersionTLS12 {
		t.Errorf("got %s", tls.VersionName(state.Version))
	}
}

func TestClientsMayBeTrustedWithCertificateHeaders(t *testing.T) {
	t.Parallel()
	r := Start(t, Route("shop.test").To(NewPod(t, "pod")), Settings{"ROUTER_MUTUAL_TLS_HEADER_FILTER=false"})
	Fetch(t, r.Client, "http://shop.test/", "X-SSL-Client-CN: alice").WantText("X-Ssl-Client-Cn: alice")
}

func TestCertificateHeadersAreRemovedHoweverTheyAreSpelled(t *testing.T) {
	t.Parallel()
	r := Start(t, Route("shop.test").To(NewPod(t, "pod")))
	for _, name := range []string{"X-SSL-Client-CN", "X_SSL_Client_CN", "X-SSL_Client-DN", "X_SSL"} {
		if Fetch(t, r.Client, "http://shop.test/", name+": alice").WantStatus(200).Says("alice") == nil {
			t.Errorf("%s reached the pod", name)
		}
	}
	Fetch(t, r.Client, "http://shop.test/", "X_SSL_Other: alice").WantText("alice")
}

func TestBadPatternsDoNotStopTheRouter(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	r := Start(t, Route("shop.test").Edge().Insecure("Allow").To(pod), Settings{
		"ROUTER_UNIQUE_ID_HEADER_NAME=X-Id", "ROUTER_UNIQUE_ID_FORMAT=%ci/%[nonsense]",
		"ROUTER_MUTUAL_TLS_AUTH=none", "ROUTER_MUTUAL_TLS_AUTH_FILTER=(?!x)",
	})
	r.AwaitLog("warn", "unique ID", "nonsense")
	r.Get("http://shop.test/").WantText("X-Id: 127.0.0.1/-")
	r.Get("https://shop.test/").WantStatus(403)
}

func TestProbesNeedNoPROXYHeader(t *testing.T) {
	t.Parallel()
	r := Start(t, Route("shop.test").To(NewPod(t, "pod")), Settings{"ROUTER_USE_PROXY_PROTOCOL=true"})
	testkit.Must(t, r.Probe("/healthz/zone"))
	r.Get("http://shop.test/").WantFailure()
	conn := r.Connect()
	_, err := io.WriteString(conn, "PROXY TCP4 192.0.2.1 192.0.2.2 1 80\r\n")
	testkit.Must(t, err)
	conn.Get("shop.test", "/").WantText("X-Forwarded-For: 192.0.2.1")
}

func TestTheSettingsThatChooseAndScreenHosts(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	const template = "ROUTER_SUBDOMAIN=${name}.given.test "
	for variables, want := range map[string]string{
		template: "a.one.test b.two.test",
		template + "ROUTER_OVERRIDE_HOSTNAME=true":    "a.given.test b.given.test",
		template + "ROUTER_OVERRIDE_DOMAINS=two.test": "a.one.test b.given.test",
		"ROUTER_ALLOWED_DOMAINS=two.test,three.test":  "b.two.test",
	} {
		r := Start(t, Route("a.one.test").Named("a").To(pod), Route("b.two.test").Named("b").To(pod), Settings(strings.Fields(variables)))
		var served []string
		for _, host := range []string{"a.one.test", "a.given.test", "b.two.test", "b.given.test"} {
			if r.Get("http://"+host+"/").IsFrom(pod) == nil {
				served = append(served, host)
			}
		}
		if got := strings.Join(served, " "); got != want {
			t.Errorf("%s: got %q; want %q", variables, got, want)
		}
	}
}

func TestTheMetricsPortsAddressAndTLS(t *testing.T) {
	t.Parallel()
	ca, address := testpki.NewCA("ca"), testkit.FreePorts(t).Admin
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.pem"), ca.Issue("metrics.test").PEM())
	ports := testkit.FreePorts(t)
	config, err := router.Configure([]string{"--manifests", t.TempDir()}, append(ports.Env(),
		"DEFAULT_CERTIFICATE_PATH="+file, "ROUTER_LISTEN_ADDR="+address,
		"ROUTER_METRICS_TLS_CERT_FILE="+file, "ROUTER_METRICS_TLS_KEY_FILE="+file,
		"ROUTER_METRICS_TLS_CIPHERS=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ROUTER_METRICS_TLS_CURVES=secp384r1"))
	testkit.Must(t, err)
	config.Log = zap.NewNop()
	r, err := router.Start(t.Context(), config)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, r.Wait()) })

	shake := func(name string) error {
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: ca.Pool(), ServerName: name, MaxVersion: tls.VersionTLS12})
		if err != nil {
			return err
		}
		defer conn.Close()
		if s := conn.ConnectionState(); s.CipherSuite != tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 || s.CurveID != tls.CurveP384 {
			return fmt.Errorf("got %s and %v", tls.CipherSuiteName(s.CipherSuite), s.CurveID)
		}
		return nil
	}
	testkit.Must(t, shake("metrics.test"))
	testkit.WriteFile(t, file, ca.Issue("renewed.test").PEM())
	testkit.Eventually(t, func() error { return shake("renewed.test") })
}
