package record

import (
	"sync/atomic"
	"time"
)

// Bounds are the upper bounds of a [Histogram]'s buckets, but for the last.
var Bounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations.
type Histogram struct {
	micros  atomic.Uint64 // nanoseconds would overflow within weeks of long polls
	buckets [len(Bounds) + 1]atomic.Uint64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] {
		i++
	}
	h.buckets[i].Add(1)
	h.micros.Add(uint64(max(d, 0)+time.Microsecond/2) / uint64(time.Microsecond))
}

// Distribution is a reading of histograms.
type Distribution struct {
	// Buckets are not cumulative.
	Buckets [len(Bounds) + 1]uint64
	Seconds float64
}

// AddTo adds the histogram to d.
func (h *Histogram) AddTo(d *Distribution) {
	for i := range h.buckets {
		d.Buckets[i] += h.buckets[i].Load()
	}
	d.Seconds += float64(h.micros.Load()) / 1e6
}
