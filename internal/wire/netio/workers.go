package netio

import (
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// Task is work for a pooled goroutine. It is an interface, and no func, so that
// starting one allocates nothing.
type Task interface{ Run() }

// workers reuses goroutines. A new one would have to grow its stack, by copying
// it several times, on its way through the proxy.
type workers struct {
	mu sync.Mutex
	// idle is a stack, so the goroutines at the bottom stay unused and can go.
	idle    []chan Task
	surplus int         // the fewest that were idle since the last sweep
	sweeper *time.Timer // set while idle may be non-empty
	// offered has tasks from next on, which a goroutine takes as it finishes another.
	offered []Task
	next    int
}

// Go runs task on a pooled goroutine of a shard.
func Go(shard percpu.Shard, task Task) { pollers.At(shard).workers.run(task) }

const workerSweepInterval = 100 * time.Millisecond

func (w *workers) run(task Task) {
	w.mu.Lock()
	n := len(w.idle) - 1
	if n < 0 {
		w.mu.Unlock()
		go w.work(task)
		return
	}
	next := w.idle[n]
	w.idle, w.surplus = w.idle[:n], min(w.surplus, n)
	w.mu.Unlock()
	next <- task
}

// offer leaves a task to a goroutine that is about to finish. That spares a switch, and
// its stack and pooled objects are still in the cache. The caller must call dispatch.
func (w *workers) offer(task Task) {
	w.mu.Lock()
	w.offered = append(w.offered, task)
	w.mu.Unlock()
}

// dispatch runs the offered tasks that nobody has taken.
func (w *workers) dispatch() {
	for {
		w.mu.Lock()
		task := w.takeOffered()
		w.mu.Unlock()
		if task == nil {
			return
		}
		w.run(task)
	}
}

func (w *workers) takeOffered() (task Task) {
	if w.next < len(w.offered) {
		task, w.offered[w.next] = w.offered[w.next], nil
		if w.next++; w.next == len(w.offered) {
			w.offered, w.next = w.offered[:0], 0
		}
	}
	return task
}

func (w *workers) work(task Task) {
	next := make(chan Task, 1)
	for task != nil {
		task.Run()
		if task = w.rest(next); task == nil {
			task = <-next
		}
	}
}

// rest returns an offered task, or else lists a goroutine as idle.
func (w *workers) rest(next chan Task) Task {
	w.mu.Lock()
	defer w.mu.Unlock()
	task := w.takeOffered()
	if task == nil {
		if w.idle = append(w.idle, next); w.sweeper == nil {
			w.sweeper = time.AfterFunc(workerSweepInterval, w.sweep)
		}
	}
	return task
}

// sweep ends the goroutines that had nothing to do for a whole interval.
func (w *workers) sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.idle[:w.surplus] {
		close(next)
	}
	w.idle = w.idle[:copy(w.idle, w.idle[w.surplus:])]
	if w.surplus = len(w.idle); w.surplus > 0 {
		w.sweeper.Reset(workerSweepInterval)
	} else {
		w.idle, w.sweeper = nil, nil
	}
}
