package clientauth

import (
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func (s *server) headers(cert *testpki.Cert) map[string]string {
	headers := map[string]string{}
	for _, h := range s.Identify(s.accepts(client(cert))).Headers {
		headers[h.Name] = h.Value
	}
	return headers
}

func TestHeaders(t *testing.T) {
	var subject pkix.RDNSequence
	for _, a := range []pkix.AttributeTypeAndValue{
		{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "Zoë"},
		{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: `A/B, "Inc"`},
		{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "Users"},
		{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: "z@a.test"},
		{Type: asn1.ObjectIdentifier{1, 2, 3, 4}, Value: "x"},
	} {
		subject = append(subject, pkix.RelativeDistinguishedNameSET{a})
	}
	cert := root.Sign(testpki.Spec{Edit: func(c *x509.Certificate) {
		c.RawSubject, c.SerialNumber = must(asn1.Marshal(subject)), big.NewInt(0xabc)
		c.NotBefore, c.NotAfter = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), time.Date(2099, 6, 7, 8, 9, 10, 0, time.UTC)
	}})
	sum := sha1.Sum(cert.X509.Raw)
	want := map[string]string{
		"x-ssl":                  "1",
		"x-ssl-client-verify":    "0",
		"x-ssl-client-dn":        `/CN=Zoë/O=A/B, "Inc"/CN=Users/emailAddress=z@a.test/1.2.3.4=x`,
		"x-ssl-client-cn":        "Zoë",
		"x-ssl-issuer":           "/CN=root",
		"x-ssl-client-serial":    "0ABC",
		"x-ssl-client-sha1":      strings.ToUpper(hex.EncodeToString(sum[:])),
		"x-ssl-client-version":   "3",
		"x-ssl-client-notbefore": "200102030405Z",
		"x-ssl-client-notafter":  "990607080910Z",
		"x-ssl-client-der":       base64.StdEncoding.EncodeToString(cert.X509.Raw),
	}
	s := serve(t, Config{Mode: "optional"}, root.CertPEM, "")
	if got := s.headers(cert); !maps.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}

	for name := range want {
		want[name] = ""
	}
	want["x-ssl"], want["x-ssl-client-verify"] = "1", "0"
	if got := s.headers(nil); !maps.Equal(got, want) {
		t.Errorf("without a certificate:\n got %q\nwant %q", got, want)
	}
}

func TestNamesCannotBreakOutOfHeaders(t *testing.T) {
	s := serve(t, required, root.CertPEM, "")
	for name, want := range map[string]string{
		"a\r\nx-admin: 1": "a%0D%0Ax-admin: 1",
		"admin\x00\x7f":   "admin%00%7F",
		" ad min ":        "%20ad min%20",
	} {
		got := s.headers(root.Sign(testpki.Spec{CommonName: name}))
		if got["x-ssl-client-cn"] != want || got["x-ssl-client-dn"] != "/CN="+strings.Replace(want, "%20ad", " ad", 1) {
			t.Errorf("%q: got %q and %q, want %q", name, got["x-ssl-client-cn"], got["x-ssl-client-dn"], want)
		}
	}
}

func TestFilter(t *testing.T) {
	for _, c := range []struct {
		filter                   string
		alice, bob, nobody, logs bool
	}{
		{filter: "", alice: true, bob: true, nobody: true},
		{filter: "lic", alice: true},
		{filter: "(?:^/CN=bob$|^CN=alice)", bob: true},
		{filter: ".*", alice: true, bob: true},
		{filter: "CN=(?!bob)", logs: true},
	} {
		s := serve(t, Config{Mode: "optional", Filter: c.filter}, root.CertPEM, "")
		for cert, want := range map[*testpki.Cert]bool{alice: c.alice, bob: c.bob, nil: c.nobody} {
			if id := s.Identify(s.accepts(client(cert))); id.Allowed != want {
				t.Errorf("%q: allowed is %v for %v", c.filter, id.Allowed, id.Headers[2])
			}
		}
		if logged := s.logs.FilterMessageSnippet("not an RE2 pattern").Len() > 0; logged != c.logs {
			t.Errorf("%q: logged is %v", c.filter, logged)
		}
	}
}
