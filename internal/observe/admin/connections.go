package admin

import (
	"container/list"
	"net"
	"net/http"
	"sync"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxConnections stays within half of the descriptors that the proxy leaves alone.
func maxConnections() int { return min(max(netio.DescriptorLimit()/64, 4), 256) }

// connections limits the port's clients. A new one never waits, since it may be
// a probe: it replaces the one that has gone longest without beginning or
// ending a request.
type connections struct {
	limit int

	mu      sync.Mutex
	recency list.List // of net.Conn, the stalest first
	places  map[net.Conn]*list.Element
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, places: map[net.Conn]*list.Element{}}
}

// track is an [http.Server.ConnState].
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch place := c.places[conn]; {
	case state == http.StateNew:
		if c.recency.Len() >= c.limit {
			stalest := c.recency.Front().Value.(net.Conn)
			c.forget(stalest)
			stalest.Close()
		}
		c.places[conn] = c.recency.PushBack(conn)
	case place == nil: // it has been replaced
	case state == http.StateClosed || state == http.StateHijacked:
		c.forget(conn)
	default:
		c.recency.MoveToBack(place)
	}
}

func (c *connections) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recency.Len()
}

func (c *connections) forget(conn net.Conn) {
	c.recency.Remove(c.places[conn])
	delete(c.places, conn)
}
