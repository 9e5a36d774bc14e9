package scenario

import (
	"bufio"
	"context"
	"fmt"
	"os"

	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// variant is one of the sites between which zonerouter is compared with itself.
type variant struct {
	label string
	site  site.Site
}

// raceVariants runs every zonerouter on every variant, and compares each with the first.
func (e *env) raceVariants(ctx context.Context, variants []variant, target *result.Target, out *result.Outcome) ([]*entrant, error) {
	var entrants []*entrant
	for _, router := range e.routers() {
		for _, v := range variants {
			st, err := e.stage(keepAlive(v.site))
			if err != nil {
				return nil, err
			}
			en, err := e.enter(ctx, st, router)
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
			out.Figures = append(out.Figures, efficiency.ratio(en, first, target))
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
		variants = append(variants, variant{fmt.Sprintf("%d routes", n), site.Site{Routes: n, Services: counts[0]}})
	}
	entrants, err := e.raceVariants(ctx, variants, result.AtLeast(0.9), &out)
	for _, en := range entrants {
		resident, err := en.Memory()
		if err != nil {
			return out, err
		}
		en.record(&out, "memory", "MB", float64(resident)/1e6)
	}
	return out, err
}

func asIngresses(ctx context.Context, e *env) (out result.Outcome, err error) {
	ingresses := plain
	ingresses.Ingress = true
	_, err = e.raceVariants(ctx, []variant{{"Routes", plain}, {"Ingresses", ingresses}}, result.AtLeast(0.97), &out)
	return out, err
}

func accessLog(ctx context.Context, e *env) (out result.Outcome, err error) {
	logged := plain
	logged.AccessLog = true
	entrants, err := e.raceVariants(ctx, []variant{{"no log", plain}, {"JSON log", logged}}, result.AtLeast(0.9), &out)
	// A log that drops its lines would be cheap.
	for _, en := range entrants {
		if !en.stage.AccessLog {
			continue
		}
		lines, err := en.loggedLines(ctx)
		if err != nil {
			return out, err
		}
		en.record(&out, "requests logged", "%", 100*float64(lines)/float64(en.stage.pods.Requests())).Target = result.AtLeast(99.9)
	}
	return out, err
}

// loggedLines stops zonerouter, which flushes its access log, and counts the lines.
func (en *entrant) loggedLines(ctx context.Context) (lines int, err error) {
	en.Interrupt()
	select {
	case <-en.Exited():
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	file, err := os.Open(en.AccessLog())
	if err != nil {
		return 0, err
	}
	defer file.Close()
	scanner := bufio.NewScanner(file)
	for scanner.Scan() {
		lines++
	}
	return lines, scanner.Err()
}
