package upstream

import (
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/prefetch"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// A member is an endpoint as one version of one route has it. It is immutable.
type member struct {
	seat     *seat
	endpoint *endpoint
	// check is nil unless the route asks for a probe of its own.
	check *monitor
	// shifter is nil unless traffic could shift between the service's zones.
	shifter *lb.Shifter
	spec    *table.Endpoint
	service *table.Service
	tier    rank
	place   place
}

// A seat is what lasts of a member from one version of its route to the next.
type seat struct {
	cookies  cookieValues
	counters record.Counters
	backend  *Backend
	// member is nil once the endpoint has left the route.
	member atomic.Pointer[member]
	// joined is zero for the endpoints that the route began with.
	joined netio.Instant
	use    *use // guarded by Registry.mu
}

// A use is a seat's hold on an endpoint, and on the probes that it asks for.
type use struct {
	seat     *seat
	endpoint *endpoint
	index    int // in endpoint.users
	monitor  *monitor
	interval time.Duration
}

// place is where an endpoint lies, seen from this router.
type place uint8

const (
	placeUnknown place = iota
	placeLocal
	placeRemote
)

func placeOf(zone, home string) place {
	switch {
	case zone == "" || home == "":
		return placeUnknown
	case zone == home:
		return placeLocal
	}
	return placeRemote
}

// rank orders members. Only those of the best rank that a route has get traffic.
type rank uint8

const (
	rankPrimary rank = iota
	rankBackup
	rankTerminating
	rankDrained
	rankSuspect
	rankDown
	// rankUnreachable is dialled so briefly that no client waits on it, in case
	// the verdict is wrong or out of date.
	rankUnreachable
)

func tierOf(e *table.Endpoint) rank {
	switch {
	case e.Terminating:
		return rankTerminating
	case e.Backup:
		return rankBackup
	}
	return rankPrimary
}

// footprint names what an exchange with m reads.
func (m *member) footprint() [4]prefetch.Hint {
	return [...]prefetch.Hint{
		prefetch.Of(m.endpoint).First(3), prefetch.Of(m.seat), prefetch.Of(&m.spec.Zone), prefetch.Of(&m.service.Name),
	}
}

// Load implements [lb.Target].
func (m *member) Load() int {
	current, _ := m.seat.counters.InFlight()
	return current
}

func (m *member) state() healthcheck.State {
	state := m.endpoint.health.load()
	if m.check != nil {
		state = max(state, m.check.load())
	}
	return state
}

// rank is the member's standing now. A loyal client, which a cookie or its
// address ties to the endpoint, does not move on mere suspicion.
func (m *member) rank(loyal bool) rank {
	switch state := m.state(); {
	case state == healthcheck.Up || loyal && state <= healthcheck.Busy:
		return m.tier
	case state <= healthcheck.Busy:
		return rankSuspect
	case state == healthcheck.Unreachable:
		return rankUnreachable
	}
	return rankDown
}

const (
	recoveryRamp = 10 * time.Second
	rampSteps    = 10
)

// withheld returns the part of its share that a new or recovered member does
// not get yet, and the length of its ramp's steps. Both are zero after the ramp.
func (m *member) withheld(now netio.Instant, slowStart time.Duration) (part float64, step time.Duration) {
	ramp := func(start netio.Instant, length time.Duration) {
		elapsed := max(now.Sub(start), 0)
		if start == 0 || elapsed >= length {
			return
		}
		if left := float64(rampSteps-1-elapsed*rampSteps/length) / rampSteps; left > part {
			part, step = left, length/rampSteps
		}
	}
	ramp(m.seat.joined, slowStart)
	ramp(netio.Instant(m.endpoint.health.recovered.Load()), recoveryRamp)
	if m.check != nil {
		ramp(netio.Instant(m.check.recovered.Load()), recoveryRamp)
	}
	return part, step
}
