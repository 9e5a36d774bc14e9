package clientauth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	root    = testpki.NewCA("root")
	alice   = root.Issue("alice")
	bob     = root.Issue("bob")
	foreign = testpki.NewCA("foreign")
	mallory = foreign.Issue("mallory")
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// server is a Verifier on a TLS configuration, with its files and its log.
type server struct {
	*Verifier
	t    *testing.T
	tls  *tls.Config
	logs *observer.ObservedLogs
}

// serve has no CRL file if crl is empty.
func serve(t *testing.T, config Config, ca, crl string) *server {
	t.Helper()
	config.CAFile = testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), ca)
	if crl != "" {
		config.CRLFile = testkit.WriteFile(t, filepath.Join(t.TempDir(), "crl.pem"), crl)
	}
	core, logs := observer.New(zap.InfoLevel)
	config.Log = zap.New(core)
	s := &server{must(New(config)), t, &tls.Config{Certificates: []tls.Certificate{root.Issue("a.test").TLS()}}, logs}
	s.Apply(s.tls)
	return s
}

var required = Config{Mode: "required"}

// replace writes a file and reloads.
func (s *server) replace(path, text string) error {
	testkit.WriteFile(s.t, path, text)
	return s.Reload()
}

// client always presents its certificate, whatever CAs the server names.
func client(cert *testpki.Cert) *tls.Config {
	config := &tls.Config{ServerName: "a.test", InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if cert != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(cert.TLS()), nil }
	}
	return config
}

// handshake returns the server's view of a connection over a real socket.
func (s *server) handshake(config *tls.Config) (tls.ConnectionState, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		if conn, err := tls.Dial("tcp", listener.Addr().String(), config); err == nil {
			_, _ = io.Copy(io.Discard, conn) // Reading takes in the session ticket.
			conn.Close()
		}
	})
	conn := tls.Server(must(listener.Accept()), s.tls)
	defer conn.Close()
	err := conn.Handshake()
	return conn.ConnectionState(), err
}

func (s *server) accepts(config *tls.Config) tls.ConnectionState {
	s.t.Helper()
	state, err := s.handshake(config)
	if err != nil {
		s.t.Fatalf("refused: %v", err)
	}
	return state
}

func (s *server) refuses(config *tls.Config, why string) {
	s.t.Helper()
	if _, err := s.handshake(config); err == nil || !strings.Contains(err.Error(), why) {
		s.t.Fatalf("got %v, want a refusal with %q", err, why)
	}
}

const (
	unknownCA = "unknown authority"
	revoked   = "is revoked"
	noList    = "no current revocation list"
)

func TestModes(t *testing.T) {
	s := serve(t, required, root.CertPEM, "")
	s.accepts(client(alice))
	s.refuses(client(nil), "didn't provide a certificate")
	s.refuses(client(mallory), unknownCA)
	s.refuses(client(root.Sign(testpki.Spec{Edit: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }})), "expired")
	s.refuses(client(root.Sign(testpki.Spec{Edit: func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }})), "key usage")

	s = serve(t, Config{Mode: "optional"}, root.CertPEM, root.CRLPEM(bob))
	s.accepts(client(alice))
	s.accepts(client(nil))
	s.refuses(client(mallory), unknownCA)
	s.refuses(client(bob), revoked)

	s = serve(t, Config{Mode: "none"}, root.CertPEM, "")
	if id := s.Identify(s.accepts(client(mallory))); id.DER != nil || !id.Allowed || len(id.Headers) == 0 {
		t.Errorf("with none: got %+v", id)
	}
}

func TestOff(t *testing.T) {
	v, config := must(New(Config{Filter: "CN=x"})), new(tls.Config)
	v.Apply(config)
	v.Run(t.Context())
	if id := v.Identify(tls.ConnectionState{}); !id.Allowed || id.Headers != nil || config.ClientAuth != tls.NoClientCert || v.Reload() != nil || v.Files() != nil {
		t.Errorf("got %+v, %v", id, config.ClientAuth)
	}
}

func TestSystemBundleDoesNotTrustPrivateCA(t *testing.T) {
	s := &server{Verifier: must(New(required)), t: t, tls: &tls.Config{Certificates: []tls.Certificate{alice.TLS()}}}
	s.Apply(s.tls)
	s.refuses(client(alice), "failed to verify certificate")
}

func TestNewRefuses(t *testing.T) {
	file := func(text string) string { return testkit.WriteFile(t, filepath.Join(t.TempDir(), "f.pem"), text) }
	for want, config := range map[string]Config{
		`"Required"; expected required`:            {Mode: "Required"},
		"client CA bundle: open":                   {Mode: "required", CAFile: filepath.Join(t.TempDir(), "absent")},
		"f.pem: holds no PEM certificate":          {Mode: "required", CAFile: file("")},
		"the block on line 1 is unreadable":        {Mode: "required", CAFile: file(foreign.CertPEM[:200] + "\n" + root.CertPEM)},
		"is unreadable: is it indented, cut short": {Mode: "required", CAFile: file(root.CertPEM + foreign.CertPEM[:200])},
		"of the type TRUSTED CERTIFICATE":          {Mode: "required", CAFile: file(root.CertPEM + strings.ReplaceAll(foreign.CertPEM, "CERTIFICATE", "TRUSTED CERTIFICATE"))},
		"not a CRL":                                {Mode: "required", CRLFile: file(root.CertPEM)},
		"is unreadable":                            {Mode: "required", CRLFile: file(root.CRLPEM() + root.CRLPEM(bob)[:99])},
	} {
		if v, err := New(config); v != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestResumptionEscapesNothing(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			s := serve(t, required, root.CertPEM, root.CRLPEM())
			s.tls.MaxVersion = version
			resumed := func(cert *testpki.Cert) *tls.Config {
				c := client(cert)
				s.accepts(c)
				if state := s.accepts(c); !state.DidResume || !slices.Equal(s.Identify(state).DER, cert.X509.Raw) {
					t.Fatalf("resumed: %v; as %v", state.DidResume, s.Identify(state).Headers)
				}
				return c
			}
			a, b := resumed(alice), resumed(bob)

			must(0, s.replace(s.config.CRLFile, root.CRLPEM(bob)))
			s.refuses(b, revoked)
			if !s.accepts(a).DidResume {
				t.Error("another's revocation ended a session")
			}

			s.now = func() time.Time { return time.Now().Add(25 * time.Hour) }
			s.refuses(a, noList)
			s.now = time.Now

			a = resumed(alice)
			must(0, s.replace(s.config.CAFile, foreign.CertPEM))
			s.refuses(a, unknownCA)
		})
	}
}

// Go's own client, like a browser, presents only a certificate of a CA that the server names.
func TestClientsAreToldOfNewCA(t *testing.T) {
	s, c := serve(t, required, root.CertPEM, ""), client(nil)
	c.Certificates = []tls.Certificate{mallory.TLS()}
	s.refuses(c, "didn't provide a certificate")
	must(0, s.replace(s.config.CAFile, "\ufeff"+strings.ReplaceAll(foreign.CertPEM+root.CertPEM, "\n", "\r\n")))
	s.accepts(c)
}

func TestBrokenFileKeepsItsLastGoodContents(t *testing.T) {
	s := serve(t, required, root.CertPEM, root.CRLPEM(bob))
	if want := []string{s.config.CAFile, s.config.CRLFile}; !slices.Equal(s.Files(), want) {
		t.Errorf("watching %q, want %q", s.Files(), want)
	}
	if s.replace(s.config.CAFile, "") == nil {
		t.Error("an empty bundle was accepted")
	}
	s.accepts(client(alice))

	_ = s.replace(s.config.CRLFile, root.CRLPEM(alice)) // The bundle is still broken.
	s.refuses(client(alice), revoked)

	if err := s.replace(s.config.CRLFile, ""); err == nil || !strings.Contains(err.Error(), "crl.pem") {
		t.Errorf("an empty CRL file: %v", err)
	}
	s.refuses(client(alice), revoked)
	s.accepts(client(bob))
}

func TestApplyKeepsCallersHooks(t *testing.T) {
	s := serve(t, required, root.CertPEM, root.CRLPEM(bob))
	inner := &tls.Config{Certificates: s.tls.Certificates, VerifyConnection: func(state tls.ConnectionState) error {
		if state.Version < tls.VersionTLS13 {
			return errors.New("too old")
		}
		return nil
	}}
	s.tls = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName != "a.test" {
			return nil, errors.New("unknown name")
		}
		return inner, nil
	}}
	s.Apply(s.tls)

	s.accepts(client(alice))
	s.refuses(client(nil), "didn't provide a certificate")
	s.refuses(client(bob), revoked)
	c := client(alice)
	c.MaxVersion = tls.VersionTLS12
	s.refuses(c, "too old")
	c.ServerName = "b.test"
	s.refuses(c, "unknown name")
}

// A Config that another's GetConfigForClient returns never has its own called.
func TestNestedConfigStillFailsClosed(t *testing.T) {
	s := serve(t, required, root.CertPEM, "")
	inner := s.tls
	s.tls = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return inner, nil }}
	s.accepts(client(alice))
	must(0, s.replace(s.config.CAFile, foreign.CertPEM))
	s.refuses(client(alice), "no longer trusted")
}
