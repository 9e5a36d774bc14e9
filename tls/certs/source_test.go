package certs_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// folder holds tls.crt, and tls.key if given.
func folder(t *testing.T, texts ...string) string {
	dir := t.TempDir()
	for i, text := range texts {
		testkit.WriteFile(t, filepath.Join(dir, []string{"tls.crt", "tls.key"}[i]), text)
	}
	return dir
}

func TestSource(t *testing.T) {
	file := func(text string) string { return filepath.Join(folder(t, text), "tls.crt") }
	for title, c := range map[string]struct {
		source certs.Source
		files  int
	}{
		"text beats the rest":    {certs.Source{Text: leaf.PEM(), Path: file(other.PEM()), Dir: "absent"}, 0},
		"a file beats a folder":  {certs.Source{Path: file(leaf.PEM() + block("DH PARAMETERS", nil)), Dir: "absent"}, 1},
		"a folder":               {certs.Source{Dir: folder(t, strings.TrimSpace(leaf.CertPEM), leaf.KeyPEM)}, 2},
		"the key inside tls.crt": {certs.Source{Dir: folder(t, leaf.PEM())}, 2},
	} {
		if chain, err := c.source.Load(); err != nil || chain.Names[0] != "shop.test" || len(c.source.Files()) != c.files {
			t.Errorf("%s: got %v, watching %q", title, err, c.source.Files())
		}
	}
	for want, source := range map[string]certs.Source{
		"the default certificate: no private key": {Text: leaf.CertPEM},
		"tls.crt: no private key":                 {Path: file(leaf.CertPEM)},
		"tls.crt: the file is empty":              {Path: file("")},
		"tls.crt: holds no PEM certificate":       {Path: file(string(leaf.X509.Raw))},
		"tls.crt: no such file":                   {Dir: folder(t)},
		"tls.key: no such file":                   {Dir: folder(t, leaf.CertPEM)},
		"tls.key: the private key does not match": {Dir: folder(t, leaf.CertPEM, other.KeyPEM)},
	} {
		if chain, err := source.Load(); chain != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSelfSigned(t *testing.T) {
	chain := must(certs.Source{}.Load())
	c := must(x509.ParseCertificate(chain.TLS.Certificate[0]))
	if c.Subject.CommonName != "openshift-router" || !slices.Equal(chain.Names, []string{"localhost"}) || c.PublicKey.(*ecdsa.PublicKey).Curve != elliptic.P256() {
		t.Errorf("got %v for %q", c.Subject, chain.Names)
	}
	pool := x509.NewCertPool()
	pool.AddCert(c)
	if _, err := c.Verify(x509.VerifyOptions{Roots: pool, DNSName: "localhost"}); err != nil {
		t.Errorf("a client that trusts it: %v", err)
	}
}

func TestSelfSignedFallsBackToRSA(t *testing.T) {
	chain := must(certs.Source{}.Load())
	onlyRSA := []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_128_CBC_SHA}
	for title, c := range map[string]struct {
		client, server []uint16
		want           x509.PublicKeyAlgorithm
	}{
		"any cipher":            {nil, nil, x509.ECDSA},
		"a client of RSA only":  {onlyRSA, nil, x509.RSA},
		"a profile of RSA only": {nil, onlyRSA, x509.RSA},
		"RSA key exchange":      {onlyRSA[1:], onlyRSA, x509.RSA},
	} {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_ = tls.Server(far, &tls.Config{CipherSuites: c.server, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				return chain.For(hello), nil
			}}).Handshake() // The client reports it.
		}()
		client := tls.Client(near, &tls.Config{ServerName: "uncovered.test", InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12, CipherSuites: c.client})
		if err := client.Handshake(); err != nil {
			t.Errorf("%s: %v", title, err)
		} else if got := client.ConnectionState().PeerCertificates[0].PublicKeyAlgorithm; got != c.want {
			t.Errorf("%s: got %v", title, got)
		}
		near.Close()
	}
}

func TestParsePair(t *testing.T) {
	const trustedForServers = "\x30\x0c\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01"
	trusted := block("TRUSTED CERTIFICATE", append(slices.Clone(leaf.X509.Raw), trustedForServers...))
	for title, texts := range map[string][2]string{
		"apart":              {leaf.CertPEM, leaf.KeyPEM},
		"the key first":      {leaf.KeyPEM + leaf.CertPEM, ""},
		"both in both":       {leaf.PEM(), leaf.PEM()},
		"leftovers":          {block("CERTIFICATE REQUEST", nil) + leaf.CertPEM + block("DH PARAMETERS", nil), leaf.KeyPEM},
		"settings of trust":  {trusted, leaf.KeyPEM},
		"OpenSSL's old name": {block("X509 CERTIFICATE", leaf.X509.Raw), leaf.KeyPEM},
	} {
		if chain, err := certs.ParsePair(texts[0], texts[1]); err != nil || !slices.Equal(chain.TLS.Certificate[0], leaf.X509.Raw) {
			t.Errorf("%s: got %v", title, err)
		}
	}
	for want, texts := range map[string][2]string{
		"certificate: it is empty":            {"", leaf.KeyPEM},
		"key: the private key does not match": {leaf.CertPEM, other.KeyPEM},
	} {
		if _, err := certs.ParsePair(texts[0], texts[1]); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := certs.ParseAuthority("ca.crt", trusted); err == nil {
		t.Error("a CA was trusted without regard to its settings")
	}
}
