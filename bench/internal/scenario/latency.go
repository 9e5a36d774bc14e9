package scenario

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// A slice is short, so that the machine changes little between two proxies' slices.
const (
	sliceLength    = 100 * time.Millisecond
	sliceWarmup    = 10 * time.Millisecond
	slicesPerRound = 20
)

// latency offers every proxy half the rate that the best HAProxy can carry.
//
// A machine's own stalls decide the p99 of a long turn. So the proxies take
// hundreds of short ones, and are compared in two ways. The median over pairs of
// slices is sharp, but blind to a stall that most slices escape, such as a
// garbage collection. The p99 of all requests sees those, and the machine's too.
func latency(ctx context.Context, e *env) error {
	entrants, err := e.enterAll(ctx, keepAlive(plain), e.Proxies...)
	if err != nil {
		return err
	}
	top, name, err := e.topRate(ctx, entrants)
	if err != nil {
		return err
	}
	for _, en := range entrants { // Only the failures of those turns count.
		e.Failures, en.tally = append(e.Failures, en.failures()...), load.NewTally()
	}
	rate := max(top/2, 100) // A slice must hold some requests.
	count := e.Rounds * size(e, slicesPerRound, 2)
	e.note("The rate is %.0f requests a second, half the most that %s carried here.", rate, name)
	e.note("Each proxy had %d slices of %v. The range of a ratio is its %d%% confidence interval.", count, sliceLength, result.Confidence)
	millis, err := e.slices(ctx, entrants, rate, count)
	if err != nil {
		return err
	}
	const typicalP99, overallP99 = "p99 of a typical slice", "p99 of all requests"
	estimate := func(en *entrant, name string, of result.Statistic) {
		value, interval := result.Estimate(count, of)
		figure := e.Add(en.name, name, "ms", value)
		figure.Interval, figure.Key = interval, true
	}
	typical, overall := map[*entrant][]float64{}, map[*entrant]result.Statistic{}
	for _, en := range entrants {
		for _, slice := range millis[en] {
			typical[en] = append(typical[en], slice[(len(slice)-1)*99/100])
		}
		overall[en] = result.Quantile(0.99, millis[en])
		estimate(en, typicalP99, result.MedianOf(typical[en]))
		estimate(en, overallP99, overall[en])
		e.Add(en.name, "p50", "ms", result.Millis(en.tally.Latency(50)))
		e.Add(en.name, "p99.9", "ms", result.Millis(en.tally.Latency(99.9)))
		if e.Add(en.name, "rate", "/s", float64(en.tally.Succeeded)/en.tally.Elapsed.Seconds()).Median() < 0.98*rate {
			e.Notes = append(e.Notes, en.name+" fell behind the rate, so its latencies are too low.")
		}
		e.Latencies = append(e.Latencies, result.Latency{Proxy: en.name, Percentiles: en.tally.Percentiles()})
		e.account(en)
	}
	m := measure{name: typicalP99, of: func(en *entrant) []float64 { return typical[en] }, lowIsGood: true}
	m.estimate = func(en, against *entrant) result.Statistic {
		return result.MedianOf(result.Ratios(typical[en], typical[against]))
	}
	e.compare(entrants, m, result.AtMost(1))
	m.name, m.estimate = overallP99, func(en, against *entrant) result.Statistic {
		return func(times []int) float64 { return overall[en](times) / overall[against](times) }
	}
	e.compare(entrants, m, result.AtMost(1))
	return nil
}

// slices gives each entrant so many, on connections that stay open, and returns
// the sorted latencies of each. The order is drawn anew each time, so that
// nothing periodic keeps falling on one proxy.
func (e *env) slices(ctx context.Context, entrants []*entrant, rate float64, count int) (map[*entrant][][]float64, error) {
	clients := map[*entrant]*load.Clients{}
	for _, en := range entrants {
		plan := en.plan
		plan.Rate, plan.Warmup, plan.Duration = rate, sliceWarmup, sliceLength
		clients[en] = load.NewClients(plan)
		defer clients[en].Close()
	}
	// The harness collects its own garbage between slices.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	millis := map[*entrant][][]float64{}
	for n := range count {
		if n%slicesPerRound == 0 {
			e.say("slice %d/%d", n+1, count)
			runtime.GC()
		}
		for _, i := range rand.Perm(len(entrants)) {
			en := entrants[i]
			for len(millis[en]) == n { // A stalled machine can let a slice pass without a request.
				tally, err := clients[en].Run(ctx)
				if err := cmp.Or(ctx.Err(), err); err != nil {
					return nil, err
				}
				if en.tally.Add(tally); tally.Failed() > 0 {
					return nil, en.Explain(errors.New(strings.Join(en.failures(), "; ")))
				}
				if tally.Succeeded > 0 {
					millis[en] = append(millis[en], tally.Millis())
				}
			}
		}
	}
	return millis, nil
}

// topRate returns that of the fastest HAProxy, or of the first entrant if there is none.
func (e *env) topRate(ctx context.Context, entrants []*entrant) (top float64, name string, err error) {
	pacers := slices.DeleteFunc(slices.Clone(entrants), func(en *entrant) bool { return en.kind != proxies.HAProxy })
	if len(pacers) == 0 {
		pacers = entrants[:1]
	}
	for _, en := range pacers {
		var rates []float64
		for range min(3, e.Rounds) {
			t, err := e.play(ctx, en, e.Duration)
			if err != nil {
				return 0, "", err
			}
			rates = append(rates, t.rate())
		}
		if rate := result.Median(rates); rate > top {
			top, name = rate, en.name
		}
	}
	return top, name, nil
}
