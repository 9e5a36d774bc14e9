package gateway

import (
	"net/netip"
	"slices"

	"github.com/cespare/xxhash/v2"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// requestedAddresses leaves out those without a value, which ask for any.
func requestedAddresses(specs []v1.GatewaySpecAddress) (addresses []netip.Addr, _ verdict.Refusal) {
	for i, spec := range specs {
		ip, err := netip.ParseAddr(spec.Value)
		switch {
		case ptr.Deref(spec.Type, v1.IPAddressType) != v1.IPAddressType:
			return nil, refuse(v1.GatewayReasonUnsupportedAddress, "spec.addresses[%d] is not of the type IPAddress", i)
		case spec.Value == "":
		case err != nil || ip.Zone() != "" || ip.IsUnspecified():
			return nil, refuse(v1.GatewayReasonUnsupportedAddress, "spec.addresses[%d] is not the IP address of a host", i)
		case !slices.Contains(addresses, ip.Unmap()):
			addresses = append(addresses, ip.Unmap())
		}
	}
	return addresses, verdict.Refusal{}
}

// place gives each of the Gateways, which are sorted by age, its local addresses.
// None loses an address that it has: neither to an older one, nor to one that asks for it.
func (a *API) place(gateways []*parent) {
	if len(a.Addresses) == 0 {
		for _, g := range gateways {
			if a.InCluster && len(g.front.addresses) > 1 {
				g.front.unplaced = refuse(v1.GatewayReasonAddressNotUsable, "a load balancer can be asked for one address only")
			}
		}
		return
	}
	gateways = slices.DeleteFunc(slices.Clone(gateways), func(g *parent) bool { return g.refusal.Reason != "" })
	holders := map[netip.Addr]*parent{}
	held := map[*parent]bool{}
	hold := func(g *parent, addresses []netip.Addr) {
		for _, ip := range addresses {
			asked := g.front.addresses
			if holders[ip] == nil && a.inPool(ip) && (slices.Contains(asked, ip) || len(asked) == 0 && !held[g]) {
				holders[ip], held[g] = g, true
			}
		}
	}
	// What a status says comes first, as that is what all routers see.
	for _, g := range gateways {
		hold(g, reportedAddresses(a.gateways[g.id].object))
	}
	for _, g := range gateways {
		if was := a.parents[g.id]; was != nil && was.uid == g.uid && was.refusal.Reason == "" {
			hold(g, was.front.addresses)
		}
	}
	for _, g := range gateways {
		hold(g, g.front.addresses)
	}
	own := map[*parent]netip.Addr{}
	for ip, g := range holders {
		own[g] = ip
	}
	for _, g := range gateways {
		f := g.front
		if i := slices.IndexFunc(f.addresses, func(ip netip.Addr) bool { return holders[ip] != g }); i >= 0 {
			f.addresses, f.unplaced = nil, refuse(v1.GatewayReasonAddressNotUsable, "%s is not among the router's --gateway-addresses, or another Gateway has it", f.addresses[i])
		} else if len(f.addresses) > 0 {
			continue
		} else if held[g] {
			f.addresses = []netip.Addr{own[g]}
		} else if ip, found := a.freeAddress(g.id.String(), holders); found {
			f.addresses, holders[ip] = []netip.Addr{ip}, g
		} else {
			f.unplaced = refuse(v1.GatewayReasonAddressNotAssigned, "all of the router's --gateway-addresses are in use")
		}
	}
}

func reportedAddresses(g *v1.Gateway) (addresses []netip.Addr) {
	for _, reported := range g.Status.Addresses {
		if ip, err := netip.ParseAddr(reported.Value); err == nil {
			addresses = append(addresses, ip)
		}
	}
	return addresses
}

func (a *API) inPool(ip netip.Addr) bool {
	return slices.ContainsFunc(a.Addresses, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// freeAddress starts its search where the name says, so that a Gateway from a file
// mostly gets the same address at each start, whichever others there are.
func (a *API) freeAddress(name string, holders map[netip.Addr]*parent) (netip.Addr, bool) {
	start := xxhash.Sum64String(name)
	for _, prefix := range a.Addresses {
		// Of a larger prefix, the first 65,536 are plenty.
		first, count := uint64(0), uint64(1)<<min(prefix.Addr().BitLen()-prefix.Bits(), 16)
		if count > 2 { // a network's first and last address are no host's
			first, count = 1, count-2
		}
		for i := range count {
			bytes, n := prefix.Masked().Addr().AsSlice(), first+(start%count+i)%count
			bytes[len(bytes)-2] |= byte(n >> 8)
			bytes[len(bytes)-1] |= byte(n)
			if ip, _ := netip.AddrFromSlice(bytes); holders[ip] == nil {
				return ip, true
			}
		}
	}
	return netip.Addr{}, false
}

// sockets returns where a Gateway that is not behind a Service listens for a port.
func (*API) sockets(f *front, port uint16) (all []routespec.ListenAddress) {
	for _, ip := range f.addresses {
		all = append(all, routespec.ListenAddress{IP: ip, Port: port})
	}
	if all == nil && f.unplaced.Reason == "" {
		return []routespec.ListenAddress{{Port: port}}
	}
	return all
}

func (a *API) isTaken(f *front, port uint16, taken []routespec.ListenAddress) bool {
	return !a.behindServices() && slices.ContainsFunc(a.sockets(f, port), func(socket routespec.ListenAddress) bool {
		return slices.ContainsFunc(taken, func(other routespec.ListenAddress) bool {
			// The wildcard of either family may be opened for both.
			return socket.Overlaps(other) || other.Port == port && other.IP.IsUnspecified()
		})
	})
}
