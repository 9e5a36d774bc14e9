package clientauth

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// clockSkew is how far ahead of ours a CA's clock may be.
const clockSkew = 5 * time.Minute

// revocationList is what checks need of a CRL.
type revocationList struct {
	// issuer is the encoded name, and issuerName is for messages.
	issuer     []byte
	issuerName string
	// nextUpdate is zero for a list that never expires.
	thisUpdate, nextUpdate time.Time
	scope                  scope
	// serials holds big-endian magnitudes.
	serials map[string]struct{}

	// The issuer may be known only from a client's chain, so the signature is
	// checked on first use. signer then holds the key, which spares each later
	// handshake from hashing the whole list.
	algorithm         x509.SignatureAlgorithm
	signed, signature []byte
	keyID             []byte
	signer            atomic.Pointer[[]byte]
}

// parseLists reads any number of lists in PEM, or one in DER.
func parseLists(data []byte) ([]*revocationList, error) {
	ders, err := pemBlocks(data, "X509 CRL")
	if err != nil {
		return nil, err
	}
	if len(ders) == 0 {
		ders = [][]byte{data}
	}
	lists := make([]*revocationList, len(ders))
	for i, der := range ders {
		if lists[i], err = parseList(der); err != nil {
			return nil, fmt.Errorf("revocation list %d: %w", i+1, err)
		}
	}
	return lists, nil
}

func parseList(der []byte) (*revocationList, error) {
	crl, err := parseAnyVersion(der)
	if err != nil {
		return nil, err
	}
	l := &revocationList{
		issuer: crl.RawIssuer, issuerName: crl.Issuer.String(), thisUpdate: crl.ThisUpdate, nextUpdate: crl.NextUpdate,
		algorithm: crl.SignatureAlgorithm, signed: crl.RawTBSRevocationList, signature: crl.Signature, keyID: crl.AuthorityKeyId,
		serials: make(map[string]struct{}, len(crl.RevokedCertificateEntries)),
	}
	for _, e := range crl.Extensions {
		if e.Id.Equal(oidIssuingDistributionPoint) {
			l.scope, err = parseScope(e.Value)
		} else {
			err = refuseCritical(e)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, entry := range crl.RevokedCertificateEntries {
		if err := refuseCritical(entry.Extensions...); err != nil {
			return nil, err
		}
		l.serials[string(entry.SerialNumber.Bytes())] = struct{}{}
	}
	return l, nil
}

// refuseCritical keeps delta and indirect lists, among others, from passing for
// complete ones (RFC 5280, sections 5.2 and 5.3).
func refuseCritical(extensions ...pkix.Extension) error {
	for _, e := range extensions {
		if e.Critical {
			return fmt.Errorf("its critical extension %v is not supported; only complete lists are", e.Id)
		}
	}
	return nil
}

// parseAnyVersion also reads version 1, which "openssl ca -gencrl" writes unless
// it is told to number its lists, and which crypto/x509 refuses. That differs
// from version 2 only in having no version field, so one is put in.
func parseAnyVersion(der []byte) (*x509.RevocationList, error) {
	var outer struct{ Body, Algorithm, Signature asn1.RawValue }
	if _, err := asn1.Unmarshal(der, &outer); err != nil {
		return nil, errors.New("not a CRL in PEM or DER")
	}
	if bytes.HasPrefix(outer.Body.Bytes, []byte{asn1.TagInteger}) {
		return x509.ParseRevocationList(der)
	}
	signed := outer.Body.FullBytes
	outer.Body.FullBytes, outer.Body.Bytes = nil, slices.Concat([]byte{asn1.TagInteger, 1, 1}, outer.Body.Bytes)
	der, err := asn1.Marshal(outer)
	if err != nil {
		return nil, err
	}
	crl, err := x509.ParseRevocationList(der)
	if err != nil {
		return nil, err
	}
	crl.RawTBSRevocationList = signed
	return crl, nil
}

func (l *revocationList) checkTime(now time.Time) error {
	if l.thisUpdate.After(now.Add(clockSkew)) {
		return fmt.Errorf("the list of %q is not valid until %s", l.issuerName, l.thisUpdate.Format(time.RFC3339))
	}
	if !l.nextUpdate.IsZero() && now.After(l.nextUpdate) {
		return fmt.Errorf("the list of %q expired at %s", l.issuerName, l.nextUpdate.Format(time.RFC3339))
	}
	return nil
}

func (l *revocationList) signedBy(ca *x509.Certificate) bool {
	if ca.KeyUsage != 0 && ca.KeyUsage&x509.KeyUsageCRLSign == 0 {
		return false
	}
	if key := l.signer.Load(); key != nil && bytes.Equal(*key, ca.RawSubjectPublicKeyInfo) {
		return true
	}
	if len(l.keyID) > 0 && len(ca.SubjectKeyId) > 0 && !bytes.Equal(l.keyID, ca.SubjectKeyId) {
		return false
	}
	if ca.CheckSignature(l.algorithm, l.signed, l.signature) != nil {
		return false
	}
	l.signer.Store(new(slices.Clone(ca.RawSubjectPublicKeyInfo)))
	return true
}

func (l *revocationList) revokes(cert *x509.Certificate) bool {
	_, revoked := l.serials[string(cert.SerialNumber.Bytes())]
	return revoked
}

var oidIssuingDistributionPoint = asn1.ObjectIdentifier{2, 5, 29, 28}

// scope says which of its issuer's certificates a list speaks for (RFC 5280,
// section 5.2.5). The zero value means all of them.
type scope struct {
	onlyUsers, onlyCAs bool
	// partitioned limits it to certificates that name one of urls.
	partitioned bool
	urls        []string
}

func parseScope(der []byte) (scope, error) {
	var point struct {
		Name struct {
			Raw  asn1.RawContent
			Full []asn1.RawValue `asn1:"optional,tag:0"`
		} `asn1:"optional,tag:0"`
		OnlyUsers      bool           `asn1:"optional,tag:1"`
		OnlyCAs        bool           `asn1:"optional,tag:2"`
		OnlyReasons    asn1.BitString `asn1:"optional,tag:3"`
		Indirect       bool           `asn1:"optional,tag:4"`
		OnlyAttributes bool           `asn1:"optional,tag:5"`
	}
	if _, err := asn1.Unmarshal(der, &point); err != nil {
		return scope{}, errors.New("its issuing distribution point is malformed")
	}
	if point.OnlyReasons.BitLength > 0 || point.Indirect || point.OnlyAttributes {
		return scope{}, errors.New("indirect lists, and lists for only some reasons or for attribute certificates, are not supported")
	}
	s := scope{onlyUsers: point.OnlyUsers, onlyCAs: point.OnlyCAs, partitioned: len(point.Name.Raw) > 0}
	for _, name := range point.Name.Full {
		const tagURI = 6
		if name.Tag == tagURI {
			s.urls = append(s.urls, string(name.Bytes))
		}
	}
	return s, nil
}

func (s scope) covers(cert *x509.Certificate) bool {
	if s.onlyUsers && cert.IsCA || s.onlyCAs && !cert.IsCA {
		return false
	}
	return !s.partitioned || slices.ContainsFunc(s.urls, func(url string) bool {
		return slices.Contains(cert.CRLDistributionPoints, url)
	})
}
