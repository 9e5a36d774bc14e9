//go:build e2e

package tls_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

var (
	clientCA  = testpki.NewCA("clients")
	alice     = clientCA.Issue("alice")
	bob       = clientCA.Issue("bob")
	foreignCA = testpki.NewCA("foreign")
	mallory   = foreignCA.Issue("alice")
)

// as returns the options with which OpenSSL presents a certificate.
func as(t *testing.T, c *testpki.Cert) string { return " -cert " + file(t, "client.pem", c.PEM()) }

func TestRequiredClientCertificate(t *testing.T) {
	s := startSite(t, "ROUTER_MUTUAL_TLS_AUTH=required", "ROUTER_MUTUAL_TLS_AUTH_FILTER=^/CN=(alice|bob)$",
		"ROUTER_MUTUAL_TLS_AUTH_CA="+file(t, "ca.pem", clientCA.CertPEM),
		"ROUTER_MUTUAL_TLS_AUTH_CRL="+file(t, "crl.pem", clientCA.CRLPEM(bob)))
	for version, missing := range map[string]string{"-tls1_2": handshakeFailure, "-tls1_3": certificateRequired} {
		s.expect(version+as(t, alice), served, "seen x-ssl-client-cn=[alice]", "seen x-ssl-issuer=[/CN=clients]", "Acceptable client certificate CA names")
		s.expect(version+as(t, bob), badCertificate)
		s.expect(version+as(t, mallory), unknownCA)
		s.expect(version+as(t, clientCA.Issue("carol")), "HTTP/1.1 403")
		s.expect(version, missing)
	}
	s.expect("-servername pass.apps.test", served, "pod has TLS: true")
}

func TestOptionalClientCertificate(t *testing.T) {
	s := startSite(t, "ROUTER_MUTUAL_TLS_AUTH=optional", "ROUTER_MUTUAL_TLS_AUTH_CA="+file(t, "ca.pem", clientCA.CertPEM))
	s.expect("", served, "seen x-ssl=[1]", "seen x-ssl-client-cn=[]")
	s.expect(as(t, mallory), unknownCA)
}

func TestSessionEndsWithItsCertificate(t *testing.T) {
	for _, version := range []string{"-tls1_2", "-tls1_3"} {
		t.Run(version, func(t *testing.T) {
			ca, crl := file(t, "ca.pem", clientCA.CertPEM), file(t, "crl.pem", clientCA.CRLPEM()+foreignCA.CRLPEM())
			s := startSite(t, "ROUTER_MUTUAL_TLS_AUTH=required", "ROUTER_MUTUAL_TLS_AUTH_CA="+ca, "ROUTER_MUTUAL_TLS_AUTH_CRL="+crl)
			// The options that it returns present no certificate, only the session.
			session := func(c *testpki.Cert) string {
				path := filepath.Join(t.TempDir(), "session")
				s.expect(version+as(t, c)+" -sess_out "+path, served)
				s.expect(version+" -sess_in "+path, served, "Reused, TLS", "seen x-ssl-client-cn=["+c.X509.Subject.CommonName+"]")
				return version + " -sess_in " + path
			}
			aliceAgain, bobAgain := session(alice), session(bob)

			testkit.WriteFile(t, crl, clientCA.CRLPEM(bob)+foreignCA.CRLPEM())
			s.await(version+as(t, bob), badCertificate)
			s.expect(bobAgain, badCertificate)
			s.expect(aliceAgain, served, "Reused, TLS")

			testkit.WriteFile(t, ca, foreignCA.CertPEM)
			s.await(version+as(t, mallory), served)
			s.expect(aliceAgain, "SSL alert number")
		})
	}
}

func TestListIsDownloadedThroughProxy(t *testing.T) {
	const url = "http://crl.invalid/clients.crl"
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI == url {
			_, _ = w.Write(clientCA.CRL(time.Now().Add(time.Hour), bob)) // The router reports what it missed.
		}
	}))
	t.Cleanup(proxy.Close)
	ca := testpki.SelfSigned(testpki.Spec{CommonName: "clients", CA: true, Key: clientCA.Key,
		Edit: func(c *x509.Certificate) { c.CRLDistributionPoints = []string{url} }})
	s := startSite(t, "ROUTER_MUTUAL_TLS_AUTH=required", "ROUTER_MUTUAL_TLS_AUTH_CA="+file(t, "ca.pem", ca.CertPEM), "HTTP_PROXY="+proxy.URL)
	s.await(as(t, alice), served)
	s.expect(as(t, bob), badCertificate)
}

// The simplest use of "openssl ca" makes certificates and lists of version 1.
func TestFilesMadeByOpenSSL(t *testing.T) {
	dir := t.TempDir()
	openssl := func(command string) string {
		return strings.TrimSpace(testkit.Run(t, "openssl", strings.Fields(strings.ReplaceAll(command, "./", dir+"/"))...))
	}
	testkit.WriteFile(t, dir+"/index", "")
	testkit.WriteFile(t, dir+"/ca.cnf", fmt.Sprintf("[ca]\ndefault_ca=own\n[own]\ndatabase=%s/index\ndefault_md=sha256\ndefault_crl_days=1\n", dir))
	const newKey = "req -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
	openssl(newKey + "-x509 -subj /CN=clients -keyout ./ca.key -out ./ca.pem")
	for _, name := range []string{"good", "revoked"} {
		openssl(newKey + "-subj /DC=test/C=DE/ST=Berlin/L=Mitte/O=Acme/OU=Ops/UID=7/GN=A/SN=B/serialNumber=9/emailAddress=a@acme.test/CN=" +
			name + " -keyout ./" + name + ".key -out ./request")
		openssl("x509 -req -in ./request -CA ./ca.pem -CAkey ./ca.key -CAcreateserial -out ./" + name + ".pem")
	}
	const ca = "ca -config ./ca.cnf -cert ./ca.pem -keyfile ./ca.key "
	openssl(ca + "-revoke ./revoked.pem")
	openssl(ca + "-gencrl -out ./crl.pem")
	printed := func(option string) string {
		_, value, _ := strings.Cut(openssl("x509 -in ./good.pem -noout "+option), "=")
		return strings.ReplaceAll(value, ":", "")
	}

	s := startSite(t, "ROUTER_MUTUAL_TLS_AUTH=required", "ROUTER_MUTUAL_TLS_AUTH_CA="+dir+"/ca.pem", "ROUTER_MUTUAL_TLS_AUTH_CRL="+dir+"/crl.pem")
	s.expect(fmt.Sprintf("-cert %[1]s/good.pem -key %[1]s/good.key", dir), served,
		"seen x-ssl-client-dn=["+printed("-subject -nameopt compat")+"]",
		"seen x-ssl-client-serial=["+printed("-serial")+"]",
		"seen x-ssl-client-sha1=["+printed("-fingerprint -sha1")+"]")
	s.expect(fmt.Sprintf("-cert %[1]s/revoked.pem -key %[1]s/revoked.key", dir), badCertificate)
}
