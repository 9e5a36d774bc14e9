package scenario

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"slices"
	"strconv"

	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// variant is one of the sites between which a proxy is compared with itself.
type variant struct {
	label string
	site  site.Site
}

// raceVariants runs every proxy on every variant, and compares each with the first.
func (e *env) raceVariants(ctx context.Context, all []proxies.Proxy, variants []variant, target *result.Target, out *result.Outcome) ([]*entrant, error) {
	var entrants []*entrant
	for _, p := range all {
		for _, v := range variants {
			st, err := e.stage(keepAlive(v.site))
			if err != nil {
				return nil, err
			}
			en, err := e.enter(ctx, st, p)
			if err != nil {
				return nil, err
			}
			en.name += ", " + v.label
			entrants = append(entrants, en)
		}
	}
	e.chooseGenerator(entrants, out)
	if err := e.race(ctx, entrants, out); err != nil {
		return nil, err
	}
	for i, en := range entrants {
		if first := entrants[i-i%len(variants)]; en != first {
			out.Figures = append(out.Figures, efficiency.ratio(en, first, en.ours(target)))
		}
	}
	return entrants, nil
}

// manyRoutes keeps the pods the same, so that only the table grows. A pod for
// each route would take more descriptors than a process usually has.
func manyRoutes(ctx context.Context, e *env) (out result.Outcome, err error) {
	counts := size(e, []int{100, 10_000, 100_000}, []int{10, 100})
	var variants []variant
	for _, n := range counts {
		variants = append(variants, variant{result.Grouped(strconv.Itoa(n)) + " routes", site.Site{Routes: n, Services: counts[0]}})
	}
	entrants, err := e.raceVariants(ctx, e.routers(), variants, result.AtLeast(0.9), &out)
	if err != nil {
		return out, err
	}
	peaks := map[*entrant]float64{}
	for _, en := range entrants {
		peak, err := en.PeakMemory()
		if err != nil {
			return out, err
		}
		peaks[en] = float64(peak) / 1e6
	}
	for _, m := range []struct {
		measure
		unit string
	}{
		{measure{name: "time to load", of: func(en *entrant) []float64 { return []float64{en.Startup.Seconds()} }}, "s"},
		{measure{name: "peak resident memory", of: func(en *entrant) []float64 { return []float64{peaks[en]} }}, "MB"},
	} {
		for i, en := range entrants {
			largest := i%len(counts) == len(counts)-1
			en.record(&out, m.name, m.unit, m.of(en)...).Key = largest
			if largest {
				out.Figures = append(out.Figures, m.ratio(en, entrants[i-1], result.AtMost(10)))
			}
		}
	}
	return out, nil
}

// asKind sends the same requests through Routes, through objects of another
// kind, and through selective ones.
func asKind(kind site.Kind, label, selectiveLabel string) runner {
	simple := plain
	simple.Kind = kind
	selective := simple
	selective.Selective = true
	return func(ctx context.Context, e *env) (out result.Outcome, err error) {
		_, err = e.raceVariants(ctx, e.routers(), []variant{{"Routes", plain}, {label, simple}, {selectiveLabel, selective}}, result.AtLeast(0.97), &out)
		return out, err
	}
}

func accessLog(ctx context.Context, e *env) (out result.Outcome, err error) {
	logged := plain
	logged.AccessLog = true
	entrants, err := e.raceVariants(ctx, e.only(proxies.Zonerouter, proxies.HAProxy), []variant{{"no log", plain}, {"JSON log", logged}}, result.AtLeast(0.9), &out)
	if err != nil {
		return out, err
	}
	entrants = slices.DeleteFunc(entrants, func(en *entrant) bool { return !en.stage.AccessLog })
	compare(&out, entrants, efficiency, nil)
	// A log that drops its lines would be cheap.
	for _, en := range entrants {
		lines, err := en.loggedLines(ctx)
		if err != nil {
			return out, err
		}
		figure := en.record(&out, "requests logged", "%", 100*float64(lines)/float64(en.stage.pods.Requests()))
		figure.Target, figure.Key = en.ours(result.AtLeast(99.9)), true
	}
	return out, nil
}

// loggedLines stops the proxy, which flushes its access log, and counts the lines of JSON.
func (en *entrant) loggedLines(ctx context.Context) (lines int, err error) {
	en.Interrupt()
	select {
	case <-en.Exited():
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	file, err := os.Open(en.AccessLog)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	scanner := bufio.NewScanner(file)
	for scanner.Scan() {
		if json.Valid(scanner.Bytes()) {
			lines++
		}
	}
	return lines, scanner.Err()
}
