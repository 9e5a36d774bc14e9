package record

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func at(seconds float64) netio.Instant { return netio.Instant(seconds * float64(time.Second)) }

func answered(status int, reused bool) *Record {
	return &Record{
		Conn: new(Connection), Request: &message.Request{Method: "GET"}, Status: status, End: at(1),
		Usage:    message.Usage{In: 10, Out: 100},
		Upstream: Upstream{Endpoint: new(table.Endpoint), Reused: reused, Response: time.Millisecond},
	}
}

func TestTheUsualExchangeTouchesOneCacheLine(t *testing.T) {
	var c Counters
	c.Count(answered(200, true))
	if size := unsafe.Sizeof(c); size > 64 || c.more.Load() != nil {
		t.Errorf("%d bytes, and the second part is %p", size, c.more.Load())
	}
}

func TestTotals(t *testing.T) {
	var c Counters
	failed := answered(503, false)
	failed.Cause, failed.Upstream.Retries, failed.Upstream.Moved = CauseConnectFailed, 3, true
	failed.Upstream.Connect, failed.Upstream.Response = NotReached, NotReached
	var writers sync.WaitGroup
	for _, r := range []*Record{answered(200, true), answered(200, false), answered(404, true), answered(999, true), failed} {
		writers.Go(func() {
			for range 1000 {
				c.Count(r)
			}
		})
	}
	writers.Wait()
	got := c.Read(at(9))
	got.PeakRate = 0 // it depends on who turned the second
	want := Totals{
		Exchanges: 5000, Reused: 3000, ByClass: [Classes]uint64{ClassOther: 1000, 2: 2000, 4: 1000, 5: 1000},
		In: 50000, Out: 500000, ConnectErrors: 1000, Retries: 3000, Moves: 1000, Response: got.Response,
	}
	if got != want || got.Response <= 0 || got.Response > time.Millisecond {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTheEndpointThatTookOverIsNotBlamed(t *testing.T) {
	var c Counters
	r := answered(200, false)
	r.Upstream.Counters, r.Upstream.Retries, r.Upstream.Moved = &c, 1, true
	if c.Count(r); c.Read(r.End).Retries != 0 {
		t.Errorf("totals %+v", c.Read(r.End))
	}
}

func TestAveragesStartExactAndThenSlide(t *testing.T) {
	var c Counters
	r := answered(200, true)
	for _, d := range []time.Duration{10 * time.Millisecond, 30 * time.Millisecond} {
		r.Upstream.Response, r.Upstream.Queue = d, d
		c.Count(r)
	}
	if got := c.Read(r.End); got.Response != 20*time.Millisecond || got.Queue != 20*time.Millisecond {
		t.Errorf("after two: %+v", got)
	}
	r.Upstream.Response, r.Upstream.Queue = time.Second, 0
	for range 20 * averageWindow {
		c.Count(r)
	}
	if got := c.Read(r.End); got.Response.Round(time.Millisecond) != time.Second || got.Queue != 0 {
		t.Errorf("after many: %+v", got)
	}
}

func TestRate(t *testing.T) {
	var c Counters
	r := answered(200, true)
	for _, step := range []struct {
		second             float64
		events, rate, peak int
	}{
		{5.5, 7, 0, 7}, {6.1, 0, 7, 7}, {6.2, 3, 7, 7}, {7.9, 2, 3, 7}, {8.0, 0, 2, 7}, {9.0, 0, 0, 7}, {20, 9, 0, 9}, {21, 1, 9, 9},
	} {
		r.End = at(step.second)
		for range step.events {
			c.Count(r)
		}
		if got := c.Read(r.End); got.Rate != step.rate || got.PeakRate != step.peak {
			t.Errorf("%+v: rate %d, peak %d", step, got.Rate, got.PeakRate)
		}
	}
}

func TestFailuresAreBoundedAndKeepNoQuery(t *testing.T) {
	var c Counters
	r := answered(503, false)
	r.Target, r.Err = "/cart?token=sesame", errors.New(strings.Repeat("x", 1000))
	r.Cause = CausePodTimeout
	c.Fail(r)
	r.Cause = CauseRateLimit
	for range 100 {
		c.Fail(r)
	}
	recent := c.Failures().Recent()
	if len(recent) != 2 || recent[0].Count != 100 || recent[1].Cause != CausePodTimeout || recent[1].Path != "/cart" || len(recent[1].Detail) != keptText {
		t.Errorf("after a flood: %+v", recent)
	}
	for range 20 {
		r.End = r.End.Add(failureRun)
		c.Fail(r)
	}
	if recent = c.Failures().Recent(); len(recent) != keptFailures || recent[0].At != r.End || c.Failures().Count(CauseRateLimit) != 120 {
		t.Errorf("much later: %+v", recent)
	}
}

func TestHistogramBoundsAreInclusive(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{Bounds[0], Bounds[0] + 1, time.Hour} {
		h.Add(d)
	}
	var got Distribution
	h.AddTo(&got)
	if want := (Distribution{Buckets: [len(Bounds) + 1]uint64{0: 1, 1: 1, len(Bounds): 1}, Seconds: 3600.001}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
