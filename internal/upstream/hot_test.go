package upstream

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func on(shard int) Want { return Want{Traffic: Traffic{Shard: percpu.Shard(shard), Hot: true}} }

// open begins an exchange that sends nothing.
func (r route) open(want Want) *Lease {
	l := new(Lease)
	l.Begin(r.Backend, &want)
	if _, err := l.Open(); err != nil {
		r.t.Fatal(err)
	}
	return l
}

func (r route) sweep() { r.registry.tracker.Pools.Sweep(netio.Now()) }

// hotRoute has a pod that the latest sweep has found hot. The test makes the sweeps.
func hotRoute(t *testing.T, p *pod, config Config) (r route, conns int) {
	if percpu.Shards == 1 {
		t.Skip("one thread needs no shards")
	}
	config.Offline = true
	registry := newRegistry(t, config)
	registry.tracker.Stop()
	r = addRoute(t, registry, over(p))
	if r.get(); !p.H2C {
		r.fill(2 * percpu.Shards)
	}
	for range percpu.HotRate {
		r.open(Want{}).End()
	}
	r.sweep()
	return r, r.status(p).Open
}

func TestAHotPodsConnectionFollowsItsClientsShard(t *testing.T) {
	r, _ := hotRoute(t, newPod(t, "p", "", nil), Config{})
	peers := [2]string{r.succeed("GET", "/", on(0)).peer, r.succeed("GET", "/", on(1)).peer}
	for i := range 20 {
		same(t, "the connection", r.succeed("GET", "/", on(i%2)).peer, peers[i%2])
		l := r.open(on(i % 2))
		same(t, "its shard", int(l.conn.Socket.Shard()), i%2)
		l.End()
	}
	if peers[0] == peers[1] {
		t.Error("two shards share a connection")
	}
}

func TestAShardTakesOthersConnectionsBeforeItDials(t *testing.T) {
	p := newPod(t, "p", "", nil)
	r, conns := hotRoute(t, p, Config{})
	for _, shard := range []int{1, 0, 1} {
		var leases []*Lease
		for range conns {
			leases = append(leases, r.open(on(shard)))
		}
		for _, l := range leases {
			l.End()
		}
	}
	same(t, "the connections", r.status(p).Open, conns)
	same(t, "those that are idle", r.status(p).Idle, conns)
}

func TestAFirstRequestTakesAnotherShardsConnectionToo(t *testing.T) {
	p := newPod(t, "p", "", nil)
	r, conns := hotRoute(t, p, Config{})
	r.fill(conns) // which leaves them all with shard 0
	want := on(1)
	want.First, want.Start = true, netio.Now().Add(pool.Quarantine)
	same(t, "its reuse", r.succeed("GET", "/", want).Reused, true)
}

func TestConnectionsTakeTheirRoomAlongToAnotherShard(t *testing.T) {
	p := newPod(t, "p", "", nil)
	r, conns := hotRoute(t, p, Config{MaxIdle: 4 * percpu.Shards})
	for shard := range 2 {
		want := on(shard)
		want.Start = netio.Now().Add(time.Duration(shard) * time.Second) // so that they move
		var leases []*Lease
		for range conns {
			leases = append(leases, r.open(want))
		}
		for _, l := range leases {
			l.End()
		}
	}
	q := newPod(t, "q", "", nil)
	neighbour := addRoute(t, r.registry, over(q))
	neighbour.fill(conns)
	same(t, "the idle connections", [2]int{r.status(p).Idle, neighbour.status(q).Idle}, [2]int{conns, conns})
}

func TestShardsKeepToTheLimitOfIdleConnections(t *testing.T) {
	p, limit := newPod(t, "p", "", nil), 2*percpu.Shards+1
	r, _ := hotRoute(t, p, Config{MaxIdlePerEndpoint: limit})
	var leases []*Lease
	for i := range 2 * limit {
		leases = append(leases, r.open(on(i%percpu.Shards)))
	}
	for _, l := range leases {
		l.End()
	}
	same(t, "the connections", r.status(p).Open, limit)
}

func TestAPodThatCoolsOrLeavesKeepsNothingOnItsShelves(t *testing.T) {
	p := newPod(t, "p", "", nil)
	r, _ := hotRoute(t, p, Config{})
	var shards sync.WaitGroup
	for shard := range percpu.Shards {
		shards.Go(func() {
			for range 20 {
				if o := r.send("GET", "/", on(shard)); o.err != nil {
					t.Error(o.err)
				}
			}
		})
	}
	for range 20 { // cooling it under the requests
		r.sweep()
	}
	shards.Wait()
	same(t, "the connections in use", r.status(p).Open-r.status(p).Idle, 0)

	q := newPod(t, "q", "", nil)
	r, _ = hotRoute(t, q, Config{})
	r.succeed("GET", "/", on(1))
	busy := r.open(on(0))
	r.Update(over())
	busy.End()
	await(t, "the connections of a pod that has left", q.Open.Load, 0)
}

func TestEachBusyShardGetsItsOwnHTTP2Connection(t *testing.T) {
	p := h2cPod(t, "p", 100, nil).start()
	r, conns := hotRoute(t, p, Config{})
	same(t, "the connections at first", conns, 1)
	same(t, "the protocol", r.endpoint(p).Pool.Protocol(), pool.HTTP2)
	first := r.get().peer
	same(t, "a quiet shard's connection", r.succeed("POST", "/", on(1)).peer, first)
	for range 600 {
		r.succeed("POST", "/", on(1))
	}
	l := r.open(on(1))
	defer l.End()
	same(t, "a busy shard's connection", int(l.conn.Socket.Shard()), 1)
	same(t, "the other's", r.get().peer, first)
	same(t, "the connections", p.Accepted.Load(), 2)
}

func TestAHotRouteStillTakesTurnsAndComparesLoadAcrossShards(t *testing.T) {
	a, b := newPod(t, "a", "", nil), newPod(t, "b", "", nil)
	spec := over(a, b)
	r, last := addRoute(t, newRegistry(t, unprobed), spec), percpu.Shards-1
	counts := map[string]int{}
	for i := range 40 {
		counts[r.succeed("GET", "/", on(i%2*last)).pod]++
	}
	same(t, "the turns", counts, map[string]int{"a": 20, "b": 20})

	spec = over(a, b)
	spec.Algorithm = table.LeastConn
	r.Update(spec)
	held := r.open(on(0))
	defer held.End()
	for range 10 {
		if got := r.succeed("GET", "/", on(last)).pod; got == held.member.Spec.Pod {
			t.Fatalf("%s has more in flight, on another shard", got)
		}
	}
}

func TestAShardThatCannotDialItsOwnConnectionSharesAnother(t *testing.T) {
	var exhausted atomic.Bool
	p := h2cPod(t, "p", 100, nil).start()
	r, _ := hotRoute(t, p, Config{Forbid: func(netip.AddrPort) error {
		if exhausted.Load() {
			return syscall.EMFILE
		}
		return nil
	}})
	exhausted.Store(true)
	for range 300 {
		if o := r.succeed("POST", "/", on(1)); o.Retries > 0 {
			t.Fatalf("a request has waited %v for a retry", o.Connect)
		}
	}
}

func TestAHotRoutesSecondChoicesKeepTheWeights(t *testing.T) {
	spec := over(deadPod(t, "a", ""))
	spec.Services = append(spec.Services, table.Service{Name: "next", Weight: 1, Endpoints: []table.Endpoint{deadPod(t, "b", "").Endpoint}})
	r, counts := addRoute(t, newRegistry(t, unprobed), spec), map[string]int{}
	for range 100 {
		c := pick.Choice{Route: &r.Route, Traffic: on(0).Traffic}
		c.First("", nil, false)
		counts[c.Other(pick.Down).Spec.Pod]++
	}
	same(t, "the choices", counts, map[string]int{"a": 50, "b": 50})
}

func TestAHotRouteWeighsAsMuchAsItsTrafficInTheComparisonOfZones(t *testing.T) {
	if percpu.Shards == 1 {
		t.Skip("one thread needs no shards")
	}
	home, away, registry := deadPod(t, "home", "a"), deadPod(t, "away", "b"), newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b"})
	quick, slow := addRoute(t, registry, over(home, away)), addRoute(t, registry, over(home, away))
	counters := &quick.Stats(memberOf(t, quick.Backend, home.ID)).Counters
	for i := range percpu.HotRate + 1 {
		counters.Count(&record.Record{Conn: new(record.Connection), End: netio.Instant(time.Duration(1+i/percpu.HotRate) * time.Second)})
	}
	// Both zones are alike. Each gets ten quick requests for a slow one.
	for i := range 10000 {
		r, latency, p := quick, time.Millisecond, home
		if i%11 == 0 {
			r, latency = slow, 400*time.Millisecond
		}
		if i%100 == 0 {
			p = away
		}
		var l Lease
		l.Begin(r.Backend, &Want{})
		l.take(r.Backend.occupy(memberOf(t, r.Backend, p.ID)))
		l.timed(netio.Instant(time.Duration(i)*time.Second/3300), latency)
		l.End()
	}
	if quick.refresh(); !counters.Hot() || quick.Snapshot().Shares()[memberOf(t, quick.Backend, home.ID)] < 0.98 {
		t.Errorf("hot: %v; the shares are %v", counters.Hot(), quick.Snapshot().Shares())
	}
}
