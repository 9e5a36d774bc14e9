package compile

import "time"

// A change to one endpoint rebuilds all of its service, so replacing each of n
// would cost n². After a rebuild, a large service therefore rests in proportion
// to its size, and its next changes are applied together. A rollout then takes
// the same share of the CPU whatever the size, and holds up no other service.
const (
	restPerEndpoint = 40 * time.Microsecond
	maxRest         = time.Second
	// maxUnpaced is one EndpointSlice, as Kubernetes fills them.
	maxUnpaced = 100
)

// pace holds the services that are resting.
type pace map[*service]rest

type rest struct {
	until time.Time
	// held is when the first change arrived that waits for the end, if any has.
	held time.Time
}

// hold reports whether a change that arrived then has to wait. If not, it
// returns when the oldest of the service's changes arrived, and begins a rest.
func (p pace) hold(s *service, arrived, now time.Time) (oldest time.Time, held bool) {
	r := p[s]
	if r.held.IsZero() {
		r.held = arrived
	}
	if now.Before(r.until) {
		p[s] = r
		return arrived, true
	}
	endpoints := 0
	for _, slice := range s.sources() {
		endpoints += len(slice.addresses)
	}
	if delete(p, s); endpoints > maxUnpaced {
		p[s] = rest{until: now.Add(min(time.Duration(endpoints)*restPerEndpoint, maxRest))}
	}
	return r.held, false
}

// next forgets the rests that are over, and returns when the next one will be.
func (p pace) next(now time.Time) (at time.Time, resting bool) {
	for s, r := range p {
		if !now.Before(r.until) {
			delete(p, s)
		} else if !resting || r.until.Before(at) {
			at, resting = r.until, true
		}
	}
	return at, resting
}
