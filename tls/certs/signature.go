package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
)

// Algorithms of signatures, from RFC 3279, RFC 4055 and RFC 5758.
const (
	md2WithRSA      = "1.2.840.113549.1.1.2"
	rsaPSS          = "1.2.840.113549.1.1.10"
	sha224WithRSA   = "1.2.840.113549.1.1.14"
	sha224WithECDSA = "1.2.840.10045.4.3.1"
)

var pssHashes = map[string]crypto.Hash{
	"2.16.840.1.101.3.4.2.1": crypto.SHA256, "2.16.840.1.101.3.4.2.2": crypto.SHA384,
	"2.16.840.1.101.3.4.2.3": crypto.SHA512, "2.16.840.1.101.3.4.2.4": crypto.SHA224,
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
	sum := func(hash crypto.Hash) []byte {
		h := hash.New()
		h.Write(c.RawTBSCertificate)
		return h.Sum(nil)
	}
	rsaKey, isRSA := issuer.PublicKey.(*rsa.PublicKey)
	ecdsaKey, isECDSA := issuer.PublicKey.(*ecdsa.PublicKey)
	switch algorithm := signatureAlgorithm(c); algorithm.Algorithm.String() {
	case sha224WithRSA:
		return isRSA && rsa.VerifyPKCS1v15(rsaKey, crypto.SHA224, sum(crypto.SHA224), c.Signature) == nil
	case sha224WithECDSA:
		return isECDSA && ecdsa.VerifyASN1(ecdsaKey, sum(crypto.SHA224), c.Signature)
	case rsaPSS:
		// The signature tells the salt's length, and fails if its mask has another hash.
		var parameters struct {
			Hash pkix.AlgorithmIdentifier `asn1:"explicit,tag:0"`
		}
		unmarshal(algorithm.Parameters.FullBytes, &parameters) // If it fails, there is no hash.
		hash, known := pssHashes[parameters.Hash.Algorithm.String()]
		return known && isRSA && rsa.VerifyPSS(rsaKey, hash, sum(hash), c.Signature, &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthAuto}) == nil
	}
	return false
}
