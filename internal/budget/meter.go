package budget

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/percpu"
)

// Meter counts the bytes that one connection or stream holds, in the heap or in
// the kernel. The zero value holds none. Any goroutine may use it.
type Meter struct {
	bytes atomic.Int64
	shard percpu.Shard
}

// Join has the meter count with the others of a shard. It comes before any other use.
func (m *Meter) Join(shard percpu.Shard) { m.shard = shard }

// closed stays negative whatever is added to it.
const closed = math.MinInt64 / 2

// Add charges n bytes, or gives them back if n is negative. After Close it does nothing.
func (m *Meter) Add(n int) {
	if n != 0 && m.bytes.Add(int64(n)) > closed/2 {
		process.add(m.shard, int64(n))
	}
}

// Close gives back all that is charged.
func (m *Meter) Close() {
	if n := m.bytes.Swap(closed); n > closed/2 {
		process.add(m.shard, -n)
	}
}

// Bytes returns what is charged.
func (m *Meter) Bytes() int64 { return max(0, m.bytes.Load()) }

// Level is how short memory is. Each includes the ones before it.
type Level int32

// The levels.
const (
	Calm Level = iota
	// Shrinking: buffers and windows are kept small.
	Shrinking
	// ClosingIdle: idle connections are closed.
	ClosingIdle
	// Resetting: stalled transfers are reset.
	Resetting
	// Refusing: tenants beyond their share get no new work.
	Refusing
	// Pausing: those tenants lose work that they have, and new clients wait.
	Pausing
	// Exhausted: nobody reads until memory has been freed.
	Exhausted
)

// thresholds are the percentages of the room at which the levels begin.
var thresholds = [...]int64{Shrinking: 50, ClosingIdle: 65, Resetting: 75, Refusing: 85, Pausing: 95, Exhausted: 100}

func levelOf(used, room int64) (level Level) {
	for room > 0 && level < Exhausted && used*100 >= room*thresholds[level+1] {
		level++
	}
	return level
}

// Reached reports whether memory is at least that short. It costs one read of a
// word that rarely changes.
func Reached(l Level) bool { return process.level.Load() >= int32(l) }

// maxAwait bounds Await, in case what is charged is beyond every governor's reach.
const maxAwait = time.Second

// Await waits until memory is less short than l, or until abandoned holds. The
// caller should hold no buffer.
func Await(l Level, abandoned func() bool) {
	for began := time.Now(); ; {
		round := process.nextRound()
		if round == nil || !Reached(l) || abandoned() || time.Since(began) > maxAwait {
			return
		}
		<-round
	}
}

// process is the sum of all meters. Like the heap, it is shared by all the
// routers of a process.
var process = newLedger()

// A ledger is a counter that many threads change. Each change goes to one of
// several shards, and reaches the total only once a shard has gathered a batch,
// so a steady flow of requests writes nothing that all of them share.
type ledger struct {
	level   atomic.Int32
	surging atomic.Bool
	batch   atomic.Int64
	pending *percpu.Set[atomic.Int64]
	_       [64]byte // what follows is written, and so has another cache line

	// mu guards what follows.
	mu          sync.Mutex
	total, room int64 // room is 0 while there is no governor
	// From trough, the least of late, a leap of the total is a surge.
	trough            int64
	troughAt, leaptAt time.Time
	governors         map[*Governor]struct{}
	round             chan struct{} // closed when a governor has next acted
}

const minBatch, maxBatch = 16 << 10, 1 << 20

func newLedger() *ledger {
	l := &ledger{pending: percpu.New[atomic.Int64](), governors: map[*Governor]struct{}{}}
	l.batch.Store(maxBatch)
	return l
}

func (l *ledger) add(shard percpu.Shard, n int64) {
	pending := l.pending.At(shard)
	if sum, batch := pending.Add(n), l.batch.Load(); sum >= batch || sum <= -batch {
		l.flush(pending)
	}
}

func (l *ledger) flush(pending *atomic.Int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total += pending.Swap(0)
	if rose, leapt := l.setLevel(), l.noteLeap(); rose || leapt {
		for g := range l.governors {
			pause.Wake(g.wake)
		}
	}
}

func (l *ledger) noteLeap() bool {
	if l.room == 0 || l.total-l.trough < l.room/16 {
		return false
	}
	l.trough, l.leaptAt = l.total, time.Now()
	l.surging.Store(true)
	return true
}

// prolongSurge ends a surge that is over, unless somebody still waits because of it.
func (l *ledger) prolongSurge(now time.Time, waiting bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiting {
		l.leaptAt = now
	}
	if l.total < l.trough || now.Sub(l.troughAt) >= surgeTime {
		l.trough, l.troughAt = l.total, now
	}
	if now.Sub(l.leaptAt) >= surgeTime && l.surging.Load() {
		l.surging.Store(false)
	}
}

func (l *ledger) setLevel() (rose bool) {
	before, level := l.level.Load(), int32(levelOf(l.total, l.room))
	if level != before {
		l.level.Store(level)
	}
	return level > before
}

// settle returns the exact total.
func (l *ledger) settle(room int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for pending := range l.pending.All() {
		l.total += pending.Swap(0)
	}
	if room != l.room {
		// All the shards together then lag by a 128th of the room at most.
		l.room = room
		l.batch.Store(min(max(room/128/int64(percpu.Shards), minBatch), maxBatch))
	}
	l.noteLeap()
	l.setLevel()
	return l.total
}

func (l *ledger) join(g *Governor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.governors[g] = struct{}{}
}

func (l *ledger) leave(g *Governor) {
	defer l.endRound()
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.governors, g); len(l.governors) == 0 {
		l.room = 0
		l.surging.Store(false)
		l.setLevel()
	}
}

// nextRound returns nil if there will be none.
func (l *ledger) nextRound() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.round == nil && len(l.governors) > 0 {
		l.round = make(chan struct{})
	}
	return l.round
}

func (l *ledger) endRound() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.round != nil {
		close(l.round)
		l.round = nil
	}
}
