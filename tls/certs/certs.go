// Package certs turns PEM text into certificates that are ready to be served.
//
// [Validate] and [ValidateAuthority] apply the extended validation of
// OpenShift's router to the fields of a Route's spec.tls. [Parse] and
// [ParseAuthority] ask only for what serving needs. A [Source] loads a router's
// default certificate. None of them checks which hosts a certificate covers,
// whether it has expired, or the size of its key.
//
// An error is one line that names each faulty field. It never quotes a key or a
// certificate, so it may go into a log or a Route's status.
package certs

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"
)

// Input holds the PEM fields of a Route's spec.tls that make up its chain.
type Input struct {
	// Certificate starts with the leaf. It may also hold the key.
	Certificate string
	Key         string
	// CACertificate is sent after Certificate.
	CACertificate string
}

// Chain is a certificate chain with its key.
type Chain struct {
	// TLS has no Leaf: a server does not need one, and it is several times
	// the size of the certificate.
	TLS *tls.Certificate
	// Names are the leaf's DNS names in lower case, wildcards included, or
	// its common name if it has none.
	Names []string
	// The leaf is valid from NotBefore until NotAfter.
	NotBefore, NotAfter time.Time
	// Digest identifies the certificates of [Input.Certificate], however the
	// text was laid out and whatever else it held.
	Digest [32]byte

	// withRSA is set if the chain is self-signed.
	withRSA func() (*Chain, error)
}

// For returns the certificate to serve to a client. That is [Chain.TLS], except
// that a [Source] signs itself a second, with RSA, for clients that cannot use ECDSA.
func (c *Chain) For(hello *tls.ClientHelloInfo) *tls.Certificate {
	if c.withRSA == nil {
		return c.TLS
	}
	unnamed := *hello // A default certificate is served whatever the name.
	unnamed.ServerName = ""
	if unnamed.SupportsCertificate(c.TLS) != nil {
		if other, err := c.withRSA(); err == nil {
			return other.TLS
		}
	}
	return c.TLS
}

// Authority is a set of CA certificates.
type Authority struct {
	Pool *x509.CertPool
	// Digest is equal for equal sets, whatever their order.
	Digest [32]byte

	// members points to the DER of each CA, so that an Authority stays comparable.
	members *[][]byte
}

// Validate applies extended validation and returns the chain to serve. The
// chain is nil if the input is valid but Certificate is empty.
func Validate(in Input) (*Chain, error) { return in.read(&reader{strict: true}) }

// Parse is [Validate] for a router with extended validation off. It needs only
// a certificate and the matching key, and skips blocks of other types.
func Parse(in Input) (*Chain, error) { return in.read(&reader{}) }

func (in Input) read(r *reader) (*Chain, error) {
	return r.chain(
		r.field("spec.tls.certificate", in.Certificate),
		r.field("spec.tls.key", in.Key),
		r.field("spec.tls.caCertificate", in.CACertificate),
	)
}

// ValidateAuthority applies extended validation to a Route's
// destinationCACertificate. Empty text gives nil.
func ValidateAuthority(text string) (*Authority, error) {
	r := &reader{strict: true}
	return r.authority(r.field("spec.tls.destinationCACertificate", text))
}

// ParseAuthority reads a bundle of CA certificates, which must be [CheckPEM], skipping
// blocks of other types. Errors call it by the given name. Empty text gives nil.
func ParseAuthority(name, text string) (*Authority, error) {
	r := &reader{}
	return r.authority(r.blame(r.field(name, text), CheckPEM(text)))
}

func (r *reader) chain(cert, key, ca *field) (*Chain, error) {
	r.needCertificates(cert)
	r.needCertificates(ca)
	if len(cert.certs) == 0 || cert.faulty {
		return nil, r.err()
	}
	if r.strict {
		r.checkPlacement(cert, key)
		r.checkIssuer(cert, ca)
	}
	signer := r.matchingKey(cert, key)
	if err := r.err(); err != nil {
		return nil, err
	}
	return newChain(cert.certs, ca.certs, signer), nil
}

func newChain(own, issuers []*x509.Certificate, key crypto.Signer) *Chain {
	ders := rawCertificates(slices.Concat(own, issuers))
	return &Chain{
		TLS:       &tls.Certificate{Certificate: ders, PrivateKey: key},
		Names:     names(own[0]),
		NotBefore: own[0].NotBefore, NotAfter: own[0].NotAfter,
		Digest: digest(ders[:len(own)]),
	}
}

// matchingKey returns the first key, which must be the leaf's. A key found
// beside the certificate comes before those of the key field.
func (r *reader) matchingKey(cert, key *field) crypto.Signer {
	holder := key
	if len(cert.keys) > 0 {
		holder = cert
	}
	if len(holder.keys) == 0 {
		if !key.faulty {
			r.fail(key, "no private key was found for the certificate%s", damage(key, cert))
		}
		return nil
	}
	signer := holder.keys[0]
	public, ok := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	if !ok || !public.Equal(cert.certs[0].PublicKey) {
		r.fail(holder, "the private key does not match the first certificate%s", damage(cert, key))
	}
	return signer
}

func (r *reader) authority(f *field) (*Authority, error) {
	r.needCertificates(f)
	if len(f.certs) == 0 || f.faulty {
		return nil, r.err()
	}
	ders := rawCertificates(f.certs)
	slices.SortFunc(ders, bytes.Compare)
	ders = slices.CompactFunc(ders, bytes.Equal)
	pool := x509.NewCertPool()
	for _, der := range ders {
		// Unlike AddCert, this keeps only the DER until a handshake needs more.
		pool.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return &Authority{Pool: pool, Digest: digest(ders), members: &ders}, nil
}

func rawCertificates(certs []*x509.Certificate) [][]byte {
	ders := make([][]byte, len(certs))
	for i, c := range certs {
		ders[i] = c.Raw
	}
	return ders
}

// digest needs no separators, because DER states its own length.
func digest(ders [][]byte) [32]byte { return sha256.Sum256(bytes.Join(ders, nil)) }

func names(leaf *x509.Certificate) []string {
	if len(leaf.DNSNames) == 0 && leaf.Subject.CommonName != "" {
		return []string{strings.ToLower(leaf.Subject.CommonName)}
	}
	lower := make([]string, len(leaf.DNSNames))
	for i, name := range leaf.DNSNames {
		lower[i] = strings.ToLower(name)
	}
	return lower
}
