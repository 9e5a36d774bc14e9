package certs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Source says where a router's default certificate comes from. The first of
// Text, Path and Dir that is set wins. With none, it is self-signed.
type Source struct {
	// Text is PEM that holds the chain and its key.
	Text string
	// Path is a file with such text.
	Path string
	// Dir holds tls.crt, and tls.key unless the key is in tls.crt.
	Dir string
	// Domain makes the self-signed certificate cover *.Domain, not localhost.
	Domain string
}

// Files returns the files whose change calls for another [Source.Load].
func (s Source) Files() []string {
	switch {
	case s.Text != "":
		return nil
	case s.Path != "":
		return []string{s.Path}
	case s.Dir != "":
		return []string{filepath.Join(s.Dir, "tls.crt"), filepath.Join(s.Dir, "tls.key")}
	}
	return nil
}

// Load reads the certificate as [LoadFiles] would, or makes a new self-signed one.
func (s Source) Load() (*Chain, error) {
	switch files := s.Files(); {
	case s.Text != "":
		r := &reader{}
		f := r.whole("the default certificate", s.Text)
		return r.chain(f, f, &field{empty: true})
	case len(files) > 0:
		return LoadFiles(files[0], files[len(files)-1])
	}
	return selfSigned(s.Domain)
}

// LoadFiles reads a chain and its key as [Parse] would, and requires them to be
// [CheckPEM]. The key file is opened only if the certificate file holds no key.
func LoadFiles(certFile, keyFile string) (*Chain, error) {
	r := &reader{}
	cert, err := r.file(certFile)
	if err != nil {
		return nil, err
	}
	key := cert
	if len(cert.keys) == 0 && len(cert.certs) > 0 && keyFile != certFile {
		if key, err = r.file(keyFile); err != nil {
			return nil, err
		}
	}
	return r.chain(cert, key, &field{empty: true})
}

func (r *reader) file(path string) (*field, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	return r.whole(path, string(text)), nil
}

// selfSigned makes a certificate with the stock router's key type and names.
func selfSigned(domain string) (*Chain, error) {
	name := "localhost"
	if domain != "" {
		name = "*." + domain
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("making a key for the self-signed certificate: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "openshift-router"},
		DNSNames:              []string{name},
		NotBefore:             now.Add(-time.Hour), // for clients whose clock is behind
		NotAfter:              now.AddDate(2, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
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
