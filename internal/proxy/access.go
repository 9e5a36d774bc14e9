package proxy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
)

// admit counts the exchange on its route, and applies the route's allowlist and
// rate limits.
func (x *exchange) admit() record.Cause {
	r, ip := x.route, x.client.Client.Addr()
	x.RouteCounters = r.counters
	r.counters.Enter()
	if !r.allows(ip) {
		return record.CauseAllowlist
	}
	if limits := r.Policy.RateLimits; limits != nil {
		if x.visitor = r.limiter.enter(ip, limits, x.down != nil, x.Start); x.visitor == nil {
			return record.CauseRateLimit
		}
	}
	return record.CauseNone
}

func (r *route) allows(ip netip.Addr) bool {
	return r.Policy.Allowlist == nil || r.allowlist.contains(ip)
}

// allowlist is a sorted list of prefixes that do not overlap.
type allowlist []netip.Prefix

func newAllowlist(spec *table.Allowlist) (list allowlist) {
	if spec == nil {
		return nil
	}
	prefixes := make([]netip.Prefix, len(spec.Prefixes))
	for i, p := range spec.Prefixes {
		prefixes[i] = p.Masked()
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	for _, p := range prefixes {
		if len(list) == 0 || !list[len(list)-1].Contains(p.Addr()) {
			list = append(list, p)
		}
	}
	return list
}

func (l allowlist) contains(ip netip.Addr) bool {
	i, found := slices.BinarySearchFunc(l, ip, func(p netip.Prefix, ip netip.Addr) int { return p.Addr().Compare(ip) })
	return found || i > 0 && l[i-1].Contains(ip)
}
