package health

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// The worker does, on one goroutine, what no exchange should wait for: it
// refreshes groups, reports changes of health and sweeps the pools. Until a group
// is refreshed, exchanges pass over its unhealthy members themselves.
type worker struct {
	wake, quit chan struct{}
	done       sync.WaitGroup
	stopOnce   sync.Once

	workMu    sync.Mutex
	stale     map[Group]struct{}
	changes   []change
	suspects  []*Endpoint
	zones     map[zoneKey]zoneState
	failovers []Failover // oldest first

	// These belong to the goroutine. Logged is what the latest changes of health
	// have used of logBurst, and unlogged counts those beyond it.
	logged, unlogged int
}

type change struct {
	endpoint *Endpoint
	from, to healthcheck.State
	at       netio.Instant
	cause    error
}

// Start starts the worker. Stop must follow.
func (t *Tracker) Start() {
	t.stale, t.zones = map[Group]struct{}{}, map[zoneKey]zoneState{}
	t.wake, t.quit = make(chan struct{}, 1), make(chan struct{})
	t.done.Go(t.run)
}

// Stop ends the probes and the worker.
func (t *Tracker) Stop() {
	t.Probes.Close()
	t.stopOnce.Do(func() { close(t.quit) })
	t.done.Wait()
}

func (t *Tracker) run() {
	const minRest, maxRest = 2 * time.Millisecond, 100 * time.Millisecond
	sweep := time.NewTicker(t.Pools.SweepInterval())
	defer sweep.Stop()
	for {
		select {
		case <-t.quit:
			return
		case <-sweep.C:
			t.Pools.Sweep(netio.Now())
			t.expireZones(netio.Now())
			t.renewLog()
		case <-t.wake:
			start := time.Now()
			t.catchUp()
			// When a zone goes, its endpoints fail one after another. Resting
			// lets one refresh serve many of them.
			time.Sleep(min(max(4*time.Since(start), minRest), maxRest))
		}
	}
}

// post runs add under the lock, and wakes the worker.
func (w *worker) post(add func()) {
	w.workMu.Lock()
	add()
	w.workMu.Unlock()
	pause.Wake(w.wake)
}

// RefreshSoon has the worker refresh g.
func (t *Tracker) RefreshSoon(g Group) { t.post(func() { t.stale[g] = struct{}{} }) }

// ErrOnTrial is the cause of a return that only the passing of time has brought about.
var ErrOnTrial = errors.New("its ejection has run out")

// Announce counts and logs a change of health, and has the groups follow it.
func (e *Endpoint) Announce(from, to healthcheck.State, at netio.Instant, cause error) {
	t := e.tracker
	t.Changes[to].Add(1)
	t.post(func() { t.changes = append(t.changes, change{e, from, to, at, cause}) })
}

func (t *Tracker) catchUp() {
	t.workMu.Lock()
	stale, changes, suspects := t.stale, t.changes, t.suspects
	t.stale, t.changes, t.suspects = map[Group]struct{}{}, nil, nil
	t.workMu.Unlock()

	t.mu.Lock()
	for _, c := range changes {
		for _, ref := range c.endpoint.refs {
			stale[ref.group] = struct{}{}
		}
	}
	t.mu.Unlock()
	for _, e := range suspects {
		e.probeZone()
	}
	for g := range stale {
		g.Refresh()
	}
	for _, c := range changes {
		t.report(c)
	}
}

// Failover is an endpoint's leaving or returning. Passing suspicions are left out.
type Failover struct {
	Time                          time.Time
	Namespace, Service, Pod, Zone string
	Addr                          netip.AddrPort
	To                            healthcheck.State
	// Cause is empty for a return.
	Cause string
}

const maxFailovers = 128

// Failovers returns the latest ones, newest first.
func (t *Tracker) Failovers() []Failover {
	t.workMu.Lock()
	defer t.workMu.Unlock()
	latest := slices.Clone(t.failovers)
	slices.Reverse(latest)
	return latest
}

// When a zone goes, thousands of endpoints may go with it. So many are logged
// at once, and so many more after each sweep.
const logBurst, logRenewal = 100, 5

func (t *Tracker) renewLog() {
	if t.unlogged > 0 {
		t.Log.Warn("further changes of health were not logged", zap.Int("changes", t.unlogged))
	}
	t.logged, t.unlogged = max(t.logged-logRenewal, 0), 0
}

func (t *Tracker) report(c change) {
	ref, worst := c.endpoint.Describe()
	if ref == nil || max(c.from, c.to) <= healthcheck.Suspect {
		return
	}
	if c.to == healthcheck.Up && (errors.Is(c.cause, ErrOnTrial) || worst >= healthcheck.Ejected) {
		return // It has not recovered, or not in the eyes of another probe.
	}
	f := Failover{
		Time: c.at.Time(), Namespace: c.endpoint.Namespace, Service: ref.Group().Service(),
		Pod: ref.Spec.Pod, Addr: ref.Spec.Addr, Zone: ref.Spec.Zone, To: c.to,
	}
	if c.cause != nil {
		f.Cause = c.cause.Error()
	}
	t.workMu.Lock()
	t.failovers = append(t.failovers[max(0, len(t.failovers)+1-maxFailovers):], f)
	t.workMu.Unlock()

	if t.logged == logBurst {
		t.unlogged++
		return
	}
	t.logged++
	level := zap.WarnLevel
	if c.to == healthcheck.Up {
		level = zap.InfoLevel
	}
	t.Log.Log(level, "endpoint is "+c.to.String(),
		zap.String("namespace", f.Namespace), zap.String("service", f.Service), zap.String("pod", f.Pod),
		zap.Stringer("address", f.Addr), zap.String("zone", f.Zone), zap.NamedError("cause", c.cause))
}
