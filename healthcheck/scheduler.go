package healthcheck

import (
	"container/heap"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Scheduler runs recurring tasks. A waiting task costs a heap entry and no
// goroutine or timer of its own.
type Scheduler struct {
	ctx     context.Context
	cancel  context.CancelFunc
	epoch   time.Time
	limit   int
	workers sync.WaitGroup

	mu    sync.Mutex
	timer *time.Timer
	// Hurried tasks have a lane of their own, so that a backlog of routine ones
	// does not delay them.
	routine, hurried lane
}

type lane struct {
	waiting taskHeap
	running int
	// budget is how many more may start before refill.
	budget int
	refill time.Duration
	// queued counts the tasks whose goroutine has not had its first turn.
	queued atomic.Int32
}

// Tasks start in small batches, and a batch waits until the last has got going.
// So when the CPU is short, probes become rarer and do not crowd out real work.
const (
	batchSize   = 16
	batchPeriod = 2 * time.Millisecond
)

// Task is a recurring piece of work. It never runs twice at once.
type Task struct {
	scheduler *Scheduler
	run       func(context.Context) time.Duration

	// The rest is guarded by the scheduler's mutex. Lane is nil unless a run is
	// planned; the task is then in that lane's heap, or running.
	lane             *lane
	due              time.Duration
	index            int
	running, stopped bool
}

// NewScheduler returns a scheduler that runs at most limit routine tasks at
// once and starts at most 8,000 a second, and as many hurried ones.
func NewScheduler(limit int) *Scheduler {
	s := &Scheduler{epoch: time.Now(), limit: max(limit, 1)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.timer = time.AfterFunc(time.Hour, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dispatch()
	})
	return s
}

// Close cancels the running tasks' context and waits for them. None runs afterwards.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.cancel()
	s.timer.Stop()
	s.mu.Unlock()
	s.workers.Wait()
}

// NewTask returns a task that rests until it is planned. Run returns the time
// from its own start to the next, which is shortened by up to a tenth at random
// so that tasks drift apart; or zero to rest again.
func (s *Scheduler) NewTask(run func(context.Context) time.Duration) *Task {
	return &Task{scheduler: s, run: run}
}

// Within makes the task start no later than after delay, as far as the limit allows.
func (t *Task) Within(delay time.Duration) { t.request(&t.scheduler.routine, delay) }

// Hurry makes the task start now, or as soon as its current run ends.
func (t *Task) Hurry() { t.request(&t.scheduler.hurried, 0) }

// Stop ends the task for good. It does not wait for a run in progress.
func (t *Task) Stop() {
	t.scheduler.mu.Lock()
	defer t.scheduler.mu.Unlock()
	t.unplan()
	t.stopped = true
}

func (t *Task) request(l *lane, delay time.Duration) {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	due := time.Since(s.epoch) + delay
	if t.stopped || t.lane == &s.hurried || t.lane == l && t.due <= due {
		return
	}
	t.unplan()
	t.lane, t.due = l, due
	if !t.running {
		heap.Push(&l.waiting, t)
		s.dispatch()
	}
}

func (t *Task) unplan() {
	if t.lane != nil && !t.running {
		heap.Remove(&t.lane.waiting, t.index)
	}
	t.lane = nil
}

// dispatch starts what is due, and sets the timer for the rest.
func (s *Scheduler) dispatch() {
	if s.ctx.Err() != nil {
		return
	}
	now := time.Since(s.epoch)
	if sleep := min(s.start(&s.hurried, now), s.start(&s.routine, now)); sleep != forever {
		s.timer.Reset(sleep)
	}
}

const forever = time.Duration(math.MaxInt64)

// start starts what a lane may, and returns how long until it may start more.
func (s *Scheduler) start(l *lane, now time.Duration) time.Duration {
	if now >= l.refill && l.queued.Load() == 0 {
		l.budget, l.refill = batchSize, now+batchPeriod
	}
	for len(l.waiting) > 0 && l.running < s.limit {
		t := l.waiting[0]
		if t.due > now || l.budget == 0 {
			return max(t.due-now, batchPeriod)
		}
		t.unplan()
		t.running = true
		l.running++
		l.budget--
		l.queued.Add(1)
		s.workers.Go(func() {
			l.queued.Add(-1)
			s.finish(t, l, now, t.run(s.ctx))
		})
	}
	return forever
}

func (s *Scheduler) finish(t *Task, ranIn *lane, started, pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.running = false
	ranIn.running--
	if pause > 0 && !t.stopped {
		due := started + pause - rand.N(pause/10+1)
		if t.lane == nil || t.lane == &s.routine && due < t.due {
			t.lane, t.due = &s.routine, due
		}
	}
	if t.lane != nil {
		heap.Push(&t.lane.waiting, t)
	}
	s.dispatch()
}

// taskHeap has the task that is due first on top.
type taskHeap []*Task

func (h taskHeap) Len() int           { return len(h) }
func (h taskHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h taskHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *taskHeap) Push(x any) {
	t := x.(*Task)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}
