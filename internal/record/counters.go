package record

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Counters are the running totals of a route, or of one endpoint on a route.
// They live as long as it does, whatever edits it goes through. The zero value
// is ready for use.
//
// They fill one cache line, which is all that the usual exchange touches: a 2xx
// answer on a reused connection. Everything else is counted in a second part,
// allocated when it is first needed. Hot counters spread over shards; see hot.go.
type Counters struct {
	Gauge
	// usual counts the usual exchanges in its low bits. The next count the first of the
	// others, so that the averages can be weighted without the second part. On top are flags.
	usual, in, out atomic.Uint64
	// latency holds two averages as float32: response above, connect below.
	latency atomic.Uint64
	rate    Rate
	more    atomic.Pointer[moreCounters]
}

// The parts of Counters.usual.
const (
	usualBits, usualMask = 49, 1<<49 - 1
	othersMask           = 1<<12 - 1
	// troubled: there has been a 5xx or a wait in a queue, so every exchange consults more.
	troubled = 1 << 61
	// sharded: more has shards, and with hot they do the counting.
	sharded, hot = 1 << 62, 1 << 63
)

type moreCounters struct {
	// Each exchange is counted in exactly one of these cells, or in usual.
	// Totals are then sums, never differences, and a reader cannot see one fall.
	fresh, reused [Classes]atomic.Uint64

	connectErrors, responseErrors atomic.Uint64
	retries, moves                atomic.Uint64
	queueLatency                  atomic.Uint32
	// streak counts the latest 5xx answers in a row.
	streak atomic.Uint32

	failures  atomic.Pointer[Failures]
	histogram atomic.Pointer[Histogram]
	shards    atomic.Pointer[percpu.Set[Counters]]
	// sum is the latest of InFlightAt, with its time above.
	sum atomic.Uint64
}

// Class is the first digit of a status, or ClassOther.
type Class uint8

const (
	// ClassOther is an exchange without a status, or with one beyond 599.
	ClassOther Class = 0
	// Classes is how many there are.
	Classes = 6
)

// ClassOf returns the class of a status.
func ClassOf(status int) Class {
	if uint(status) >= 600 {
		return ClassOther
	}
	return Class(status / 100)
}

// String returns the class as a metric label.
func (c Class) String() string {
	return [Classes]string{"other", "1xx", "2xx", "3xx", "4xx", "5xx"}[c]
}

// Count adds a finished exchange.
func (c *Counters) Count(r *Record) {
	if c.rate.Due(r.End) {
		c.turn(r.End)
	}
	u, class, cell := &r.Upstream, ClassOf(r.Status), c.on(r.Conn.Shard)
	cell.tally(r, class)
	if r.Cause != CauseNone || u.Retries > 0 {
		c.countTrouble(r)
	}
	if class == 5 || u.Queue > 0 {
		c.setTroubled()
	}
	state := c.usual.Load()
	if state&troubled != 0 {
		c.countStreak(r, class)
	}
	if u.Endpoint == nil || u.Connect < 0 || u.Response < 0 && r.Request != nil {
		return
	}
	if cell == c {
		c.average(u, 1/float32(min(state&usualMask+state>>usualBits&othersMask, averageWindow)))
	} else if rand.N(hotSampling) == 0 {
		c.average(u, hotSampling/float32(averageWindow))
		c.InFlightAt(r.End)
	}
}

// tally adds to the totals, of which each shard has its own.
func (c *Counters) tally(r *Record, class Class) {
	c.in.Add(uint64(r.In))
	c.out.Add(uint64(r.Out))
	u := &r.Upstream
	if class == 2 && u.Reused {
		c.usual.Add(1)
	} else {
		cells := &percpu.Lazily(&c.more).fresh
		if u.Reused {
			cells = &c.more.Load().reused
		}
		if cells[class].Add(1); c.usual.Load()>>usualBits&othersMask < averageWindow {
			c.usual.Add(1 << usualBits)
		}
	}
}

func (c *Counters) setTroubled() {
	if c.usual.Load()&troubled == 0 {
		percpu.Lazily(&c.more)
		c.usual.Or(troubled)
	}
}

func (c *Counters) countStreak(r *Record, class Class) {
	switch streak := &c.more.Load().streak; {
	case class == 5:
		if streak.Add(1); r.Cause == CauseNone && c == r.RouteCounters {
			c.Fail(r) // the pod's own answer
		}
	case class != ClassOther && streak.Load() != 0:
		streak.Store(0)
	}
}

// ErrorStreak returns how many of the latest exchanges in a row got a 5xx.
func (c *Counters) ErrorStreak() int {
	if more := c.more.Load(); more != nil {
		return int(more.streak.Load())
	}
	return 0
}

func (c *Counters) countTrouble(r *Record) {
	more, u := percpu.Lazily(&c.more), &r.Upstream
	switch r.Cause {
	case CauseNoEndpoint, CauseConnectFailed, CausePodHandshake, CausePodUnreachable:
		more.connectErrors.Add(1)
	case CausePodClosed, CausePodTimeout, CauseBadResponse:
		more.responseErrors.Add(1)
	}
	// The endpoint that a request moved to is not the one that failed it.
	if !u.Moved || c != u.Counters {
		more.retries.Add(uint64(u.Retries))
		if u.Moved {
			more.moves.Add(1)
		}
	}
}

// averageWindow is the number of exchanges that the stock averages cover.
const averageWindow = 1024

// average moves the sliding averages. Of two updates that race one is lost,
// which an average can afford.
func (c *Counters) average(u *Upstream, weight float32) {
	old := c.latency.Load()
	response, connect := slide(uint32(old>>32), u.Response, weight), slide(uint32(old), u.Connect, weight)
	c.latency.Store(uint64(response)<<32 | uint64(connect))
	if c.usual.Load()&troubled == 0 {
		return
	}
	if more := c.more.Load(); u.Queue > 0 || more.queueLatency.Load() != 0 {
		more.queueLatency.Store(slide(more.queueLatency.Load(), u.Queue, weight))
	}
}

func slide(bits uint32, sample time.Duration, weight float32) uint32 {
	average := math.Float32frombits(bits)
	if average += (float32(max(sample, 0)) - average) * weight; average < 1 {
		return 0 // never a subnormal number, which is slow
	}
	return math.Float32bits(average)
}

// Exchanges returns how many exchanges were counted.
func (c *Counters) Exchanges() uint64 {
	var t Totals
	c.addTo(&t)
	return t.Exchanges
}

// addTo adds what tally has counted, here and in the shards.
func (c *Counters) addTo(t *Totals) {
	usual := c.usual.Load() & usualMask
	t.Exchanges, t.Reused, t.ByClass[2] = t.Exchanges+usual, t.Reused+usual, t.ByClass[2]+usual
	t.In, t.Out = t.In+c.in.Load(), t.Out+c.out.Load()
	more := c.more.Load()
	if more == nil {
		return
	}
	for class := range Classes {
		fresh, reused := more.fresh[class].Load(), more.reused[class].Load()
		t.ByClass[class] += fresh + reused
		t.Exchanges += fresh + reused
		t.Reused += reused
	}
	for shard := range more.shards.Load().All() {
		shard.addTo(t)
	}
}

// Totals is a reading of [Counters].
type Totals struct {
	Current, Peak int
	// Rate is the number of exchanges that ended in the last whole second.
	Rate, PeakRate int

	Exchanges, Reused uint64
	ByClass           [Classes]uint64
	In, Out           uint64

	ConnectErrors, ResponseErrors uint64
	Retries, Moves                uint64

	// Queue, Connect and Response are averages over the latest exchanges.
	Queue, Connect, Response time.Duration
}

// Read returns the totals as they are at now.
func (c *Counters) Read(now netio.Instant) Totals {
	duration := func(bits uint32) time.Duration { return time.Duration(math.Float32frombits(bits)) }
	latency := c.latency.Load()
	t := Totals{Response: duration(uint32(latency >> 32)), Connect: duration(uint32(latency))}
	c.addTo(&t)
	if more := c.more.Load(); more != nil {
		t.ConnectErrors, t.ResponseErrors = more.connectErrors.Load(), more.responseErrors.Load()
		t.Retries, t.Moves = more.retries.Load(), more.moves.Load()
		t.Queue = duration(more.queueLatency.Load())
	}
	t.Current, t.Peak = c.InFlight()
	t.Rate, t.PeakRate = c.rate.Read(now, t.Exchanges)
	return t
}

// Fail notes a failed exchange.
func (c *Counters) Fail(r *Record) { percpu.Lazily(&percpu.Lazily(&c.more).failures).add(r) }

// Failures returns what Fail has noted, or nil.
func (c *Counters) Failures() *Failures {
	if more := c.more.Load(); more != nil {
		return more.failures.Load()
	}
	return nil
}

// Time adds a duration to the histogram.
func (c *Counters) Time(shard percpu.Shard, d time.Duration) {
	percpu.Lazily(&percpu.Lazily(&c.on(shard).more).histogram).Add(d)
}

// AddTimes adds to d what Time has been given, and reports whether that was anything.
func (c *Counters) AddTimes(d *Distribution) (timed bool) {
	more := c.more.Load()
	if more == nil {
		return false
	}
	if h := more.histogram.Load(); h != nil {
		h.AddTo(d)
		timed = true
	}
	for shard := range more.shards.Load().All() {
		timed = shard.AddTimes(d) || timed
	}
	return timed
}
