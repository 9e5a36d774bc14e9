package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"unique"

	"github.com/zonerouter/zonerouter/internal/table"
)

// trustKey is equal for trusts that accept the same certificates.
type trustKey struct {
	roots   table.Roots
	sendSNI bool
	digest  [32]byte
	name    string
}

// keyOf returns the zero handle for no trust.
func keyOf(t *table.Trust) (none unique.Handle[trustKey]) {
	if t == nil {
		return none
	}
	key := trustKey{roots: t.Roots, sendSNI: t.SendSNI, name: t.Name}
	if t.CA != nil {
		key.digest = t.CA.Digest
	}
	return unique.Make(key)
}

func (r *Registry) tlsConfig(t *table.Trust) *tls.Config {
	config := &tls.Config{
		// The built-in check insists on a name and sends it as SNI. Unlike
		// VerifyPeerCertificate, VerifyConnection also runs on resumption.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return r.verify(t, state.PeerCertificates) },
	}
	if t.SendSNI {
		config.ServerName = t.Name
	}
	return config
}

// verify checks a pod's chain, which crypto/tls never leaves empty.
func (r *Registry) verify(t *table.Trust, chain []*x509.Certificate) error {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool()}
	switch t.Roots {
	case table.RootsNone:
		return nil
	case table.RootsDefault:
		ca := r.defaultCA.Load()
		if ca == nil {
			return nil
		}
		options.Roots = ca.Pool
	case table.RootsOwn:
		options.Roots = t.CA.Pool
	case table.RootsSystem:
	}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	leaf := chain[0]
	if _, err := leaf.Verify(options); err != nil || t.Name == "" {
		return err
	}
	err := leaf.VerifyHostname(t.Name)
	if err != nil && t.Roots == table.RootsDefault {
		// The stock router also accepts a service's name in the subject.
		if subject := (x509.Certificate{DNSNames: []string{leaf.Subject.CommonName}}); subject.VerifyHostname(t.Name) == nil {
			return nil
		}
	}
	return err
}

// sessionCache holds the latest TLS session of one endpoint.
type sessionCache struct {
	latest atomic.Pointer[tls.ClientSessionState]
}

func (c *sessionCache) Get(string) (*tls.ClientSessionState, bool) {
	session := c.latest.Load()
	return session, session != nil
}

func (c *sessionCache) Put(_ string, session *tls.ClientSessionState) { c.latest.Store(session) }
