package certs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
		f := r.served("the default certificate", s.Text)
		return r.chain(f, f, &field{empty: true})
	case len(files) > 0:
		return LoadFiles(files[0], files[len(files)-1])
	}
	return selfSigned(s.Domain)
}

// ParsePair reads a chain and its key as [Parse] would, but refuses text with a
// block that would be lost in silence, and also takes certificates in OpenSSL's
// TRUSTED CERTIFICATE form. The key may be in either text. Errors call them
// "certificate" and "key".
func ParsePair(certificate, key string) (*Chain, error) {
	if certificate == "" {
		return nil, errors.New("certificate: it is empty")
	}
	r := &reader{}
	return r.chain(r.served("certificate", certificate), r.served("key", key), &field{empty: true})
}

// LoadFiles reads a chain and its key as [ParsePair] would. The key file is
// opened only if the certificate file holds no key.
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
	return r.served(path, string(text)), nil
}
