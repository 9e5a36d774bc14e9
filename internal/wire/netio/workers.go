package netio

import (
	"sync"
	"time"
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
}

// spareWorkers serve what has no [Conn].
var spareWorkers workers

// Go runs task on a pooled goroutine.
func Go(task Task) { spareWorkers.run(task) }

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

func (w *workers) work(task Task) {
	next := make(chan Task, 1)
	for ; task != nil; task = <-next {
		task.Run()
		w.mu.Lock()
		w.idle = append(w.idle, next)
		if w.sweeper == nil {
			w.sweeper = time.AfterFunc(workerSweepInterval, w.sweep)
		}
		w.mu.Unlock()
	}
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
