package healthcheck

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// scheduled runs f on a fake clock.
func scheduled(t *testing.T, limit int, f func(*testing.T, *Scheduler)) {
	synctest.Test(t, func(t *testing.T) {
		s := NewScheduler(limit)
		defer s.Close()
		f(t, s)
	})
}

// counted returns a task that takes a while, and the number of its starts.
func counted(s *Scheduler, takes, pause time.Duration) (*Task, *atomic.Int32) {
	runs := new(atomic.Int32)
	return s.NewTask(func(ctx context.Context) time.Duration {
		runs.Add(1)
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
		return pause
	}), runs
}

func wantRuns(t *testing.T, after time.Duration, runs *atomic.Int32, low, high int32) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	if got := runs.Load(); got < low || got > high {
		t.Fatalf("%d runs, want %d..%d", got, low, high)
	}
}

func TestTaskRecursUntilStopped(t *testing.T) {
	scheduled(t, 4, func(t *testing.T, s *Scheduler) {
		task, runs := counted(s, 500*time.Millisecond, time.Second)
		wantRuns(t, time.Hour, runs, 0, 0)
		task.Within(time.Minute)
		task.Within(time.Second)
		task.Within(time.Hour)
		wantRuns(t, 999*time.Millisecond, runs, 0, 0)
		wantRuns(t, 100*time.Second, runs, 102, 110)
		task.Stop()
		task.Hurry()
		wantRuns(t, time.Hour, runs, 102, runs.Load())
	})
}

func TestHurryDuringARunRunsOnceMore(t *testing.T) {
	scheduled(t, 4, func(t *testing.T, s *Scheduler) {
		task, runs := counted(s, time.Second, 0)
		for range 5 {
			task.Hurry()
		}
		wantRuns(t, 999*time.Millisecond, runs, 1, 1)
		wantRuns(t, time.Millisecond, runs, 2, 2)
		wantRuns(t, time.Hour, runs, 2, 2)
	})
}

func TestHurriedTaskPassesABacklog(t *testing.T) {
	scheduled(t, 1, func(t *testing.T, s *Scheduler) {
		slow, _ := counted(s, time.Hour, 0)
		task, runs := counted(s, 0, 0)
		slow.Within(0)
		task.Within(0)
		wantRuns(t, time.Minute, runs, 0, 0)
		task.Hurry()
		wantRuns(t, 0, runs, 1, 1)
	})
}

func TestManyTasksWaitWithoutGoroutinesAndStartAtAPace(t *testing.T) {
	scheduled(t, 64, func(t *testing.T, s *Scheduler) {
		const tasks = 20000
		var runs atomic.Int32
		before := runtime.NumGoroutine()
		for i := range tasks {
			s.NewTask(func(context.Context) time.Duration {
				runs.Add(1)
				return time.Hour
			}).Within(time.Second + time.Duration(i)*time.Second/tasks)
		}
		if added := runtime.NumGoroutine() - before; added > 5 {
			t.Errorf("%d goroutines were started", added)
		}
		wantRuns(t, 2*time.Second, &runs, 4000, 8100)
		wantRuns(t, 5*time.Second, &runs, tasks, tasks)
	})
}

func TestOneOwnersHangingTasksLeaveRoomForOthers(t *testing.T) {
	s := NewScheduler(16)
	defer s.Close()
	var hanging atomic.Int32
	for _, owner := range []string{"noisy", "noisier"} {
		for range 1000 {
			s.NewTaskFor(owner, func(ctx context.Context) time.Duration {
				hanging.Add(1)
				<-ctx.Done()
				return 0
			}).Within(0)
		}
	}
	runs := make(chan struct{}, 20)
	s.NewTaskFor("quiet", func(context.Context) time.Duration {
		select {
		case runs <- struct{}{}:
		default:
		}
		return time.Millisecond
	}).Within(0)
	for range cap(runs) {
		select {
		case <-runs:
		case <-time.After(time.Minute):
			t.Fatalf("the quiet owner's task waits behind %d others", hanging.Load())
		}
	}
}

func TestOwnersTakeTurns(t *testing.T) {
	s := NewScheduler(1)
	defer s.Close()
	release, order := make(chan struct{}), make(chan string, 101)
	s.NewTask(func(context.Context) time.Duration { <-release; return 0 }).Within(0)
	for i := range cap(order) {
		owner := map[bool]string{false: "many", true: "one"}[i == 100]
		s.NewTaskFor(owner, func(context.Context) time.Duration { order <- owner; return 0 }).Within(0)
	}
	close(release)
	if first, second := <-order, <-order; first != "one" && second != "one" {
		t.Errorf("the first two are %s and %s", first, second)
	}
}
