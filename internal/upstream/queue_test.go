package upstream

import (
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
)

func limitedTo(limit int, pods ...*pod) *table.Backend {
	spec := over(pods...)
	spec.MaxPerEndpoint = limit
	return spec
}

func (r route) awaitQueued(n int) {
	r.t.Helper()
	await(r.t, "the queue's length", func() int { current, _ := r.Queued(); return current }, n)
}

// occupy holds a place until the test ends, or the returned function is called.
func (r route) occupy(want Want) (release func()) {
	var l Lease
	l.Begin(r.Backend, &want)
	if _, err := l.Open(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(l.End)
	return l.End
}

func TestLimitHoldsUnderContention(t *testing.T) {
	a, b, _ := threeZones(t)
	r := addRoute(t, newRegistry(t, unprobed), limitedTo(2, a, b))
	var clients sync.WaitGroup
	for i := range 24 {
		want := []Want{{}, r.to(a), r.to(b)}[i%3]
		clients.Go(func() {
			for range 20 {
				if o := r.send("POST", "/", want); o.err != nil || o.pinned != (want.Cookie != "") {
					t.Errorf("got %+v", o)
				}
			}
		})
	}
	clients.Wait()
	for _, p := range []*pod{a, b} {
		if current, peak := r.status(p).Counters.InFlight(); current != 0 || peak > 2 {
			t.Errorf("%s has %d in flight, and had %d", p.Pod, current, peak)
		}
	}
}

func TestQueueIsFirstComeFirstServed(t *testing.T) {
	order := make(chan string, 3)
	p := newPod(t, "p", "", func(_ http.ResponseWriter, r *http.Request) { order <- r.URL.Path })
	r := addRoute(t, newRegistry(t, unprobed), limitedTo(1, p))
	release := r.occupy(Want{})
	var last <-chan outcome
	for i, path := range []string{"/1", "/2", "/3"} {
		last = r.begin("GET", path, Want{})
		r.awaitQueued(i + 1)
	}
	release()
	same(t, "the order", <-order+<-order+<-order, "/1/2/3")
	if o := <-last; o.QueuedBehind != 2 || o.Queue <= 0 {
		t.Errorf("got %+v", o)
	}
}

func TestCookieHolderWaitsWhileOthersGoElsewhere(t *testing.T) {
	a, b, _ := threeZones(t)
	r := addRoute(t, newRegistry(t, unprobed), limitedTo(1, a, b))
	release := r.occupy(r.to(a))
	waiting := r.begin("GET", "/", r.to(a))
	r.awaitQueued(1)
	same(t, "the tally", r.tally(4), tally{"b": 4})
	release()
	same(t, "the holder's pod", (<-waiting).pod, "a")
}

func TestWaitersFollowTheRoute(t *testing.T) {
	t.Parallel()
	a, b, _ := threeZones(t)
	for name, c := range map[string]struct {
		next *table.Backend
		pod  string
		err  error
	}{
		"a new pod":      {limitedTo(1, a, b), "b", nil},
		"a higher limit": {limitedTo(2, a), "a", nil},
		"no limit":       {over(a), "a", nil},
		"no pod":         {limitedTo(1), "", ErrNoEndpoint},
	} {
		r := addRoute(t, newRegistry(t, unprobed), limitedTo(1, a))
		r.occupy(Want{})
		waiting := r.begin("GET", "/", Want{})
		r.awaitQueued(1)
		r.Update(c.next)
		if o := <-waiting; o.pod != c.pod || !errors.Is(o.err, c.err) {
			t.Errorf("%s: got %+v", name, o)
		}
	}
}

func TestWaitEnds(t *testing.T) {
	t.Parallel()
	p := newPod(t, "p", "", nil)
	r := addRoute(t, newRegistry(t, Config{Offline: true, ConnectTimeout: 300 * time.Millisecond}), limitedTo(1, p))
	r.occupy(Want{})
	o := r.send("GET", "/", Want{})
	wantError(t, o, ErrQueueTimeout)
	same(t, "the phase", o.phase, record.PhaseQueue)

	gone := errors.New("gone")
	wantError(t, r.send("GET", "/", Want{Watcher: watcher(func() error { return gone })}), gone)
	r.awaitQueued(0)

	for range maxQueue {
		r.queue.waiters.PushBack(&waiter{only: new(pick.Member)})
	}
	wantError(t, r.send("GET", "/", Want{}), errQueueOverflow)
}
