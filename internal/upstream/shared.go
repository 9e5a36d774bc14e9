package upstream

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// This file is the part of the pool that holds HTTP/2 connections, each of
// which many exchanges share.

func (r *Registry) newHTTP2Config() *http2.Config {
	return &http2.Config{MaxHead: r.config.MaxHead, OnPanic: func(value any) {
		r.config.Log.Error("a panic ended an HTTP/2 connection to an endpoint", zap.Any("panic", value), zap.Stack("stack"))
	}}
}

// openStream opens a stream on the oldest connection that has room, so that
// frames share writes and a surplus falls idle. If none has, coming reports
// whether one soon may. endpoint.mu is held.
func (p *pool) openStream(openedSince netio.Instant) (c *conn, stream message.Upstream, coming bool) {
	for _, c := range p.shared {
		if c.openedAt < openedSince {
			continue
		}
		// Until the endpoint has stated its limit, a second stream might be refused.
		if !c.served.Load() {
			if c.http2.LastFrame() == 0 {
				coming = coming || c.http2.Usable()
				continue
			}
			c.served.Store(true)
		}
		if stream, ok := c.http2.Open(); ok {
			p.used = true
			return c, stream, false
		}
	}
	return nil, nil, coming || p.dialling > 0
}

// joinOrDial waits briefly for a stream on a connection that another exchange is
// making, since a burst would otherwise make one each. If it gets none, the
// exchange counts as dialling until it calls done.
func (l *Lease) joinOrDial() (done func()) {
	e := l.member.endpoint
	giveUp := netio.Now().Add(watchInterval)
	for pause := 250 * time.Microsecond; ; pause = min(2*pause, 8*time.Millisecond) {
		e.mu.Lock()
		c, stream, coming := e.openStream(l.want.openedSince)
		if c != nil {
			e.mu.Unlock()
			l.conn, l.stream, l.reused = c, stream, true
			return nil
		}
		if !coming || netio.Now() >= giveUp {
			e.dialling++
			e.mu.Unlock()
			return func() {
				e.mu.Lock()
				defer e.mu.Unlock()
				e.dialling--
			}
		}
		e.mu.Unlock()
		time.Sleep(pause)
	}
}

// share starts HTTP/2 on a new connection, and returns its first stream.
func (c *conn) share() (message.Upstream, error) {
	e := c.endpoint
	client, err := http2.NewClient(c.socket, e.registry.http2)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrConnect, e.addr, err)
	}
	stream, ok := client.Open()
	if !ok {
		client.Close()
		return nil, fmt.Errorf("%w: %s: it takes no HTTP/2 stream on a new connection", ErrConnect, e.addr)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	c.http2, e.shared = client, append(e.shared, c)
	c.served.Store(false) // openStream waits for the first frame, even after a handshake
	if c.retired {
		client.Drain()
	}
	return stream, nil
}

// sweepShared drains the connections that have been idle since before expiry,
// and forgets those that are finished. endpoint.mu is held.
func (p *pool) sweepShared(expiry netio.Instant) {
	p.shared = slices.DeleteFunc(p.shared, func(c *conn) bool {
		since := c.http2.IdleSince()
		if since == 0 || since > expiry && c.http2.Usable() {
			return false
		}
		c.http2.Drain()
		p.remove(c)
		return true
	})
}
