package proxy

import "sync/atomic"

// slots counts the open connections against their limit. While there is room, taking
// one and giving it back are an atomic operation each.
type slots struct {
	limit int32
	// Of those that are waiting, queued want a slot. A shutdown wants none.
	taken, waiting, queued atomic.Int32
	// freed wakes the waiters in their order, so that no port starves another.
	freed chan struct{}
}

func (s *slots) count() int { return int(s.taken.Load()) }

// tryTake takes a slot, unless that would be ahead of a waiter.
func (s *slots) tryTake() bool { return s.queued.Load() == 0 && s.takeFree() }

// take waits its turn for a slot. It reports false if stop is closed first.
func (s *slots) take(stop <-chan struct{}) bool {
	s.queued.Add(1)
	defer s.queued.Add(-1)
	return s.await(s.takeFree, stop)
}

func (s *slots) takeFree() bool {
	for n := s.taken.Load(); n < s.limit; n = s.taken.Load() {
		if s.taken.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (s *slots) giveBack() {
	s.taken.Add(-1)
	s.wakeNext()
}

func (s *slots) wakeNext() {
	if s.waiting.Load() > 0 {
		select {
		case s.freed <- struct{}{}:
		default:
		}
	}
}

// await waits until done holds, which it asks whenever a slot may be free. It reports
// false if stop is closed first.
func (s *slots) await(done func() bool, stop <-chan struct{}) bool {
	defer s.wakeNext() // several may have been freed
	defer s.waiting.Add(-1)
	for first := s.waiting.Add(1) == 1; !first || !done(); first = true {
		select {
		case <-s.freed:
		case <-stop:
			return false
		}
	}
	return true
}
