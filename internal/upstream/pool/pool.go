// Package pool keeps the open connections to endpoints: a [Pool] for each, and a
// [Set] that holds them all to one limit and closes what has been idle too long.
package pool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Set is the pools of one router. Its fields are set before the first use.
type Set struct {
	MaxIdle, MaxIdlePerEndpoint int
	IdleTimeout                 time.Duration
	HTTP2                       *http2.Config
	OnSurplus                   SurplusFunc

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
	mu sync.Mutex
	// idle ends with the one used last, so that a surplus ages and goes.
	idle []*Conn
	// few is the first array beneath idle, which saves a cache miss.
	few [2]*Conn
	// allowance is the part of MaxIdle that this pool has claimed. It is given
	// back by sweeps, so that exchanges do not touch a shared counter.
	allowance int32
	protocol  Protocol
	// used says that an exchange has ended since the last sweep, and listed that
	// there will be another sweep.
	used, listed, closed bool
	// Precious keeps idle connections for their full time even when room is short.
	Precious atomic.Bool

	set    *Set
	usedAt netio.Instant
	// owned lists the idle connections that are kept for one client.
	owned []ownedConn
	// conns is every open connection, idle or not.
	conns []*Conn
	// multiplexed lists those that speak HTTP/2, oldest first, and dialling counts
	// the exchanges that are making another.
	multiplexed []*Conn
	dialling    int32
}

// Init prepares a pool.
func (p *Pool) Init(set *Set, protocol Protocol) { p.set, p.protocol = set, protocol }

// Need says which connections suit an exchange.
type Need struct {
	// HTTP1 rules out HTTP/2, and Fresh any HTTP/1.1 connection that is open.
	HTTP1, Fresh bool
	// Replayable says that the exchange gets a second chance.
	Replayable bool
	// OpenedSince rules out the HTTP/2 connections that are older.
	OpenedSince netio.Instant
	// FirstAt is the time now for the first request of a client's connection, and otherwise zero.
	FirstAt netio.Instant
	// Owner may be nil. With OwnOnly, no connection that another client has used will do.
	Owner   *Owner
	OwnOnly bool
}

// Adopt takes note of a connection whose dial has just succeeded.
func (p *Pool) Adopt(socket *netio.Conn, reusable bool) *Conn {
	c := &Conn{Socket: socket, pool: p, OpenedAt: netio.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	c.retired = p.closed || !reusable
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
	for {
		p.mu.Lock()
		// An HTTP/1.1 connection left by an upgrade must not carry a gRPC call.
		if p.protocol != HTTP1 && !need.HTTP1 {
			c, stream, _ := p.openStream(need.OpenedSince)
			p.mu.Unlock()
			return c, stream
		}
		c := p.takeIdle(need)
		p.mu.Unlock()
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
			return c, nil
		}
		c.Close()
	}
}

func (p *Pool) takeIdle(need *Need) *Conn {
	if need.Owner != nil && need.Owner.owns.Load() && !need.Fresh {
		if c := p.removeOwned(need.Owner); c != nil {
			return c
		}
	}
	i := len(p.idle) - 1
	if need.Fresh {
		i = min(i, 0)
	} else if need.FirstAt != 0 {
		i = p.latestSilent(need.FirstAt)
	}
	if i < 0 || need.OwnOnly {
		return nil
	}
	c := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return c
}

// Put pools a connection whose exchange has ended exactly, or closes it.
func (c *Conn) Put(service *Sharing) {
	p := c.pool
	c.MarkServed()
	c.service, c.idleSince = service, netio.Now()
	p.mu.Lock()
	p.used = true
	if c.retired || p.idleCount() >= int(p.allowance) && !p.claimRoom() {
		p.mu.Unlock()
		c.discard()
		return
	}
	switch c.age = 0; {
	case c.owner != nil:
		p.owned = append(p.owned, ownedConn{c.owner, c})
	case p.idle == nil:
		p.idle = append(p.few[:0], c)
	default:
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
}

func (p *Pool) idleCount() int { return len(p.idle) + len(p.owned) }

func (p *Pool) claimRoom() bool {
	if int(p.allowance) >= p.set.MaxIdlePerEndpoint {
		return false
	}
	if int(p.set.claimed.Add(1)) > p.set.MaxIdle {
		p.set.claimed.Add(-1)
		return false
	}
	p.allowance++
	return true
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
	if p.used {
		p.usedAt = netio.Now()
	}
	return len(p.conns), p.idleCount(), p.usedAt
}

// Retire closes the idle connections now, and the others when they fall idle.
// With forGood, that includes those made later.
func (p *Pool) Retire(forGood bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = p.closed || forGood
	for _, c := range p.conns {
		c.retired = true
	}
	for _, c := range p.multiplexed {
		c.HTTP2.Drain()
	}
	p.closeIdle(func(*Conn) bool { return true })
}

// remove and closeIdle are called with the lock held.
func (p *Pool) remove(c *Conn) {
	if c.index < 0 {
		return
	}
	last := len(p.conns) - 1
	p.conns[c.index], p.conns[last].index = p.conns[last], c.index
	p.conns[last], p.conns, c.index = nil, p.conns[:last], -1
}

func (p *Pool) closeIdle(drop func(*Conn) bool) {
	closed := func(c *Conn) bool {
		if !drop(c) {
			return false
		}
		c.Socket.CloseIdle()
		p.remove(c)
		return true
	}
	p.idle = slices.DeleteFunc(p.idle, closed)
	p.owned = slices.DeleteFunc(p.owned, func(o ownedConn) bool { return closed(o.conn) })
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
	p.closeIdle(func(c *Conn) bool {
		c.age++
		return !c.quiet() || c.age > maxAge || c.owner != nil && c.age > maxOwnedAge
	})
	if cap(p.idle) > len(p.few) {
		clear(p.few[:]) // outgrown
	}
	p.sweepMultiplexed(now.Add(-timeout))
	s.claimed.Add(int32(p.idleCount()) - p.allowance)
	p.allowance = int32(p.idleCount())
	if p.used {
		p.used, p.usedAt = false, now
	}
	if p.listed = len(p.conns) > 0; !p.listed {
		p.idle, p.owned, p.conns, p.multiplexed = nil, nil, nil, nil
	}
	return p.listed
}
