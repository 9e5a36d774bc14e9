// Package pool keeps the open connections to endpoints: a [Pool] for each, and a
// [Set] that holds them all to one limit and closes what has been idle too long.
package pool

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Set is the pools of one router. Its fields are set before the first use.
type Set struct {
	MaxIdle, MaxIdlePerEndpoint int
	IdleTimeout                 time.Duration
	HTTP2                       *message.Config
	// OnSurplus is told of every surplus, and whether it is its service's first.
	OnSurplus func(service *Sharing, from netip.AddrPort, first bool)

	// claimed is the sum of the pools' allowances.
	claimed atomic.Int32
	mu      sync.Mutex
	// connected lists the pools that have connections.
	connected []*Pool
}

// Protocol is what an endpoint speaks when it has the choice.
type Protocol uint8

// The protocols. Negotiated stands until a handshake tells.
const (
	Negotiated Protocol = iota
	HTTP1
	HTTP2
)

// Pool is the connections to one endpoint.
type Pool struct {
	// The pool's own shelf serves all shards, and its lock guards the rest of the pool.
	shelf
	// shelves has one for each shard while the endpoint is hot.
	shelves  atomic.Pointer[percpu.Set[shardShelf]]
	protocol atomic.Uint32
	// Precious keeps idle connections for their full time even when room is short.
	Precious atomic.Bool
	// allowed is the sum of the shelves' allowances.
	allowed atomic.Int32
	// listed says that there will be another sweep.
	listed, retired bool
	// coolSweeps counts the latest sweeps in a row that found it far from hot.
	coolSweeps uint8

	set    *Set
	usedAt netio.Instant
	// conns is every open connection, idle or not.
	conns []*Conn
	// http2 is nil until the endpoint is known to speak that.
	http2 *multiplexed
}

// Init prepares a pool.
func (p *Pool) Init(set *Set, protocol Protocol) {
	p.set = set
	p.SetProtocol(protocol)
}

// Need says which connections suit an exchange.
type Need struct {
	// HTTP1 rules out HTTP/2, and Fresh any HTTP/1.1 connection that is open.
	HTTP1, Fresh bool
	// Replayable says that the exchange gets a second chance.
	Replayable bool
	// OpenedSince rules out the HTTP/2 connections that are older.
	OpenedSince netio.Instant
	// First marks the first request of a client's connection.
	First bool
	Now   netio.Instant
	Shard percpu.Shard
	// Apart is set by Take if the exchange is to dial although there is an HTTP/2 connection.
	Apart bool
	// Owner may be nil. With OwnOnly, no connection that another client has used will do.
	Owner   *Owner
	OwnOnly bool
}

// Adopt takes note of a connection whose dial has just succeeded.
func (p *Pool) Adopt(socket *netio.Conn, reusable bool) *Conn {
	c := &Conn{Socket: socket, pool: p, OpenedAt: netio.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	c.retired.Store(p.retired || !reusable)
	c.index, p.conns = int32(len(p.conns)), append(p.conns, c)
	if !p.listed {
		p.listed = true
		p.set.mu.Lock()
		p.set.connected = append(p.set.connected, p)
		p.set.mu.Unlock()
	}
	return c
}

// Take returns an open connection, if one will do: for HTTP/2, with a stream.
func (p *Pool) Take(need *Need) (*Conn, message.Upstream) {
	// An HTTP/1.1 connection left by an upgrade must not carry a gRPC call.
	if p.Protocol() != HTTP1 && !need.HTTP1 {
		return p.takeStream(need)
	}
	for {
		c := p.takeIdle(need)
		if c == nil {
			return nil, nil
		}
		if need.Fresh {
			// The new connection will join the pool. Unless it replaces one, a stream
			// of such requests ties up all the workers of a threaded server.
			c.discard()
			return nil, nil
		}
		if !need.Replayable {
			c.Socket.Recheck() // it has no second chance, so the poller's word is not enough
		}
		// Whatever came while it was idle would pass for the next response.
		if c.quiet() {
			c.follow(need)
			return c, nil
		}
		c.Close()
	}
}

func (p *Pool) takeIdle(need *Need) *Conn {
	if need.Owner != nil && need.Owner.owns.Load() && !need.Fresh {
		if c := p.takeOwned(need.Owner); c != nil {
			return c
		}
	}
	if need.OwnOnly {
		return nil
	}
	if shelves := p.shelves.Load(); shelves != nil {
		return p.takeNearest(shelves, need)
	}
	return p.take(need, false)
}

// Put pools a connection whose exchange has ended exactly, or closes it.
func (c *Conn) Put(service *Sharing, now netio.Instant) {
	c.MarkServed()
	c.service, c.idleSince = service, now
	if shelves := c.pool.shelves.Load(); shelves != nil && c.owner == nil && shelves.At(c.Socket.Shard()).put(c) {
		return
	}
	if !c.pool.put(c) {
		c.discard()
	}
}

// claimRoom takes room for one more idle connection.
func (p *Pool) claimRoom() bool {
	allowed, claimed := p.allowed.Add(1), p.set.claimed.Add(1)
	if int(allowed) > p.set.MaxIdlePerEndpoint || int(claimed) > p.set.MaxIdle {
		p.returnRoom(1)
		return false
	}
	return true
}

func (p *Pool) returnRoom(n int32) {
	p.allowed.Add(-n)
	p.set.claimed.Add(-n)
}

// Conns returns every open connection.
func (p *Pool) Conns() []*Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.conns)
}

// Usage counts the connections, and says about when an exchange last ended.
func (p *Pool) Usage() (open, idle int, usedAt netio.Instant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.eachShelf {
		if idle += s.count(); s.uses > 0 {
			p.usedAt = netio.Now()
		}
	}
	return len(p.conns), idle, p.usedAt
}

// Retire closes the idle connections now, and the others when they fall idle.
// With forGood, that includes those made later.
func (p *Pool) Retire(forGood bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = p.retired || forGood
	for _, c := range p.conns {
		c.retired.Store(true)
	}
	for _, c := range p.http2.all() {
		c.HTTP2.Drain()
	}
	for s := range p.eachShelf {
		s.closeIdle(func(*Conn) bool { return true })
	}
}

// remove is called with the lock held.
func (p *Pool) remove(c *Conn) {
	if c.index < 0 {
		return
	}
	last := len(p.conns) - 1
	p.conns[c.index], p.conns[last].index = p.conns[last], c.index
	p.conns[last], p.conns, c.index = nil, p.conns[:last], -1
}

// SweepInterval is how often Sweep is due.
func (s *Set) SweepInterval() time.Duration {
	return max(min(time.Second, s.IdleTimeout/2), time.Millisecond)
}

// Sweep closes the idle connections that have expired or been closed by their endpoints.
func (s *Set) Sweep(now netio.Instant) {
	s.mu.Lock()
	pools := s.connected
	s.connected = nil
	s.mu.Unlock()
	pools = slices.DeleteFunc(pools, func(p *Pool) bool { return !p.sweep(now) })
	s.mu.Lock()
	s.connected = append(pools, s.connected...)
	s.mu.Unlock()
}

// sweep reports whether there is any connection left.
func (p *Pool) sweep(now netio.Instant) bool {
	s := p.set
	timeout := s.IdleTimeout
	if netio.ScarceLately() || budget.Reached(budget.ClosingIdle) {
		timeout = s.SweepInterval()
	}
	maxAge := int32(timeout / s.SweepInterval())
	// When room is short, endpoints that were busy once must not keep it from
	// those that are busy now.
	if s.MaxIdle-int(s.claimed.Load()) <= s.MaxIdle/8 && !p.Precious.Load() {
		maxAge = 1
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	uses := 0
	for shelf := range p.eachShelf {
		shelf.closeIdle(func(c *Conn) bool {
			c.age++
			return !c.quiet() || c.age > maxAge || c.owner != nil && c.age > maxOwnedAge
		})
		p.returnRoom(shelf.allowance - int32(shelf.count()))
		uses += int(shelf.uses)
		shelf.allowance, shelf.uses = int32(shelf.count()), 0
	}
	p.sweepMultiplexed(now.Add(-timeout))
	if uses > 0 {
		p.usedAt = now
	}
	p.fitShelves(float64(uses) / s.SweepInterval().Seconds())
	if p.listed = len(p.conns) > 0; !p.listed {
		p.idle, p.owned, p.conns = nil, nil, nil
	}
	return p.listed
}
