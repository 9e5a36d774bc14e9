package pick

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// A world runs the real balancer of a router in zone a over simulated pods, on a
// fake clock. Its seed fixes the traffic and the pods, but not the balancer's draws.
type world struct {
	random  *rand.Rand
	now     netio.Instant
	events  events
	route   Route
	tracker health.Tracker
	pods    []*simulatedPod
	byID    map[string]*simulatedPod

	rate    float64
	latency time.Duration
	// patience is how long a client waits.
	patience time.Duration
	// broken and longPolls are the shares of requests that fail, or take 20 s, anywhere.
	broken, longPolls float64
	// blind keeps outcomes from the balancer.
	blind bool
	// client, if set, edits each request.
	client func(*request)
}

type simulatedPod struct {
	table.Endpoint
	// failing and hanging are shares of its requests.
	failing, hanging float64
	// capacity is in requests a second, or zero for no limit. Beyond it they queue,
	// or with sheds fail at once.
	capacity float64
	sheds    bool
	busyTill netio.Instant
}

type request struct {
	client netip.Addr
	// cookie, if not nil, holds the client's and takes the new one.
	cookie *string
	// bad fails anywhere, and is left out of the result.
	bad bool
}

type result struct {
	requests, failed, crossed, moved, changes int
	byPod                                     map[string]int
}

func (r result) failures() float64  { return float64(r.failed) / float64(r.requests) }
func (r result) crossings() float64 { return float64(r.crossed) / float64(r.requests) }

// newWorld takes one letter for each pod, which is its zone.
func newWorld(seed uint64, layout string, algorithm table.Algorithm, policy table.ZonePolicy, rate float64) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), now: netio.Instant(time.Hour), byID: map[string]*simulatedPod{},
		rate: rate, latency: 50 * time.Millisecond, patience: 30 * time.Second,
	}
	w.tracker = health.Tracker{Probes: healthcheck.NewScheduler(1), Pools: pool.Set{IdleTimeout: time.Minute}, Log: zap.NewNop()}
	w.tracker.Probes.Close()
	w.tracker.Start()
	w.tracker.Stop() // the world refreshes groups itself
	b := NewBalancer(&w.tracker, lb.Locality{Zone: "a", Routers: []string{"a", "b", "c"}})
	b.now = func() netio.Instant { return w.now }
	s := table.Service{Name: "web", Weight: 1, ZonePolicy: policy}
	for i, zone := range layout {
		name := fmt.Sprintf("%c%d", zone, i)
		p := &simulatedPod{Endpoint: table.Endpoint{ID: name, Pod: name, Zone: string(zone)}}
		w.pods, w.byID[name], s.Endpoints = append(w.pods, p), p, append(s.Endpoints, p.Endpoint)
	}
	w.route.Init(b, table.ID{})
	w.route.Update(&table.Backend{Services: []table.Service{s}, Algorithm: algorithm})
	return w
}

func (w *world) inZone(zone string, edit func(*simulatedPod)) {
	for _, p := range w.pods {
		if p.Zone == zone {
			edit(p)
		}
	}
}

func (w *world) heal() {
	for _, p := range w.pods {
		p.failing, p.hanging = 0, 0
	}
}

func (w *world) changes() (n int) {
	for i := range w.tracker.Changes {
		n += int(w.tracker.Changes[i].Load())
	}
	return n
}

// run sends requests at random moments, and reports on those.
func (w *world) run(seconds float64) result {
	r := result{byPod: map[string]int{}, changes: -w.changes()}
	g, refreshed := w.route.Snapshot().parts[0].group, w.now
	for end := w.now.Add(time.Duration(seconds * 1e9)); w.now < end; {
		next := w.now.Add(time.Duration(w.random.ExpFloat64() / w.rate * 1e9))
		for len(w.events) > 0 && w.events[0].at <= next {
			e := heap.Pop(&w.events).(event)
			w.now = e.at
			e.do()
		}
		if w.now = next; g.service.stale.Load() || g.timer != nil && w.now.Sub(refreshed) >= time.Second {
			g.Refresh()
			refreshed = w.now
		}
		w.send(&r)
	}
	r.changes += w.changes()
	return r
}

func (w *world) send(r *result) {
	q := request{client: netip.AddrFrom4([4]byte{10, 0, byte(w.random.Uint32()), byte(w.random.Uint32())}), cookie: new("")}
	if w.client != nil {
		w.client(&q)
	}
	c := Choice{Route: &w.route, Client: q.client, Now: w.now}
	m := c.First(*q.cookie, nil, false)
	stats, p, sample := w.route.Stats(m), w.byID[m.Spec.ID], new(Sample)
	if c.Named == nil {
		if *q.cookie != "" && !q.bad {
			r.moved++
		}
		*q.cookie = stats.Cookie(false)
	}
	stats.Counters.Enter()
	if !w.blind {
		sample.Begin(&c, m, w.now)
	}

	took, failed := w.serve(p, q.bad)
	abandoned := took > w.patience
	if !q.bad {
		r.requests++
		r.byPod[p.Pod]++
		if failed || abandoned {
			r.failed++
		}
		if p.Zone != "a" {
			r.crossed++
		}
	}
	for wait := time.Second; wait < min(took, w.patience) && sample.member != nil; wait += wait / 2 {
		heap.Push(&w.events, event{w.now.Add(wait), func() { sample.Waiting(w.now) }})
	}
	heap.Push(&w.events, event{w.now.Add(min(took, w.patience)), func() {
		switch {
		case abandoned:
		case failed:
			sample.Fail(w.now)
		default:
			sample.Answered(w.now)
			m.Timed(w.now, took, 1)
		}
		sample.End(w.now)
		stats.Counters.Leave()
	}})
}

func (w *world) serve(p *simulatedPod, bad bool) (took time.Duration, failed bool) {
	took = time.Duration(float64(w.latency) * math.Exp(0.5*w.random.NormFloat64()))
	switch draw := w.random.Float64; {
	case draw() < p.hanging:
		return time.Hour, false
	case bad || draw() < p.failing || draw() < w.broken:
		return time.Millisecond, true
	case draw() < w.longPolls:
		return 20 * time.Second, false
	case p.capacity == 0:
		return took, false
	}
	queued := max(p.busyTill.Sub(w.now), 0)
	if p.sheds && queued > 200*time.Millisecond {
		return time.Millisecond, true
	}
	if queued < 2*w.patience {
		p.busyTill = w.now.Add(queued + time.Duration(1e9/p.capacity))
	}
	return queued + took, false
}

type event struct {
	at netio.Instant
	do func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
