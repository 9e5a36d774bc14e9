package direct

import (
	"math"

	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Lowered is the [object.Event.Direct] of a route or listener.
type Lowered struct {
	Verdict  compile.Verdict
	Route    *table.Route
	Backends []*table.Backend
	// Port, if set, is that of the Service whose endpoints the first backend still lacks.
	Port       string
	zonePolicy *table.ZonePolicy
}

// IsDirect marks the type.
func (*Lowered) IsDirect() {}

// API is the [compile.API] of direct routes. They pass the shard's selectors, and
// are older than every tenant's.
type API struct{}

// Apply implements [compile.API].
func (API) Apply(c *compile.Compiler, e *object.Event) {
	if l, ok := e.Direct.(*Lowered); ok {
		spec := &compile.Spec{Anywhere: true, Lower: l.lower}
		if l.Route.Listeners == nil {
			spec.Claims = route.Claims(&l.Verdict, math.MinInt64)
		}
		c.Set(l.Verdict.ID, spec)
	} else if e.Key.Kind == object.Direct {
		c.Set(table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}, nil)
	}
}

func (l *Lowered) lower(refs *compile.Refs) compile.Lowered {
	v, backend := l.Verdict, *l.Backends[0]
	if l.Route.Listeners == nil {
		if refusal := refs.Refusal(0); refusal.Reason != "" {
			v.Reason, v.Message = refusal.Reason, refusal.Message
			return compile.Lowered{Verdict: &v}
		}
	}
	if given := backend.Services[0]; l.Port != "" {
		id, ports := table.ID{Namespace: v.ID.Namespace, Name: given.Name}, compile.Selection{Port: l.Port, ByServiceNumber: true}
		backend.Services = []table.Service{refs.Service(id, ports, l.zonePolicy, given.ZonePolicy)}
		backend.Services[0].Weight = given.Weight
	}
	v.Admitted = true
	return compile.Lowered{Verdict: &v, Route: l.Route, Backends: append([]*table.Backend{&backend}, l.Backends[1:]...)}
}
