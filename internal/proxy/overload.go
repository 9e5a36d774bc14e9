package proxy

import (
	"net/netip"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// handshakeCost is what a TLS handshake is charged from the moment that its
// connection is accepted, so that all who are let in can finish theirs.
const handshakeCost = 32 << 10

// Govern keeps the server within a budget until Shutdown. It comes before the
// first listener.
func (s *Server) Govern(config budget.Config) *budget.Governor {
	s.governor = budget.Start(config, &governed{Server: s}, s.config.Log)
	return s.governor
}

// governed is a server as its governor sees it.
type governed struct {
	*Server
	shared bool // by several namespaces, when that was last known
}

func (g *governed) Census(census []budget.Holding) []budget.Holding {
	netio.Audit()
	now := netio.Now()
	g.clients.each(func(c *client) { census = c.census(census, now) })
	return netio.CensusOfClosed(census, now)
}

func (g *governed) Contended(r budget.Resource) (capacity int) {
	switch open, limit := g.Connections(); {
	case r == budget.Connections && open >= limit-limit/5:
		capacity = limit
	case r == budget.Descriptors && netio.ScarceLately():
		capacity = netio.DescriptorLimit() / 8 * 7
	}
	// Of a handful, there is no tenth to keep free.
	const least = 20
	if capacity < least || !g.isShared() {
		return 0
	}
	return capacity
}

// isShared does not wait for a change of the routes, which may take long.
func (g *governed) isShared() bool {
	if !g.routes.mu.TryLock() {
		return g.shared
	}
	defer g.routes.mu.Unlock()
	var first *string
	g.shared = false
	for _, r := range g.routes.byID {
		if first == nil {
			first = &r.Namespace
		} else if g.shared = r.Namespace != *first; g.shared {
			break
		}
	}
	return g.shared
}

// standing is what the governor knows of a client, and has done to it.
type standing struct {
	// tenant has the current exchange, unless the client speaks HTTP/2.
	tenant atomic.Pointer[budget.Tenant]
	// proxied is the address that a PROXY header gave.
	proxied atomic.Pointer[netip.Addr]
	// givenUp is a [record.Cause].
	givenUp atomic.Uint32
	share   budget.Share
}

// enrol charges a connection that has just been accepted.
func (c *client) enrol() {
	c.Socket.List()
	c.Socket.Charge(c.openingCost())
	// It may have filled its socket while it waited. Among few, that is not worth asking.
	const few = 128
	if c.server.slots.count() > few {
		c.Socket.MeasureInput()
	}
}

func (c *client) openingCost() int {
	switch {
	case c.Protocol == table.ProtocolTLS:
		return handshakeCost
	case c.AcceptProxy:
		return netio.GoroutineCost
	}
	return 0
}

func (c *client) census(census []budget.Holding, now netio.Instant) []budget.Holding {
	if c.h3 != nil {
		return c.h3.Census(census, budget.Holding{Client: c.Client.Addr(), Connections: 1, Holder: c}, now)
	}
	h := budget.Holding{
		Tenant: c.tenant.Load(), Client: c.Socket.RemoteAddr().Addr(), Age: now.Sub(c.Accepted),
		Connections: 1, Descriptors: 1, Holder: c,
	}
	if addr := c.proxied.Load(); addr != nil {
		h.Client = *addr
	}
	h2, pod := c.h2.Load(), c.tunnelled.Load()
	if pod != nil {
		h.Include(pod.Held(now))
		h.Descriptors++
	} else if h2 == nil {
		c.h1.Describe(&h, c.Socket, now)
	}
	if h.Include(c.Socket.Held(now)); c.givenUp.Load() != 0 {
		h.State = budget.Leaving
	}
	if h2 != nil {
		return h2.Census(census, h, now)
	}
	return append(census, h)
}

// CloseIdle implements [budget.Holder].
func (c *client) CloseIdle() {
	if c.h3 != nil {
		if c.h3.EndIdle() {
			c.givenUp.Store(uint32(record.CauseShedIdle))
		}
	} else if h2 := c.h2.Load(); h2 == nil {
		c.h1.EndIdle()
		c.Socket.Recheck() // a request may have come that the poller has yet to see
		c.Socket.Wake()
	} else if h2.EndIdle() {
		c.givenUp.Store(uint32(record.CauseShedIdle))
	}
}

// Shed implements [budget.Holder].
func (c *client) Shed(stream uint32) {
	if stream != 0 && c.h3 != nil {
		c.h3.Shed(stream)
		return
	}
	if stream != 0 {
		c.h2.Load().Shed(stream)
		return
	}
	c.givenUp.Store(uint32(record.CauseShed))
	c.cut()
	c.h1.AbortUpstream()
}

// resign follows the end of the connection.
func (c *client) resign() {
	c.share.Release()
	if cause := record.Cause(c.givenUp.Load()); cause != record.CauseNone {
		c.Cause = cause
	} else if c.h1.EndedIdle() {
		c.Cause = record.CauseShedIdle
	}
}

// claim makes the exchange its route's, unless that route or its namespace may
// have no more. Unclaim must follow either way.
func (x *exchange) claim(share *budget.Share) filter.Outcome {
	governor, route := x.server.governor, x.Route
	if governor == nil || x.Dry || route == nil {
		return filter.Outcome{}
	}
	tenant := (*budget.Tenant)(&route.ID)
	if stream, ok := x.down.(message.Multiplexed); ok {
		stream.Claim(tenant)
	} else {
		x.client.tenant.Store(tenant)
	}
	inFlight := func() int { return x.RouteCounters.InFlightAt(netio.Now()) }
	switch capped := governor.Requests.Capped() || governor.Connections.Capped(); {
	case capped && (!governor.Requests.Take(share, tenant.Namespace) || !governor.Connections.Take(&x.client.share, tenant.Namespace)):
		return filter.Outcome{Cause: record.CauseNamespaceLimit, Status: 503}
	case !governor.Enter(share, tenant, inFlight, func() bool { return x.Waiting() != nil }):
		return filter.Outcome{Cause: record.CauseOverloaded, Status: 503}
	}
	return filter.Outcome{}
}

// unclaim also tells the true cause of an exchange that the governor has ended.
func (x *exchange) unclaim(share *budget.Share) {
	c := x.client
	if x.server.governor == nil {
		return
	}
	if x.server.governor.Leave(share); c.tenant.Load() != nil {
		c.tenant.Store(nil)
	}
	if x.Cause == record.CauseNone {
		return
	}
	if stream, ok := x.down.(message.Multiplexed); c.givenUp.Load() == uint32(record.CauseShed) || ok && stream.WasShed() {
		x.Cause, x.Err = record.CauseShed, nil
	}
}
