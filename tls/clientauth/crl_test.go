package clientauth

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// list returns an edited, empty CRL of root's as DER.
func list(edit func(*x509.RevocationList)) string {
	l := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now().Add(-time.Hour), NextUpdate: time.Now().Add(48 * time.Hour)}
	edit(l)
	return string(must(x509.CreateRevocationList(rand.Reader, l, root.X509, root.Key)))
}

func withExtension(id asn1.ObjectIdentifier, value string) string {
	return list(func(l *x509.RevocationList) {
		l.ExtraExtensions = []pkix.Extension{{Id: id, Critical: true, Value: []byte(value)}}
	})
}

// tlv writes a short DER value.
func tlv(tag byte, contents string) string {
	return string([]byte{tag, byte(len(contents))}) + contents
}

func scoped(fields string) string {
	return withExtension(oidIssuingDistributionPoint, tlv(0x30, fields))
}

// versionOne returns a CRL of root's without a version, a nextUpdate or extensions.
func versionOne(c *testpki.Cert) string {
	type entry struct {
		Serial *big.Int
		At     time.Time
	}
	algorithm := pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2}}
	past := time.Now().Add(-time.Hour).UTC()
	body := must(asn1.Marshal(struct {
		Algorithm  pkix.AlgorithmIdentifier
		Issuer     asn1.RawValue
		ThisUpdate time.Time
		Revoked    []entry
	}{algorithm, asn1.RawValue{FullBytes: root.X509.RawSubject}, past, []entry{{c.X509.SerialNumber, past}}}))
	digest := sha256.Sum256(body)
	signature := must(root.Key.Sign(rand.Reader, digest[:], crypto.SHA256))
	return string(must(asn1.Marshal(struct {
		Body      asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Signature asn1.BitString
	}{asn1.RawValue{FullBytes: body}, algorithm, asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}})))
}

func TestListFormats(t *testing.T) {
	for title, crl := range map[string]string{
		"several in PEM": foreign.CRLPEM() + root.CertPEM + root.CRLPEM(bob) + root.CRLPEM(),
		"DER":            string(root.CRL(time.Now().Add(time.Hour), bob)),
		"version 1":      versionOne(bob),
	} {
		t.Run(title, func(t *testing.T) {
			s := serve(t, required, root.CertPEM, crl)
			s.accepts(client(alice))
			s.refuses(client(bob), revoked)
		})
	}
}

func TestListsThatDoNotCount(t *testing.T) {
	impostor := testpki.SelfSigned(testpki.Spec{CommonName: "root", CA: true, Edit: func(c *x509.Certificate) { c.SubjectKeyId = root.X509.SubjectKeyId }})
	for title, crl := range map[string]string{
		"of another CA":       foreign.CRLPEM(),
		"under another key":   impostor.CRLPEM(),
		"expired":             string(root.CRL(time.Now().Add(-time.Second))),
		"from the future":     list(func(l *x509.RevocationList) { l.ThisUpdate = time.Now().Add(time.Hour) }),
		"only for CAs":        scoped(tlv(0x82, "\xff")),
		"for a relative name": scoped(tlv(0xa0, tlv(0xa1, ""))),
	} {
		t.Run(title, func(t *testing.T) { serve(t, required, root.CertPEM, crl).refuses(client(alice), noList) })
	}
}

func TestPartitionedList(t *testing.T) {
	s := serve(t, required, root.CertPEM, scoped(tlv(0xa0, tlv(0xa0, tlv(0x86, "http://ca.test/1.crl")))+tlv(0x81, "\xff")))
	s.accepts(client(root.Sign(publishedAt(testpki.Spec{}, "http://ca.test/1.crl"))))
	s.refuses(client(root.Sign(publishedAt(testpki.Spec{}, "http://ca.test/2.crl"))), noList)
	s.refuses(client(alice), noList)
}

func TestIncompleteListsAreRefused(t *testing.T) {
	for title, crl := range map[string]string{
		"delta":        withExtension(asn1.ObjectIdentifier{2, 5, 29, 27}, tlv(2, "\x01")),
		"indirect":     scoped(tlv(0x84, "\xff")),
		"some reasons": scoped(tlv(0x83, "\x06\x40")),
		"an entry of another issuer": list(func(l *x509.RevocationList) {
			l.RevokedCertificateEntries = []x509.RevocationListEntry{{
				SerialNumber: big.NewInt(1), RevocationTime: time.Now(),
				ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 29}, Critical: true, Value: []byte{0x30, 0}}},
			}}
		}),
	} {
		if _, err := parseLists([]byte(crl)); err == nil || !strings.Contains(err.Error(), "not supported") {
			t.Errorf("%s: got %v", title, err)
		}
	}
}

func TestEveryCAInTheChainNeedsAList(t *testing.T) {
	team := root.Sign(testpki.Spec{CommonName: "team", CA: true})
	carol := team.Issue("carol")
	for title, ca := range map[string]string{"sent by the client": root.CertPEM, "in the bundle": team.CertPEM + root.CertPEM} {
		t.Run("intermediate "+title, func(t *testing.T) {
			serve(t, required, ca, root.CRLPEM()+team.CRLPEM()).accepts(client(carol))
			serve(t, required, ca, root.CRLPEM()+team.CRLPEM(carol)).refuses(client(carol), revoked)
			serve(t, required, ca, root.CRLPEM(team)+team.CRLPEM()).refuses(client(carol), revoked)
			serve(t, required, ca, root.CRLPEM()).refuses(client(carol), noList)
			serve(t, required, ca, team.CRLPEM()).refuses(client(carol), noList)
		})
	}
	t.Run("intermediate alone in the bundle", func(t *testing.T) {
		s := serve(t, required, team.CertPEM, team.CRLPEM())
		s.accepts(client(carol))
		s.refuses(client(alice), unknownCA)
	})
}

func TestExpiredRootEndsItsIntermediates(t *testing.T) {
	past := testpki.SelfSigned(testpki.Spec{CommonName: "past", CA: true, Edit: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }})
	renewed := testpki.SelfSigned(testpki.Spec{CommonName: "past", CA: true, Key: past.Key})
	team := past.Sign(testpki.Spec{CommonName: "team", CA: true})
	serve(t, required, past.CertPEM+team.CertPEM, "").refuses(client(team.Issue("carol")), "has expired")
	serve(t, required, past.CertPEM+team.CertPEM+renewed.CertPEM, "").accepts(client(team.Issue("carol")))
}

func TestCrossSignedCAs(t *testing.T) {
	ca := root.Sign(testpki.Spec{CommonName: "foreign", CA: true, Key: foreign.Key}).CertPEM +
		foreign.Sign(testpki.Spec{CommonName: "root", CA: true, Key: root.Key}).CertPEM
	s := serve(t, required, ca, root.CRLPEM(bob)+foreign.CRLPEM())
	s.accepts(client(alice))
	s.refuses(client(bob), revoked)
}

func FuzzParseLists(f *testing.F) {
	for _, seed := range []string{root.CRLPEM(bob), versionOne(bob), scoped(tlv(0xa0, tlv(0xa0, tlv(0x86, "http://ca.test/"))))} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		lists, err := parseLists(data)
		if (err == nil) != (len(lists) > 0) {
			t.Fatalf("got %d lists and %v", len(lists), err)
		}
		for _, l := range lists {
			if l.signedBy(foreign.X509) {
				t.Error("a list passes for that of a CA that signed none of the seeds")
			}
		}
	})
}
