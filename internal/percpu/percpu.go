// Package percpu spreads state that every request writes over the processors, so
// that its cache lines stay with one core.
//
// Go ties no goroutine to a core, but one that is woken runs where its waker does.
// So each poller with its connections makes a [Shard], whose work stays together.
package percpu

import (
	"iter"
	"runtime"
	"sync"
	"sync/atomic"
)

// Shard is a number below [Shards].
type Shard uint16

// Shards is the number of threads that the process started with.
var Shards = runtime.GOMAXPROCS(0)

// HotRate is the number of requests a second from which a route or an endpoint gets
// state for each shard. Below it, cores too rarely meet to be worth the memory.
const HotRate = 2000

// Set holds a T for each shard. Two goroutines may get the same T at once, so a T
// must be safe for concurrent use.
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
	s := &Set[T]{shards: make([]padded[T], Shards)}
	s.pool.New = func() any { return &s.shards[s.next.Add(1)%uint32(len(s.shards))].value }
	return s
}

// At returns the T of a shard.
func (s *Set[T]) At(shard Shard) *T { return &s.shards[shard].value }

// Local returns the T that the calling processor is likely to have had last. It is
// for a T that is held for long, which the streams of one connection would queue for.
func (s *Set[T]) Local() *T {
	if len(s.shards) == 1 {
		return &s.shards[0].value
	}
	local := s.pool.Get().(*T)
	s.pool.Put(local)
	return local
}

// All yields every T. A nil set has none.
func (s *Set[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := 0; s != nil && i < len(s.shards); i++ {
			if !yield(&s.shards[i].value) {
				return
			}
		}
	}
}

// Lazily returns what p points to, allocating it on first use.
func Lazily[T any](p *atomic.Pointer[T]) *T {
	if value := p.Load(); value != nil {
		return value
	}
	p.CompareAndSwap(nil, new(T))
	return p.Load()
}
