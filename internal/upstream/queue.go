package upstream

import (
	"container/list"
	"fmt"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxQueue limits the exchanges that wait on one route.
const maxQueue = 10000

var errQueueOverflow = fmt.Errorf("%w, and %d requests were waiting already", ErrQueueTimeout, maxQueue)

// queue holds the exchanges that find no room under a route's limit per
// endpoint. On such a route, places are taken and given back under its lock, and
// a place that falls free goes straight to the first waiter that can use it.
type queue struct {
	mu      sync.Mutex
	waiters list.List // of *waiter
	peak    int
}

type waiter struct {
	lease *Lease
	// only is the member that a bound client waits for.
	only    *pick.Member
	granted chan place
}

// admit takes a place on m, or on its route's limit the best place that it can get.
func (l *Lease) admit(m *pick.Member) error {
	if l.limited = l.choice.Snapshot.Limit > 0; l.limited {
		return l.admitWithinLimit(m)
	}
	l.take(l.backend.occupy(m))
	return nil
}

func (b *Backend) occupy(m *pick.Member) place {
	stats := b.Stats(m)
	stats.Counters.Enter()
	return place{m, stats}
}

// release gives back the lease's place, if it holds one.
func (l *Lease) release() {
	if l.held {
		l.held = false
		l.leave(l.place)
	}
}

// enter takes an additional place, on m or nowhere.
func (l *Lease) enter(m *pick.Member) (place, bool) {
	if l.limited {
		l.backend.queue.mu.Lock()
		defer l.backend.queue.mu.Unlock()
		if !l.backend.hasRoom(m) {
			return place{}, false
		}
	}
	return l.backend.occupy(m), true
}

func (b *Backend) hasRoom(m *pick.Member) bool {
	limit := int(b.Snapshot().Limit)
	return limit <= 0 || b.Load(m) < limit
}

// leave gives back a place, or on a limited route passes it to a waiter.
func (l *Lease) leave(at place) {
	if !l.limited {
		at.stats.Counters.Leave()
		return
	}
	b, q := l.backend, &l.backend.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	at.stats.Counters.Leave()
	m, s := b.Current(at.member), b.Snapshot()
	if m == nil || !b.hasRoom(m) {
		return
	}
	forAnyone, forItsOwn := s.Weighted(m) && m.Rank(false) <= s.Rank, m.Rank(true) <= s.Rank
	for e := q.waiters.Front(); e != nil; e = e.Next() {
		w := e.Value.(*waiter)
		if m.Is(w.only) && forItsOwn || w.only == nil && forAnyone && !w.lease.choice.HasTried(m) {
			q.waiters.Remove(e)
			w.granted <- b.occupy(m)
			return
		}
	}
}

// findRoom takes a place on m or, for a client that is not bound to it, on any
// other member in use. queue.mu is held.
func (l *Lease) findRoom(m *pick.Member) bool {
	b := l.backend
	if !b.hasRoom(m) || b.Current(m) == nil {
		if m = nil; !l.choice.Bound {
			m = l.choice.Where(b.hasRoom)
		}
	}
	if m != nil {
		l.take(b.occupy(m))
	}
	return m != nil
}

func (l *Lease) admitWithinLimit(m *pick.Member) error {
	q := &l.backend.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.findRoom(m) {
		return nil
	}
	t := l.troubled()
	l.phase, t.queuedBehind = record.PhaseQueue, q.waiters.Len()
	if t.queuedBehind >= maxQueue {
		return errQueueOverflow
	}
	start := netio.Now()
	defer func() { t.queued += netio.Now().Sub(start) }()
	return l.await(m, start)
}

// await is called with queue.mu held, and lets go of it while it sleeps.
func (l *Lease) await(m *pick.Member, start netio.Instant) error {
	q, deadline := &l.backend.queue, start.Add(l.config.ConnectTimeout)
	w := &waiter{lease: l, granted: make(chan place, 1)}
	defer q.waiters.Remove(q.waiters.PushBack(w))
	q.peak = max(q.peak, q.waiters.Len())
	for now := start; now < deadline; now = netio.Now() {
		if w.only = nil; l.choice.Bound {
			w.only = m
		}
		granted, err := w.sleep(q, min(netio.WatchInterval(now.Sub(start)), deadline.Sub(now)))
		if len(w.granted) > 0 {
			granted = <-w.granted
		}
		if granted.member != nil {
			l.take(granted)
		}
		if granted.member != nil || err != nil {
			return err
		}
		// Meanwhile the route may have gained endpoints, lost ours or raised its limit.
		if l.backend.Snapshot() != l.choice.Snapshot {
			if m = l.reconsider(m); m == nil {
				return ErrNoEndpoint
			}
		}
		if l.findRoom(m) {
			return nil
		}
	}
	return ErrQueueTimeout
}

func (w *waiter) sleep(q *queue, length time.Duration) (place, error) {
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case at := <-w.granted:
		return at, nil
	case <-time.After(length):
		return place{}, w.lease.consult()
	}
}

func (l *Lease) reconsider(m *pick.Member) *pick.Member {
	if len(l.choice.Tried) == 0 {
		return l.first(true)
	}
	if other := l.choice.Other(pick.Down); other != nil {
		l.choice.Bound = false
		return other
	}
	return l.backend.Current(m)
}
