package clientauth

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"
)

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
