package record

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Counters are the running totals of a route, or of one endpoint on a route.
// They live as long as it does, whatever edits it goes through. The zero value
// is ready for use.
//
// They fill one cache line, which is all that the usual exchange touches: a 2xx
// answer on a reused connection. Everything else is counted in a second part,
// allocated when it is first needed.
type Counters struct {
	Gauge
	// usual counts the usual exchanges in its low bits. The rest count the first
	// of the others, so that the averages can be weighted without the second part.
	usual, in, out atomic.Uint64
	// latency holds two averages as float32: response above, connect below.
	latency atomic.Uint64
	rate    Rate
	more    atomic.Pointer[moreCounters]
}

const usualBits, usualMask = 52, 1<<52 - 1

type moreCounters struct {
	// Each exchange is counted in exactly one of these cells, or in usual.
	// Totals are then sums, never differences, and a reader cannot see one fall.
	fresh, reused [Classes]atomic.Uint64

	connectErrors, responseErrors atomic.Uint64
	retries, moves                atomic.Uint64
	queueLatency                  atomic.Uint32
	// streak counts the 5xx answers since the others numbered answeredThen.
	streak, answeredThen atomic.Uint32

	failures  atomic.Pointer[Failures]
	histogram atomic.Pointer[Histogram]
}

// lazily returns what p points to, allocating it on first use.
func lazily[T any](p *atomic.Pointer[T]) *T {
	if value := p.Load(); value != nil {
		return value
	}
	p.CompareAndSwap(nil, new(T))
	return p.Load()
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
		c.rate.Turn(r.End, c.Exchanges())
	}
	c.in.Add(uint64(r.In))
	c.out.Add(uint64(r.Out))

	u, class := &r.Upstream, ClassOf(r.Status)
	if class == 2 && u.Reused {
		c.usual.Add(1)
	} else {
		cells := &lazily(&c.more).fresh
		if u.Reused {
			cells = &c.more.Load().reused
		}
		if cells[class].Add(1); class == 5 {
			c.countServerError(r)
		}
		if c.usual.Load()>>usualBits < averageWindow {
			c.usual.Add(1 << usualBits)
		}
	}
	if r.Cause != CauseNone || u.Retries > 0 {
		c.countTrouble(r)
	}
	if u.Endpoint == nil || u.Connect < 0 || u.Response < 0 && r.Request != nil {
		return
	}
	seen := c.usual.Load()
	c.average(u, 1/float32(min(seen&usualMask+seen>>usualBits, averageWindow)))
}

// countServerError keeps a streak that other answers end without touching it.
func (c *Counters) countServerError(r *Record) {
	more := c.more.Load()
	if answered := c.answered(more); more.answeredThen.Swap(answered) != answered {
		more.streak.Store(0)
	}
	if more.streak.Add(1); r.Cause == CauseNone && c == r.RouteCounters {
		c.Fail(r) // the pod's own answer
	}
}

// answered counts the exchanges with a status below 500, and may wrap around.
func (c *Counters) answered(more *moreCounters) uint32 {
	n := c.usual.Load()
	for class := 1; class < 5; class++ {
		n += more.fresh[class].Load() + more.reused[class].Load()
	}
	return uint32(n)
}

// ErrorStreak returns how many of the latest exchanges in a row got a 5xx.
func (c *Counters) ErrorStreak() int {
	if more := c.more.Load(); more != nil && more.answeredThen.Load() == c.answered(more) {
		return int(more.streak.Load())
	}
	return 0
}

func (c *Counters) countTrouble(r *Record) {
	more, u := lazily(&c.more), &r.Upstream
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
	if more := c.more.Load(); u.Queue > 0 || more != nil && more.queueLatency.Load() != 0 {
		more = lazily(&c.more)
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
	n := c.usual.Load() & usualMask
	if more := c.more.Load(); more != nil {
		for class := range Classes {
			n += more.fresh[class].Load() + more.reused[class].Load()
		}
	}
	return n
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
	usual, latency := c.usual.Load()&usualMask, c.latency.Load()
	t := Totals{
		Exchanges: usual, Reused: usual, In: c.in.Load(), Out: c.out.Load(),
		Response: duration(uint32(latency >> 32)), Connect: duration(uint32(latency)),
	}
	t.ByClass[2] = usual
	if more := c.more.Load(); more != nil {
		for class := range Classes {
			fresh, reused := more.fresh[class].Load(), more.reused[class].Load()
			t.ByClass[class] += fresh + reused
			t.Exchanges += fresh + reused
			t.Reused += reused
		}
		t.ConnectErrors, t.ResponseErrors = more.connectErrors.Load(), more.responseErrors.Load()
		t.Retries, t.Moves = more.retries.Load(), more.moves.Load()
		t.Queue = duration(more.queueLatency.Load())
	}
	t.Current, t.Peak = c.InFlight()
	t.Rate, t.PeakRate = c.rate.Read(now, t.Exchanges)
	return t
}

// Fail notes a failed exchange.
func (c *Counters) Fail(r *Record) { lazily(&lazily(&c.more).failures).add(r) }

// Failures returns what Fail has noted, or nil.
func (c *Counters) Failures() *Failures {
	if more := c.more.Load(); more != nil {
		return more.failures.Load()
	}
	return nil
}

// Time adds a duration to the histogram.
func (c *Counters) Time(d time.Duration) { lazily(&lazily(&c.more).histogram).Add(d) }

// Histogram returns what Time has added, or nil.
func (c *Counters) Histogram() *Histogram {
	if more := c.more.Load(); more != nil {
		return more.histogram.Load()
	}
	return nil
}
