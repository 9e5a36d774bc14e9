package upstream

import (
	"container/list"
	"fmt"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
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
	// only is the seat that a bound client waits for.
	only    *seat
	granted chan *member
}

// admit takes a place on m, or on its route's limit the best place that it can get.
func (l *Lease) admit(m *member) error {
	if l.limited = l.view.limit > 0; l.limited {
		return l.admitWithinLimit(m)
	}
	m.seat.counters.Enter()
	l.member, l.held = m, true
	return nil
}

// release gives back the lease's place, if it holds one.
func (l *Lease) release() {
	if l.held {
		l.held = false
		l.leave(l.member)
	}
}

// enter takes an additional place, on m or nowhere.
func (l *Lease) enter(m *member) bool {
	if l.limited {
		l.backend.queue.mu.Lock()
		defer l.backend.queue.mu.Unlock()
		if !l.view.hasRoom(m) {
			return false
		}
	}
	m.seat.counters.Enter()
	return true
}

func (l *Lease) leave(m *member) {
	if l.limited {
		l.backend.queue.pass(m.seat)
	} else {
		m.seat.counters.Leave()
	}
}

func (v *view) hasRoom(m *member) bool { return v.limit <= 0 || m.Load() < v.limit }

func (q *queue) pass(s *seat) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.counters.Leave()
	m, v := s.member.Load(), s.backend.view.Load()
	if m == nil || !v.hasRoom(m) {
		return
	}
	forAnyone, forItsOwn := m.service.Weight > 0 && m.rank(false) <= v.rank, m.rank(true) <= v.rank
	for e := q.waiters.Front(); e != nil; e = e.Next() {
		w := e.Value.(*waiter)
		if w.only == s && forItsOwn || w.only == nil && forAnyone && !w.lease.hasTried(m) {
			q.waiters.Remove(e)
			s.counters.Enter()
			w.granted <- m
			return
		}
	}
}

// findRoom takes a place on m or, for a client that is not bound to it, on any
// other member in use. queue.mu is held.
func (l *Lease) findRoom(m *member) bool {
	v := l.view
	ok := v.hasRoom(m) && m.seat.member.Load() != nil
	if !ok && !l.bound && v.picker != nil {
		m, ok = v.picker.PickWhere(l.hash(), func(m *member) bool {
			return v.hasRoom(m) && m.rank(false) <= v.rank && !l.hasTried(m)
		})
	}
	if ok {
		m.seat.counters.Enter()
		l.member, l.held = m, true
	}
	return ok
}

func (l *Lease) admitWithinLimit(m *member) error {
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
func (l *Lease) await(m *member, start netio.Instant) error {
	q, deadline := &l.backend.queue, start.Add(l.backend.registry.config.ConnectTimeout)
	w := &waiter{lease: l, granted: make(chan *member, 1)}
	defer q.waiters.Remove(q.waiters.PushBack(w))
	q.peak = max(q.peak, q.waiters.Len())
	for now := start; now < deadline; now = netio.Now() {
		if w.only = nil; l.bound {
			w.only = m.seat
		}
		granted, err := w.sleep(q, min(netio.WatchInterval(now.Sub(start)), deadline.Sub(now)))
		if len(w.granted) > 0 {
			granted = <-w.granted
		}
		if granted != nil {
			l.member, l.held = granted, true
		}
		if granted != nil || err != nil {
			return err
		}
		// Meanwhile the route may have gained endpoints, lost ours or raised its limit.
		if l.backend.view.Load() != l.view {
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

func (w *waiter) sleep(q *queue, length time.Duration) (*member, error) {
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case m := <-w.granted:
		return m, nil
	case <-time.After(length):
		return nil, w.lease.consult()
	}
}

func (l *Lease) reconsider(m *member) *member {
	if len(l.trouble.tried) == 0 {
		return l.first(true)
	}
	if other := l.other(rankDown); other != nil {
		l.bound = false
		return other
	}
	return m.seat.member.Load()
}
