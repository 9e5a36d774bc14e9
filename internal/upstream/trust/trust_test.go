package trust

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/tls/certs"
)

const serviceName = "web.shop.svc"

func authority(t *testing.T, ca *testpki.Cert) *table.Authority {
	parsed, err := certs.ParseAuthority("ca", ca.CertPEM)
	testkit.Must(t, err)
	return parsed
}

func (v *Verifier) accepts(t *testing.T, trust table.Trust, cert *testpki.Cert) bool {
	var state tls.ConnectionState
	for _, der := range cert.TLS().Certificate {
		parsed, err := x509.ParseCertificate(der)
		testkit.Must(t, err)
		state.PeerCertificates = append(state.PeerCertificates, parsed)
	}
	return v.Config(&trust).VerifyConnection(state) == nil
}

func TestVerification(t *testing.T) {
	service, own := testpki.NewCA("service"), testpki.NewCA("own")
	byDefault, byOwn := table.Trust{Name: serviceName}, table.Trust{Roots: table.RootsOwn, CA: authority(t, own)}
	named := table.Trust{Roots: table.RootsOwn, CA: authority(t, own), Name: "api.test", SendSNI: true}
	expired := testpki.Spec{Edit: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }}
	others := table.Trust{Roots: table.RootsOwn, CA: authority(t, own), Name: "api.test", AltNames: "else.test spiffe://shop/web"}
	withURI := func(path string) *testpki.Cert {
		return own.Sign(testpki.Spec{Edit: func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "shop", Path: path}} }})
	}
	v := Verifier{SkipDefault: true} // which means nothing once there is a default CA
	v.SetDefaultCA(authority(t, service))
	for name, c := range map[string]struct {
		trust    table.Trust
		cert     *testpki.Cert
		accepted bool
	}{
		"the service's name":      {byDefault, service.Issue(serviceName), true},
		"a wildcard":              {byDefault, service.Issue("*.shop.svc"), true},
		"the subject":             {byDefault, service.Sign(testpki.Spec{CommonName: serviceName, Hosts: []string{"else.test"}}), true},
		"an intermediate":         {byDefault, service.Sign(testpki.Spec{CommonName: "middle", CA: true}).Issue(serviceName), true},
		"another service":         {byDefault, service.Issue("db.shop.svc"), false},
		"another CA":              {byDefault, own.Issue(serviceName), false},
		"another CA of that name": {byDefault, testpki.NewCA("service").Issue(serviceName), false},
		"issued by a leaf":        {byDefault, service.Issue("db.shop.svc").Issue(serviceName), false},
		"own CA with any name":    {byOwn, own.Issue("any.test"), true},
		"own CA replaces":         {byOwn, service.Issue(serviceName), false},
		"expired":                 {byOwn, own.Sign(expired), false},
		"a public name":           {named, own.Issue("api.test"), true},
		"a public name, subject":  {named, own.Sign(testpki.Spec{CommonName: "api.test"}), false},
		"a listed name":           {others, own.Issue("else.test"), true},
		"a listed URI":            {others, withURI("/web"), true},
		"another URI":             {others, withURI("/db"), false},
		"a list replaces":         {others, own.Issue("api.test"), false},
		"the system's roots":      {table.Trust{Roots: table.RootsSystem}, own.Issue("api.test"), false},
		"unverified":              {table.Trust{Roots: table.RootsNone}, testpki.SelfSigned(expired), true},
	} {
		if got := v.accepts(t, c.trust, c.cert); got != c.accepted {
			t.Errorf("%s: accepted: %v", name, got)
		}
	}
}

func TestTheRoutersOwnCertificate(t *testing.T) {
	ca := testpki.NewCA("ca")
	client, err := certs.ParsePair(ca.Issue("router.test").PEM(), "")
	testkit.Must(t, err)
	plain, presenting := table.Trust{Roots: table.RootsNone}, table.Trust{Roots: table.RootsNone, Client: client}
	if KeyOf(&plain) == KeyOf(&presenting) {
		t.Error("connections with and without it would share a pool")
	}
	near, far := net.Pipe()
	defer near.Close()
	go func() { _ = tls.Client(far, new(Verifier).Config(&presenting)).Handshake() }() // The pod reports it.
	testkit.Must(t, tls.Server(near, &tls.Config{
		Certificates: []tls.Certificate{ca.Issue(serviceName).TLS()}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool(), SessionTicketsDisabled: true,
	}).Handshake())
}

func TestWithoutADefaultCAAStrangerNeedsLeave(t *testing.T) {
	for _, skip := range []bool{false, true} {
		v := Verifier{SkipDefault: skip}
		if got := v.accepts(t, table.Trust{Name: serviceName}, testpki.NewCA("stranger").Issue(serviceName)); got != skip {
			t.Errorf("told to skip: %v; accepted: %v", skip, got)
		}
	}
}
