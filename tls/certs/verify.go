package certs

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"slices"
	"strings"
)

// maxLinks bounds the signatures that a peer can have checked in a second attempt.
const maxLinks = 32

// Verify checks that a server's certificates, leaf first, lead to one of the
// CAs, or to one of the system's if Pool is nil. It checks no host name.
//
// Like OpenSSL, and unlike crypto/x509, it accepts under a parsed Authority an
// RSA-PSS signature with a salt of any length, an issuer whose name is spelled in
// another case or string type, and a root that may sign certificates but has no
// basic constraints.
func (a *Authority) Verify(chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return errors.New("there is no certificate")
	}
	err := verify(chain[0], chain[1:], a.Pool)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); !unknown || a.members == nil {
		return err
	}
	budget := maxLinks
	if path := a.extend(chain[:1:1], chain[1:], &budget); path != nil {
		return verifyLinked(path)
	}
	return err
}

func verify(leaf *x509.Certificate, intermediates []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range intermediates {
		options.Intermediates.AddCert(c)
	}
	_, err := leaf.Verify(options)
	return err
}

// extend follows issuers from the end of path to one of the CAs, or returns nil.
// It checks names and signatures, and nothing else.
func (a *Authority) extend(path, offered []*x509.Certificate, budget *int) []*x509.Certificate {
	last := path[len(path)-1]
	issued := func(issuer *x509.Certificate) bool {
		if *budget == 0 || !sameName(last.RawIssuer, issuer.RawSubject) {
			return false
		}
		*budget--
		return signedBy(last, issuer)
	}
	for _, der := range *a.members {
		if ca, err := x509.ParseCertificate(der); err == nil && issued(ca) {
			return append(path, ca)
		}
	}
	for _, issuer := range offered {
		if !slices.Contains(path, issuer) && issued(issuer) {
			if whole := a.extend(append(path, issuer), offered, budget); whole != nil {
				return whole
			}
		}
	}
	return nil
}

// verifyLinked has crypto/x509 make all other checks of a path whose links are
// known to hold: dates, usages, lengths, name constraints and policies. It cannot
// be told to skip a signature, so it gets copies in which each link is one that it
// understands. Each has a key of its own, so that no shorter path appears.
func verifyLinked(path []*x509.Certificate) error {
	copies := make([]*x509.Certificate, len(path))
	for i, c := range path {
		copies[i] = new(*c)
		if i == 0 {
			continue
		}
		public, private, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		child, issuer := copies[i-1], copies[i]
		issuer.PublicKeyAlgorithm, issuer.PublicKey = x509.Ed25519, public
		child.RawIssuer = issuer.RawSubject
		child.SignatureAlgorithm, child.Signature = x509.PureEd25519, ed25519.Sign(private, child.RawTBSCertificate)
	}
	root := copies[len(copies)-1]
	if !root.BasicConstraintsValid && root.KeyUsage&x509.KeyUsageCertSign != 0 && bytes.Equal(root.RawIssuer, root.RawSubject) {
		root.BasicConstraintsValid, root.IsCA, root.MaxPathLen = true, true, -1
	}
	roots := x509.NewCertPool()
	roots.AddCert(root)
	return verify(copies[0], copies[1:len(copies)-1], roots)
}

// sameName compares distinguished names without regard to string types, the case
// of ASCII letters, or runs of blanks (RFC 5280, 7.1).
func sameName(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var first, second pkix.RDNSequence
	if !unmarshal(a, &first) || !unmarshal(b, &second) {
		return false
	}
	return slices.EqualFunc(first, second, func(x, y pkix.RelativeDistinguishedNameSET) bool {
		return slices.EqualFunc(x, y, func(x, y pkix.AttributeTypeAndValue) bool {
			one, isText := x.Value.(string)
			other, alsoText := y.Value.(string)
			return x.Type.Equal(y.Type) && isText && alsoText && slices.Equal(words(one), words(other))
		})
	})
}

func words(text string) []string {
	lower := strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}, text)
	return strings.FieldsFunc(lower, func(r rune) bool { return r == ' ' })
}

func unmarshal[T any](der []byte, into *T) bool {
	rest, err := asn1.Unmarshal(der, into)
	return err == nil && len(rest) == 0
}
