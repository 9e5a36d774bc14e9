package certs_test

import (
	"crypto/rsa"
	"crypto/x509"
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
	if c.Subject.CommonName != "openshift-router" || !slices.Equal(chain.Names, []string{"localhost"}) || c.PublicKey.(*rsa.PublicKey).N.BitLen() != 2048 {
		t.Errorf("got %v for %q", c.Subject, chain.Names)
	}
	pool := x509.NewCertPool()
	pool.AddCert(c)
	if _, err := c.Verify(x509.VerifyOptions{Roots: pool, DNSName: "localhost"}); err != nil {
		t.Errorf("a client that trusts it: %v", err)
	}
}
