//go:build e2e

package upgrade

import (
	"crypto/tls"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// anyName offers a session whatever the server name, as a hostile client would.
type anyName struct{ tls.ClientSessionCache }

func (c anyName) Get(string) (*tls.ClientSessionState, bool) { return c.ClientSessionCache.Get("") }

// Put keeps the first session.
func (c anyName) Put(_ string, session *tls.ClientSessionState) {
	if _, has := c.Get(""); !has {
		c.ClientSessionCache.Put("", session)
	}
}

func (s *site) visit(config *tls.Config, host string) *routertest.Response {
	client := s.Client(s.t, config)
	defer client.CloseIdleConnections()
	return routertest.Fetch(s.t, client, "https://"+host+"/")
}

func TestASessionResumesOnARouterWithTheSameFile(t *testing.T) {
	t.Parallel()
	ca, stranger, keys := testpki.NewCA("clients"), testpki.NewCA("other"), testkit.Run(t, "openssl", "rand", "-base64", "48")
	alice := ca.Issue("alice")
	start := func(keys string, trusted *testpki.Cert, revoked ...*testpki.Cert) *site {
		s := newSite(t)
		s.start("--ticket-key-file", testkit.WriteFile(t, s.path("keys"), keys), "--client-auth=required",
			"--client-ca", testkit.WriteFile(t, s.path("ca.pem"), trusted.CertPEM),
			"--client-crl", testkit.WriteFile(t, s.path("crl.pem"), trusted.CRLPEM(revoked...)))
		return s
	}
	first, second := start(keys, ca), start(keys, ca)
	unrelated, distrusting, revoking := start(strings.Repeat("A", 64), ca), start(keys, stranger), start(keys, ca, alice)

	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		config := &tls.Config{
			InsecureSkipVerify: true, MaxVersion: version, ClientSessionCache: anyName{tls.NewLRUClientSessionCache(1)},
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(alice.TLS()), nil },
		}
		first.visit(config, "shop.test").WantPod(first.web)
		if !second.visit(config, "shop.test").WantText("X-Ssl-Client-Cn: alice").TLS.DidResume {
			t.Error("the session does not resume on the second router")
		}
		if second.visit(config, "other.test").WantStatus(503).TLS.DidResume {
			t.Error("it resumes under another server name")
		}
		if unrelated.visit(config, "shop.test").WantPod(unrelated.web).TLS.DidResume {
			t.Error("it resumes on a router with another secret")
		}
		distrusting.visit(config, "shop.test").WantFailure()
		revoking.visit(config, "shop.test").WantFailure()
	}

	// OpenSSL agrees, and the file is followed.
	identity, session := testkit.WriteFile(t, first.path("alice.pem"), alice.PEM()), first.path("session")
	connect := func(s *site, flag string) string {
		cmd := exec.Command(testkit.Tool(t, "openssl"), "s_client", "-ign_eof", "-connect", s.HTTPS, "-servername", "shop.test", "-cert", identity, flag, session)
		cmd.Stdin = strings.NewReader("GET / HTTP/1.0\r\nHost: shop.test\r\n\r\n")
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	connect(first, "-sess_out")
	testkit.WriteFile(t, unrelated.path("keys"), strings.Repeat("A", 64)+"\n"+keys)
	testkit.Eventually(t, func() error {
		if output := connect(unrelated, "-sess_in"); !strings.Contains(output, "Reused, TLSv1.3") {
			return errors.New(output)
		}
		return nil
	})
}

func TestASessionResumesAfterARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config := &tls.Config{InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	l := s.start("--state-dir", s.path("state"))
	s.visit(config, "shop.test").WantPod(s.web)
	l.Await(func() error {
		_, err := os.Stat(s.path("state/ticket-keys.json"))
		return err
	})
	l.Kill()
	s.start("--state-dir", s.path("state"))
	if !s.visit(config, "shop.test").WantPod(s.web).TLS.DidResume {
		t.Error("the session does not resume")
	}
}
