package pool

import (
	"slices"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// A shelf holds idle connections. A quiet endpoint has one. A hot one also has one
// for each shard, so that a request takes no lock that other cores take, and finds a
// connection that its client's poller watches. The pool's lock comes before theirs.
type shelf struct {
	mu sync.Mutex
	// idle ends with the one used last, so that a surplus ages and goes.
	idle []*Conn
	// few is the first array beneath idle, which saves a cache miss.
	few [2]*Conn
	// allowance is the part of MaxIdle that it has claimed. It is given
	// back by sweeps, so that exchanges do not touch a shared counter.
	allowance int32
	// uses counts the exchanges since the last sweep.
	uses int32
	// owned lists the idle connections that are kept for one client.
	owned []*Conn
}

type shardShelf struct {
	shelf
	// stream is the shard's own HTTP/2 connection, if it has one.
	stream *Conn
}

// dismantled is the allowance of a shelf that takes nothing any more.
const dismantled = -1

func (s *shelf) count() int { return len(s.idle) + len(s.owned) }

// take with leaving also gives back the connection's room, which it will claim on another
// shelf. Otherwise every shelf that it passed through would hold some until the sweep.
func (s *shelf) take(need *Need, leaving bool) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := len(s.idle) - 1
	if need.Fresh {
		i = min(i, 0)
	} else if need.First {
		i = s.latestSilent(need.Now)
	}
	if i < 0 {
		return nil
	}
	c := s.idle[i]
	if s.idle = slices.Delete(s.idle, i, i+1); leaving {
		s.allowance--
		c.pool.returnRoom(1)
	}
	return c
}

// put reports false if it has no room, or c is not to be used again.
func (s *shelf) put(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uses++; c.retired.Load() || s.allowance == dismantled {
		return false
	}
	if s.count() >= int(s.allowance) {
		if !c.pool.claimRoom() {
			return false
		}
		s.allowance++
	}
	switch c.age = 0; {
	case c.owner != nil:
		s.owned = append(s.owned, c)
	case s.idle == nil:
		s.idle = append(s.few[:0], c)
	default:
		s.idle = append(s.idle, c)
	}
	return true
}

// closeIdle is called with the pool's lock and the shelf's.
func (s *shelf) closeIdle(drop func(*Conn) bool) {
	closed := func(c *Conn) bool {
		if !drop(c) {
			return false
		}
		c.Socket.CloseIdle()
		c.pool.remove(c)
		return true
	}
	s.idle = slices.DeleteFunc(s.idle, closed)
	s.owned = slices.DeleteFunc(s.owned, closed)
	if cap(s.idle) > len(s.few) {
		clear(s.few[:]) // outgrown
	}
}

// eachShelf yields each with its lock held. The caller holds the pool's.
func (p *Pool) eachShelf(yield func(*shelf) bool) {
	more := yield(&p.shelf)
	for s := range p.shelves.Load().All() {
		s.mu.Lock()
		more = more && yield(&s.shelf)
		s.mu.Unlock()
	}
}

// takeNearest looks on the other shelves before it lets an exchange dial. A pod with a
// thread for each connection must not run out of them while some are idle here.
func (p *Pool) takeNearest(shelves *percpu.Set[shardShelf], need *Need) *Conn {
	c := shelves.At(need.Shard).take(need, false)
	if c == nil {
		c = p.take(need, true)
	}
	for i := 1; c == nil && i < percpu.Shards; i++ {
		c = shelves.At(percpu.Shard((int(need.Shard)+i)%percpu.Shards)).take(need, true)
	}
	return c
}

// moveInterval bounds the system calls of a connection that shards take from each other.
const moveInterval = 100 * time.Millisecond

// follow moves a hot endpoint's connection to the shard that has taken it.
func (c *Conn) follow(need *Need) {
	if c.Socket.Shard() != need.Shard && c.pool.shelves.Load() != nil && need.Now.Sub(c.movedAt) >= moveInterval {
		c.movedAt = need.Now
		c.Socket.Move(need.Shard)
	}
}

// coolAfter is how many sweeps in a row must find an endpoint far from hot.
const coolAfter = 10

// fitShelves follows a sweep that found so many exchanges a second. The lock is held.
func (p *Pool) fitShelves(rate float64) {
	shelves := p.shelves.Load()
	if shelves == nil {
		// With fewer connections, the shards would mostly take each other's.
		if rate >= percpu.HotRate && percpu.Shards > 1 && (len(p.http2.all()) > 0 || len(p.conns) >= 2*percpu.Shards) {
			p.shelves.Store(percpu.New[shardShelf]())
		}
		return
	}
	if p.coolSweeps++; rate >= percpu.HotRate/4 {
		p.coolSweeps = 0
	}
	if p.coolSweeps < coolAfter && len(p.conns) > 0 {
		return
	}
	p.shelves.Store(nil)
	p.coolSweeps = 0
	for s := range shelves.All() {
		s.mu.Lock()
		s.closeIdle(func(*Conn) bool { return true })
		p.returnRoom(s.allowance)
		s.allowance = dismantled
		s.mu.Unlock()
	}
}
