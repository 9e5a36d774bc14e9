package certs

import (
	"bytes"
	"crypto/x509"
	"errors"
)

// checkPlacement refuses blocks that are in the wrong field.
func (r *reader) checkPlacement(cert, key *field) {
	if cert.publicKeys > 0 {
		r.fail(cert, "must not hold a public key")
	}
	if len(key.certs) > 0 || key.publicKeys > 0 {
		r.fail(key, "must hold nothing but private keys")
	}
}

// checkIssuer verifies the leaf against the CA field alone, if that is set.
func (r *reader) checkIssuer(cert, ca *field) {
	if len(ca.certs) == 0 || ca.faulty {
		return
	}
	pool := x509.NewCertPool()
	for _, c := range ca.certs {
		pool.AddCert(c)
	}
	_, err := cert.certs[0].Verify(x509.VerifyOptions{Roots: pool, Intermediates: pool})
	// The verifier's own messages repeat names from the certificates.
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isUnknown := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case err == nil, isInvalid && invalid.Reason == x509.Expired:
	case isInvalid && invalid.Reason == x509.IncompatibleUsage:
		r.fail(cert, "its extended key usage does not permit server authentication")
	case isUnknown:
		r.fail(cert, "the first certificate is not signed by any CA in %s%s", ca.name, damage(cert, ca))
	default:
		r.fail(cert, "the first certificate breaks a constraint of %s, or has an unknown critical extension", ca.name)
	}
}

// weakHash names the broken hash that a certificate's signature rests on, if
// any. Nothing rests on the signature of a self-signed one.
func weakHash(c *x509.Certificate) string {
	var hash string
	family := x509.RSA
	switch c.SignatureAlgorithm {
	case x509.SHA1WithRSA:
		hash = "SHA-1"
	case x509.ECDSAWithSHA1:
		hash, family = "SHA-1", x509.ECDSA
	case x509.DSAWithSHA1:
		hash, family = "SHA-1", x509.DSA
	case x509.MD5WithRSA:
		hash = "MD5"
	case x509.UnknownSignatureAlgorithm:
		if signatureAlgorithm(c).Algorithm.String() == md2WithRSA {
			hash = "MD2"
		}
	}
	selfSigned := bytes.Equal(c.RawIssuer, c.RawSubject) && c.PublicKeyAlgorithm == family &&
		(len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId))
	if selfSigned {
		return ""
	}
	return hash
}
