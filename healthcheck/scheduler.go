package healthcheck

import (
	"container/heap"
	"container/list"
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
	// waiting has the tasks that are not due yet. The others are in their owners'
	// shares, and turns lists the shares that have any.
	waiting taskHeap
	shares  map[string]*share
	turns   list.List
	running int
	// budget is how many more may start before refill.
	budget int
	refill time.Duration
	// queued counts the tasks whose goroutine has not had its first turn.
	queued atomic.Int32
}

// A share is one owner's part of a lane. It exists while it has tasks that are due or running.
type share struct {
	owner   string
	due     list.List
	turn    *list.Element
	running int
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
	owner     string
	run       func(context.Context) time.Duration

	// The rest is guarded by the scheduler's mutex. Lane is nil unless a run is
	// planned; the task is then in that lane's heap, at queued in its share, or running.
	lane             *lane
	due              time.Duration
	queued           *list.Element
	index            int32
	running, stopped bool
}

// NewScheduler returns a scheduler that runs at most limit routine tasks at
// once and starts at most 8,000 a second, and as many hurried ones.
func NewScheduler(limit int) *Scheduler {
	s := &Scheduler{epoch: time.Now(), limit: max(limit, 1)}
	s.routine.shares, s.hurried.shares = map[string]*share{}, map[string]*share{}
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
	return s.NewTaskFor("", run)
}

// NewTaskFor is NewTask for one of several owners. Owners take turns to start the
// tasks that are due, and none that has a name runs more tasks than it leaves room for.
func (s *Scheduler) NewTaskFor(owner string, run func(context.Context) time.Duration) *Task {
	return &Task{scheduler: s, owner: owner, run: run}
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
	switch l := t.lane; {
	case t.queued != nil:
		sh := l.shares[t.owner]
		sh.due.Remove(t.queued)
		l.tidy(sh)
	case l != nil && !t.running:
		heap.Remove(&l.waiting, int(t.index))
	}
	t.lane, t.queued = nil, nil
}

func (l *lane) tidy(sh *share) {
	if sh.due.Len() > 0 {
		return
	}
	if sh.turn != nil {
		l.turns.Remove(sh.turn)
	}
	if sh.turn = nil; sh.running == 0 {
		delete(l.shares, sh.owner)
	}
}

// enqueue moves the tasks that are due to their owners' shares.
func (l *lane) enqueue(now time.Duration) {
	for len(l.waiting) > 0 && l.waiting[0].due <= now {
		t := heap.Pop(&l.waiting).(*Task)
		sh := l.shares[t.owner]
		if sh == nil {
			sh = &share{owner: t.owner}
			l.shares[t.owner] = sh
		}
		if t.queued = sh.due.PushBack(t); sh.turn == nil {
			sh.turn = l.turns.PushBack(sh)
		}
	}
}

// next returns the share whose turn it is, or nil if none may start a task.
func (l *lane) next(limit int) *share {
	free := limit - l.running
	for e := l.turns.Front(); e != nil && free > 0; e = e.Next() {
		if sh := e.Value.(*share); sh.owner == "" || sh.running < free {
			return sh
		}
	}
	return nil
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
	l.enqueue(now)
	for sh := l.next(s.limit); sh != nil; sh = l.next(s.limit) {
		if l.budget == 0 {
			return batchPeriod
		}
		t := sh.due.Front().Value.(*Task)
		l.turns.MoveToBack(sh.turn)
		sh.running++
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
	if len(l.waiting) > 0 {
		return max(l.waiting[0].due-now, batchPeriod)
	}
	return forever
}

func (s *Scheduler) finish(t *Task, ranIn *lane, started, pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.running = false
	ranIn.running--
	sh := ranIn.shares[t.owner]
	sh.running--
	ranIn.tidy(sh)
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
	h[i].index, h[j].index = int32(i), int32(j)
}

func (h *taskHeap) Push(x any) {
	t := x.(*Task)
	t.index = int32(len(*h))
	*h = append(*h, t)
}

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}
