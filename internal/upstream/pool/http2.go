package pool

import (
	"errors"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// multiplexed is a pool's part for HTTP/2, which the pool's lock guards.
type multiplexed struct {
	// conns has the oldest first, and dialling counts the exchanges that are making another.
	conns    []*Conn
	dialling int
}

func (m *multiplexed) all() []*Conn {
	if m == nil {
		return nil
	}
	return m.conns
}

func (p *Pool) multiplexed() *multiplexed {
	if p.http2 == nil {
		p.http2 = new(multiplexed)
	}
	return p.http2
}

// ownAfter is how many streams a shard opens between two sweeps before it makes a
// connection of its own. It tries that once.
const ownAfter = 256

// takeStream gives each busy shard of a hot endpoint its own connection, since all
// streams of one share a lock, a reader and a writer.
func (p *Pool) takeStream(need *Need) (*Conn, message.Upstream) {
	shelves := p.shelves.Load()
	if shelves == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		c, stream, _ := p.openStream(need.OpenedSince)
		return c, stream
	}
	s := shelves.At(need.Shard)
	s.mu.Lock()
	s.uses++
	own, due := s.stream, s.uses == ownAfter
	s.mu.Unlock()
	if stream, ok := own.open(need.OpenedSince); ok {
		return own, stream
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.http2.all() {
		if c.Socket.Shard() != need.Shard {
			continue
		}
		if stream, ok := c.open(need.OpenedSince); ok {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.stream = c
			return c, stream
		}
		due = due && !c.HTTP2.Usable()
	}
	if need.Apart = due; due {
		return nil, nil
	}
	c, stream, _ := p.openStream(need.OpenedSince)
	return c, stream
}

// open opens a stream, unless c is nil, too old or has no room.
func (c *Conn) open(openedSince netio.Instant) (message.Upstream, bool) {
	if c == nil || c.OpenedAt < openedSince {
		return nil, false
	}
	// Until the endpoint has stated its limit, a second stream might be refused.
	if !c.served.Load() {
		if c.HTTP2.LastFrame() == 0 {
			return nil, false
		}
		c.served.Store(true)
	}
	return c.HTTP2.Open()
}

// openStream opens a stream on the oldest connection that has room, so that
// frames share writes and a surplus falls idle. If none has, coming reports
// whether one soon may. The lock is held.
func (p *Pool) openStream(openedSince netio.Instant) (c *Conn, stream message.Upstream, coming bool) {
	for _, c := range p.http2.all() {
		if stream, ok := c.open(openedSince); ok {
			p.uses++
			return c, stream, false
		}
		coming = coming || c.OpenedAt >= openedSince && !c.served.Load() && c.HTTP2.Usable()
	}
	return nil, nil, coming || p.multiplexed().dialling > 0
}

// Join waits until giveUp for a stream on an HTTP/2 connection that another
// exchange is making, since a burst would otherwise make one each. If it gets
// none, the exchange counts as dialling until it calls Dialled.
func (p *Pool) Join(openedSince, giveUp netio.Instant) (*Conn, message.Upstream) {
	for pause := 250 * time.Microsecond; ; pause = min(2*pause, 8*time.Millisecond) {
		p.mu.Lock()
		c, stream, coming := p.openStream(openedSince)
		if c != nil || !coming || netio.Now() >= giveUp {
			if c == nil {
				p.multiplexed().dialling++
			}
			p.mu.Unlock()
			return c, stream
		}
		p.mu.Unlock()
		time.Sleep(pause)
	}
}

// Dialled ends the dial that Join left to its caller.
func (p *Pool) Dialled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.multiplexed().dialling--
}

// Protocol returns what the endpoint is known to speak.
func (p *Pool) Protocol() Protocol { return Protocol(p.protocol.Load()) }

// SetProtocol remembers what the endpoint chose in a handshake.
func (p *Pool) SetProtocol(chosen Protocol) { p.protocol.Store(uint32(chosen)) }

// StartHTTP2 starts HTTP/2 on a new connection, and returns its first stream.
func (c *Conn) StartHTTP2() (message.Upstream, error) {
	p := c.pool
	client, err := http2.NewClient(c.Socket, p.set.HTTP2)
	if err != nil {
		return nil, err
	}
	stream, ok := client.Open()
	if !ok {
		client.Close()
		return nil, errors.New("it takes no HTTP/2 stream on a new connection")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.multiplexed()
	c.HTTP2, m.conns = client, append(m.conns, c)
	c.served.Store(false) // openStream waits for the first frame, even after a handshake
	if c.retired.Load() {
		client.Drain()
	}
	return stream, nil
}

// sweepMultiplexed drains the connections that have been idle since before
// expiry, and forgets those that are finished. The lock is held.
func (p *Pool) sweepMultiplexed(expiry netio.Instant) {
	if p.http2 == nil {
		return
	}
	p.http2.conns = slices.DeleteFunc(p.http2.conns, func(c *Conn) bool {
		since := c.HTTP2.IdleSince()
		if since == 0 || since > expiry && c.HTTP2.Usable() {
			return false
		}
		c.HTTP2.Drain()
		p.remove(c)
		return true
	})
}
