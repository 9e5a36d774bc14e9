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
	// relayedUnder counts the passthrough hosts by "*.parent".
	relayedUnder map[string]int
}

// editCertificate adds a certificate, or with -1 takes it away.
func (s *scope) editCertificate(c *table.HostCertificate, delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries += delta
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

func (c *certificates) hasRelayedUnder(wildcard string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.relayedUnder[wildcard] > 0
}
