//go:build e2e

// Package acme has routers get certificates from pebble, which validates for real.
// Each test has a network namespace, so none can reach a public CA.
package acme

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const (
	// Pebble validates on these ports.
	httpPort, httpsPort = "5002", "5001"
	pebbleVariable      = "TEST_PEBBLE_BINARY"
	bindingKey          = "bm90IGEgc2VjcmV0LCBidXQgbG9uZyBlbm91Z2ggZm9yIEhTMjU2"
	day                 = 24 * time.Hour
)

// TestMain builds pebble while there is still a network.
func TestMain(m *testing.M) {
	if os.Getenv(pebbleVariable) == "" {
		build := exec.Command("go", "tool", "-n", "pebble")
		build.Stderr = os.Stderr
		path, err := build.Output()
		if err != nil {
			log.Fatal("building pebble: ", err)
		}
		_ = os.Setenv(pebbleVariable, strings.TrimSpace(string(path))) // the name is valid
	}
	// These tests mostly wait, so their number need not follow the cores.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// pebble is the CA, behind a front at which a test can step in.
type pebble struct {
	*testkit.Process
	t *testing.T
	// flags lead a router to the directory, whose HTTPS chains to caFile.
	flags             []string
	directory, caFile string
	roots             *x509.CertPool
	management        string
	client            *http.Client
	// intercept, if set, takes each request in place of pebble.
	intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request, pebble http.Handler)]
}

// addressOf is the DNS: a host whose name starts with gateway has an address of its own, and one with dark has nobody there.
func addressOf(host string) string {
	switch {
	case strings.HasPrefix(host, "gateway"):
		return "127.0.9.1"
	case strings.HasPrefix(host, "dark"):
		return "127.0.8.1"
	}
	return "127.0.0.1"
}

func startDNS(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go dns.ActivateAndServe(listener, nil, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // It ends with the listener.
		reply, q := new(dns.Msg).SetReply(query), query.Question[0]
		if q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(addressOf(q.Name))}}
		}
		_ = w.WriteMsg(reply) // Pebble reports a missing answer.
	}))
	return listener.Addr().String()
}

// startPebble returns one that validates every order. Unless env says otherwise, it refuses some good nonces.
func startPebble(t *testing.T, lifetime time.Duration, needsBinding bool, env ...string) *pebble {
	dir, own, address := t.TempDir(), testpki.NewCA("pebble's HTTPS"), testkit.FreeAddr(t)
	identity := own.Issue("127.0.0.1")
	p := &pebble{t: t, management: testkit.FreeAddr(t), roots: x509.NewCertPool()}
	p.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.Pool()}}}
	cmd := exec.Command(os.Getenv(pebbleVariable), "-strict", "-dnsserver", startDNS(t), "-config", testkit.WriteFile(t, filepath.Join(dir, "config.json"), fmt.Sprintf(
		`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %[3]q, "privateKey": %[3]q, "httpPort": %s, "tlsPort": %s, "keyAlgorithm": "ecdsa",
		"profiles": {"default": {"validityPeriod": %d}}, "externalAccountBindingRequired": %t, "externalAccountMACKeys": {"customer": %q}}}`,
		address, p.management, testkit.WriteFile(t, filepath.Join(dir, "identity.pem"), identity.PEM()), httpPort, httpsPort, int(lifetime.Seconds()), needsBinding, bindingKey)))
	cmd.Env = append([]string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", "PEBBLE_WFE_NONCEREJECT=5"}, env...)
	p.Process = testkit.Start(t, cmd)
	p.Await(func() error {
		_, err := testkit.Get(p.client, "https://"+address+"/dir", nil)
		if err == nil {
			var root string
			root, err = testkit.Get(p.client, "https://"+p.management+"/roots/0", nil)
			p.roots.AppendCertsFromPEM([]byte(root))
		}
		return err
	})

	relay := &httputil.ReverseProxy{Transport: p.client.Transport, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "https", address
	}}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := p.intercept.Load(); intercept != nil {
			(*intercept)(w, r, relay)
		} else {
			relay.ServeHTTP(w, r)
		}
	}))
	front.TLS = &tls.Config{Certificates: []tls.Certificate{identity.TLS()}}
	front.StartTLS()
	t.Cleanup(front.Close)
	p.directory, p.caFile = front.URL+"/dir", testkit.WriteFile(t, filepath.Join(dir, "ca.pem"), own.CertPEM)
	p.flags = []string{"--acme", "--acme-directory", p.directory, "--acme-ca", p.caFile}
	return p
}

// want checks how many orders pebble has taken, and how many certificates it has signed.
func (p *pebble) want(t *testing.T, orders, certificates int) {
	t.Helper()
	if o, c := p.count("Added order"), p.count("Issued certificate"); o != orders || c != certificates {
		t.Errorf("pebble has had %d orders and signed %d certificates, want %d and %d", o, c, orders, certificates)
	}
}

func (p *pebble) count(line string) int { return strings.Count(p.Output(), line) }

// adviseRenewal has pebble say that a certificate is overdue.
func (p *pebble) adviseRenewal(leaf *x509.Certificate) {
	at := func(ago time.Duration) string { return time.Now().Add(-ago).Format(time.RFC3339) }
	body, err := json.Marshal(map[string]string{
		"Certificate": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw})),
		"ARIResponse": fmt.Sprintf(`{"suggestedWindow": {"start": %q, "end": %q}}`, at(2*time.Hour), at(time.Hour)),
	})
	testkit.Must(p.t, err)
	response, err := p.client.Post("https://"+p.management+"/set-renewal-info/", "application/json", bytes.NewReader(body))
	testkit.Must(p.t, err)
	if response.Body.Close(); response.StatusCode != 200 {
		p.t.Fatal("pebble takes no advice: ", response.Status)
	}
}

// presented returns the certificate that an address has for a host, if that verifies.
func presented(address, host string, roots *x509.CertPool) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: testkit.Patience}, "tcp", address, &tls.Config{ServerName: host, RootCAs: roots})
	if err != nil {
		return nil, fmt.Errorf("%s at %s: %w", host, address, err)
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// awaitCertificate waits for one that verifies, and is not old.
func awaitCertificate(t *testing.T, address, host string, roots *x509.CertPool, old *x509.Certificate) (leaf *x509.Certificate) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		if leaf, err = presented(address, host, roots); err == nil && leaf.Equal(old) {
			err = fmt.Errorf("%s still has its old certificate", host)
		}
		return err
	})
	return leaf
}

func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

// awaitPage waits until a path of the stats port has all the parts.
func awaitPage(r *testkit.Router, path string, parts ...string) {
	r.Await(func() error {
		text, err := testkit.Get(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "http://admin:secret@"+r.Admin+path, nil)
		if err != nil {
			return err
		}
		return lacks(text, parts...)
	})
}

// check runs that command, and returns what it printed with its exit code.
func check(t *testing.T, words ...string) (string, int) {
	env, args := testkit.SplitEnv(words)
	cmd := testkit.Command(t, append([]string{"check"}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	p := testkit.Start(t, cmd)
	code := p.Wait()
	return p.Output(), code
}
