package clientauth

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// trust is an immutable view of the CAs and their revocation lists.
type trust struct {
	*bundle
	// lists is keyed by the issuer's encoded name. It is nil when revocation
	// is not checked, and empty when it is but no list has arrived.
	lists map[string][]*revocationList
}

// require turns revocation checks on, and adds lists while t is being built.
func (t *trust) require(lists []*revocationList) {
	if t.lists == nil {
		t.lists = map[string][]*revocationList{}
	}
	for _, l := range lists {
		t.lists[string(l.issuer)] = append(t.lists[string(l.issuer)], l)
	}
}

var errUntrusted = errors.New("the client certificate's CA is no longer trusted")

// check accepts a client if one of the chains that crypto/tls verified, now or
// in the session's first handshake, still holds.
func (t *trust) check(chains [][]*x509.Certificate, now time.Time) error {
	err := errUntrusted
	for _, chain := range chains {
		if err = t.checkChain(chain, now); err == nil {
			break
		}
	}
	return err
}

func (t *trust) checkChain(chain []*x509.Certificate, now time.Time) error {
	anchor := &member{cert: chain[len(chain)-1]}
	if t.members != nil {
		if anchor = t.members[string(anchor.cert.Raw)]; anchor == nil {
			return errUntrusted
		}
	}
	for i, issuer := range chain[1:] {
		if err := t.checkRevocation(chain[i], issuer, now); err != nil {
			return err
		}
	}
	return t.checkAnchor(anchor, nil, now)
}

// checkAnchor follows a chain on through the bundle. crypto/x509 stops at the
// first CA that it finds there, which would let an intermediate in the bundle
// escape its root's revocation list. below holds the members already passed.
func (t *trust) checkAnchor(m *member, below []*member, now time.Time) error {
	if now.Before(m.cert.NotBefore) || now.After(m.cert.NotAfter) {
		return fmt.Errorf("the client CA %q has expired or is not yet valid", m.cert.Subject)
	}
	var err error
	for _, issuer := range m.issuers {
		if slices.Contains(below, issuer) {
			continue // Two CAs have signed each other.
		}
		if err = t.checkRevocation(m.cert, issuer.cert, now); err == nil {
			if err = t.checkAnchor(issuer, append(below, m), now); err == nil {
				break
			}
		}
	}
	return err
}

// checkRevocation needs a current list from the issuer that covers cert, and
// none that names it.
func (t *trust) checkRevocation(cert, issuer *x509.Certificate, now time.Time) error {
	if t.lists == nil {
		return nil
	}
	covered := false
	for _, l := range t.lists[string(issuer.RawSubject)] {
		if l.checkTime(now) != nil || !l.signedBy(issuer) {
			continue
		}
		if l.revokes(cert) {
			return fmt.Errorf("the certificate of %q, serial %X, is revoked", cert.Subject, cert.SerialNumber)
		}
		covered = covered || l.scope.covers(cert)
	}
	if !covered {
		return fmt.Errorf("there is no current revocation list from %q for the certificate of %q", issuer.Subject, cert.Subject)
	}
	return nil
}

// forged reports whether a list names a CA of the bundle that did not sign it.
func (b *bundle) forged(l *revocationList) (forged bool) {
	for _, m := range b.members {
		if bytes.Equal(m.cert.RawSubject, l.issuer) {
			if l.signedBy(m.cert) {
				return false
			}
			forged = true
		}
	}
	return forged
}
