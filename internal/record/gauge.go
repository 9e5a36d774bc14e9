package record

import (
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Gauge counts what is in flight.
type Gauge struct{ current, peak atomic.Uint32 }

// Enter counts one more as in flight.
func (g *Gauge) Enter() { raise(&g.peak, g.current.Add(1)) }

// Leave undoes Enter.
func (g *Gauge) Leave() { g.current.Add(^uint32(0)) }

// InFlight returns how many are in flight, and the most there were.
func (g *Gauge) InFlight() (current, peak int) {
	return int(g.current.Load()), int(g.peak.Load())
}

func raise(peak *atomic.Uint32, n uint32) {
	for old := peak.Load(); n > old && !peak.CompareAndSwap(old, n); {
		old = peak.Load()
	}
}

// Rate turns a running total, kept elsewhere, into events per second. It needs
// no timer, and is written only by the first event of each second:
//
//	if rate.Due(now) {
//		rate.Turn(now, total.Load())
//	}
//	total.Add(1)
type Rate struct {
	// start holds the latest second with an event above, and below it the low
	// half of the total as that second began.
	start      atomic.Uint64
	last, peak atomic.Uint32
}

func second(at netio.Instant) uint32 { return uint32(uint64(at) / uint64(time.Second)) }

// Due reports whether an event at now is the first of its second.
func (r *Rate) Due(now netio.Instant) bool { return second(now) > uint32(r.start.Load()>>32) }

// Turn begins a new second. Total does not include the event at now. It returns the
// events of the latest second that had any, unless another goroutine was first.
func (r *Rate) Turn(now netio.Instant, total uint64) (events uint32, first bool) {
	old := r.start.Load()
	previous, events := uint32(old>>32), uint32(total)-uint32(old)
	if second(now) <= previous || int32(events) < 0 ||
		!r.start.CompareAndSwap(old, uint64(second(now))<<32|uint64(uint32(total))) {
		return 0, false
	}
	if raise(&r.peak, events); second(now) > previous+1 {
		r.last.Store(0)
	} else {
		r.last.Store(events)
	}
	return events, true
}

// Read returns the events of the last whole second, and the most in any second.
func (r *Rate) Read(now netio.Instant, total uint64) (last, peak int) {
	start := r.start.Load()
	events := max(0, int(int32(uint32(total)-uint32(start))))
	switch latest := uint32(start >> 32); {
	case second(now) <= latest:
		last = int(r.last.Load())
	case second(now) == latest+1:
		last = events
	}
	return last, max(events, int(r.peak.Load()))
}
