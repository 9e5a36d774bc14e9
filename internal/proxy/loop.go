package proxy

import (
	"errors"
	"hash/maphash"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/hops"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// This file ends the loops that package hops cannot see or should not wait for.

var errLoop = errors.New("that address is this router's own")

// AlsoListensOn names a port of this router that the server does not serve.
func (s *Server) AlsoListensOn(addr netip.AddrPort) {
	s.listeners.mu.Lock()
	defer s.listeners.mu.Unlock()
	s.listeners.other = append(s.listeners.other, bothFamilies(addr)...)
	s.noteOwnPorts()
}

// bothFamilies is for a socket that was opened without naming a family.
func bothFamilies(addr netip.AddrPort) []netip.AddrPort {
	if addr.Addr().IsUnspecified() {
		return []netip.AddrPort{addr, netip.AddrPortFrom(netip.IPv4Unspecified(), addr.Port())}
	}
	return []netip.AddrPort{netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())}
}

func (s *Server) noteOwnPorts() {
	ls := &s.listeners
	all := slices.Clone(ls.other)
	for _, l := range ls.own {
		all = append(all, l.Addr())
	}
	for _, l := range ls.ofRoutes {
		all = append(all, bothFamilies(l.Addr())...)
	}
	ls.all.Store(&all)
}

// Forbid refuses an endpoint that is this router. Such a connection would come
// from the router's own address, which allowlists and the stats port may trust.
func (s *Server) Forbid(endpoint netip.AddrPort) error {
	ip := endpoint.Addr().Unmap()
	if all := s.listeners.all.Load(); all != nil && slices.ContainsFunc(*all, func(own netip.AddrPort) bool {
		at := own.Addr()
		return own.Port() == endpoint.Port() && (at == ip || at.IsUnspecified() && at.Is4() == ip.Is4() && isLocal(ip))
	}) {
		return errLoop
	}
	return nil
}

// localAddresses is this host's addresses as of a moment ago. They come and go.
var localAddresses struct {
	sync.Mutex
	read netio.Instant
	set  map[netip.Addr]bool
}

func isLocal(ip netip.Addr) bool {
	l := &localAddresses
	l.Lock()
	defer l.Unlock()
	if now := netio.Now(); l.set == nil || now.Sub(l.read) > time.Second {
		if found, err := net.InterfaceAddrs(); err == nil {
			l.set = make(map[netip.Addr]bool, len(found))
			for _, a := range found {
				if prefix, err := netip.ParsePrefix(a.String()); err == nil {
					l.set[prefix.Addr()] = true
				}
			}
		}
		l.read = now
	}
	return ip.IsLoopback() || l.set[ip]
}

var helloSeed = maphash.MakeSeed()

// hellos counts the relayed connections in flight by their ClientHello. Each
// client makes a new one, so the same one again has come round in a loop.
var hellos [64]helloCounts

type helloCounts struct {
	mu     sync.Mutex
	counts map[uint64]int
	_      [48]byte // a cache line each
}

func countHello(hello uint64, delta int) int {
	h := &hellos[hello%uint64(len(hellos))]
	h.mu.Lock()
	defer h.mu.Unlock()
	addCount(&h.counts, hello, delta)
	return h.counts[hello]
}

// Raw TCP has no room for a count of hops but the TTL. Ours start at firstTTL,
// which no system's own packets have, and each router takes ttlStep off.
const firstTTL, ttlStep = 200, 6

// enterRelay reports whether a relayed connection has gone round in a loop. The
// ttl, if not zero, is for the pod's connection. leaveRelay must follow.
func (c *client) enterRelay() (ttl int, loops bool) {
	if c.Protocol != table.ProtocolTCP {
		return 0, countHello(c.hello, 1) > hops.Max
	}
	const lowest = firstTTL - hops.Max*ttlStep
	if came := c.Socket.HandshakeTTL(); came <= firstTTL && came > 128 {
		return came - ttlStep, came <= lowest+ttlStep
	}
	return firstTTL, false
}

func (c *client) leaveRelay() {
	if c.Protocol != table.ProtocolTCP {
		countHello(c.hello, -1)
	}
}
