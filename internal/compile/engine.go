package compile

import (
	"cmp"
	"context"
	"sync"
	"time"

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
		select {
		case e.wake <- struct{}{}:
		default:
		}
	}
}

// Run publishes changes until ctx is done.
func (e *Engine) Run(ctx context.Context) {
	e.mu.Lock()
	e.signal()
	e.mu.Unlock()
	var rested <-chan time.Time
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return
		case <-e.wake:
		case <-rested:
		}
		rested = e.publish(first)
		if first {
			close(e.ready)
		}
	}
}

// publish returns a channel that tells when to publish again, or nil.
func (e *Engine) publish(first bool) (rested <-chan time.Time) {
	e.mu.Lock()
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
	e.mu.Unlock()

	if e.cfg.Publish != nil && (first || len(changes) > 0) {
		e.cfg.Publish(changes)
	}
	if e.cfg.Applied != nil && !first && len(changes) > 0 {
		e.cfg.Applied(time.Since(oldest))
	}
	if e.cfg.Verdicts != nil && len(updates) > 0 {
		e.cfg.Verdicts(updates)
	}
	return rested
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
