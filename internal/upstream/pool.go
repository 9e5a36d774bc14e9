package upstream

import (
	"net/netip"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/prefetch"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// A conn is a connection to an endpoint, from the end of its dial.
type conn struct {
	socket   *netio.Conn
	endpoint *endpoint
	// http2 is nil for HTTP/1.1, and for a relayed connection.
	http2 *http2.Client

	// These are guarded by endpoint.mu.
	index int32 // in pool.conns; -1 once forgotten
	// age counts the sweeps that have found it idle.
	age int32
	// retired means that it takes no further request.
	retired bool

	hearing
	// local is set only under Config.ReportLocal.
	local netip.AddrPort
}

// protocol is what an endpoint speaks when it has the choice.
type protocol uint8

const (
	protocolUnknown protocol = iota
	protocolHTTP1
	protocolHTTP2
)

func (e *endpoint) assumedProtocol() protocol {
	switch {
	case e.trust == nil && e.h2c:
		return protocolHTTP2
	case e.trust == nil || e.registry.config.DisableHTTP2:
		return protocolHTTP1
	}
	return protocolUnknown // until a handshake tells
}

// idleConn repeats a conn's socket, which saves an exchange a cache miss.
type idleConn struct {
	conn   *conn
	socket *netio.Conn
}

// pool is the connections of one endpoint. It is guarded by endpoint.mu.
type pool struct {
	// idle ends with the one used last, so that a surplus ages and goes.
	idle []idleConn
	// few is the first array beneath idle.
	few [2]idleConn
	// allowance is the part of Config.MaxIdle that this endpoint has claimed. It
	// is given back by sweeps, so that exchanges do not touch a shared counter.
	allowance int32
	protocol  protocol
	// used says that an exchange has ended since the last sweep, and listed that
	// the keeper will sweep.
	used, listed bool
	// conns is every open connection, idle or not.
	conns []*conn
	// shared lists those that speak HTTP/2, oldest first, and dialling counts the
	// exchanges that are making another.
	shared   []*conn
	dialling int32
}

// adopt takes note of a connection whose dial has just succeeded.
func (e *endpoint) adopt(socket *netio.Conn) *conn {
	c := &conn{socket: socket, endpoint: e}
	c.openedAt = netio.Now()
	if e.registry.config.ReportLocal {
		c.local = socket.LocalAddr()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// Where connections must announce their client, none can be shared.
	c.retired = e.retired.Load() || e.sendProxy != 0
	c.index, e.conns = int32(len(e.conns)), append(e.conns, c)
	e.triedAt, e.heardAt = c.openedAt, c.openedAt
	if !e.listed {
		e.listed = true
		k := &e.registry.keeper
		k.mu.Lock()
		k.connected = append(k.connected, e)
		k.mu.Unlock()
	}
	return c
}

// take returns an open connection that suits an exchange, if there is one: with
// its socket for HTTP/1.1, and with a stream for HTTP/2.
func (e *endpoint) take(want *Want) (idleConn, message.Upstream) {
	for {
		e.mu.Lock()
		// An HTTP/1.1 connection left by an upgrade must not carry a gRPC call.
		if e.protocol != protocolHTTP1 && !want.HTTP1 {
			c, stream, _ := e.openStream(want.openedSince)
			e.mu.Unlock()
			return idleConn{conn: c}, stream
		}
		last := len(e.idle) - 1
		if last < 0 {
			e.mu.Unlock()
			return idleConn{}, nil
		}
		if want.Fresh {
			// The new connection will join the pool. Unless it replaces one, a stream
			// of such requests ties up all the workers of a threaded server.
			oldest := e.idle[0]
			e.idle = slices.Delete(e.idle, 0, 1)
			e.mu.Unlock()
			oldest.conn.discard()
			return idleConn{}, nil
		}
		c := e.idle[last]
		prefetch.Of(c.socket).Fetch()
		e.idle[last], e.idle = idleConn{}, e.idle[:last]
		e.mu.Unlock()
		if !want.Replayable {
			c.socket.Recheck() // it has no second chance, so the poller's word is not enough
		}
		// Whatever came while it was idle would pass for the next response.
		if c.socket.Quiet() {
			return c, nil
		}
		c.conn.close()
	}
}

func (e *endpoint) prefersHTTP2() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.protocol == protocolHTTP2
}

// putIdle pools a connection whose exchange has ended exactly, or closes it.
func (c *conn) putIdle() {
	e := c.endpoint
	if !c.served.Load() {
		c.served.Store(true)
	}
	e.mu.Lock()
	e.used = true
	if c.retired || len(e.idle) >= int(e.allowance) && !e.claimRoom() {
		e.mu.Unlock()
		c.discard()
		return
	}
	if e.idle == nil {
		e.idle = e.few[:0]
	}
	c.age, e.idle = 0, append(e.idle, idleConn{c, c.socket})
	e.mu.Unlock()
}

func (e *endpoint) claimRoom() bool {
	r := e.registry
	if int(e.allowance) >= r.config.MaxIdlePerEndpoint {
		return false
	}
	if r.idleRoom.Add(-1) < 0 {
		r.idleRoom.Add(1)
		return false
	}
	e.allowance++
	return true
}

// close closes a connection that is not in the idle list.
func (c *conn) close() {
	c.socket.Close()
	c.forget()
}

// finish is close between exchanges, which TLS announces.
func (c *conn) finish() {
	c.socket.CloseIdle()
	c.forget()
}

// discard is close for where that can happen once a request. A reset leaves no
// local port tied up for a minute, but would drop the rest of a body that the
// endpoint has answered early.
func (c *conn) discard() {
	if d, ok := c.socket.Delivery(); ok && d.Unacked == 0 && d.Unsent == 0 {
		c.socket.Reset()
	}
	c.close()
}

// forget takes a connection off its endpoint's books, and leaves it open.
func (c *conn) forget() {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	c.endpoint.remove(c)
}

// The methods below are called with endpoint.mu held, except for sweep.

func (p *pool) remove(c *conn) {
	if c.index < 0 {
		return
	}
	last := len(p.conns) - 1
	p.conns[c.index], p.conns[last].index = p.conns[last], c.index
	p.conns[last], p.conns, c.index = nil, p.conns[:last], -1
}

// closeIdle closes the idle connections for which drop holds.
func (p *pool) closeIdle(drop func(*conn) bool) {
	p.idle = slices.DeleteFunc(p.idle, func(c idleConn) bool {
		if !drop(c.conn) {
			return false
		}
		c.socket.CloseIdle()
		p.remove(c.conn)
		return true
	})
}

// retireConns closes the idle connections now, and the others when they fall idle.
func (p *pool) retireConns() {
	for _, c := range p.conns {
		c.retired = true
	}
	for _, c := range p.shared {
		c.http2.Drain()
	}
	p.closeIdle(func(*conn) bool { return true })
}

func (r *Registry) sweepInterval() time.Duration {
	return max(min(time.Second, r.config.IdleTimeout/2), time.Millisecond)
}

// sweep closes the idle connections that have expired or been closed by the
// endpoint, and reports whether there is any connection left.
func (e *endpoint) sweep(now netio.Instant) bool {
	r := e.registry
	timeout := r.config.IdleTimeout
	if netio.ScarceLately() {
		timeout = r.sweepInterval()
	}
	maxAge := int32(timeout / r.sweepInterval())
	// When room is short, endpoints that were busy once must not keep it from
	// those that are busy now. Those of a busy one are its only signs of life.
	if int(r.idleRoom.Load()) <= r.config.MaxIdle/8 && e.health.load() != healthcheck.Busy {
		maxAge = 1
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closeIdle(func(c *conn) bool {
		c.age++
		return c.age > maxAge || !c.socket.Quiet()
	})
	if cap(e.idle) > len(e.few) {
		clear(e.few[:]) // outgrown
	}
	e.sweepShared(now.Add(-timeout))
	r.idleRoom.Add(e.allowance - int32(len(e.idle)))
	e.allowance = int32(len(e.idle))
	if e.used {
		e.used, e.triedAt = false, now
	}
	if e.listed = len(e.conns) > 0; !e.listed {
		e.idle, e.conns, e.shared = nil, nil, nil
	}
	return e.listed
}
