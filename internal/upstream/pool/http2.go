package pool

import (
	"errors"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// openStream opens a stream on the oldest connection that has room, so that
// frames share writes and a surplus falls idle. If none has, coming reports
// whether one soon may. The lock is held.
func (p *Pool) openStream(openedSince netio.Instant) (c *Conn, stream message.Upstream, coming bool) {
	for _, c := range p.multiplexed {
		if c.OpenedAt < openedSince {
			continue
		}
		// Until the endpoint has stated its limit, a second stream might be refused.
		if !c.served.Load() {
			if c.HTTP2.LastFrame() == 0 {
				coming = coming || c.HTTP2.Usable()
				continue
			}
			c.served.Store(true)
		}
		if stream, ok := c.HTTP2.Open(); ok {
			p.used = true
			return c, stream, false
		}
	}
	return nil, nil, coming || p.dialling > 0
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
				p.dialling++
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
	p.dialling--
}

// Protocol returns what the endpoint is known to speak.
func (p *Pool) Protocol() Protocol {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.protocol
}

// SetProtocol remembers what the endpoint chose in a handshake.
func (p *Pool) SetProtocol(chosen Protocol) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.protocol = chosen
}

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
	c.HTTP2, p.multiplexed = client, append(p.multiplexed, c)
	c.served.Store(false) // openStream waits for the first frame, even after a handshake
	if c.retired {
		client.Drain()
	}
	return stream, nil
}

// sweepMultiplexed drains the connections that have been idle since before
// expiry, and forgets those that are finished. The lock is held.
func (p *Pool) sweepMultiplexed(expiry netio.Instant) {
	p.multiplexed = slices.DeleteFunc(p.multiplexed, func(c *Conn) bool {
		since := c.HTTP2.IdleSince()
		if since == 0 || since > expiry && c.HTTP2.Usable() {
			return false
		}
		c.HTTP2.Drain()
		p.remove(c)
		return true
	})
}
