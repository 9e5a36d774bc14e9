package lb

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

// Advice corrects a plan for what responses show. The zero value changes nothing.
type Advice struct {
	// Shift is the part of the planned local traffic to send to other zones.
	Shift float64
	// Yardstick asks that at least 1% leave the zone, to compare with.
	Yardstick bool
}

const (
	yardstickShare = 0.01
	// maxShift leaves enough local traffic to notice a recovery.
	maxShift = 0.95

	// The local zone is slow when it is worse by both the ratio and the margin.
	slowRatio  = 2
	slowMargin = 5 * time.Millisecond
	// failureLatency is what a failure counts as, and caps every sample.
	failureLatency = 30 * time.Second

	// A service is busy from busyRate responses a second until it falls below half of that.
	busyRate    = 50
	shiftPeriod = time.Second
	// A comparison waits for minSamples on each side, but no longer than maxWindow.
	minSamples = 8
	maxWindow  = time.Minute

	firstStep, minStep, maxStep = 0.08, 0.002, 0.1
	// steadyRun is how many steps in one direction are taken before they grow.
	steadyRun = 4
)

// Shifter moves traffic out of the router's zone while that zone answers more
// than twice as slowly as the others, and brings it back afterwards. The zero
// value is ready, and safe for concurrent use.
//
// It compares geometric means, which a few long polls do not move. Each reversal
// halves its step, so it comes to rest where the zone is just not slow.
type Shifter struct {
	local, remote samples
	due           atomic.Int64

	mu     sync.Mutex
	advice Advice
	// opened is when the samples began to gather; counted of them had come at ticked.
	opened, ticked time.Duration
	counted        uint64
	step           float64
	// run counts the latest steps in one direction: out if positive.
	run       int
	lastLocal float64
}

// Observe notes one response, or failure, and reports whether the advice has
// changed. Now is the time since any fixed moment.
func (s *Shifter) Observe(now time.Duration, local bool, latency time.Duration, failed bool) (changed bool) {
	if failed {
		latency = failureLatency
	}
	return s.ObserveSample(now, local, latency, 1)
}

// ObserveSample is Observe for a response that was drawn at random from so many.
func (s *Shifter) ObserveSample(now time.Duration, local bool, latency time.Duration, of uint8) (changed bool) {
	if local {
		s.local.add(latency, uint64(of))
	} else {
		s.remote.add(latency, uint64(of))
	}
	due := s.due.Load()
	if int64(now) < due || !s.due.CompareAndSwap(due, int64(now+shiftPeriod)) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.advice
	s.tick(now)
	return s.advice != before
}

// Advice returns the current correction.
func (s *Shifter) Advice() Advice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.advice
}

func (s *Shifter) tick(now time.Duration) {
	locals, remotes := s.local.count(), s.remote.count()
	rate := float64(locals+remotes-s.counted) / max(now-s.ticked, shiftPeriod).Seconds()
	s.ticked, s.counted = now, locals+remotes
	s.advice.Yardstick = rate >= busyRate || s.advice.Yardstick && rate >= busyRate/2

	stale := now-s.opened > maxWindow
	if !stale && min(locals, remotes) < minSamples {
		return
	}
	local, remote := s.local.take(), s.remote.take()
	s.opened, s.counted = now, 0
	if stale {
		// With nothing to compare, the plan is the best guess.
		s.advice.Shift, s.run = 0, 0
		return
	}
	s.compare(local, remote)
}

func (s *Shifter) compare(local, remote estimate) {
	limit := math.Log2(max(slowRatio*math.Exp2(remote.mean), math.Exp2(remote.mean)+float64(slowMargin.Microseconds())))
	excess := local.mean - limit
	doubt := 2 * math.Sqrt(local.variance+remote.variance)
	trend := local.mean - s.lastLocal
	s.lastLocal = local.mean

	switch {
	case s.advice.Shift == 0:
		// A handful of remote samples must not start a shift by chance.
		if excess > doubt {
			s.advice.Shift, s.step, s.run = firstStep, firstStep, 1
		}
	case excess > 0 && trend < -0.25:
		// A backlog is draining. More steps now would overshoot.
	case excess > 0:
		s.move(1)
	default:
		s.move(-1)
	}
}

func (s *Shifter) move(direction int) {
	if s.run*direction < 0 {
		s.run, s.step = 0, max(s.step/2, minStep)
	}
	if s.run += direction; s.run*direction > steadyRun {
		s.step = min(s.step*1.3, maxStep)
	}
	s.advice.Shift = min(max(s.advice.Shift+float64(direction)*s.step, 0), maxShift)
}

// samples sums the logarithms of latencies, in sixteenths of a doubling above 1 µs.
type samples struct {
	// packed holds the count above countShift, and the sum below it.
	packed  atomic.Uint64
	squares atomic.Uint64
	// excess is what the weights' squares add up to beyond the count.
	excess atomic.Uint64
}

const countShift = 36

func (s *samples) add(latency time.Duration, weight uint64) {
	us := uint64(min(max(latency, time.Microsecond), failureLatency) / time.Microsecond)
	// The four bits after the leading one stand in for the logarithm's fraction.
	whole := bits.Len64(us) - 1
	log := uint64(whole)<<4 | us<<4>>whole&15
	s.packed.Add(weight * (1<<countShift | log))
	if s.squares.Add(weight * log * log); weight > 1 {
		s.excess.Add(weight * (weight - 1))
	}
}

func (s *samples) count() uint64 { return s.packed.Load() >> countShift }

// An estimate is the mean of log2(µs), and the variance of that mean.
type estimate struct{ mean, variance float64 }

func (s *samples) take() estimate {
	packed, squares := s.packed.Swap(0), s.squares.Swap(0)
	n := float64(max(packed>>countShift, 1))
	mean := float64(packed&(1<<countShift-1)) / 16 / n
	return estimate{mean, max(float64(squares)/256/n-mean*mean, 0) / n * (1 + float64(s.excess.Swap(0))/n)}
}
