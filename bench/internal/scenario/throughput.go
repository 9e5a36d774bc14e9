package scenario

import (
	"context"
	"fmt"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// saturated is the percentage of its cores above which a proxy, not the load, sets the rate.
const saturated = 90

var efficiency = measure{name: result.Efficiency, of: func(en *entrant) []float64 { return en.column(turn.efficiency) }}

// throughput loads every proxy as hard as it can, and compares CPU per request.
func throughput(w workload, target *result.Target) runner {
	return func(ctx context.Context, e *env) (out result.Outcome, err error) {
		w := w
		w.ByPath = e.Outside && w.Protocol == load.HTTP2
		entrants, err := e.enterAll(ctx, w, &out)
		if err != nil {
			return out, err
		}
		e.chooseGenerator(entrants, &out)
		if err := e.race(ctx, entrants, &out); err != nil {
			return out, err
		}
		compare(&out, entrants, efficiency, target)
		return out, nil
	}
}

func (e *env) chooseGenerator(entrants []*entrant, out *result.Outcome) {
	if !e.Outside {
		return
	}
	note := "Neither wrk nor h2load can make this load, so zonebench did."
	for _, program := range []*load.Program{&load.Wrk, &load.H2load} {
		for _, en := range entrants {
			if program.Can(en.plan) {
				en.program, note = program, "The load came from "+program.Name+"."
			}
		}
	}
	out.Notes = append(out.Notes, note)
}

// race has the entrants take turns at full speed, and records what each cost.
func (e *env) race(ctx context.Context, entrants []*entrant, out *result.Outcome) error {
	if err := e.alternate(ctx, entrants, func(t turn) string { return fmt.Sprintf("%.1f µs", t.cost()) }); err != nil {
		return err
	}
	var unsaturated []string
	for _, en := range entrants {
		en.record(out, result.Cost, "µs", en.column(turn.cost)...)
		en.record(out, "user", "µs", en.column(func(t turn) float64 { return t.microsEach(t.cpu.User) })...)
		en.record(out, "system", "µs", en.column(func(t turn) float64 { return t.microsEach(t.cpu.System) })...)
		en.record(out, "rate", "/s", en.column(turn.rate)...)
		busy := en.column(func(t turn) float64 { return 100 * t.cpu.Total.Seconds() / t.elapsed.Seconds() / float64(en.threads()) })
		en.record(out, "busy", "%", busy...)
		en.record(out, "dials per 1,000", "", en.column(func(t turn) float64 { return 1000 * float64(t.dials) / float64(t.requests) })...)
		if result.Median(busy) < saturated {
			unsaturated = append(unsaturated, en.name)
		}
		en.account(out)
	}
	if len(unsaturated) > 0 {
		out.Notes = append(out.Notes, "The load generator or the machine, not the proxy, limited the rate of: "+strings.Join(unsaturated, "; ")+".")
	}
	return nil
}

// ours returns target for a zonerouter, and nil for a peer.
func (en *entrant) ours(target *result.Target) *result.Target {
	if en.kind != proxies.Zonerouter {
		return nil
	}
	return target
}

// record adds a figure. The pointer is good until the next is added.
func (en *entrant) record(out *result.Outcome, name, unit string, values ...float64) *result.Figure {
	out.Figures = append(out.Figures, result.Figure{Proxy: en.name, Name: name, Unit: unit, Values: values})
	return &out.Figures[len(out.Figures)-1]
}

// account records the entrant's configuration and its failed requests.
func (en *entrant) account(out *result.Outcome) {
	out.Configs = append(out.Configs, en.config())
	out.Failures = append(out.Failures, en.failures()...)
}

func (en *entrant) config() result.Config { return result.Config{Proxy: en.name, Text: en.Config} }

func (en *entrant) failures() []string {
	failures := en.tally.Failures()
	for i := range failures {
		failures[i] = en.name + ": " + failures[i]
	}
	return failures
}

// measure is a quantity by which entrants are compared.
type measure struct {
	name      string
	of        func(*entrant) []float64
	lowIsGood bool
	// estimate, if set, makes a statistic of the ratio between two entrants.
	estimate func(en, against *entrant) result.Statistic
}

func (m measure) ratio(en, against *entrant, target *result.Target) result.Figure {
	f := result.Figure{Proxy: en.name, Name: m.name, Unit: "×", Against: against.name, Values: result.Ratios(m.of(en), m.of(against)), Target: target}
	if m.estimate != nil {
		value, interval := result.Estimate(len(f.Values), m.estimate(en, against))
		f.Values, f.Interval = []float64{value}, interval
	}
	return f
}

// bestHAProxy returns the build with the best median, or nil.
func (m measure) bestHAProxy(entrants []*entrant) (best *entrant) {
	for _, en := range entrants {
		if en.kind == proxies.HAProxy && (best == nil || m.lowIsGood == (result.Median(m.of(en)) < result.Median(m.of(best)))) {
			best = en
		}
	}
	return best
}

// compare adds everybody's ratio to the best HAProxy, and that of each further
// zonerouter to the first. Only zonerouter is held to the target.
func compare(out *result.Outcome, entrants []*entrant, m measure, target *result.Target) {
	reference := m.bestHAProxy(entrants)
	for i, en := range entrants {
		if en.kind == proxies.Zonerouter && i > 0 {
			out.Figures = append(out.Figures, m.ratio(en, entrants[0], nil))
		}
		if reference != nil && en != reference {
			out.Figures = append(out.Figures, m.ratio(en, reference, en.ours(target)))
		}
	}
}
