package scenario

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/internal/pause"
)

// turn is one proxy's measured stretch of one round.
type turn struct {
	elapsed time.Duration
	cpu     child.Usage
	// requests and dials are as the pods counted them.
	requests, dials int64
	tally           *load.Tally
}

func (t turn) rate() float64       { return float64(t.requests) / t.elapsed.Seconds() }
func (t turn) efficiency() float64 { return float64(t.requests) / t.cpu.Total.Seconds() }
func (t turn) cost() float64       { return t.microsEach(t.cpu.Total) }

func (t turn) microsEach(d time.Duration) float64 { return d.Seconds() * 1e6 / float64(t.requests) }

// reading is the counters at one moment.
type reading struct {
	at              time.Time
	cpu             child.Usage
	requests, dials int64
	err             error
}

func (en *entrant) read() reading {
	cpu, err := en.CPU()
	if err == nil && en.beside != nil && en.beside != en.Instance {
		var more child.Usage
		more, err = en.beside.CPU()
		cpu = child.Usage{Total: cpu.Total + more.Total, User: cpu.User + more.User, System: cpu.System + more.System}
	}
	return reading{time.Now(), cpu, en.stage.pods.Requests(), en.stage.pods.Connections(), err}
}

// generate carries out a plan with the entrant's generator, or with two if something is beside it.
func (en *entrant) generate(ctx context.Context, plan load.Plan) (*load.Tally, error) {
	run := load.Run
	if en.program != nil {
		run = en.program.Run
	}
	if en.beside == nil {
		return run(ctx, plan)
	}
	plan.Threads = max(1, len(en.cores.load)/2)
	second := plan
	second.Addr = en.beside.Addr
	finish := meanwhile(func() (*load.Tally, error) { return run(ctx, second) })
	tally, err := run(ctx, plan)
	more, moreErr := finish()
	if err := cmp.Or(err, moreErr); err != nil {
		return nil, err
	}
	tally.Add(more)
	return tally, nil
}

// meanwhile starts work, and returns what waits for its results.
func meanwhile[T any](work func() (T, error)) func() (T, error) {
	finish := sync.OnceValues(work)
	go finish() //nolint:errcheck // The caller's own call returns the same.
	return finish
}

// slack keeps the load going past the last reading, so that the closing of its
// connections is not measured.
const slack = 100 * time.Millisecond

// play loads a proxy for one turn. The counters are read while the load is in
// full flow, so neither its start nor its end is in them.
func (e *env) play(ctx context.Context, en *entrant, duration time.Duration) (turn, error) {
	if err := child.Confine(en.cores.load); err != nil {
		return turn{}, err
	}
	plan := en.plan
	plan.Warmup, plan.Duration = e.Warmup, duration+slack
	if en.program == nil || en.program.Interruptible {
		plan.Duration += requestTimeout // It is stopped below, however late it got going.
	}
	loading, stop := context.WithCancel(ctx)
	defer stop()
	var tally *load.Tally
	var loadErr error
	ended := make(chan struct{})
	before := en.read()
	go func() {
		defer close(ended)
		tally, loadErr = en.generate(loading, plan)
	}()
	// wait lasts for d, and then until so many requests have been served.
	wait := func(d time.Duration, since reading, least int) reading {
		for ; ; d = time.Millisecond {
			select {
			case <-ended:
				return en.read()
			case <-time.After(d):
			}
			if en.stage.pods.Requests() >= since.requests+int64(least) {
				return en.read()
			}
		}
	}
	// Requests in flight tend to finish together, so a turn must span many such waves.
	wave := plan.Connections * max(1, plan.Streams)
	wait(0, before, 1)
	first := wait(e.Warmup, before, size(e, wave, 1))
	last := wait(duration, first, size(e, 10*wave, 1))
	stop()
	<-ended
	if err := cmp.Or(ctx.Err(), loadErr, before.err, first.err, last.err); err != nil {
		return turn{}, err
	}
	en.tally.Add(tally)
	if last.requests == first.requests { // The machine is so busy that the turn passed unseen.
		first = before
	}
	if last.requests == first.requests {
		return turn{}, en.Explain(fmt.Errorf("%s served nothing: %s", en.name, strings.Join(tally.Failures(), "; ")))
	}
	return turn{
		elapsed: last.at.Sub(first.at), cpu: last.cpu.Since(first.cpu),
		requests: last.requests - first.requests, dials: last.dials - first.dials, tally: tally,
	}, nil
}

// alternate plays all rounds.
func (e *env) alternate(ctx context.Context, entrants []*entrant) error {
	order := slices.Clone(entrants)
	for round := range e.Rounds {
		for _, en := range order {
			t, err := e.play(ctx, en, e.Duration)
			if err != nil {
				return err
			}
			en.turns = append(en.turns, t)
		}
		slices.Reverse(order)
		var scores []string
		for _, en := range entrants {
			scores = append(scores, fmt.Sprintf("%s %.1f µs", en.name, en.turns[round].cost()))
		}
		e.say("round %d/%d: %s", round+1, e.Rounds, strings.Join(scores, "; "))
	}
	return e.profile(ctx, entrants)
}

// profile gives each zonerouter one more turn, so that profiling colours no figure.
func (e *env) profile(ctx context.Context, entrants []*entrant) error {
	if e.Profiles == "" {
		return nil
	}
	seconds := size(e, max(5, int(math.Ceil(e.Duration.Seconds()))), 1)
	for _, en := range entrants {
		if en.kind != proxies.Zonerouter {
			continue
		}
		e.say("profiling %s, process %d", en.name, en.PID())
		extra := *en
		extra.tally = load.NewTally()
		finish := meanwhile(func() (turn, error) { return e.play(ctx, &extra, time.Duration(seconds)*time.Second+slack) })
		pause.For(ctx, e.Warmup)
		profile, err := en.Get(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds))
		_, playErr := finish()
		if err := cmp.Or(playErr, err); err != nil {
			return fmt.Errorf("profiling %s: %w", en.name, err)
		}
		suffix := strings.NewReplacer(proxies.Zonerouter, "", ", ", "-", " ", "-").Replace(en.name)
		if err := os.WriteFile(filepath.Join(e.Profiles, e.name+suffix+".pprof"), profile, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// column returns one value for each round.
func (en *entrant) column(of func(turn) float64) []float64 {
	values := make([]float64, len(en.turns))
	for i, t := range en.turns {
		values[i] = of(t)
	}
	return values
}
