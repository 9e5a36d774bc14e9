package budget

import (
	"math"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// HeapLimit returns how much memory Go's runtime should keep to, in a process
// that may have that much in all. For zero it takes the cgroup's limit, or half
// of the machine if there is none. A lower limit of the cgroup always wins.
// Stated is false for the share of the machine.
func HeapLimit(total int64) (limit int64, stated bool) {
	machine, err := memlimit.FromSystem()
	if err != nil {
		machine = math.MaxInt64
	}
	if container, err := memlimit.FromCgroup(); err == nil && container < machine && (total == 0 || int64(container) < total) {
		total = int64(container)
	}
	if total == 0 {
		return int64(machine / 2), false
	}
	return heapWithin(total), true
}

// heapWithin leaves room for the program's code and the kernel's own records.
func heapWithin(total int64) int64 {
	const code = 32 << 20
	return max(total/2, min(total/100*85, total-code))
}

// RuntimeLimit returns the limit that Go's runtime has been given, if any.
func RuntimeLimit() (limit int64, ok bool) {
	limit = debug.SetMemoryLimit(-1)
	return limit, limit != math.MaxInt64
}

// roomWithin returns what traffic may be charged. Two fifths of what the base
// leaves are kept for garbage, without which the collector would never rest. A
// base that fills the limit is no client's doing, so some room always remains.
func roomWithin(limit, base int64) int64 { return max((limit-base)/5*3, limit/8) }

// base estimates the memory that no meter covers: the routes, above all. If a
// meter charges too little, the difference shows here, and reduces the room.
type base struct {
	bytes  int64
	cycles uint64
	// peaks are the most that was charged during the latest collections, the one
	// under way first. A pooled buffer counts as live for two after its last use.
	peaks   [3]int64
	samples [5]metrics.Sample
}

func newBase() base {
	return base{samples: [...]metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
		{Name: "/memory/classes/other:bytes"},
	}}
}

func (b *base) measure(charged int64) {
	metrics.Read(b.samples[:])
	var footprint int64
	for _, s := range b.samples[1:] {
		footprint += int64(s.Value.Uint64())
	}
	b.update(b.samples[0].Value.Uint64(), footprint, charged)
}

// update moves the estimate only as far as a collection proves it wrong. Meters
// also count the kernel's memory, so the heap's part of them is not known.
func (b *base) update(cycles uint64, footprint, charged int64) {
	b.peaks[0] = max(b.peaks[0], charged)
	if cycles == b.cycles {
		return
	}
	b.bytes = min(max(b.bytes, footprint-max(b.peaks[0], b.peaks[1], b.peaks[2])), footprint)
	b.cycles, b.peaks = cycles, [...]int64{charged, b.peaks[0], b.peaks[1]}
}
