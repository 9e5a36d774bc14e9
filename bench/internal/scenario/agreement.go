package scenario

import (
	"context"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// agreement tests the harness rather than the proxies: the same processes are
// loaded in turn by its own generator and by an outside one.
func agreement(s site.Site, program *load.Program) runner {
	s.ByPath = program == &load.H2load
	return func(ctx context.Context, e *env) error {
		if _, err := program.Find(); err != nil {
			return err
		}
		entrants, err := e.enterAll(ctx, keepAlive(s), e.routersAndHAProxies()...)
		if err != nil {
			return err
		}
		var pairs []*entrant
		for _, own := range entrants {
			outside := *own
			outside.name, outside.program, outside.tally = own.name+", "+program.Name, program, load.NewTally()
			pairs = append(pairs, own, &outside)
		}
		if err := e.race(ctx, pairs); err != nil {
			return err
		}
		rate := e.recorded("rate")
		for i := 0; i < len(pairs); i += 2 {
			e.Figures = append(e.Figures, efficiency.ratio(pairs[i+1], pairs[i], nil), rate.ratio(pairs[i+1], pairs[i], nil))
		}
		return nil
	}
}
