// Package health decides, from probes, dials and what the kernel has had
// acknowledged, whether an endpoint can be reached. A [Tracker] has one [Endpoint]
// for each pod, port and way of trusting it, while any [Ref] refers to it.
package health

import (
	"iter"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/upstream/trust"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// States is the number of values of [healthcheck.State].
const States = int(healthcheck.Unreachable) + 1

// Tracker holds the endpoints of all routes. Its settings are filled in before Start.
type Tracker struct {
	Pools          pool.Set
	Trust          trust.Verifier
	Probes         *healthcheck.Scheduler
	Connect        func(netip.AddrPort) (*netio.Conn, error)
	ConnectFailed  func(netip.AddrPort)
	ConnectTimeout time.Duration
	DisableHTTP2   bool
	Log            *zap.Logger

	ProbesPassed, ProbesFailed atomic.Uint64
	// Changes counts how often an endpoint entered each state.
	Changes [States]atomic.Uint64

	worker
	cutOff cutOff

	mu        sync.Mutex
	endpoints keyed.Map[Key, *Endpoint]
}

// Key holds all that must agree before two routes share connections and health.
type Key struct {
	Namespace, Pod string
	Addr           netip.AddrPort
	TrustKey       trust.Key
	H2C, Idled     bool
	SendProxy      uint8
}

// Endpoint is one port of one pod, as the routes of one namespace see it.
type Endpoint struct {
	Pool pool.Pool
	own  monitor
	liveness

	Key
	Trust   *table.Trust
	Session trust.SessionCache
	tracker *Tracker
	// retired is set once nothing refers to the endpoint.
	retired atomic.Bool

	mu sync.Mutex
	// triedAt is when a probe or a dial last went to it.
	triedAt netio.Instant

	refs []*Ref // guarded by Tracker.mu
}

// MapKey implements [keyed.Value].
func (e *Endpoint) MapKey() Key { return e.Key }

// Group is the endpoints of one service, which requests are spread over.
type Group interface {
	Service() string
	Refs() iter.Seq[*Ref]
	// Refresh follows a change of their health.
	Refresh()
}

// Ref is a group's reference to an endpoint, and to the probes that it asks for.
type Ref struct {
	Endpoint *Endpoint
	Spec     *table.Endpoint
	// Outlier is set by the group while it has ejected the endpoint for its outcomes.
	Outlier atomic.Bool
	// probed is nil without probes, and the endpoint's own monitor for the default ones.
	probed   *monitor
	interval time.Duration
	group    Group
	index    int32 // in Endpoint.refs
}

// Attach finds or makes the endpoint of ref, whose Spec is set. A check without
// an interval asks for no regular probes.
func (t *Tracker) Attach(ref *Ref, group Group, key Key, trust *table.Trust, check table.Check) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.endpoints.Get(key)
	if e == nil {
		e = &Endpoint{Key: key, tracker: t, Trust: trust}
		e.own.endpoint = e
		e.Pool.Init(&t.Pools, e.AssumedProtocol())
		t.endpoints.Put(e)
	}
	ref.Endpoint, ref.group, ref.interval, ref.index = e, group, check.Interval, int32(len(e.refs))
	if e.refs = append(e.refs, ref); check.Interval > 0 {
		ref.probed = e.monitorFor(check)
		ref.probed.demand(ref.interval, 1)
	}
}

// Detach undoes Attach, and retires the endpoint after its last reference.
func (t *Tracker) Detach(ref *Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := ref.Endpoint
	last := len(e.refs) - 1
	e.refs[ref.index], e.refs[last].index = e.refs[last], ref.index
	e.refs[last], e.refs = nil, e.refs[:last]
	if m := ref.probed; m != nil && !m.demand(ref.interval, -1) && m != &e.own {
		m.stop()
	}
	if last == 0 {
		t.endpoints.Delete(e.Key)
		e.retired.Store(true)
		e.own.stop()
		e.Pool.Retire(true)
	}
}

// Endpoints returns them all.
func (t *Tracker) Endpoints() []*Endpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(t.endpoints.All)
}

// AssumedProtocol is what the endpoint speaks, as far as the configuration says.
func (e *Endpoint) AssumedProtocol() pool.Protocol {
	switch {
	case e.Trust == nil && e.H2C:
		return pool.HTTP2
	case e.Trust == nil || e.tracker.DisableHTTP2:
		return pool.HTTP1
	}
	return pool.Negotiated
}

// State is what traffic and the default probes say of the endpoint.
func (e *Endpoint) State() healthcheck.State { return e.own.load() }

// Group returns the group that holds the reference.
func (r *Ref) Group() Group { return r.group }

// State also takes the group's own probes into account.
func (r *Ref) State() healthcheck.State {
	if r.probed == nil {
		return r.Endpoint.own.load()
	}
	return max(r.Endpoint.own.load(), r.probed.load())
}

// Recovered returns when the endpoint last came back into use, or zero.
func (r *Ref) Recovered() netio.Instant {
	at := r.Endpoint.own.recovered.Load()
	if r.probed != nil {
		at = max(at, r.probed.recovered.Load())
	}
	return netio.Instant(at)
}

// Describe returns a reference to the endpoint, or nil if it is retired, and the
// worst state that any of its probes or groups has found.
func (e *Endpoint) Describe() (ref *Ref, worst healthcheck.State) {
	e.tracker.mu.Lock()
	defer e.tracker.mu.Unlock()
	if len(e.refs) == 0 {
		return nil, worst
	}
	for _, ref := range e.refs {
		if worst = max(worst, ref.State()); ref.Outlier.Load() {
			worst = max(worst, healthcheck.Ejected)
		}
	}
	return e.refs[0], worst
}

// Contact is how the latest probe or dial of an endpoint went.
type Contact uint8

// The contacts. Of two, the greater tells more.
const (
	Untried Contact = iota
	Reached
	Failed
)

// Contact is the worst that the endpoint's own monitor and that of ref know of.
func (r *Ref) Contact() Contact { return r.Status(0).Contact }

// Status is an endpoint's health, as one group sees it.
type Status struct {
	State   healthcheck.State
	Contact Contact
	// Cause says why State is not Up, or else why Contact failed. It may quote the endpoint.
	Cause error
	// ProbeFailures counts the probes that failed while it was not yet down, and
	// LastProbe is how long the latest took.
	ProbeFailures uint64
	LastProbe     time.Duration
	// Downtime is the total time spent ejected, down or unreachable.
	Downtime time.Duration
}

// Status reads the endpoint's monitors.
func (r *Ref) Status(now netio.Instant) (s Status) {
	e := r.Endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, m := range [...]*monitor{&e.own, r.probed} {
		if m == nil || i > 0 && m == &e.own {
			break
		}
		if state := m.load(); state > s.State {
			s.State, s.Cause = state, m.cause
		} else if m.contact == Failed && s.Cause == nil {
			s.Cause = m.cause
		}
		s.Contact = max(s.Contact, m.contact)
		downtime := m.downtime
		if m.downSince != 0 {
			downtime += max(now.Sub(m.downSince), 0)
		}
		s.ProbeFailures, s.LastProbe, s.Downtime = s.ProbeFailures+m.failures, m.lastProbe, max(s.Downtime, downtime)
	}
	return s
}

// Learn takes the outcome of a request's connect into account.
func (e *Endpoint) Learn(event healthcheck.Event, cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.triedAt = netio.Now()
	e.own.apply(event, cause)
}
