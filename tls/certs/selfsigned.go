package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"sync"
	"time"
)

// selfSigned makes an ECDSA certificate with the stock router's names. Its RSA
// twin, whose key takes a thousand times as long to make, waits for a client that needs it.
func selfSigned(domain string) (*Chain, error) {
	name := "localhost"
	if domain != "" {
		name = "*." + domain
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a key for the self-signed certificate: %w", err)
	}
	chain, err := signOwn(name, key, x509.KeyUsageDigitalSignature)
	if err != nil {
		return nil, err
	}
	chain.withRSA = sync.OnceValues(func() (*Chain, error) {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			return nil, err
		}
		return signOwn(name, key, x509.KeyUsageDigitalSignature|x509.KeyUsageKeyEncipherment)
	})
	return chain, nil
}

func signOwn(name string, key crypto.Signer, usage x509.KeyUsage) (*Chain, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "openshift-router"},
		DNSNames:              []string{name},
		NotBefore:             now.Add(-time.Hour), // for clients whose clock is behind
		NotAfter:              now.AddDate(2, 0, 0),
		KeyUsage:              usage,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	var leaf *x509.Certificate
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err == nil {
		leaf, err = x509.ParseCertificate(der)
	}
	if err != nil {
		return nil, fmt.Errorf("making a self-signed certificate for %q: %w", name, err)
	}
	return newChain([]*x509.Certificate{leaf}, nil, key), nil
}
