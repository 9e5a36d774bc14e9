package budget

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// Resource is something that can run short.
type Resource uint8

// The resources.
const (
	Memory Resource = iota
	Connections
	Descriptors
	resources
)

func (r Resource) String() string { return [...]string{"memory", "connections", "descriptors"}[r] }

func (r Resource) of(h *Holding) int64 {
	return [...]int64{h.Bytes, int64(h.Connections), int64(h.Descriptors)}[r]
}

// threshold returns the percentage of the resource at which a level begins.
// Counts cannot leap as memory can, so they may come closer to their limit.
func (r Resource) threshold(l Level) int64 {
	if r == Memory || l >= Pausing {
		return thresholds[l]
	}
	return 90
}

// action is what the governor does to keep within a resource.
type action uint8

const (
	closeIdle action = iota
	resetStalled
	refuse
	evict
	actions
)

func (a action) String() string {
	return [...]string{"close_idle", "reset_stalled", "refuse", "evict"}[a]
}

const (
	// margin is how far below its threshold a step brings the use, in percent.
	margin = 5
	// shared is the percentage that is divided into fair shares. It is below every
	// threshold at which shares matter, so that someone is then beyond theirs.
	shared = 70
	// unroutedShare is the most that work without a tenant takes from that, so
	// that a flood of handshakes does not put the routes beyond their shares.
	unroutedShare = 20
	// grace is how long something must have been idle or stalled to count as that.
	grace = time.Second
	// usualOpening is what an honest head or handshake holds at most.
	usualOpening = 48 << 10
)

// A plan decides what to give up of one resource. It changes nothing but the
// census, in which it marks its victims as leaving.
type plan struct {
	resource       Resource
	used, capacity int64
	census         []Holding

	// over is by how much tenants are beyond their shares.
	over    map[Tenant]int64
	victims []victim
	// refused are the tenants that get no new work.
	refused map[Tenant]int64
}

type victim struct {
	*Holding
	action action
}

func (p *plan) percent(n int64) int64 { return p.capacity * n / 100 }

func (p *plan) reached(l Level) bool { return p.used >= p.percent(p.resource.threshold(l)) }

func (p *plan) make() {
	p.divide()
	p.step(ClosingIdle, closeIdle, 0, func(h *Holding) bool { return h.State == Idle && h.Age >= grace })
	p.step(Resetting, resetStalled, 0, func(h *Holding) bool { return h.State == Stalled && h.Age >= patience(h) })
	if p.reached(Refusing) {
		p.refused = maps.Clone(p.over)
	}
	// What has no tenant will soon have one, or be overdue. No route pays for it.
	var unrouted int64
	for i := range p.census {
		if h := &p.census[i]; h.Tenant == nil && h.State != Leaving {
			unrouted += p.resource.of(h)
		}
	}
	p.step(Pausing, evict, unrouted, func(h *Holding) bool { return h.Tenant != nil })
	if p.resource == Memory {
		p.step(Exhausted, evict, 0, func(h *Holding) bool { return h.Tenant != nil })
		// A usual opening was charged in full when it was let in, so it is not the cause.
		p.step(Exhausted, evict, 0, func(h *Holding) bool { return h.Bytes > usualOpening })
	}
}

// patience returns how long something may stall. Before a route is known, a flood
// may come from the same address as everybody else, and only its size gives it away.
func patience(h *Holding) time.Duration {
	if h.Tenant != nil || h.Bytes <= usualOpening {
		return grace
	}
	return max(grace/4, grace*usualOpening/time.Duration(h.Bytes))
}

// divide works out who is beyond their share.
func (p *plan) divide() {
	usage, routed := map[Tenant]int64{}, int64(0)
	for i := range p.census {
		switch h := &p.census[i]; {
		case h.State == Leaving:
			p.used -= p.resource.of(h)
		case h.Tenant != nil:
			usage[*h.Tenant] += p.resource.of(h)
			routed += p.resource.of(h)
		}
	}
	p.over = excesses(usage, p.percent(shared)-min(max(0, p.used-routed), p.percent(unroutedShare)))
}

// step gives up eligible holdings once the use, less what is disregarded, has
// reached a level. A tenant never loses more than takes it within its share.
func (p *plan) step(l Level, a action, disregarded int64, eligible func(*Holding) bool) {
	threshold := p.resource.threshold(l)
	if p.used-disregarded < p.percent(threshold) {
		return
	}
	order := longestStalled
	if l == Exhausted {
		order = largest
	}
	for _, c := range p.candidates(eligible, order) {
		if p.used-disregarded <= p.percent(threshold-margin) {
			return
		}
		if c.Tenant != nil {
			if p.over[*c.Tenant] -= c.weight; p.over[*c.Tenant] <= 0 {
				delete(p.over, *c.Tenant)
			}
		}
		c.State, p.used = Leaving, p.used-c.weight
		p.victims = append(p.victims, victim{c.Holding, a})
	}
}

type candidate struct {
	*Holding
	weight int64
	// load is what its client, or later its tenant, has left when its turn comes.
	load int64
}

func longestStalled(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(b.Age, a.Age))
}

func largest(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.weight, a.weight), longestStalled(a, b))
}

// candidates returns the eligible holdings, in the order in which to give them
// up: always the first, by order, of the heaviest client of the heaviest tenant.
func (p *plan) candidates(eligible func(*Holding) bool, order func(a, b candidate) int) []candidate {
	type client struct {
		Tenant
		netip.Prefix
	}
	clientOf := func(h *Holding) (c client) {
		if h.Tenant != nil {
			c.Tenant = *h.Tenant
		}
		// One IPv6 host commonly has a whole /64.
		c.Prefix, _ = h.Client.Prefix(min(h.Client.BitLen(), 64)) // cannot fail
		return c
	}
	var all []candidate
	loads := map[client]int64{}
	for i := range p.census {
		h := &p.census[i]
		if weight := p.resource.of(h); weight > 0 && h.State != Leaving && (h.Tenant == nil || p.over[*h.Tenant] > 0) {
			if loads[clientOf(h)] += weight; eligible(h) {
				all = append(all, candidate{Holding: h, weight: weight})
			}
		}
	}
	slices.SortFunc(all, order)
	heaviestFirst := func(a, b candidate) int { return cmp.Compare(b.load, a.load) }

	for i := range all {
		c, client := &all[i], clientOf(all[i].Holding)
		c.load = loads[client]
		loads[client] -= c.weight
	}
	slices.SortStableFunc(all, heaviestFirst)

	over := maps.Clone(p.over)
	for i := range all {
		if c := &all[i]; c.Tenant == nil {
			c.load = p.used
		} else {
			c.load = over[*c.Tenant]
			over[*c.Tenant] -= c.weight
		}
	}
	slices.SortStableFunc(all, heaviestFirst)
	return slices.DeleteFunc(all, func(c candidate) bool { return c.load <= 0 })
}

// fairShare returns the largest share at which the demands fit into capacity,
// when each gets what it asks for up to that share (max-min fairness). If they
// all fit, none is beyond it.
func fairShare(demands []int64, capacity int64) int64 {
	slices.Sort(demands)
	for i, demand := range demands {
		if share := capacity / int64(len(demands)-i); demand > share {
			return share
		}
		capacity -= demand
	}
	if len(demands) == 0 {
		return capacity
	}
	return demands[len(demands)-1] + capacity
}

// excesses returns by how much each tenant is beyond its share, if it is.
// Namespaces share first, so that none gains by having many routes.
func excesses(usage map[Tenant]int64, capacity int64) map[Tenant]int64 {
	totals, routes := map[string]int64{}, map[string][]int64{}
	for tenant, used := range usage {
		totals[tenant.Namespace] += used
		routes[tenant.Namespace] = append(routes[tenant.Namespace], used)
	}
	namespaceShare := fairShare(slices.Collect(maps.Values(totals)), capacity)
	routeShares := map[string]int64{}
	for namespace, total := range totals {
		if total > namespaceShare {
			routeShares[namespace] = fairShare(routes[namespace], namespaceShare)
		}
	}
	over := map[Tenant]int64{}
	for tenant, used := range usage {
		if share, limited := routeShares[tenant.Namespace]; limited && used > share {
			over[tenant] = used - share
		}
	}
	return over
}
