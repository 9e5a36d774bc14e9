package acme

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mholt/acmez/v3"
	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// Book is a router's copy of the records. It is safe for concurrent use.
type Book struct {
	cfg Config

	mu    sync.RWMutex
	pages map[string]*page
	// bySubject has a host's pages, one for each CA that it has been with.
	bySubject map[table.Subject][]*page
	// troubles are failures that could not be put into a host's record, and
	// unlisted says why the store cannot be followed.
	troubles map[table.Subject]string
	unlisted string
}

// page is a record, ready for use. It is immutable.
type page struct {
	Entry
	chain *table.Certificate
	// proof answers TLS-ALPN-01. It is nil unless a challenge is open.
	proof *tls.Certificate
}

// NewBook returns an empty book.
func NewBook(cfg Config) *Book {
	return &Book{cfg: cfg, pages: map[string]*page{}, bySubject: map[table.Subject][]*page{}, troubles: map[table.Subject]string{}}
}

// Read fills the book from a store, for those who look once.
func (b *Book) Read(ctx context.Context, store Store) error {
	entries, err := store.List(ctx)
	for _, e := range entries {
		b.put(e)
	}
	return err
}

// The keys that routes watch.
func recordWatch(name string) object.Key { return object.Key{Kind: "ACME record", Name: name} }

var storeWatch = object.Key{Kind: "ACME store"}

// put takes in a version of a record, and reports whether its certificate is another.
func (b *Book) put(e Entry) (replaced bool) {
	p := &page{Entry: e}
	r := &p.Record
	if r.Host != "" {
		var err error
		if p.chain, err = compile.Chain(certs.Input{Certificate: r.Chain, Key: r.Key}, false); err != nil {
			p.Err = fmt.Errorf("the record %s is damaged: %w", e.Name, err)
		}
	}
	if r.Order.Answer != "" && r.Challenge == protocol.ChallengeTypeTLSALPN01 {
		// Without it the validation fails, and says so.
		p.proof, _ = acmez.TLSALPN01ChallengeCert(protocol.Challenge{Identifier: identifier(r.Host), KeyAuthorization: r.Order.Answer})
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	was := cmp.Or(b.pages[e.Name], &page{})
	if p.Err != nil { // What was served goes on being served.
		p.Record, p.chain = was.Record, was.chain
	}
	if s := was.Record.subject(); s.Host != "" {
		if b.bySubject[s] = slices.DeleteFunc(b.bySubject[s], func(other *page) bool { return other == was }); len(b.bySubject[s]) == 0 {
			delete(b.bySubject, s)
		}
	}
	if delete(b.pages, e.Name); e.Version != "" {
		if b.pages[e.Name] = p; r.Host != "" {
			b.bySubject[r.subject()] = append(b.bySubject[r.subject()], p)
		}
	}
	return was.chain != p.chain
}

// page returns an empty one for a record that does not exist.
func (b *Book) page(name string) *page {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return cmp.Or(b.pages[name], &page{Entry: Entry{Name: name}})
}

// standing is how it is with a host.
type standing struct {
	// chain may be of the CA that was used before, unless current is set.
	chain   *table.Certificate
	current bool
	// failure is empty unless something keeps the next certificate from coming.
	failure string
}

// standing judges a host for a namespace, which is empty for the operator.
func (b *Book) standing(directory string, subject table.Subject, namespace string) (s standing) {
	own := b.page(hostName(directory, subject))
	var full time.Time
	if own.chain == nil && namespace != "" {
		full = b.fullUntil(namespace, subject)
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if s.chain, s.current = own.chain, own.chain != nil; !s.current {
		for _, p := range b.bySubject[subject] {
			if p.chain != nil && (s.chain == nil || p.chain.NotAfter.After(s.chain.NotAfter)) {
				s.chain = p.chain
			}
		}
	}
	switch f := own.Record.Failure; {
	case own.Err != nil:
		s.failure = own.Err.Error() + "; remove it to start afresh"
	case b.troubles[subject] != "" || b.unlisted != "":
		s.failure = cmp.Or(b.unlisted, b.troubles[subject])
	case !full.IsZero():
		s.failure = fmt.Sprintf("the namespace has used up its %d new hosts a week, until %s", b.cfg.NewHosts, full.UTC().Format(time.RFC3339))
	case f.Count > 0:
		s.failure = fmt.Sprintf("%s; the next try is at %s", f.Cause, f.RetryAt.UTC().Format(time.RFC3339))
	}
	return s
}

// payer returns the namespace that is charged for a route's hosts, if any.
func (b *Book) payer(v *compile.Verdict) string {
	if b.cfg.Standalone || v.Direct {
		return ""
	}
	return v.ID.Namespace
}

// Certify implements [compile.Certifier].
func (b *Book) Certify(refs *compile.Refs, v *compile.Verdict, subject table.Subject) *table.Certificate {
	warn := func(kind verdict.Kind, format string, args ...any) {
		w := verdict.Warning{Kind: kind, Field: compile.ACMEAnnotation, Message: fmt.Sprintf(format, args...)}
		if v.Direct {
			w.Field = "--acme"
		}
		if !slices.Contains(v.Warnings, w) {
			v.Warnings = append(slices.Clip(v.Warnings), w)
		}
	}
	directory, err := b.cfg.directoryFor(subject.Host)
	if err != nil {
		warn(verdict.NoEffect, "gets no certificate for %s: %v", subject.Host, err)
		return nil
	}
	if !slices.Contains(v.Managed, subject) {
		v.Managed = append(slices.Clip(v.Managed), subject)
	}
	refs.Watch(storeWatch)
	refs.Watch(recordWatch(hostName(directory, subject)))
	s := b.standing(directory, subject, b.payer(v))
	if !s.current {
		refs.Watch(recordWatch(spentName(directory, b.payer(v))))
	}
	switch {
	case s.failure != "" && s.chain != nil:
		warn(verdict.NotObtained, "cannot renew the certificate for %s, which expires at %s: %s", subject.Host, s.chain.NotAfter.UTC().Format(time.RFC3339), s.failure)
	case s.failure != "":
		warn(verdict.NotObtained, "cannot get a certificate for %s: %s", subject.Host, s.failure)
	case s.chain == nil:
		warn(verdict.Awaited, "has yet to get a certificate for %s", subject.Host)
	}
	return s.chain
}

// KeyAuthorization returns the answer to a host's open HTTP-01 challenge, or nothing.
func (b *Book) KeyAuthorization(subject table.Subject, token string) string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, p := range b.bySubject[subject] {
		if p.Record.Order.Token == token && p.Record.Challenge == protocol.ChallengeTypeHTTP01 {
			return p.Record.Order.Answer
		}
	}
	return ""
}

// Proof returns the answer to a host's open TLS-ALPN-01 challenge, or nil.
func (b *Book) Proof(subject table.Subject) *tls.Certificate {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, p := range b.bySubject[subject] {
		if p.proof != nil && p.Record.Directory == b.cfg.Directory {
			return p.proof
		}
	}
	return nil
}

func identifier(host string) protocol.Identifier {
	return protocol.Identifier{Type: "dns", Value: host}
}
