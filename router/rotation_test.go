package router_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// mount writes files into dir as the kubelet does: behind a link that it swaps.
func mount(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	version, err := os.MkdirTemp(dir, "..version")
	testkit.Must(t, err)
	for name, content := range files {
		testkit.WriteFile(t, filepath.Join(version, name), content)
		if err := os.Symlink("..data/"+name, filepath.Join(dir, name)); !errors.Is(err, os.ErrExist) {
			testkit.Must(t, err)
		}
	}
	testkit.Must(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..next")))
	testkit.Must(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
}

// fresh makes a request on a connection of its own.
func fresh(t *testing.T, r *Router, config *tls.Config, url string) *Response {
	client := r.Ports.Client(t, config)
	defer client.CloseIdleConnections()
	return Fetch(t, client, url)
}

func TestTheDefaultCertificateRotates(t *testing.T) {
	t.Parallel()
	ca, dir, pod := testpki.NewCA("ca"), t.TempDir(), NewPod(t, "pod")
	first, second := ca.Issue("*.apps.test"), ca.Issue("*.apps.test")
	mount(t, dir, map[string]string{"tls.crt": first.CertPEM, "tls.key": first.KeyPEM})
	r := Start(t, Route("shop.apps.test").Edge().To(pod), Settings{"DEFAULT_CERTIFICATE_DIR=" + dir})
	const url = "https://shop.apps.test/"
	r.Get(url).WantCertificate(first)
	socket := r.Dial(url)

	mount(t, dir, map[string]string{"tls.crt": second.CertPEM, "tls.key": second.KeyPEM})
	testkit.Eventually(t, func() error { return fresh(t, r, nil, url).HasCertificate(second) })
	testkit.Must(t, socket.Echo())

	mount(t, dir, map[string]string{"tls.crt": first.CertPEM, "tls.key": second.KeyPEM})
	r.AwaitLog("cannot reload the default certificate")
	fresh(t, r, nil, url).WantPod(pod).WantCertificate(second)
}

func TestTheServiceCARotates(t *testing.T) {
	t.Parallel()
	before, after, dir := testpki.NewCA("before"), testpki.NewCA("after"), t.TempDir()
	old, renewed := NewTLSPod(t, "old", before.Issue("old.default.svc")), NewTLSPod(t, "new", after.Issue("new.default.svc"))
	mount(t, dir, map[string]string{"ca.crt": before.CertPEM})
	r := Start(t, Route("old.test").Named("old").Reencrypt().To(old), Route("new.test").Named("new").Reencrypt().To(renewed),
		Settings{"DEFAULT_DESTINATION_CA_PATH=" + dir + "/ca.crt"})
	r.Get("https://old.test/").WantPod(old)

	mount(t, dir, map[string]string{"ca.crt": after.CertPEM})
	r.AwaitLog("reloaded the default destination CA")
	r.Get("https://new.test/").WantPod(renewed)

	// An empty bundle must not turn verification off.
	mount(t, dir, map[string]string{"ca.crt": ""})
	r.AwaitLog("cannot reload the default destination CA")
	r.Get("https://new.test/").WantPod(renewed)
	r.Get("https://old.test/").WantStatus(503)
}

func TestTheClientCAAndItsRevocationsRotate(t *testing.T) {
	t.Parallel()
	before, after, dir, pod := testpki.NewCA("before"), testpki.NewCA("after"), t.TempDir(), NewPod(t, "pod")
	alice, bob := before.Issue("alice"), after.Issue("bob")
	mount(t, dir, map[string]string{"ca.pem": before.CertPEM, "crl.pem": before.CRLPEM()})
	r := Start(t, Route("shop.test").Edge().To(pod),
		Settings{"--client-auth=required", "--client-ca", dir + "/ca.pem", "--client-crl", dir + "/crl.pem"})
	// Each client resumes its session, which must not get it past a change.
	as := func(c *testpki.Cert) func() *Response {
		certificate := c.TLS()
		config := &tls.Config{
			InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1),
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
		}
		return func() *Response { return fresh(t, r, config, "https://shop.test/") }
	}
	asAlice, asBob := as(alice), as(bob)
	asAlice().WantText("X-Ssl-Client-Cn: alice")
	asBob().WantFailure()

	mount(t, dir, map[string]string{"ca.pem": after.CertPEM, "crl.pem": after.CRLPEM()})
	testkit.Eventually(t, func() error { return asBob().IsFrom(pod) })
	asAlice().WantFailure()

	mount(t, dir, map[string]string{"ca.pem": after.CertPEM, "crl.pem": after.CRLPEM(bob)})
	testkit.Eventually(t, func() error {
		if asBob().Err == nil {
			return errors.New("a revoked client is still served")
		}
		return nil
	})
}

func TestErrorPagesRotate(t *testing.T) {
	t.Parallel()
	page := func(status int, text string) string {
		return fmt.Sprintf("HTTP/1.0 %d Sorry\nContent-Type: text/plain\n\n%s\n", status, text)
	}
	dir := t.TempDir()
	mount(t, dir, map[string]string{"503.http": "not a response", "404.http": page(404, "first 404")})
	r := Start(t, Route("empty.test"), Settings{"ROUTER_ERRORFILE_503=" + dir + "/503.http", "ROUTER_ERRORFILE_404=" + dir + "/404.http"})
	// A bad page neither stops start-up nor holds back the other.
	r.AwaitLog("warn", "built-in", "503.http")
	r.Get("http://empty.test/").WantStatus(503).WantText("Application is not available")
	r.Get("http://unknown.test/").WantStatus(404).WantText("first 404")

	mount(t, dir, map[string]string{"503.http": page(503, "own 503"), "404.http": "not a response"})
	testkit.Eventually(t, func() error { return r.Get("http://empty.test/").Says("own 503") })
	r.AwaitLog("cannot reload the 404 page")
	r.Get("http://unknown.test/").WantStatus(404).WantText("first 404")
}

func TestTheConfigFileAppliesLive(t *testing.T) {
	t.Parallel()
	blue, green, listen := NewPod(t, "blue"), NewPod(t, "green"), testkit.FreeAddr(t)
	file := filepath.Join(t.TempDir(), "router.yaml")
	write := func(format string, args ...any) {
		testkit.WriteFile(t, file, "kind: RouterConfig\n"+fmt.Sprintf(format, args...))
	}
	overTCP := func() *Response {
		client := testkit.Ports{HTTP: listen}.Client(t, nil)
		defer client.CloseIdleConnections()
		return Fetch(t, client, "http://any.test/")
	}
	write("routes: [{host: shop.test, to: %q}]\n", blue.Addr)
	r := Start(t, Settings{"--config", file, "--route", "flag.test=" + blue.Addr.String()})
	r.Get("http://shop.test/").WantPod(blue)

	write("routes: [{host: shop.test, to: %q}]\nlisteners: [{listen: %q, to: %[1]q}]\nzone: b\n", green.Addr, listen)
	testkit.Eventually(t, func() error { return errors.Join(r.Get("http://shop.test/").IsFrom(green), overTCP().IsFrom(green)) })
	r.AwaitLog("need a restart", "settings:zone]")
	r.Get("http://flag.test/").WantPod(blue)

	// One bad value, and none of the edit applies.
	write("routes: [{host: shop.test, to: %q}]\nconnectTimeout: soon\n", blue.Addr)
	r.AwaitLog("nothing has changed", "router.yaml:3: connectTimeout")
	r.Get("http://shop.test/").WantPod(green)
	overTCP().WantPod(green)

	write("")
	testkit.Eventually(t, func() error { return r.Get("http://shop.test/").HasStatus(503) })
	overTCP().WantFailure()
}
