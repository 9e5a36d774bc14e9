package result

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Confidence is that of an [Interval], in percent.
const Confidence = 99

// Interval bounds an estimate.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// A Statistic is computed from rounds, of which round i counts times[i] times.
type Statistic func(times []int) float64

// Estimate returns a statistic of so many rounds, and its bootstrap interval,
// which is nil if they are too few. Rounds are drawn in runs, because a machine's
// slow spell lasts longer than one.
func Estimate(rounds int, of Statistic) (float64, *Interval) {
	const draws, run = 2000, 5
	times := slices.Repeat([]int{1}, rounds)
	value := of(times)
	if rounds < 4*run {
		return value, nil
	}
	random := rand.New(rand.NewPCG(1, 1))
	values := make([]float64, draws)
	for i := range values {
		clear(times)
		for drawn, start := 0, 0; drawn < rounds; drawn++ {
			if drawn%run == 0 {
				start = random.IntN(rounds)
			}
			times[(start+drawn%run)%rounds]++
		}
		values[i] = of(times)
	}
	slices.Sort(values)
	const outside = draws * (100 - Confidence) / 200
	return value, &Interval{values[outside], values[draws-1-outside]}
}

// Quantile returns the statistic below which lies that share of the samples of all rounds.
func Quantile(share float64, rounds [][]float64) Statistic {
	type sample struct {
		value float64
		round int
	}
	var all []sample
	for round, values := range rounds {
		for _, value := range values {
			all = append(all, sample{value, round})
		}
	}
	slices.SortFunc(all, func(a, b sample) int { return cmp.Compare(b.value, a.value) })
	return func(times []int) float64 {
		total, above := 0, 0
		for round, n := range times {
			total += n * len(rounds[round])
		}
		for _, s := range all {
			if above += times[s.round]; float64(above) > (1-share)*float64(total) {
				return s.value
			}
		}
		return 0
	}
}

// MedianOf returns the median of one value for each round, as a statistic.
func MedianOf(values []float64) Statistic {
	return Quantile(0.5, slices.Collect(slices.Chunk(values, 1)))
}
