package app

import (
	"context"
	"slices"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// openWriters starts furtherWriters, and returns the sink for the cluster's objects.
func (r *Router) openWriters(config *Config, engine *compile.Config) object.Sink {
	writers, others := r.furtherWriters(config), engine.Verdicts
	engine.Verdicts = func(updates []compile.Update) {
		if others != nil {
			others(updates)
		}
		for _, w := range writers {
			w.SetVerdicts(updates)
		}
	}
	for _, w := range writers {
		r.whileInCharge(func(ctx context.Context) { r.writeStatus(ctx, w.Run) })
	}
	return shown{r.cluster.saved, writers}
}

// shown lets writers see events before a sink does, and so before their verdicts.
type shown struct {
	object.Sink
	writers []status.Writer
}

func (s shown) Apply(events ...object.Event) {
	for _, w := range s.writers {
		for i := range events {
			w.Seen(&events[i])
		}
	}
	s.Sink.Apply(events...)
}

// routesOnly keeps the verdicts of other kinds from the writer of Routes.
func routesOnly(take func([]compile.Update)) func([]compile.Update) {
	return func(updates []compile.Update) {
		take(slices.DeleteFunc(slices.Clone(updates), func(u compile.Update) bool { return u.ID.Kind != "" }))
	}
}
