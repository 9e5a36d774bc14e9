//go:build e2e

package acme

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const shop, secure = "shop.example.com", "127.0.0.1:" + httpsPort

var login = []string{"--stats-user", "admin", "--stats-password", "secret"}

// standalone returns a router's words, with a home of its own and a route to a pod for each host.
func standalone(t *testing.T, p *pebble, hosts ...string) []string {
	pod := testkit.StartPod(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "pod") })
	words := slices.Concat([]string{"HOME=" + t.TempDir(), "XDG_STATE_HOME=", "--http-port", httpPort, "--https-port", httpsPort}, login, p.flags)
	for _, host := range hosts {
		words = append(words, "--route", host+"="+pod.Addr.String())
	}
	return words
}

func start(t *testing.T, words []string, more ...string) *testkit.Router {
	r := testkit.StartRouter(t, slices.Concat(words, more)...)
	r.HTTP, r.HTTPS = "127.0.0.1:"+httpPort, secure
	return r
}

func stop(r *testkit.Router) {
	r.Signal(syscall.SIGTERM)
	r.Wait()
}

func inNamespace(t *testing.T, body func(), prefixes ...string) {
	t.Parallel()
	testkit.InNamespace(t, body, prefixes...)
}

func TestOneLineIsEnoughAndARestartOrdersNothing(t *testing.T) {
	inNamespace(t, func() {
		p := startPebble(t, 90*day, false)
		words := standalone(t, p, shop, "localhost")
		if report, code := check(t, words...); code != 0 || lacks(report, "has yet to get a certificate for "+shop) != nil {
			t.Errorf("before the first start, check exits with %d:\n%s", code, report)
		}
		r := start(t, words)
		first := awaitCertificate(t, secure, shop, p.roots, nil)
		if first.PublicKeyAlgorithm != x509.ECDSA || p.count("validate w/ HTTP") == 0 {
			t.Errorf("the key is %s, after %d validations by HTTP", first.PublicKeyAlgorithm, p.count("validate w/ HTTP"))
		}
		client := r.Client(t, &tls.Config{RootCAs: p.roots})
		// A token that is not the router's belongs to some other ACME client.
		for _, url := range []string{"https://" + shop, "http://" + shop + "/.well-known/acme-challenge/other", "http://" + shop + "/.well-known/acme-challenge/"} {
			if body, err := testkit.Get(client, url, nil); body != "pod" {
				t.Errorf("%s: %q, %v", url, body, err)
			}
		}
		if _, err := presented(secure, "stranger.example.com", p.roots); err == nil {
			t.Error("a name without a route has a certificate")
		}
		awaitPage(r, "/metrics", `zonerouter_acme_hosts{state="valid"} 2`, `zonerouter_acme_orders_total{result="obtained"} 2`)
		r.AwaitOutput("the CA has advised")

		local, err := os.ReadFile(filepath.Join(strings.TrimPrefix(words[0], "HOME="), ".local/state/zonerouter/acme/local-ca.crt"))
		testkit.Must(t, err)
		trusted := testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.crt"), string(local))
		if body := testkit.Run(t, "curl", "-sS", "--noproxy", "*", "--cacert", trusted, "https://localhost:"+httpsPort); body != "pod" {
			t.Errorf("curl, which trusts the local CA, got %q", body)
		}

		stop(r)
		r = start(t, words, "--route", "news.example.com=1")
		if again, err := presented(secure, shop, p.roots); err != nil || !again.Equal(first) {
			t.Errorf("the first handshake after a restart has another certificate (%v)", err)
		}
		// By the time that a new host has its own, the others have been looked at.
		awaitCertificate(t, secure, "news.example.com", p.roots, nil)
		p.want(t, 2, 2)
		if report, code := check(t, words...); code != 0 || strings.Contains(report, "certificate") {
			t.Errorf("check exits with %d:\n%s", code, report)
		}
		if strings.Contains(r.Output(), "PRIVATE KEY") {
			t.Error("a key is in the log")
		}
	})
}

func TestTLSALPNStandsInForABlockedPortAndPassesNoGuard(t *testing.T) {
	inNamespace(t, func() {
		p, clients := startPebble(t, 90*day, false), testpki.NewCA("clients")
		// The order stays open until the test has tried the challenge's handshake itself.
		finalizing, proceed := make(chan struct{}, 10), make(chan struct{})
		p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, pebble http.Handler) {
			if strings.HasPrefix(r.URL.Path, "/finalize-order/") {
				finalizing <- struct{}{}
				select {
				case <-proceed:
				case <-t.Context().Done():
				}
			}
			pebble.ServeHTTP(w, r)
		}))
		r := start(t, standalone(t, p, shop), "--http-port", "5003",
			"--client-auth", "required", "--client-ca", testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), clients.CertPEM))
		testkit.Receive(t, finalizing)
		for _, protocols := range [][]string{{"acme-tls/1"}, {"acme-tls/1", "http/1.1"}, {"http/1.1"}} {
			if body, err := testkit.Get(r.Client(t, &tls.Config{InsecureSkipVerify: true, NextProtos: protocols}), "https://"+shop, nil); err == nil {
				t.Errorf("a client without a certificate that offers %v got %q", protocols, body)
			}
		}
		close(proceed)
		client := r.Client(t, &tls.Config{RootCAs: p.roots, Certificates: []tls.Certificate{clients.Issue("client").TLS()}})
		r.Await(func() error {
			_, err := testkit.Get(client, "https://"+shop, nil)
			return err
		})
		p.want(t, 2, 1)
	})
}

func TestAShortCertificateIsRenewedAndAFailureKeepsIt(t *testing.T) {
	inNamespace(t, func() {
		p := startPebble(t, 12*time.Second, false)
		words := standalone(t, p, shop)
		r := start(t, words)
		awaitCertificate(t, secure, shop, p.roots, awaitCertificate(t, secure, shop, p.roots, nil))
		if p.count("is a replacement of") == 0 {
			t.Error("the renewal did not name what it replaces")
		}

		until := time.Now().Add(3 * day).UTC()
		p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, pebble http.Handler) {
			if r.URL.Path != "/order-plz" {
				pebble.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/problem+json")
			w.Header().Set("Retry-After", until.Format(http.TimeFormat))
			w.WriteHeader(429)
			fmt.Fprint(w, `{"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many certificates"}`)
		}))
		told := []string{"cannot renew the certificate for " + shop, "rateLimited: too many certificates", "the next try is at " + until.Format(time.RFC3339)}
		awaitPage(r, "/metrics", `zonerouter_acme_hosts{state="failing"} 1`)
		awaitPage(r, "/api/route?namespace=_direct&name="+shop, told...)
		if report, code := check(t, words...); code == 0 || lacks(report, told...) != nil {
			t.Errorf("check exits with %d:\n%s", code, report)
		}
		conn, err := tls.Dial("tcp", secure, &tls.Config{ServerName: shop, InsecureSkipVerify: true})
		testkit.Must(t, err)
		defer conn.Close()
		if issuer := conn.ConnectionState().PeerCertificates[0].Issuer.CommonName; !strings.HasPrefix(issuer, "Pebble") {
			t.Errorf("after the failure the certificate is one of %q", issuer)
		}
	})
}

func TestWhichOfTheOperatorsRoutesAsk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "tls.pem"), testpki.NewCA("own").Issue("own.example.com", "forced.example.com").PEM())
	words := []string{"--state-dir", dir, "--config", testkit.WriteFile(t, filepath.Join(dir, "router.yaml"), `
apiVersion: zonerouter.io/v1
kind: RouterConfig
certificates: [{name: own, certificate: {file: tls.pem}}]
routes:
  - {host: [lacking.example.com, own.example.com], to: 1}
  - {host: forced.example.com, to: 1, annotations: {zonerouter.io/acme: "true"}}
  - {host: declined.example.com, to: 1, annotations: {zonerouter.io/acme: "false"}}
  - {host: plain.example.com, to: 1, termination: none}
  - {host: relayed.example.com, to: 1, termination: passthrough}
  - {host: "*.wild.example.com", to: 1}
`)}
	report, _ := check(t, append(words, "--acme", "--acme-directory", "https://"+testkit.FreeAddr(t))...)
	if lacks(report, "certificate for lacking.", "certificate for forced.", "a wildcard needs") != nil || strings.Count(report, "has yet to") != 2 {
		t.Errorf("with --acme:\n%s", report)
	}
	if report, _ = check(t, words...); strings.Count(report, "runs without --acme") != 1 || strings.Contains(report, "has yet to") {
		t.Errorf("without --acme:\n%s", report)
	}
}

func TestExternalAccountBinding(t *testing.T) {
	inNamespace(t, func() {
		p := startPebble(t, 90*day, true)
		r := start(t, standalone(t, p, shop))
		r.AwaitOutput("externalAccountRequired")
		stop(r)
		r = start(t, standalone(t, p, shop), "--acme-eab-id", "customer", "--acme-eab-key", bindingKey, "--acme-email", "ops@example.com")
		awaitCertificate(t, secure, shop, p.roots, nil)
		if p.want(t, 1, 1); strings.Contains(r.Output(), bindingKey) {
			t.Error("the key is in the log")
		}
	})
}
