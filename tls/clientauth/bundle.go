package clientauth

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/tls/certs"
)

// bundle is the set of trusted CAs. The zero value stands for the system's.
type bundle struct {
	pool *x509.CertPool
	// members is keyed by DER.
	members map[string]*member
	// sources are the members' distinct sets of CRL distribution points.
	sources []source
}

// member is a CA of the bundle.
type member struct {
	cert *x509.Certificate
	// issuers are the other members that signed it. A root has none.
	issuers []*member
}

// readFile names the file in an error of parse.
func readFile[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(data); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return parsed, err
}

func parseBundle(data []byte) (*bundle, error) {
	ders, err := pemBlocks(data, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	if len(ders) == 0 {
		return nil, errors.New("holds no PEM certificate (expected UTF-8 text with a BEGIN CERTIFICATE line)")
	}
	b := &bundle{pool: x509.NewCertPool(), members: map[string]*member{}}
	for i, der := range ders {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", i+1, err)
		}
		b.pool.AddCert(cert)
		b.members[string(der)] = &member{cert: cert}
		if s := source(strings.Join(cert.CRLDistributionPoints, "\n")); s != "" && !slices.Contains(b.sources, s) {
			b.sources = append(b.sources, s)
		}
	}
	for _, m := range b.members {
		if signedBy(m.cert, m.cert) {
			continue
		}
		for _, other := range b.members {
			if signedBy(m.cert, other.cert) {
				m.issuers = append(m.issuers, other)
			}
		}
	}
	return b, nil
}

// signedBy says who issued a certificate, not whether to trust it, so a weak
// hash or a missing CA flag makes no difference.
func signedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// pemBlocks returns the contents of the blocks of one type. A damaged one is an
// error, where package pem would skip it: it may be the list that revokes someone.
func pemBlocks(data []byte, kind string) (ders [][]byte, err error) {
	if err := certs.CheckPEM(string(data)); err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == kind {
			ders = append(ders, block.Bytes)
		}
	}
	return ders, nil
}
