package proxy

import (
	"slices"
	"strings"
	"sync"

	"github.com/zonerouter/zonerouter/internal/table"
)

// certificates is what a handshake needs to know about all routes of a scope.
type certificates struct {
	mu sync.RWMutex
	// byHost has each host's by rising priority.
	byHost  map[string][]*table.HostCertificate
	holders map[[32]byte]int
	// asking counts the entries of each host that ask for a client's certificate.
	asking map[string]int
	// relayedUnder counts the passthrough hosts by "*.parent".
	relayedUnder map[string]int

	// pending are applied together, so that no handshake falls between two
	// versions of a route. They are guarded by routes.mu.
	pending []certificateEdit
}

type certificateEdit struct {
	*table.HostCertificate
	delta int
}

// editCertificate adds a certificate at the next publish, or with -1 takes it away.
func (s *scope) editCertificate(c *table.HostCertificate, delta int) {
	s.entries += delta
	s.pending = append(s.pending, certificateEdit{c, delta})
}

func (s *scope) publishCertificates() {
	if len(s.pending) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, edit := range s.pending {
		s.applyCertificate(edit.HostCertificate, edit.delta)
	}
	s.pending = nil
}

func (s *scope) applyCertificate(c *table.HostCertificate, delta int) {
	if c.AskClient {
		addCount(&s.asking, c.Host, delta)
	}
	if c.Certificate == nil {
		return
	}
	if addCount(&s.holders, c.Digest, delta); s.byHost == nil {
		s.byHost = map[string][]*table.HostCertificate{}
	}
	all := s.byHost[c.Host]
	i, _ := slices.BinarySearchFunc(all, c, func(a, b *table.HostCertificate) int { return strings.Compare(a.Priority, b.Priority) })
	if delta > 0 {
		s.byHost[c.Host] = slices.Insert(all, i, c)
	} else if i += slices.Index(all[i:], c); len(all) > 1 {
		s.byHost[c.Host] = slices.Delete(all, i, i+1)
	} else {
		delete(s.byHost, c.Host)
	}
}

func (c *certificates) countRelayed(host string, delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addCount(&c.relayedUnder, table.WildcardOver(host), delta)
}

func addCount[K comparable](counts *map[K]int, key K, delta int) {
	if *counts == nil {
		*counts = map[K]int{}
	}
	if (*counts)[key] += delta; (*counts)[key] == 0 {
		delete(*counts, key)
	}
}

// certificateOf returns a server name's own certificate, and whether another route has it too.
func (c *certificates) certificateOf(name string) (_ *table.Certificate, shared bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	all := c.byHost[name]
	if all == nil && strings.IndexByte(name, '.') > 0 {
		all = c.byHost[table.WildcardOver(name)]
	}
	if all == nil {
		return nil, false
	}
	best := all[len(all)-1].Certificate
	return best, c.holders[best.Digest] > 1
}

// asksClient reports whether the handshake for a server name asks for a certificate.
func (c *certificates) asksClient(name string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.asking) > 0 && (c.asking[name] > 0 || c.asking[table.WildcardOver(name)] > 0)
}

// bestFor returns the first of a site's certificates that suits a client, or else its first.
func (c *certificates) bestFor(suits func(*table.Certificate) bool) *table.Certificate {
	c.mu.RLock()
	defer c.mu.RUnlock()
	all := c.byHost[table.AnyHost]
	if len(all) == 0 {
		return nil
	}
	for _, candidate := range slices.Backward(all) {
		if len(all) == 1 || suits(candidate.Certificate) {
			return candidate.Certificate
		}
	}
	return all[len(all)-1].Certificate
}

func (c *certificates) hasRelayedUnder(wildcard string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.relayedUnder[wildcard] > 0
}
