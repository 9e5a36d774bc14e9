package upstream

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// The keeper does, on one goroutine, what no exchange should wait for: it
// rebuilds views, reports changes of health and sweeps the pools. Until a view
// is rebuilt, exchanges pass over its unhealthy members themselves.
type keeper struct {
	registry   *Registry
	wake, quit chan struct{}
	done       sync.WaitGroup
	stopOnce   sync.Once

	mu      sync.Mutex
	stale   map[*Backend]struct{}
	changes []change
	doubted []*endpoint
	// connected lists the endpoints that have connections.
	connected []*endpoint
	cohorts   map[cohortKey]cohort
	failovers []Failover // oldest first

	// These belong to the keeper's goroutine. Logged is what the latest changes
	// of health have used of logBurst, and unlogged counts those beyond it.
	logged, unlogged int
}

type change struct {
	endpoint *endpoint
	from, to healthcheck.State
	at       netio.Instant
	cause    error
}

func (k *keeper) start(r *Registry) {
	k.registry, k.wake, k.quit = r, make(chan struct{}, 1), make(chan struct{})
	k.stale, k.cohorts = map[*Backend]struct{}{}, map[cohortKey]cohort{}
	k.done.Go(k.run)
}

func (k *keeper) stop() {
	k.stopOnce.Do(func() { close(k.quit) })
	k.done.Wait()
}

func (k *keeper) run() {
	const minRest, maxRest = 2 * time.Millisecond, 100 * time.Millisecond
	sweep := time.NewTicker(k.registry.sweepInterval())
	defer sweep.Stop()
	for {
		select {
		case <-k.quit:
			return
		case <-sweep.C:
			k.sweep()
			k.renewLog()
		case <-k.wake:
			start := time.Now()
			k.catchUp()
			// When a zone goes, its endpoints fail one after another. Resting
			// lets one rebuild serve many of them.
			time.Sleep(min(max(4*time.Since(start), minRest), maxRest))
		}
	}
}

// post runs add under the lock, and wakes the keeper.
func (k *keeper) post(add func()) {
	k.mu.Lock()
	add()
	k.mu.Unlock()
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

func (k *keeper) refreshSoon(b *Backend) { k.post(func() { k.stale[b] = struct{}{} }) }

func (k *keeper) catchUp() {
	k.mu.Lock()
	stale, changes, doubted := k.stale, k.changes, k.doubted
	k.stale, k.changes, k.doubted = map[*Backend]struct{}{}, nil, nil
	k.mu.Unlock()

	k.registry.mu.Lock()
	for _, c := range changes {
		for _, u := range c.endpoint.users {
			stale[u.seat.backend] = struct{}{}
		}
	}
	k.registry.mu.Unlock()
	for _, e := range doubted {
		k.probeCohort(e)
	}
	for b := range stale {
		b.refresh()
	}
	for _, c := range changes {
		k.report(c)
	}
}

const maxFailovers = 128

// When a zone goes, thousands of endpoints may go with it. So many are logged
// at once, and so many more after each sweep.
const logBurst, logRenewal = 100, 5

func (k *keeper) renewLog() {
	if k.unlogged > 0 {
		k.registry.config.Log.Warn("further changes of health were not logged", zap.Int("changes", k.unlogged))
	}
	k.logged, k.unlogged = max(k.logged-logRenewal, 0), 0
}

func (k *keeper) report(c change) {
	m := c.endpoint.anyMember()
	if m == nil || max(c.from, c.to) <= healthcheck.Suspect {
		return
	}
	f := Failover{
		Time: c.at.Time(), Namespace: c.endpoint.namespace, Service: m.service.Name,
		Pod: m.spec.Pod, Addr: m.spec.Addr, Zone: m.spec.Zone, To: c.to,
	}
	if c.cause != nil {
		f.Cause = c.cause.Error()
	}
	k.mu.Lock()
	k.failovers = append(k.failovers[max(0, len(k.failovers)+1-maxFailovers):], f)
	k.mu.Unlock()

	if k.logged == logBurst {
		k.unlogged++
		return
	}
	k.logged++
	level := zap.WarnLevel
	if c.to == healthcheck.Up {
		level = zap.InfoLevel
	}
	k.registry.config.Log.Log(level, "endpoint is "+c.to.String(),
		zap.String("namespace", f.Namespace), zap.String("service", f.Service), zap.String("pod", f.Pod),
		zap.Stringer("address", f.Addr), zap.String("zone", f.Zone), zap.NamedError("cause", c.cause))
}

func (k *keeper) sweep() {
	now := netio.Now()
	k.mu.Lock()
	endpoints := k.connected
	k.connected = nil
	for key, c := range k.cohorts {
		if c.expired(now) {
			delete(k.cohorts, key)
		}
	}
	k.mu.Unlock()

	kept := endpoints[:0]
	for _, e := range endpoints {
		if e.sweep(now) {
			kept = append(kept, e)
		}
	}
	clear(endpoints[len(kept):])
	k.mu.Lock()
	k.connected = append(kept, k.connected...)
	k.mu.Unlock()
}
