package direct

import (
	"slices"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/claim"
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
	claims     []claim.Terms
	// obtainable lack their certificate, which the router may obtain. demanded means that an annotation says to.
	obtainable []table.HostCertificate
	demanded   bool
}

// IsDirect marks the type.
func (*Lowered) IsDirect() {}

// API is the [compile.API] of direct routes. They pass the shard's selectors, and
// are older than every tenant's.
type API struct{}

// Apply implements [compile.API].
func (API) Apply(c *compile.Compiler, e *object.Event) {
	if l, ok := e.Direct.(*Lowered); ok {
		c.Set(l.Verdict.ID, &compile.Spec{Anywhere: true, Claims: l.claims, Lower: l.lower})
	} else if e.Key.Kind == object.Direct {
		c.Set(table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}, nil)
	}
}

func (l *Lowered) lower(refs *compile.Refs) compile.Lowered {
	v, backends := l.Verdict, l.Backends
	for i := range l.claims {
		if refusal := refs.Refusal(i); v.Reason == "" {
			v.Reason, v.Message = refusal.Reason, refusal.Message
		}
	}
	if v.Admitted = v.Reason == ""; !v.Admitted {
		return compile.Lowered{Verdict: &v}
	}
	if l.Port != "" {
		backend, given := *backends[0], backends[0].Services[0]
		id, ports := table.ID{Namespace: v.ID.Namespace, Name: given.Name}, compile.Selection{Port: l.Port, ByServiceNumber: true}
		backend.Services = []table.Service{refs.Service(id, ports, l.zonePolicy, given.ZonePolicy)}
		backend.Services[0].Weight, backends = given.Weight, append([]*table.Backend{&backend}, backends[1:]...)
	}
	return compile.Lowered{Verdict: &v, Route: l.withObtained(refs, &v), Backends: backends}
}

func (l *Lowered) withObtained(refs *compile.Refs, v *compile.Verdict) *table.Route {
	if len(l.obtainable) == 0 || !refs.Obtains() && !l.demanded {
		return l.Route
	}
	with := *l.Route
	for _, entry := range l.obtainable {
		if entry.Certificate = refs.Obtain(v, table.Subject{Host: entry.Host}); entry.Certificate != nil {
			with.Certificates = append(slices.Clip(with.Certificates), entry)
		}
	}
	return &with
}
