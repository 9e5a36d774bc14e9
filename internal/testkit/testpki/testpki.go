// Package testpki makes certificate authorities, certificates and revocation
// lists for tests.
//
//	ca := testpki.NewCA("root")
//	leaf := ca.Issue("shop.test", "127.0.0.1")
//	server := &tls.Config{Certificates: []tls.Certificate{leaf.TLS()}}
//	client := &tls.Config{RootCAs: ca.Pool()}
//
// Its functions panic on an error, which only a faulty test can cause.
package testpki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"time"
)

// Cert is a certificate with its key. It may be a CA.
type Cert struct {
	X509 *x509.Certificate
	Key  crypto.Signer
	// CertPEM holds this certificate alone, and KeyPEM its key as PKCS #8.
	CertPEM, KeyPEM string

	issuer *Cert // nil if self-signed
}

// Spec describes a certificate. The zero value is a leaf with an ECDSA P-256
// key, good for servers and clients, and valid from an hour ago for 90 days.
type Spec struct {
	// CommonName defaults to the first of Hosts.
	CommonName string
	// Hosts are DNS names and IP addresses.
	Hosts []string
	CA    bool
	RSA   bool
	// Key, if set, is used instead of a new one.
	Key crypto.Signer
	// Edit may change anything else, just before signing.
	Edit func(*x509.Certificate)
}

// NewCA returns a root authority.
func NewCA(name string) *Cert { return SelfSigned(Spec{CommonName: name, CA: true}) }

// SelfSigned returns a certificate that is its own issuer.
func SelfSigned(spec Spec) *Cert { return sign(spec, nil) }

// Issue returns a leaf for the given DNS names and IP addresses.
func (c *Cert) Issue(hosts ...string) *Cert { return sign(Spec{Hosts: hosts}, c) }

// Sign returns the certificate that spec describes, issued by c.
func (c *Cert) Sign(spec Spec) *Cert { return sign(spec, c) }

func sign(spec Spec, issuer *Cert) *Cert {
	c := &Cert{X509: spec.template(), Key: spec.key(), issuer: issuer}
	if issuer == nil {
		issuer = c
	}
	der := must(x509.CreateCertificate(rand.Reader, c.X509, issuer.X509, c.Key.Public(), issuer.Key))
	c.X509 = must(x509.ParseCertificate(der))
	c.CertPEM = encode("CERTIFICATE", der)
	c.KeyPEM = encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(c.Key)))
	return c
}

func (s Spec) key() crypto.Signer {
	switch {
	case s.Key != nil:
		return s.Key
	case s.RSA:
		return must(rsa.GenerateKey(rand.Reader, 2048))
	}
	return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func (s Spec) template() *x509.Certificate {
	if s.CommonName == "" && len(s.Hosts) > 0 {
		s.CommonName = s.Hosts[0]
	}
	t := &x509.Certificate{
		Subject:               pkix.Name{CommonName: s.CommonName},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(0, 0, 90),
		BasicConstraintsValid: true,
		IsCA:                  s.CA,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	if !s.CA {
		t.KeyUsage = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
		t.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	for _, host := range s.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			t.IPAddresses = append(t.IPAddresses, ip)
		} else {
			t.DNSNames = append(t.DNSNames, host)
		}
	}
	if s.Edit != nil {
		s.Edit(t)
	}
	return t
}

// TLS returns the certificate, its intermediates and its key, ready to be served.
func (c *Cert) TLS() tls.Certificate {
	chain := [][]byte{c.X509.Raw}
	for ca := c.issuer; ca != nil && ca.issuer != nil; ca = ca.issuer {
		chain = append(chain, ca.X509.Raw)
	}
	return tls.Certificate{Certificate: chain, PrivateKey: c.Key, Leaf: c.X509}
}

// PEM returns the certificate followed by its key.
func (c *Cert) PEM() string { return c.CertPEM + c.KeyPEM }

// Pool returns a pool that trusts c alone.
func (c *Cert) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(c.X509)
	return pool
}

// CRL returns, as DER, a revocation list of c's that expires at nextUpdate.
func (c *Cert) CRL(nextUpdate time.Time, revoked ...*Cert) []byte {
	issued := time.Now().Add(-time.Minute)
	if nextUpdate.Before(issued) {
		issued = nextUpdate.Add(-time.Hour)
	}
	list := &x509.RevocationList{Number: big.NewInt(time.Now().UnixNano()), ThisUpdate: issued, NextUpdate: nextUpdate}
	for _, r := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: r.X509.SerialNumber, RevocationTime: issued})
	}
	return must(x509.CreateRevocationList(rand.Reader, list, c.X509, c.Key))
}

// CRLPEM returns, as PEM, a revocation list of c's that is good for a day.
func (c *Cert) CRLPEM(revoked ...*Cert) string {
	return encode("X509 CRL", c.CRL(time.Now().Add(24*time.Hour), revoked...))
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
