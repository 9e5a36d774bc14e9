package scenario

import (
	"context"
	"fmt"
	"slices"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// latency offers every proxy half the rate that the best HAProxy can carry.
func latency(ctx context.Context, e *env) (out result.Outcome, err error) {
	entrants, err := e.enterAll(ctx, keepAlive(plain), &out)
	if err != nil {
		return out, err
	}
	top, name, err := e.topRate(ctx, entrants)
	if err != nil {
		return out, err
	}
	out.Notes = append(out.Notes, fmt.Sprintf("The rate is %.0f requests a second, half the most that %s carried here.", top/2, name))
	for _, en := range entrants {
		en.plan.Rate = top / 2
	}
	if err := e.alternate(ctx, entrants, func(t turn) string { return "p99 " + t.tally.Latency(99).String() }); err != nil {
		return out, err
	}
	for _, en := range entrants {
		for _, percent := range []float64{99, 50, 99.9} {
			en.record(&out, fmt.Sprintf("p%v", percent), "ms", en.percentile(percent)...)
		}
		if en.record(&out, "rate", "/s", en.column(turn.rate)...).Median() < 0.98*en.plan.Rate {
			out.Notes = append(out.Notes, en.name+" fell behind the rate, so its latencies grow with the length of a turn.")
		}
		en.record(&out, "CPU per request", "µs", en.column(turn.cost)...)
		all := load.NewTally()
		for _, t := range en.turns {
			all.Add(t.tally)
		}
		out.Latencies = append(out.Latencies, result.Latency{Proxy: en.name, Percentiles: all.Percentiles()})
		en.account(&out)
	}
	compare(&out, entrants, measure{name: "p99", of: func(en *entrant) []float64 { return en.percentile(99) }, lowIsGood: true}, result.AtMost(1))
	return out, nil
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

func (en *entrant) percentile(percent float64) []float64 {
	return en.column(func(t turn) float64 { return result.Millis(t.tally.Latency(percent)) })
}
