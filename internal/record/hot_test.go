package record

import (
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// spread counts n exchanges that end at a time, on all shards at once.
func spread(c *Counters, n int, seconds float64, status int) {
	var shards sync.WaitGroup
	for shard := range percpu.Shards {
		r := answered(status, true)
		r.Conn.Shard, r.End = percpu.Shard(shard), at(seconds)
		shards.Go(func() {
			for i := shard; i < n; i += percpu.Shards {
				c.Time(r.Conn.Shard, time.Millisecond)
				c.Count(r)
			}
		})
	}
	shards.Wait()
}

func heated(t *testing.T) *Counters {
	if percpu.Shards == 1 {
		t.Skip("one thread needs no shards")
	}
	c := new(Counters)
	spread(c, 1, 1, 200)
	spread(c, percpu.HotRate-1, 1, 200)
	if spread(c, 1, 2, 200); !c.Hot() {
		t.Fatal("the counters are not hot")
	}
	return c
}

func TestQuietCountersHaveNoShards(t *testing.T) {
	var c Counters
	for second := range 5 {
		spread(&c, 1, float64(second+1), 200)
		spread(&c, percpu.HotRate-2, float64(second+1), 200)
	}
	if c.Hot() || c.more.Load().shards.Load() != nil {
		t.Error("they have shards")
	}
}

func TestHotCountersLoseNothingAndLeaveTheSharedTotalsAlone(t *testing.T) {
	c := heated(t)
	usual, in := c.usual.Load(), c.in.Load()
	spread(c, 5000, 2, 200)
	spread(c, 3000, 2, 304)
	if c.usual.Load() != usual || c.in.Load() != in {
		t.Error("the shared totals were written")
	}
	spread(c, 1, 3, 200)
	if spread(c, 1, 4, 200); c.Hot() {
		t.Error("a quiet second has not cooled them")
	}
	const all = percpu.HotRate + 8003
	got, times := c.Read(at(4)), Distribution{}
	c.AddTimes(&times)
	if got.Exchanges != all || got.Reused != all || got.ByClass[3] != 3000 || got.In != 10*all || got.Out != 100*all ||
		got.Rate != 1 || got.PeakRate != 8001 || got.Response.Round(time.Microsecond) != time.Millisecond || times.Buckets[1] != all {
		t.Errorf("got %+v and %+v", got, times)
	}
}

func TestAStreakSpansTheShards(t *testing.T) {
	c := heated(t)
	spread(c, 100, 2, 503)
	before := c.ErrorStreak()
	if spread(c, 1, 2, 404); before != 100 || c.ErrorStreak() != 0 {
		t.Errorf("the streak is %d, and then %d", before, c.ErrorStreak())
	}
}

func TestRequestsInFlightOutlastAChangeOfHeat(t *testing.T) {
	c := heated(t)
	var entered []*Gauge
	enter := func(shard int) bool {
		g, alone := c.EnterOn(percpu.Shard(shard)), c.Alone()
		entered = append(entered, g)
		return alone
	}
	alone := enter(0) || enter(1)
	spread(c, 1, 3, 200)
	if alone = alone || enter(0); alone || c.Hot() || c.InFlightAt(at(5)) != 3 {
		t.Errorf("alone %v, hot %v, in flight %d", alone, c.Hot(), c.InFlightAt(at(5)))
	}
	for _, g := range entered {
		g.Leave()
	}
	if got := c.Read(at(5)); got.Current != 0 || got.Peak != 3 || c.InFlightAt(at(6)) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheFirstInFlightIsAlone(t *testing.T) {
	var c Counters
	c.EnterOn(0)
	first := c.Alone()
	c.EnterOn(0)
	if second := c.Alone(); !first || second {
		t.Errorf("the first: %v; the second: %v", first, second)
	}
}
