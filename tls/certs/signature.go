package certs

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
)

// Algorithms of signatures, from RFC 3279 and RFC 4055.
const (
	md2WithRSA = "1.2.840.113549.1.1.2"
	rsaPSS     = "1.2.840.113549.1.1.10"
)

var pssHashes = map[string]crypto.Hash{
	"2.16.840.1.101.3.4.2.1": crypto.SHA256, "2.16.840.1.101.3.4.2.2": crypto.SHA384,
	"2.16.840.1.101.3.4.2.3": crypto.SHA512,
}

// signatureAlgorithm reads the algorithm itself, for those that crypto/x509 does not know.
func signatureAlgorithm(c *x509.Certificate) pkix.AlgorithmIdentifier {
	var signed struct {
		Body      asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
	}
	unmarshal(c.Raw, &signed) // If it fails, there is no algorithm.
	return signed.Algorithm
}

// signedBy reports whether issuer's key signed c, over a hash that is not broken.
func signedBy(c, issuer *x509.Certificate) bool {
	if c.SignatureAlgorithm != x509.UnknownSignatureAlgorithm {
		// Unlike CheckSignature, this refuses SHA-1. A bare key has no constraints to fail.
		return c.CheckSignatureFrom(&x509.Certificate{PublicKeyAlgorithm: issuer.PublicKeyAlgorithm, PublicKey: issuer.PublicKey}) == nil
	}
	algorithm := signatureAlgorithm(c)
	var parameters struct {
		Hash pkix.AlgorithmIdentifier `asn1:"explicit,tag:0"`
	}
	if algorithm.Algorithm.String() != rsaPSS || !unmarshal(algorithm.Parameters.FullBytes, &parameters) {
		return false
	}
	hash, known := pssHashes[parameters.Hash.Algorithm.String()]
	key, isRSA := issuer.PublicKey.(*rsa.PublicKey)
	if !known || !isRSA {
		return false
	}
	digest := hash.New()
	digest.Write(c.RawTBSCertificate)
	// The signature tells the salt's length, and fails if its mask has another hash.
	return rsa.VerifyPSS(key, hash, digest.Sum(nil), c.Signature, &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthAuto}) == nil
}
