// Package gcpace keeps a large, quiet heap from doubling.
//
// By default Go lets the heap grow to twice what is live before it collects. A
// router's heap is mostly its routes, which stay, and it makes little garbage,
// so that room is seldom worth its memory. After each collection the room is
// therefore set to about two seconds' worth of garbage, but to no less than a
// tenth of the live heap, and no more than all of it. A small heap that churns, as
// under many TLS handshakes, may have up to churnRoom. A very
// large one takes longer to collect, so it gets more seconds.
// While the routes are being loaded, the least is a fifth.
package gcpace

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	minRoom                              = 8 << 20
	churnRoom                            = 64 << 20
	minPercent, usualPercent, maxPercent = 10, 100, 400
	minPercentLoading                    = 20
	// liveForASecond is the largest heap that is worth collecting every second.
	liveForASecond = 128 << 20
	// memory is how long the rate of allocation is averaged over. It is long
	// enough for a short burst not to count as churn.
	memory = 30 * time.Second
)

// Start paces the collector for the rest of the process's life.
func Start() { (&pacer{at: time.Now(), percent: usualPercent}).arm() }

var loaded atomic.Bool

// Loaded says that the routes are served. It frees what loading has left behind,
// since the collector might not run again for minutes, and forgets that rate of garbage.
func Loaded() {
	loaded.Store(true)
	debug.FreeOSMemory()
}

type pacer struct {
	// at and allocated describe the last collection.
	at        time.Time
	allocated uint64
	// rate is in bytes per second.
	rate    float64
	percent int
	serving bool
}

// arm has collected called after the next collection. The sentinel holds a
// pointer, or the allocator might pack it together with something that lives.
func (p *pacer) arm() { runtime.AddCleanup(new(*pacer), (*pacer).collected, p) }

func (p *pacer) collected() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	// Setting it stops the world, so that is not done for nothing.
	if percent := p.next(time.Now(), samples[0].Value.Uint64(), samples[1].Value.Uint64(), loaded.Load()); percent != p.percent {
		p.percent = percent
		debug.SetGCPercent(percent)
	}
	p.arm()
}

// next returns the GOGC for the coming cycle, as a multiple of five.
func (p *pacer) next(now time.Time, live, allocated uint64, serving bool) int {
	least := float64(minPercentLoading)
	if serving {
		if least = minPercent; !p.serving {
			p.serving, p.rate, p.allocated = true, 0, allocated
		}
	}
	if elapsed := now.Sub(p.at).Seconds(); elapsed > 0 {
		weight := -math.Expm1(-elapsed / memory.Seconds())
		p.rate += weight * (float64(allocated-p.allocated)/elapsed - p.rate)
		p.at, p.allocated = now, allocated
	}
	percentOf := func(room float64) float64 { return 100 * room / float64(live+1) }
	seconds := max(2, float64(live)/liveForASecond)
	quiet, churning := min(percentOf(minRoom), usualPercent), min(percentOf(p.rate*seconds), max(percentOf(churnRoom), usualPercent))
	return int(min(max(quiet, churning, least), maxPercent)) / 5 * 5
}
