// Package percpu spreads state that every request writes over the processors, so
// that its cache lines stay with one core.
package percpu

import (
	"iter"
	"runtime"
	"sync"
	"sync/atomic"
)

// Set holds a T for each processor. Affinity is only likely: two goroutines may
// get the same T at once, so a T must be safe for concurrent use.
type Set[T any] struct {
	shards []padded[T]
	next   atomic.Uint32
	// A sync.Pool is the only per-processor storage that Go offers. It holds
	// pointers into shards, so nothing is lost when the collector empties it.
	pool sync.Pool
}

type padded[T any] struct {
	value T
	_     [128]byte // processors fetch cache lines in pairs
}

// New returns a set of zero values.
func New[T any]() *Set[T] {
	s := &Set[T]{shards: make([]padded[T], runtime.GOMAXPROCS(0))}
	s.pool.New = func() any { return &s.shards[s.next.Add(1)%uint32(len(s.shards))].value }
	return s
}

// Local returns the T of the calling processor.
func (s *Set[T]) Local() *T {
	if len(s.shards) == 1 {
		return &s.shards[0].value
	}
	local := s.pool.Get().(*T)
	s.pool.Put(local)
	return local
}

// All yields every T.
func (s *Set[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range s.shards {
			if !yield(&s.shards[i].value) {
				return
			}
		}
	}
}
