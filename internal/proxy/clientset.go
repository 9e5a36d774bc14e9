package proxy

import (
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// clientSet holds the open connections, for a shutdown to find them.
type clientSet struct {
	shards *percpu.Set[clientList]
	cut    atomic.Bool // the drain has run out of time
}

type clientList struct {
	mu    sync.Mutex
	first *client
}

func (s *clientSet) add(c *client) {
	l := s.shards.At(c.Shard)
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.next, l.first = l.first, c; c.next != nil {
		c.next.previous = c
	}
}

func (s *clientSet) remove(c *client) {
	l := s.shards.At(c.Shard)
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.previous != nil {
		c.previous.next = c.next
	} else {
		l.first = c.next
	}
	if c.next != nil {
		c.next.previous = c.previous
	}
	c.previous, c.next = nil, nil
}

// each calls f, which must not block, for every connection.
func (s *clientSet) each(f func(*client)) {
	for l := range s.shards.All() {
		l.mu.Lock()
		for c := l.first; c != nil; c = c.next {
			f(c)
		}
		l.mu.Unlock()
	}
}
