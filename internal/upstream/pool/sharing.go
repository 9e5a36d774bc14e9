package pool

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// HTTP/1.1 ties a response to its request by order alone, so whatever an endpoint
// sends beyond a response passes for the next. This file limits who can be next.

// Quarantine is how long a connection must have been silent before it carries the
// first request of a client's connection.
const Quarantine = 100 * time.Millisecond

// maxOwnedAge is how many sweeps a connection waits for its owner, and maxOwnedPools
// in how many pools an owner closes its own as it leaves.
const maxOwnedAge, maxOwnedPools = 5, 16

// Owner is a client's connection, which may have connections that no other gets.
// The zero value is ready.
type Owner struct {
	owns   atomic.Bool // spares all other clients the search
	mu     sync.Mutex
	closed bool
	pools  []*Pool
}

// Close closes the owner's idle connections, and any that an exchange hands back later.
func (o *Owner) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range o.pools {
		for c := p.takeOwned(o); c != nil; c = p.takeOwned(o) {
			c.discard()
		}
	}
	o.pools, o.closed = nil, true
}

// PutFor is Put for a connection that only owner may use from now on. Without an
// owner, it is closed.
func (c *Conn) PutFor(owner *Owner, service *Sharing, now netio.Instant) {
	if owner == nil {
		c.discard()
		return
	}
	owner.mu.Lock()
	defer owner.mu.Unlock()
	if owner.closed {
		c.discard()
		return
	}
	if len(owner.pools) < maxOwnedPools && !slices.Contains(owner.pools, c.pool) {
		owner.pools = append(owner.pools, c.pool)
		owner.owns.Store(true)
	}
	c.owner = owner
	c.Put(service, now)
}

// Owned reports whether the connection has ever been kept for one client.
func (c *Conn) Owned() bool { return c.owner != nil }

func (p *Pool) takeOwned(owner *Owner) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.owned) {
		if c.owner == owner {
			p.owned = slices.Delete(p.owned, i, i+1)
			return c
		}
	}
	return nil
}

// Sharing says whether different clients may follow each other on the connections
// of one service. They may until it sends more than it was asked for.
type Sharing struct {
	Namespace, Service string
	ended              atomic.Bool
}

// Ended reports whether the service has sent a surplus.
func (s *Sharing) Ended() bool { return s.ended.Load() }

// Surplus ends the service's sharing, because of bytes that came on c out of turn.
func (c *Conn) Surplus(service *Sharing) {
	c.pool.set.OnSurplus(service, c.Socket.RemoteAddr(), !service.ended.Swap(true))
}

// IsSurplus reports whether bytes that follow a response could pass for part of another.
func IsSurplus(p []byte) bool { return len(bytes.Trim(p, "\r\n")) > 0 }

// quiet reports whether an idle connection is open and has received nothing.
func (c *Conn) quiet() bool {
	if c.Socket.Quiet() {
		return true
	}
	// Quiet has taken the first byte. Some servers answer 408 as they close an
	// idle connection, and that belongs to nobody.
	rest := make([]byte, len("TTP/1.1 408"))
	if n, _ := c.Socket.TryRead(rest); IsSurplus(rest[:n]) && !bytes.HasSuffix(rest, []byte(" 408")) {
		c.Surplus(c.service)
	}
	return false
}

// latestSilent returns the index in idle of the last connection that has served
// its quarantine, or -1. Taking the last lets a surplus of them age.
func (s *shelf) latestSilent(now netio.Instant) int {
	i, _ := slices.BinarySearchFunc(s.idle, now.Add(-Quarantine), func(c *Conn, limit netio.Instant) int {
		if c.idleSince <= limit {
			return -1
		}
		return 1
	})
	return i - 1
}
