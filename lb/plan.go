package lb

// Policy says how much traffic stays in the router's zone.
type Policy uint8

// The zone policies.
const (
	// Balanced keeps as much local as the local endpoints can fairly take.
	Balanced Policy = iota
	// Local keeps everything local while any local endpoint is usable.
	Local
	// Off ignores zones.
	Off
)

// defaultTolerance lets an endpoint take a fifth more than its fair share.
const defaultTolerance = 1.2

// Locality is where a router stands among its peers.
type Locality struct {
	// Zone is the router's own. If it is empty, zones are ignored.
	Zone string
	// Routers has the zone of every router that shares the inflow, this one
	// included. If Zone is not among them, this router is added.
	Routers []string
	// Tolerance is the multiple of its fair share that an endpoint may get so
	// that traffic stays local. Below 1 it means 1.2.
	Tolerance float64
}

// inflow returns each zone's share of the routers.
func (l Locality) inflow() map[string]float64 {
	shares := make(map[string]float64, 4)
	for _, zone := range l.Routers {
		shares[zone]++
	}
	total := float64(len(l.Routers))
	if shares[l.Zone] == 0 {
		shares[l.Zone] = 1
		total++
	}
	for zone := range shares {
		shares[zone] /= total
	}
	// Routers of an unknown zone are not local to endpoints of an unknown zone.
	delete(shares, "")
	return shares
}

// Plan returns the share of one router's traffic that each zone gets. Capacity
// is the number of usable endpoints in each zone.
//
// Let r be a zone's share of the routers, e its share of the capacity and t the
// tolerance. Under [Balanced] a router keeps min(1, t·e/r) local, and spreads the
// rest in proportion to the room that the other zones have left, max(0, t·e − r).
// If all routers get the same inflow, no endpoint then gets more than t times
// its fair share.
func Plan(at Locality, policy Policy, capacity map[string]float64) map[string]float64 {
	shares := make(map[string]float64, len(capacity))
	for zone, c := range capacity {
		if c > 0 {
			shares[zone] = c
		}
	}
	scale(shares, 1)
	if at.Zone == "" || policy == Off {
		return shares
	}
	tolerance := at.Tolerance
	if !(tolerance >= 1) {
		tolerance = defaultTolerance
	}
	inflow := at.inflow()
	local := min(1, tolerance*shares[at.Zone]/inflow[at.Zone])
	if local == 1 || local > 0 && policy == Local {
		return map[string]float64{at.Zone: 1}
	}

	room := make(map[string]float64, len(shares))
	for zone, e := range shares {
		if spare := tolerance*e - inflow[zone]; zone != at.Zone && spare > 0 {
			room[zone] = spare
		}
	}
	if len(room) == 0 {
		// Only rounding at a tolerance of 1 leads here, where all zones are even.
		return shares
	}
	scale(room, 1-local)
	if local > 0 {
		room[at.Zone] = local
	}
	return room
}

// scale makes the shares add up to total.
func scale(shares map[string]float64, total float64) {
	var sum float64
	for _, share := range shares {
		sum += share
	}
	for zone, share := range shares {
		shares[zone] = share / sum * total
	}
}
