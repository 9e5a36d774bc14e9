package scenario

import (
	"context"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
	"github.com/zonerouter/zonerouter/internal/pause"
)

const perConnection = "memory per connection"

// idle measures how much a proxy grows for each connection that waits for its
// second request. each bounds zonerouter's kilobytes, and ratio its ratio to HAProxy's.
//
// Every round starts new processes, with few routes, so that there is little
// freed memory for the connections to move into unseen.
func idle(s site.Site, each, ratio *result.Target) runner {
	s.Routes = 10
	return func(ctx context.Context, e *env) (err error) {
		connections, rest := size(e, 5000, 50), size(e, 5*time.Second, 0)
		kilobytes := map[string][]float64{}
		var entrants []*entrant
		for round := range min(3, e.Rounds) {
			e.Notes = nil
			if entrants, err = e.enterAll(ctx, workload{Site: s, connections: 16}, e.Proxies...); err != nil {
				return err
			}
			for _, en := range entrants {
				grown, err := en.hold(ctx, connections, rest)
				if err != nil {
					return err
				}
				en.Stop()
				kilobytes[en.name] = append(kilobytes[en.name], float64(grown)/1000/float64(connections))
				e.say("round %d: %s %.1f KB", round+1, en.name, kilobytes[en.name][round])
				e.Failures = append(e.Failures, en.failures()...)
			}
		}
		for _, en := range entrants {
			figure := e.Add(en.name, perConnection, "KB", kilobytes[en.name]...)
			figure.Target, figure.Key = en.ours(each), true
			e.Configs = append(e.Configs, en.config())
		}
		e.compare(entrants, e.recorded(perConnection), ratio)
		e.note("Growth of resident memory with %d connections, after %v at rest. The kernel's sockets are not counted.", connections, rest)
		return nil
	}
}

func (en *entrant) hold(ctx context.Context, connections int, rest time.Duration) (grown int64, err error) {
	before, err := en.Memory()
	if err != nil {
		return 0, err
	}
	var during int64
	en.tally, err = load.Hold(ctx, en.plan, connections, func() (err error) {
		pause.For(ctx, rest)
		during, err = en.Memory()
		return err
	})
	return during - before, err
}
