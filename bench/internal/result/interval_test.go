package result

import (
	"math/rand/v2"
	"testing"
)

func TestQuantileWeighsRounds(t *testing.T) {
	p75 := Quantile(0.75, [][]float64{{1, 2, 3, 4}, {5, 6, 7, 8}})
	for want, times := range map[float64][]int{6: {1, 1}, 3: {2, 0}, 7: {0, 2}, 4: {3, 1}} {
		if got := p75(times); got != want {
			t.Errorf("with %v: got %v, want %v", times, got, want)
		}
	}
}

// One round in five has a stall on one side or the other, which is far larger than the difference.
func TestAnIntervalSeesADifferenceThroughNoise(t *testing.T) {
	const trials, rounds = 20, 220
	var random *rand.Rand
	draw := func() float64 {
		if random.IntN(10) == 0 {
			return 10
		}
		return 1 + random.Float64()/2
	}
	for factor, want := range map[float64][2]int{1: {0, 2}, 1.15: {trials, trials}} {
		random = rand.New(rand.NewPCG(1, 2))
		told := 0
		for range trials {
			ratios := make([]float64, rounds)
			for i := range ratios {
				ratios[i] = factor * draw() / draw()
			}
			if _, interval := Estimate(rounds, MedianOf(ratios)); !(Figure{Against: "b", Interval: interval}).Level() {
				told++
			}
		}
		if told < want[0] || told > want[1] {
			t.Errorf("a factor of %v was told from 1 in %d of %d trials", factor, told, trials)
		}
	}
	if value, interval := Estimate(3, MedianOf([]float64{3, 1, 2})); value != 2 || interval != nil {
		t.Errorf("three rounds gave %v, %v", value, interval)
	}
}
