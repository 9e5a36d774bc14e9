package lb_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/lb"
)

// world simulates three zones with a router and a queue of pods in each, on a
// fake clock. The routers' plans assume even inflow.
type world struct {
	random *rand.Rand
	now    time.Duration
	zones  [3]simulatedZone
	// spread is the standard deviation of the logarithm of a response's latency.
	spread float64
	// longPolls is the share of requests that take ten seconds anywhere.
	longPolls float64
}

type simulatedZone struct {
	inflow, capacity float64 // requests a second
	base             time.Duration
	failing          float64
	backlog          float64
	router           lb.Shifter
}

func newWorld(seed uint64, capacity float64, inflow ...float64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), spread: 0.5}
	for i := range w.zones {
		w.zones[i] = simulatedZone{inflow: inflow[i], capacity: capacity, base: 4 * time.Millisecond}
	}
	return w
}

// run returns the first router's shift at the end of each second.
func (w *world) run(seconds int) (shifts []float64) {
	for range seconds {
		for range 10 {
			w.step(100 * time.Millisecond)
		}
		shifts = append(shifts, w.zones[0].router.Advice().Shift)
	}
	return shifts
}

func (w *world) step(length time.Duration) {
	w.now += length
	var leaving, load, latency [3]float64
	for i := range w.zones {
		advice := w.zones[i].router.Advice()
		if leaving[i] = advice.Shift; advice.Yardstick {
			leaving[i] = max(leaving[i], 0.01)
		}
		load[i] += w.zones[i].inflow * (1 - leaving[i])
		load[(i+1)%3] += w.zones[i].inflow * leaving[i] / 2
		load[(i+2)%3] += w.zones[i].inflow * leaving[i] / 2
	}
	for i := range w.zones {
		z := &w.zones[i]
		// Latency climbs steeply towards saturation, and beyond it a backlog
		// remembers the overload, up to two seconds' worth.
		z.backlog = min(max(z.backlog+(load[i]-z.capacity)*length.Seconds(), 0), 2*z.capacity)
		latency[i] = z.base.Seconds()/(1-min(load[i]/z.capacity, 0.97)) + z.backlog/z.capacity
	}
	for i := range w.zones {
		for range int(w.zones[i].inflow*length.Seconds() + w.random.Float64()) {
			to := i
			if w.random.Float64() < leaving[i] {
				to = (i + 1 + w.random.IntN(2)) % 3
			}
			took := latency[to] * math.Exp(w.spread*w.random.NormFloat64())
			if w.random.Float64() < w.longPolls {
				took = 10
			}
			w.zones[i].router.Observe(w.now, to == i, time.Duration(took*1e9), w.random.Float64() < w.zones[to].failing)
		}
	}
}

func eachSeed(t *testing.T, f func(t *testing.T, seed uint64)) {
	t.Parallel()
	for seed := range uint64(2) {
		f(t, seed)
	}
}

func wantWithin(t *testing.T, shifts []float64, low, high float64) {
	t.Helper()
	if slices.Min(shifts) < low || slices.Max(shifts) > high {
		t.Errorf("the shift leaves %v..%v: %.2f", low, high, shifts)
	}
}

func wantSettled(t *testing.T, shifts []float64) {
	t.Helper()
	wantWithin(t, shifts, slices.Min(shifts), slices.Min(shifts)+0.04)
}

func TestShiftSettlesUnderUnevenInflow(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		for _, inflow := range [][]float64{{900, 100, 100}, {1300, 200, 100}, {2000, 0, 0}, {1400, 1100, 100}} {
			w := newWorld(seed, 1000, inflow...)
			w.run(60)
			shifts := w.run(90)
			wantSettled(t, shifts)
			// The zone is no longer overloaded, yet keeps more than an even spread would leave it.
			wantWithin(t, shifts, max(0.01, 1-1000/inflow[0]), 2.0/3)
		}
	})
}

func TestShiftComesBack(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(seed, 1000, 1500, 200, 200)
		wantWithin(t, w.run(90)[60:], 0.33, 0.66)
		w.zones[0].inflow = 200
		wantWithin(t, w.run(60)[40:], 0, 0)
	})
}

func TestShiftLeavesASickZoneButKeepsWatching(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		for _, sicken := range []func(*simulatedZone){
			func(z *simulatedZone) { z.base *= 20 },
			func(z *simulatedZone) { z.failing = 0.8 },
		} {
			w := newWorld(seed, 5000, 400, 400, 400)
			z := &w.zones[0]
			base := z.base
			sicken(z)
			wantWithin(t, w.run(50)[30:], 0.9, 0.95)
			z.base, z.failing = base, 0
			wantWithin(t, w.run(50)[30:], 0, 0)
		}
	})
}

func TestNoShiftWithoutCause(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		for _, arrange := range []func(*world){
			func(w *world) { w.longPolls, w.spread = 0.02, 0.7 },
			func(w *world) { w.zones[0].base = w.zones[0].base * 5 / 4 },
			func(w *world) { // ten times slower, but by less than 5 ms
				w.zones[0].base, w.zones[1].base, w.zones[2].base = 2*time.Millisecond, 200*time.Microsecond, 200*time.Microsecond
			},
		} {
			w := newWorld(seed, 1000, 300, 300, 300)
			arrange(w)
			wantWithin(t, w.run(120), 0, 0)
		}
	})
}

func TestYardstickOnlyWhileBusy(t *testing.T) {
	w := newWorld(1, 1000, 0, 0, 0)
	for _, phase := range []struct {
		inflow float64
		want   bool
	}{{10, false}, {200, true}, {40, true}, {10, false}, {40, false}} {
		w.zones[0].inflow = phase.inflow
		w.run(5)
		if got := w.zones[0].router.Advice().Yardstick; got != phase.want {
			t.Errorf("at %v requests a second, yardstick is %v", phase.inflow, got)
		}
	}
}
