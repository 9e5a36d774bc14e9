package step

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// ClientCertificate judges the certificate that a handshake has only asked for,
// so that a client without a good one gets an answer in HTTP.
type ClientCertificate struct {
	CA *table.Authority
	// Revoked holds [RevocationKey]s.
	Revoked map[string]bool
	// Optional admits clients without a certificate, and AnyIssuer those with a bad one too.
	Optional, AnyIssuer bool
	// Depth is the most intermediate CAs.
	Depth int
	// Subject, if set, must match the subject as RFC 2253 writes it.
	Subject *regexp.Regexp
	// ErrorPage, if set, is where a client without a good certificate is sent.
	ErrorPage Template
	// Pass gives the pod the whole certificate.
	Pass bool
	// Redirected means that a later filter sends clear requests to HTTPS.
	Redirected bool
}

// RevocationKey names a certificate as a revocation list does.
func RevocationKey(rawIssuer []byte, serial string) string { return serial + ":" + string(rawIssuer) }

// Describe implements a filter.
func (c *ClientCertificate) Describe() (name, text string) {
	if text = "required"; c.Optional {
		text = "optional"
	}
	if c.Subject != nil {
		text += "; the subject must match " + c.Subject.String()
	}
	return "client certificate", text
}

// Phase implements a filter.
func (*ClientCertificate) Phase() filter.Phase { return filter.Admit }

// Start implements [filter.Stateful].
func (c *ClientCertificate) Start(*filter.State) filter.Request { return &verifier{spec: c} }

// verifiedFor bounds how long a certificate is still taken after it has expired.
const verifiedFor = time.Minute

type verifier struct {
	spec  *ClientCertificate
	known filter.Cache[client]
}

// client is what a chain says of its holder.
type client struct {
	subject, issuer, escaped string
	err                      error
}

var (
	errNoCertificate = errors.New("the client has sent no certificate")
	errSubject       = errors.New("the subject of the client's certificate is not allowed")
	errChain         = errors.New("the client's certificate is revoked, or its chain is too long")
)

func (v *verifier) Request(f *filter.Flow) filter.Outcome {
	c := v.spec
	if f.Dry || c.Redirected && schemeOf(f) == "http" {
		return filter.Outcome{}
	}
	// A connection that was made for another host has been asked for nothing.
	if f.Conn.Secure && !strings.EqualFold(f.Conn.SNI, strings.TrimSuffix(message.WithoutPort(f.Request.Host), ".")) {
		return filter.Outcome{Cause: record.CauseMisdirected, Status: 421}
	}
	who, result := client{err: errNoCertificate}, "NONE"
	if state, _ := f.Conn.TLS(); len(state.PeerCertificates) > 0 {
		if who, result = v.judge(f, state.PeerCertificates), "SUCCESS"; who.err != nil {
			result = "FAILED:not verified"
		}
	}
	switch {
	case who.err != nil && !c.AnyIssuer && (result != "NONE" || !c.Optional):
		if c.ErrorPage == nil {
			return f.Refuse(record.CauseClientCertificate, 400, who.err)
		}
		f.Reply.Add("location", f.FieldValue(c.ErrorPage.expand(f, nil, nil)))
		return f.Refuse(record.CauseClientCertificate, 302, who.err)
	case c.Subject != nil && !c.Subject.MatchString(who.subject):
		return f.Refuse(record.CauseClientCertificate, 403, errSubject)
	}
	for _, h := range [...]message.Field{
		{Name: "ssl-client-verify", Value: result}, {Name: "ssl-client-subject-dn", Value: who.subject},
		{Name: "ssl-client-issuer-dn", Value: who.issuer}, {Name: "ssl-client-cert", Value: who.escaped},
	} {
		f.SetOwn(h.Name, []string{h.Value}[:min(1, len(h.Value))]...)
	}
	return filter.Outcome{}
}

func (v *verifier) judge(f *filter.Flow, chain []*x509.Certificate) client {
	raw := make([]string, len(chain))
	for i, certificate := range chain {
		raw[i] = message.Borrow(certificate.Raw)
	}
	key := filter.DigestOf(raw...)
	if who, ok := v.known.Get(key, f.Start); ok {
		return who
	}
	c, leaf := v.spec, chain[0]
	who := client{subject: leaf.Subject.String(), issuer: leaf.Issuer.String()}
	if c.Pass {
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw})
		who.escaped = strings.ReplaceAll(url.QueryEscape(string(text)), "+", "%20")
	}
	options := x509.VerifyOptions{Roots: c.CA.Pool, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	var verified [][]*x509.Certificate
	if verified, who.err = leaf.Verify(options); who.err == nil && !slices.ContainsFunc(verified, c.accepts) {
		who.err = errChain
	}
	v.known.Put(key, who, f.Start.Add(verifiedFor))
	return who
}

func (c *ClientCertificate) accepts(chain []*x509.Certificate) bool {
	return len(chain)-2 <= c.Depth && !slices.ContainsFunc(chain, func(link *x509.Certificate) bool {
		return c.Revoked[RevocationKey(link.RawIssuer, link.SerialNumber.String())]
	})
}
