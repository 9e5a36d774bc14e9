package scenario

import (
	"context"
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
	return func(ctx context.Context, e *env) error {
		w := w
		w.ByPath = e.Outside && w.Protocol == load.HTTP2
		entrants, err := e.enterAll(ctx, w, e.Proxies...)
		if err != nil {
			return err
		}
		e.chooseGenerator(entrants)
		if err := e.race(ctx, entrants); err != nil {
			return err
		}
		e.compare(entrants, efficiency, target)
		return nil
	}
}

func (e *env) chooseGenerator(entrants []*entrant) {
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
	e.Notes = append(e.Notes, note)
}

// race has the entrants take turns at full speed, and records what each cost.
func (e *env) race(ctx context.Context, entrants []*entrant) error {
	if err := e.alternate(ctx, entrants); err != nil {
		return err
	}
	var unsaturated []string
	for _, en := range entrants {
		e.Add(en.name, result.Cost, "µs", en.column(turn.cost)...)
		e.Add(en.name, "user", "µs", en.column(func(t turn) float64 { return t.microsEach(t.cpu.User) })...)
		e.Add(en.name, "system", "µs", en.column(func(t turn) float64 { return t.microsEach(t.cpu.System) })...)
		e.Add(en.name, "rate", "/s", en.column(turn.rate)...)
		threads := len(en.cores.proxy)
		if en.beside != nil {
			threads = 2
		}
		busy := en.column(func(t turn) float64 { return 100 * t.cpu.Total.Seconds() / t.elapsed.Seconds() / float64(threads) })
		e.Add(en.name, "busy", "%", busy...)
		e.Add(en.name, "dials per 1,000", "", en.column(func(t turn) float64 { return 1000 * float64(t.dials) / float64(t.requests) })...)
		if result.Median(busy) < saturated {
			unsaturated = append(unsaturated, en.name)
		}
		e.account(en)
	}
	if len(unsaturated) > 0 {
		e.Notes = append(e.Notes, "The load generator or the machine, not the proxy, limited the rate of: "+strings.Join(unsaturated, "; ")+".")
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

// account records the entrant's configuration and its failed requests.
func (e *env) account(en *entrant) {
	e.Configs = append(e.Configs, en.config())
	e.Failures = append(e.Failures, en.failures()...)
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

// recorded is a figure that each entrant already has. The best HAProxy is the one with the least.
func (e *env) recorded(name string) measure {
	return measure{name: name, of: func(en *entrant) []float64 { return e.Figure(en.name, name).Values }, lowIsGood: true}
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
func (e *env) compare(entrants []*entrant, m measure, target *result.Target) {
	reference := m.bestHAProxy(entrants)
	for i, en := range entrants {
		if en.kind == proxies.Zonerouter && i > 0 {
			e.Figures = append(e.Figures, m.ratio(en, entrants[0], nil))
		}
		if reference != nil && en != reference {
			e.Figures = append(e.Figures, m.ratio(en, reference, en.ours(target)))
		}
	}
}
