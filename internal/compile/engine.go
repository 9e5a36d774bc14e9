package compile

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Engine runs a [Compiler] between live sources and the proxy. It publishes an
// event at once; only those that arrive meanwhile are coalesced, and those
// of a large service that has just changed.
// Its methods may be called from any goroutine.
type Engine struct {
	cfg   Config
	wake  chan struct{}
	ready chan struct{}

	mu       sync.Mutex
	compiler *Compiler
	// unsynced counts the sources that are still loading.
	unsynced int
	// oldest is when the first event since the last flush arrived.
	oldest time.Time
	pace   pace

	// What has come of the flushes before the first table. They belong to Run.
	early        []table.Change
	earlyUpdates []Update
}

var _ object.Sink = (*Engine)(nil)

// NewEngine returns an engine that publishes nothing until [Engine.Run].
func NewEngine(cfg Config) *Engine {
	return &Engine{
		cfg:      cfg,
		wake:     make(chan struct{}, 1),
		ready:    make(chan struct{}),
		compiler: New(cfg),
		unsynced: cfg.Sources,
		pace:     pace{},
	}
}

// Apply implements [object.Sink]. It digests the events before it returns, so
// that a fast source cannot pile up whole objects in a queue.
func (e *Engine) Apply(events ...object.Event) {
	arrived := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.oldest.IsZero() {
		e.oldest = arrived
	}
	e.compiler.Apply(events...)
	e.signal()
}

// Synced implements [object.Sink].
func (e *Engine) Synced() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsynced--
	e.signal()
}

func (e *Engine) signal() {
	if e.unsynced <= 0 {
		pause.Wake(e.wake)
	}
}

// Run publishes changes until ctx is done.
func (e *Engine) Run(ctx context.Context) {
	e.mu.Lock()
	e.signal()
	e.mu.Unlock()
	var rested <-chan time.Time
	for first := true; ; {
		select {
		case <-ctx.Done():
			return
		case <-e.wake:
		case <-rested:
		}
		var published bool
		if rested, published = e.publish(first); first && published {
			first = false
			close(e.ready)
		}
	}
}

// publish returns a channel that tells when to publish again, or nil. The first
// table is not published while any route waits for a Secret.
func (e *Engine) publish(first bool) (rested <-chan time.Time, published bool) {
	fetching := e.cfg.Fetcher != nil && e.cfg.Fetcher.Fetching()
	e.mu.Lock()
	e.compiler.fetching = fetching
	now := time.Now()
	arrived := cmp.Or(e.oldest, now)
	oldest, woken := arrived, e.compiler.endWaking(now)
	changes, updates := e.compiler.flush(func(s *service) bool {
		since, held := e.pace.hold(s, arrived, now)
		if since.Before(oldest) {
			oldest = since
		}
		return held
	})
	if at, resting := e.pace.next(now); resting && (woken.IsZero() || at.Before(woken)) {
		rested = time.After(time.Until(at))
	} else if !woken.IsZero() {
		rested = time.After(time.Until(woken))
	}
	e.oldest = time.Time{}
	wanted, dropped := e.compiler.takeWants()
	waiting := !e.compiler.pending.empty()
	e.mu.Unlock()

	if e.cfg.Fetcher != nil && len(wanted)+len(dropped) > 0 {
		e.cfg.Fetcher.Fetch(wanted, dropped)
	}
	if first {
		if e.early, e.earlyUpdates = append(e.early, changes...), append(e.earlyUpdates, updates...); waiting {
			return rested, false
		}
		changes = latest(e.early, func(c table.Change) table.ID { return c.ID })
		updates = latest(e.earlyUpdates, func(u Update) table.ID { return u.ID })
		e.early, e.earlyUpdates = nil, nil
	}
	if e.cfg.Publish != nil && (first || len(changes) > 0) {
		e.cfg.Publish(changes)
	}
	if e.cfg.Applied != nil && !first && len(changes) > 0 {
		e.cfg.Applied(time.Since(oldest))
	}
	if e.cfg.Verdicts != nil && len(updates) > 0 {
		e.cfg.Verdicts(updates)
	}
	return rested, true
}

// latest keeps the last item of each route, and sorts them.
func latest[T any](items []T, id func(T) table.ID) []T {
	slices.Reverse(items)
	slices.SortStableFunc(items, func(a, b T) int { return compareIDs(id(a), id(b)) })
	return slices.CompactFunc(items, func(a, b T) bool { return id(a) == id(b) })
}

// Ready is closed once every source has synced and the first table is served.
func (e *Engine) Ready() <-chan struct{} { return e.ready }

// Verdicts is [Compiler.Verdicts].
func (e *Engine) Verdicts() []*Verdict {
	e.mu.Lock()
	verdicts := e.compiler.unsortedVerdicts()
	e.mu.Unlock()
	// Sorting takes longer than collecting, and need not hold up a change.
	return sortVerdicts(verdicts)
}

// Verdict is [Compiler.Verdict].
func (e *Engine) Verdict(id table.ID) *Verdict {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.compiler.Verdict(id)
}

// Served is [Compiler.Served].
func (e *Engine) Served(id table.ID) (*table.Route, []*table.Backend) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.compiler.Served(id)
}
