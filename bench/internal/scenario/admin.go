package scenario

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

func scrape(ctx context.Context, e *env) error {
	s := site.Site{Routes: size(e, 10_000, 20), Services: size(e, 1000, 10)}
	return e.eachRouter(ctx, keepAlive(s), func(en *entrant) (err error) {
		var page []byte
		var took []float64
		for range e.Rounds {
			began := time.Now()
			if page, err = en.Get(ctx, "/metrics"); err != nil {
				return err
			}
			took = append(took, result.Millis(time.Since(began)))
		}
		if n := bytes.Count(page, []byte("\nhaproxy_backend_up{")); n < s.Routes {
			return fmt.Errorf("the metrics cover %d of %d routes", n, s.Routes)
		}
		e.Add(en.name, "scrape", "ms", took...).Target = result.AtMost(1000)
		e.Add(en.name, "page", "MB", float64(len(page))/1e6)
		return nil
	})
}

// allocations counts those of the whole process, less what it takes to answer
// the question. Opening the connections is among them, so the target allows for a trace.
func allocations(ctx context.Context, e *env) error {
	return e.eachRouter(ctx, keepAlive(plain), func(en *entrant) error {
		requests := en.stage.pods.Requests()
		earlier, err1 := en.allocations(ctx)
		before, err2 := en.allocations(ctx)
		_, err3 := e.play(ctx, en, time.Duration(e.Rounds)*e.Duration)
		after, err4 := en.allocations(ctx)
		if err := cmp.Or(err1, err2, err3, err4); err != nil {
			return err
		}
		requests = en.stage.pods.Requests() - requests
		asking := before - earlier
		e.Add(en.name, "allocations per request", "", max(0, after-before-asking)/float64(requests)).Target = result.AtMost(0.05)
		e.Add(en.name, "requests", "", float64(requests))
		return nil
	})
}

var mallocs = regexp.MustCompile(`(?m)^# Mallocs = (\d+)$`)

func (en *entrant) allocations(ctx context.Context) (float64, error) {
	page, err := en.Get(ctx, "/debug/pprof/heap?debug=1")
	if err != nil {
		return 0, err
	}
	match := mallocs.FindSubmatch(page)
	if match == nil {
		return 0, errors.New("the heap profile has no count of allocations")
	}
	return strconv.ParseFloat(string(match[1]), 64)
}
