package app

import (
	"cmp"
	"context"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// openWriters starts what writes to the cluster for Ingress and Gateway API, and returns the
// sink for the cluster's objects.
func (r *Router) openWriters(config *Config) object.Sink {
	s, client := r.settings, r.cluster.client
	if !s.Cluster.UpdateStatus {
		return r.cluster.saved
	}
	var writers []status.Writer
	if !s.Ingress.Off {
		namespace, name, _ := strings.Cut(cmp.Or(s.Ingress.Service, s.Cluster.ServiceNamespace+"/"+s.Cluster.Name), "/")
		from := ingress.Addresses{
			Given: s.Ingress.Addresses, Hostname: s.Cluster.CanonicalHostname, Service: object.Key{Kind: object.Service, Namespace: namespace, Name: name},
		}
		writers = append(writers, ingress.NewStatusWriter(client, from, r.log))
	}
	if !s.Ingress.Off || s.ACME.On {
		writers = append(writers, ingress.NewEventWriter(client))
	}
	if s.Gateway.Controller != "" {
		writers = append(writers, r.gatewayReporter(config))
	}
	for _, w := range writers {
		r.startWriter(w.SetVerdicts, w.Run)
	}
	return shown{r.cluster.saved, writers}
}

func (r *Router) startWriter(take func([]compile.Update), run func(context.Context)) {
	r.takeVerdicts = append(r.takeVerdicts, take)
	r.whileInCharge(func(ctx context.Context) { r.writeStatus(ctx, run) })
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
