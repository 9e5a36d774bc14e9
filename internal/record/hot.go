package record

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Counters that have had [percpu.HotRate] exchanges in a second get a copy for each
// shard. Those count while the rate lasts, and readers add them up. They are kept
// afterwards, since a request may still be about to write to one.

// hotSampling is one in how many exchanges moves the averages of hot counters, and looks for their peak.
const hotSampling = 32

// maxSharded bounds the memory of shards, in case every route is hot in its turn.
const maxSharded = 1024

var shardedCounters atomic.Int32

// turn begins a new second.
func (c *Counters) turn(now netio.Instant) {
	events, first := c.rate.Turn(now, c.Exchanges())
	switch state := c.usual.Load(); {
	case !first || percpu.Shards == 1:
	case events < percpu.HotRate/2 && state&hot != 0:
		c.usual.And(^uint64(hot))
	case events >= percpu.HotRate && state&hot == 0 && (state&sharded != 0 || c.makeShards()):
		c.usual.Or(sharded | hot)
	}
}

func (c *Counters) makeShards() bool {
	if shardedCounters.Add(1) > maxSharded {
		shardedCounters.Add(-1)
		return false
	}
	shards := percpu.New[Counters]()
	runtime.AddCleanup(shards, func(n *atomic.Int32) { n.Add(-1) }, &shardedCounters)
	percpu.Lazily(&c.more).shards.CompareAndSwap(nil, shards)
	return true
}

// Hot reports whether the exchanges are so many that each shard counts its own.
func (c *Counters) Hot() bool { return c.usual.Load()&hot != 0 }

// on returns the counters that a shard writes.
func (c *Counters) on(shard percpu.Shard) *Counters {
	if !c.Hot() {
		return c
	}
	return c.more.Load().shards.Load().At(shard)
}

// EnterOn is Enter for counters whose load decides nothing, so that it may be spread
// too. The exchange leaves the gauge that it returns.
func (c *Counters) EnterOn(shard percpu.Shard) *Gauge {
	g := &c.on(shard).Gauge
	if g == &c.Gauge {
		g.Enter()
	} else {
		g.current.Add(1)
	}
	return g
}

// Alone tells an exchange that has entered whether surely no other is in flight.
func (c *Counters) Alone() bool { return c.current.Load() == 1 && c.usual.Load()&sharded == 0 }

// InFlight is [Gauge.InFlight] over all shards. Their peak is the most that a call has found.
func (c *Counters) InFlight() (current, peak int) {
	if current, peak = c.Gauge.InFlight(); c.usual.Load()&sharded != 0 {
		for shard := range c.more.Load().shards.Load().All() {
			current += int(shard.current.Load())
		}
		raise(&c.peak, uint32(current))
	}
	return current, max(current, peak)
}

// sumInterval is how stale InFlightAt may be.
const sumInterval = 10 * time.Millisecond

// InFlightAt is InFlight for the request path, which cannot read every shard each time.
func (c *Counters) InFlightAt(now netio.Instant) int {
	if c.usual.Load()&sharded == 0 {
		return int(c.current.Load())
	}
	sum, tick := &c.more.Load().sum, uint32(time.Duration(now)/sumInterval)
	if last := sum.Load(); uint32(last>>32)-tick <= 1 { // another core may be a little ahead
		return int(uint32(last))
	}
	current, _ := c.InFlight()
	sum.Store(uint64(tick)<<32 | uint64(current))
	return current
}
