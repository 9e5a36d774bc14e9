package upstream

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// endpointKey holds all that must agree before two routes share connections and health.
type endpointKey struct {
	namespace, pod string
	addr           netip.AddrPort
	trustKey       unique.Handle[trustKey]
	h2c, idled     bool
	sendProxy      uint8
}

// An endpoint is one port of one pod, as the routes of one namespace see it.
type endpoint struct {
	// What every exchange touches comes first, to share a cache line.
	mu sync.Mutex
	pool
	health monitor
	doubt

	endpointKey
	registry *Registry
	trust    *table.Trust
	session  sessionCache
	// retired is set once no route refers to the endpoint.
	retired atomic.Bool
	// triedAt is when a probe or a request last went to it. Guarded by mu.
	triedAt netio.Instant

	// These are guarded by Registry.mu.
	users  []*use
	checks []*monitor
}

// attach finds or makes m's endpoint, and puts m in the place of its seat's
// previous member. Registry.mu is held.
func (r *Registry) attach(m *member, key endpointKey, trust *table.Trust, check table.Check) {
	e := r.endpoints[key]
	if e == nil {
		e = &endpoint{endpointKey: key, registry: r, trust: trust}
		e.health.endpoint = e
		e.protocol = e.assumedProtocol()
		r.endpoints[key] = e
	}
	m.endpoint = e
	next := use{endpoint: e, seat: m.seat, index: len(e.users), interval: check.Interval}
	if check.Interval > 0 {
		next.monitor = e.monitorFor(check)
		if next.monitor != &e.health {
			m.check = next.monitor
		}
	}
	m.seat.member.Store(m)

	old := m.seat.use
	if old != nil && old.endpoint == e && old.monitor == next.monitor && old.interval == next.interval {
		return
	}
	u := new(next)
	m.seat.use, e.users = u, append(e.users, u)
	if u.monitor != nil {
		u.monitor.demand(u.interval, 1)
	}
	if old != nil {
		r.detach(old)
	}
}

// detach ends a use, and retires the endpoint after its last. Registry.mu is held.
func (r *Registry) detach(u *use) {
	e := u.endpoint
	last := len(e.users) - 1
	e.users[u.index], e.users[last].index = e.users[last], u.index
	e.users[last], e.users = nil, e.users[:last]
	if u.monitor != nil && !u.monitor.demand(u.interval, -1) && u.monitor != &e.health {
		e.dropCheck(u.monitor)
	}
	if last > 0 {
		return
	}
	delete(r.endpoints, e.endpointKey)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.retired.Store(true)
	e.health.stop()
	e.retireConns()
}

// anyMember returns the endpoint as one of its routes knows it, or nil if it is retired.
func (e *endpoint) anyMember() *member {
	e.registry.mu.Lock()
	defer e.registry.mu.Unlock()
	if len(e.users) == 0 {
		return nil
	}
	return e.users[0].seat.member.Load()
}
