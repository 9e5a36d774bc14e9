package certs_test

import (
	"crypto/x509"
	"slices"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// FuzzVerify changes a certificate whose issuer is spelled differently, which only
// the second attempt accepts. No change to what was signed may pass.
func FuzzVerify(f *testing.F) {
	ca := testpki.NewCA("Acme CA")
	sound := testpki.SelfSigned(testpki.Spec{CommonName: "ACME  ca", CA: true, Key: ca.Key}).Issue("shop.test").X509
	authority := must(certs.ParseAuthority("ca", ca.CertPEM))
	if err := authority.Verify([]*x509.Certificate{sound}); err != nil {
		f.Fatal(err)
	}
	f.Add(0, []byte{})
	f.Add(60, []byte("x"))
	f.Fuzz(func(t *testing.T, at int, patch []byte) {
		der := slices.Clone(sound.Raw)
		copy(der[uint(at)%uint(len(der)):], patch)
		c, err := x509.ParseCertificate(der)
		if err == nil && authority.Verify([]*x509.Certificate{c, c}) == nil && !slices.Equal(c.RawTBSCertificate, sound.RawTBSCertificate) {
			t.Errorf("accepted %x", der)
		}
	})
}
