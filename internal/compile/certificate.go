package compile

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// memo keeps what some PEM text parsed to, for as long as a route holds it. An
// edit then parses nothing that it left alone, and a certificate that is pasted
// into a thousand routes is in memory once.
type memo[V any] map[[sha256.Size]byte]*memoEntry[V]

type memoEntry[V any] struct {
	key     [sha256.Size]byte
	holders int
	value   V
	err     error
}

// sound reports whether there was text, and it parsed.
func (e *memoEntry[V]) sound() bool { return e != nil && e.err == nil }

// hold returns the entry for some texts, or nil if they are all empty.
func (m memo[V]) hold(parse func() (V, error), texts ...string) *memoEntry[V] {
	if !slices.ContainsFunc(texts, func(s string) bool { return s != "" }) {
		return nil
	}
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	key := [sha256.Size]byte(hash.Sum(nil))
	entry := m[key]
	if entry == nil {
		entry = &memoEntry[V]{key: key}
		entry.value, entry.err = parse()
		m[key] = entry
	}
	entry.holders++
	return entry
}

func (m memo[V]) release(entry *memoEntry[V]) {
	if entry == nil {
		return
	}
	if entry.holders--; entry.holders == 0 {
		delete(m, entry.key)
	}
}

func (c *Compiler) holdChain(in certs.Input) *memoEntry[*table.Certificate] {
	read := certs.Validate
	if c.cfg.Admission.SkipExtendedValidation {
		read = certs.Parse
	}
	return c.chains.hold(func() (*table.Certificate, error) { return read(in) }, in.Certificate, in.Key, in.CACertificate)
}

func (c *Compiler) holdAuthority(text string) *memoEntry[*table.Authority] {
	return c.authorities.hold(func() (*table.Authority, error) {
		var authority *certs.Authority
		var err error
		if c.cfg.Admission.SkipExtendedValidation {
			authority, err = certs.ParseAuthority("spec.tls.destinationCACertificate", text)
		} else {
			authority, err = certs.ValidateAuthority(text)
		}
		if authority == nil {
			// Should the route be served all the same, it trusts no one.
			return &table.Authority{Pool: x509.NewCertPool()}, err
		}
		return authority, err
	}, text)
}

// secret is a Secret that exists, or that a route names, or both.
type secret struct {
	exists bool
	// err says why the Secret cannot be read.
	err error
	// The certificate and the key are kept only from a Secret of the right kind.
	kind             corev1.SecretType
	certificate, key string
	users            set[route]
}

func (c *Compiler) secret(id table.ID) *secret {
	s := c.secrets[id]
	if s == nil {
		s = &secret{}
		c.secrets[id] = s
	}
	return s
}

func (c *Compiler) pruneSecret(id table.ID) {
	if s := c.secrets[id]; !s.exists && s.users.empty() {
		delete(c.secrets, id)
	}
}

func (c *Compiler) applySecret(id table.ID, e *object.Event) {
	s := c.secret(id)
	*s = secret{exists: !e.Deleted, err: e.Err, users: s.users}
	if s.exists && s.err == nil {
		if s.kind = e.Secret.Type; s.kind == corev1.SecretTypeTLS {
			s.certificate, s.key = string(e.Secret.Data[corev1.TLSCertKey]), string(e.Secret.Data[corev1.TLSPrivateKeyKey])
		}
	}
	for r := range s.users.all() {
		c.dirtyRoutes.add(r)
	}
	c.pruneSecret(id)
}

func (s *secret) check(name string) admit.Refusal {
	const invalid = admit.ExternalCertificateValidationFailed
	switch {
	case !s.exists:
		return admit.Refuse(invalid, "spec.tls.externalCertificate: Secret %q does not exist", name)
	case apierrors.IsForbidden(s.err):
		return admit.Refuse(invalid, "spec.tls.externalCertificate: the router may not read Secret %q; grant its service account get, list and watch on it", name)
	case s.err != nil:
		return admit.Refuse(admit.ExternalCertificateGetFailed, "spec.tls.externalCertificate: reading Secret %q: %v", name, s.err)
	case s.kind != corev1.SecretTypeTLS:
		return admit.Refuse(invalid, "spec.tls.externalCertificate: Secret %q has the type %q, not %s", name, s.kind, corev1.SecretTypeTLS)
	}
	return admit.Refusal{}
}

// judgeTLS returns the certificate that a route is served with, which is nil
// for the default one. It may add to the verdict's warnings.
func (c *Compiler) judgeTLS(r *route, v *Verdict) (*table.Certificate, admit.Refusal) {
	s := r.spec.tls
	chain, source := s.chain, ""
	if s.secret != "" {
		secret := c.secrets[r.sibling(s.secret)]
		if refusal := secret.check(s.secret); refusal.Reason != "" {
			return nil, refusal
		}
		r.external = c.holdChain(certs.Input{Certificate: secret.certificate, Key: secret.key, CACertificate: s.issuers})
		chain, source = r.external, fmt.Sprintf("from Secret %q, ", s.secret)
		if chain.sound() {
			v.Warnings = append(slices.Clip(v.Warnings), lostBlock("spec.tls.externalCertificate", secret.certificate)...)
		}
	}

	faults := slices.Clip(s.faults)
	fail := func(fault, consequence string) {
		if !c.cfg.Admission.SkipExtendedValidation {
			faults = append(faults, fault)
			return
		}
		warning := annotations.Warning{Kind: annotations.BadValue, Field: "spec.tls", Message: "is faulty, so " + consequence + ": " + fault}
		v.Warnings = append(slices.Clip(v.Warnings), warning)
	}
	var certificate *table.Certificate
	if chain != nil {
		if certificate = chain.value; chain.err != nil {
			fail(source+chain.err.Error(), "the default certificate is served")
		}
	}
	if s.authority != nil && s.authority.err != nil {
		fail(s.authority.err.Error(), "no pod is trusted")
	}
	if len(faults) > 0 {
		return nil, admit.Refusal{Reason: admit.ExtendedValidationFailed, Message: strings.Join(faults, "; ")}
	}
	return certificate, admit.Refusal{}
}
