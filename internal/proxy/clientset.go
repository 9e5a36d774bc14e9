package proxy

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// clientSet holds the open connections, for a shutdown to find them.
type clientSet struct {
	shards [16]clientList
	cut    atomic.Bool // the drain has run out of time
}

type clientList struct {
	mu    sync.Mutex
	first *client
	_     [48]byte // a cache line each
}

func (s *clientSet) add(c *client) {
	l := &s.shards[rand.N(len(s.shards))]
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.list, c.next, l.first = l, l.first, c; c.next != nil {
		c.next.previous = c
	}
}

func (s *clientSet) remove(c *client) {
	l := c.list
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
	for i := range s.shards {
		l := &s.shards[i]
		l.mu.Lock()
		for c := l.first; c != nil; c = c.next {
			f(c)
		}
		l.mu.Unlock()
	}
}
