package pool

import (
	"net/netip"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Conn is a connection to an endpoint, from the end of its dial.
type Conn struct {
	Socket *netio.Conn
	// HTTP2 is nil for HTTP/1.1, and for a relayed connection.
	HTTP2 *http2.Client
	pool  *Pool

	// These describe its latest exchange, and belong to whoever has the connection.
	service   *Sharing
	owner     *Owner
	idleSince netio.Instant

	// age counts the sweeps that have found it idle. Its shelf's lock guards it.
	age int32
	// retired means that it takes no further request.
	retired atomic.Bool
	// served is set once the endpoint is known to have spoken on it.
	served atomic.Bool
	index  int32 // in Pool.conns, whose lock guards it; -1 once forgotten

	OpenedAt, movedAt netio.Instant
	// These are Instants, or zero. Data has been outstanding since silentSince,
	// which is not reported again before nextAlarm.
	silentSince, nextAlarm, keepAliveAt, windowProbeAt atomic.Int64
	// Local is the router's end, if somebody has asked for it.
	Local netip.AddrPort
}

// MarkServed notes that the endpoint has spoken.
func (c *Conn) MarkServed() {
	if !c.served.Load() {
		c.served.Store(true)
	}
}

// Reusable checks a connection that was kept outside the pool.
func (c *Conn) Reusable(by *Pool) bool {
	c.Socket.Recheck()
	return !c.retired.Load() && c.pool == by && c.Socket.Quiet()
}

// Close closes a connection that is not in the idle list.
func (c *Conn) Close() {
	c.Socket.Close()
	c.Forget()
}

// Finish is Close between exchanges, which TLS announces.
func (c *Conn) Finish() {
	c.Socket.CloseIdle()
	c.Forget()
}

// discard is Close for where that can happen once a request. A reset leaves no
// local port tied up for a minute, but would drop the rest of a body that the
// endpoint has answered early.
func (c *Conn) discard() {
	if d, ok := c.Socket.Delivery(); ok && d.Unacked == 0 && d.Unsent == 0 {
		c.Socket.Reset()
	}
	c.Close()
}

// Forget takes a connection off its pool's books, and leaves it open.
func (c *Conn) Forget() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.pool.remove(c)
}
