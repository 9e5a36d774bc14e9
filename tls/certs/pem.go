package certs

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reader decodes fields and collects their faults.
type reader struct {
	// strict turns on extended validation.
	strict bool
	faults []string
}

// field is what one piece of PEM text holds.
type field struct {
	name       string
	empty      bool
	certs      []*x509.Certificate
	keys       []crypto.Signer
	publicKeys int
	// damaged means that some BEGIN line did not start a readable block. The
	// stock router drops such text, so it only serves to explain other faults.
	damaged bool
	faulty  bool
}

func (r *reader) fail(f *field, format string, args ...any) {
	f.faulty = true
	r.faults = append(r.faults, f.name+": "+fmt.Sprintf(format, args...))
}

func (r *reader) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(r.faults, "; "))
}

// field decodes text up to its first faulty block.
func (r *reader) field(name, text string) *field { return r.decode(name, text, nil) }

// decode also takes blocks of the other types for certificates.
func (r *reader) decode(name, text string, others []string) *field {
	f := &field{name: name, empty: text == ""}
	rest := []byte(strings.TrimPrefix(text, "\ufeff"))
	for n := 1; ; n++ {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			f.damaged = strings.Count(text, begin) >= n
			return f
		}
		if slices.Contains(others, block.Type) {
			relabel(block)
		}
		if err := f.add(block, r.strict); err != nil {
			r.fail(f, "block %d %v", n, err)
			return f
		}
	}
}

// served is [reader.field] for a chain that the operator gave. A Route's is spared
// the check of its blocks, since the stock router admits it.
func (r *reader) served(name, text string) *field {
	return r.blame(r.decode(name, text, openSSLTypes), checkBlocks(text, []string{"PKCS7"}))
}

// blame fails a field with err, unless it has failed already.
func (r *reader) blame(f *field, err error) *field {
	if err != nil && !f.faulty {
		r.fail(f, "%v", err)
	}
	return f
}

// printableType keeps text that merely sits where a block's type should be out
// of messages.
var printableType = regexp.MustCompile(`^[A-Z0-9 ]{1,32}$`)

var errEncrypted = errors.New("is an encrypted key; supply it without a passphrase")

// add keeps a block's contents. Its error continues the words "block N".
func (f *field) add(block *pem.Block, strict bool) error {
	switch block.Type {
	case "CERTIFICATE":
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			// The parser puts whatever it repeats of its input in quotes.
			cause, _, _ := strings.Cut(err.Error(), ` "`)
			return fmt.Errorf("is not a valid certificate (%s)", cause)
		}
		if hash := weakHash(cert); strict && hash != "" {
			return fmt.Errorf("is a certificate signed with %s, which only a self-signed one may be", hash)
		}
		f.certs = append(f.certs, cert)
	case "PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY", "ECDSA PRIVATE KEY":
		key, err := parseKey(block, strict)
		if err != nil {
			return err
		}
		f.keys = append(f.keys, key)
	case "ENCRYPTED PRIVATE KEY":
		return errEncrypted
	case "PUBLIC KEY", "RSA PUBLIC KEY", "DSA PUBLIC KEY", "ECDSA PUBLIC KEY":
		if _, err := x509.ParsePKIXPublicKey(block.Bytes); err != nil && strict {
			return errors.New("is not a valid public key")
		}
		f.publicKeys++
	case "EC PARAMETERS": // "openssl ecparam -genkey" writes these before the key.
	default:
		if strict && printableType.MatchString(block.Type) {
			return fmt.Errorf("has the unsupported type %q", block.Type)
		} else if strict {
			return errors.New("has an unsupported type")
		}
	}
	return nil
}

// parseKey tries each encoding whatever the block's type says, as tools often
// mislabel them.
func parseKey(block *pem.Block, strict bool) (crypto.Signer, error) {
	if strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
		return nil, errEncrypted
	}
	if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
		switch key := key.(type) {
		case *rsa.PrivateKey, *ecdsa.PrivateKey:
			return key.(crypto.Signer), nil
		case crypto.Signer:
			if !strict {
				return key, nil
			}
		}
		return nil, errors.New("is a key that is neither RSA nor ECDSA")
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	return nil, errors.New("is not a valid private key in PKCS #8, PKCS #1 or SEC 1 form")
}

// needCertificates fails a field that is set but holds no certificate.
func (r *reader) needCertificates(f *field) {
	if !f.empty && !f.faulty && len(f.certs) == 0 {
		r.fail(f, "holds no PEM certificate%s", cmp.Or(damage(f), " (expected UTF-8 text with a BEGIN CERTIFICATE line)"))
	}
}

// damage returns a hint to end a message with, if a field has a damaged block.
func damage(fields ...*field) string {
	for _, f := range fields {
		if f.damaged {
			return " (a block of " + f.name + " is unreadable: is it indented, cut short, or missing its line breaks?)"
		}
	}
	return ""
}

const begin = "-----BEGIN"

// CheckPEM returns an error, with its line, for the first block of PEM text that
// a reader would pass over in silence: one that is damaged, or that holds
// certificates in a form other than CERTIFICATE. A chain that loses a block so
// still loads, and fails only at its clients. Lines that start with # are comments.
func CheckPEM(text string) error {
	return checkBlocks(text, append([]string{"PKCS7"}, openSSLTypes...))
}

// openSSLTypes are OpenSSL's other labels of a certificate. Settings of trust may
// follow it, even a refusal, so such a block can be served but not trusted.
var openSSLTypes = []string{"TRUSTED CERTIFICATE", "X509 CERTIFICATE"}

// relabel turns a block of one of the openSSLTypes into a plain certificate.
func relabel(block *pem.Block) {
	var certificate asn1.RawValue
	if _, err := asn1.Unmarshal(block.Bytes, &certificate); err == nil {
		block.Bytes = certificate.FullBytes
	}
	block.Type = "CERTIFICATE"
}

func checkBlocks(text string, unread []string) error {
	text = strings.TrimPrefix(text, "\ufeff")
	number, offset := 0, 0
	for line := range strings.Lines(text) {
		rest := text[offset:]
		number, offset = number+1, offset+len(line)
		if !strings.Contains(line, begin) || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		// Package pem would skip a damaged block and return the next.
		if next := strings.Index(rest[1:], begin); next >= 0 {
			rest = rest[:1+next]
		}
		block, _ := pem.Decode([]byte(rest))
		switch {
		case block == nil:
			return fmt.Errorf("the block on line %d is unreadable: is it indented, cut short, joined to other text, or missing its line breaks?", number)
		case slices.Contains(unread, block.Type):
			return fmt.Errorf("the block on line %d is of the type %s; convert it to CERTIFICATE, as with openssl", number, block.Type)
		}
	}
	return nil
}
