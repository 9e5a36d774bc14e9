// Package trust is the router's side of TLS with pods: what it offers them, and
// which of their certificates it accepts.
package trust

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"unique"

	"github.com/zonerouter/zonerouter/internal/table"
)

// Key is equal for trusts that accept the same certificates, and present the same one.
type Key struct{ handle unique.Handle[identity] }

type identity struct {
	roots          table.Roots
	sendSNI        bool
	digest         [32]byte
	name, altNames string
	client         [32]byte
}

// KeyOf returns the zero Key for no trust.
func KeyOf(t *table.Trust) Key {
	if t == nil {
		return Key{}
	}
	id := identity{roots: t.Roots, sendSNI: t.SendSNI, name: t.Name, altNames: t.AltNames}
	if t.CA != nil {
		id.digest = t.CA.Digest
	}
	if t.Client != nil {
		id.client = t.Client.Digest
	}
	return Key{unique.Make(id)}
}

// Verifier holds what [table.RootsDefault] stands for. The zero value is ready
// for use, and has the system's CAs stand in for the default one.
type Verifier struct {
	// SkipDefault accepts any certificate while there is no default CA.
	SkipDefault bool

	defaultCA atomic.Pointer[table.Authority]
}

// SetDefaultCA replaces the default destination CA, or removes it if ca is nil.
// It reports whether other certificates are trusted now.
func (v *Verifier) SetDefaultCA(ca *table.Authority) (changed bool) {
	old := v.defaultCA.Swap(ca)
	return old != ca && (old == nil || ca == nil || old.Digest != ca.Digest)
}

// cipherSuites are those of OpenSSL's default list that crypto/tls has. It offers
// the last seven only on request, and ranks them last.
var cipherSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,

	tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,
}

// Config returns a new configuration for one handshake with a pod.
func (v *Verifier) Config(t *table.Trust) *tls.Config {
	config := &tls.Config{
		CipherSuites: cipherSuites,
		// The built-in check insists on a name and sends it as SNI. Unlike
		// VerifyPeerCertificate, VerifyConnection also runs on resumption.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return v.verify(t, state.PeerCertificates) },
	}
	if t.SendSNI {
		config.ServerName = t.Name
	}
	if t.Client != nil {
		// Unlike Certificates, this presents it whichever CAs the pod names, as OpenSSL does.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.Client.TLS, nil }
	}
	return config
}

// verify checks a pod's chain, which crypto/tls never leaves empty.
func (v *Verifier) verify(t *table.Trust, chain []*x509.Certificate) error {
	switch t.Roots {
	case table.RootsNone:
		return nil
	case table.RootsOwn:
		return verifyChain(chain, t.CA, t)
	case table.RootsSystem:
		return verifyChain(chain, &systemCAs, t)
	}
	if ca := v.defaultCA.Load(); ca != nil {
		if t.AltNames == "" && namedInSubject(chain[0], t.Name) {
			return ca.Verify(chain)
		}
		return verifyChain(chain, ca, t)
	}
	if v.SkipDefault {
		return nil
	}
	if err := verifyChain(chain, &systemCAs, t); err != nil {
		return fmt.Errorf("neither the route nor the router has a destination CA, and by the system's CAs: %w", err)
	}
	return nil
}

// namedInSubject is the stock router's second place to look for a service's name.
func namedInSubject(leaf *x509.Certificate, name string) bool {
	subject := x509.Certificate{DNSNames: []string{leaf.Subject.CommonName}}
	return subject.VerifyHostname(name) == nil
}

// systemCAs has no pool, which stands for the system's.
var systemCAs table.Authority

// verifyChain also requires the names of t, if it has any.
func verifyChain(chain []*x509.Certificate, ca *table.Authority, t *table.Trust) error {
	switch err := ca.Verify(chain); {
	case err != nil:
		return err
	case t.AltNames != "":
		return verifyAltNames(chain[0], t.AltNames)
	case t.Name != "":
		return chain[0].VerifyHostname(t.Name)
	}
	return nil
}

func verifyAltNames(leaf *x509.Certificate, names string) error {
	for name := range strings.FieldsSeq(names) {
		if leaf.VerifyHostname(name) == nil || slices.ContainsFunc(leaf.URIs, func(uri *url.URL) bool { return uri.String() == name }) {
			return nil
		}
	}
	return fmt.Errorf("the certificate has none of the names %s", names)
}

// SessionCache holds the latest TLS session of one endpoint.
type SessionCache struct {
	latest atomic.Pointer[tls.ClientSessionState]
}

// Get implements [tls.ClientSessionCache].
func (c *SessionCache) Get(string) (*tls.ClientSessionState, bool) {
	session := c.latest.Load()
	return session, session != nil
}

// Put implements [tls.ClientSessionCache].
func (c *SessionCache) Put(_ string, session *tls.ClientSessionState) { c.latest.Store(session) }
