package app

import (
	"cmp"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// furtherAPIs returns those beside Routes and the operator's own. They keep
// state, so each compiler needs new ones.
func (c *Config) furtherAPIs() (apis []compile.API) {
	if s := c.settings; !s.Ingress.Off {
		apis = append(apis, ingress.New(ingress.Config{
			Classes: s.Ingress.Classes, Classless: s.Ingress.Classless || s.Standalone, Annotations: c.ingressDefaults,
			Admission: admit.Options(s.Admission), Defaults: annotations.Defaults(s.Defaults),
		}))
	}
	return append(apis, c.gatewayAPIs()...)
}

// furtherWriters returns what writes to the cluster for furtherAPIs.
func (r *Router) furtherWriters(config *Config) (writers []status.Writer) {
	if s := config.settings; !s.Ingress.Off && s.Cluster.UpdateStatus {
		namespace, name, _ := strings.Cut(cmp.Or(s.Ingress.Service, s.Cluster.ServiceNamespace+"/"+s.Cluster.Name), "/")
		from := ingress.Addresses{
			Given: s.Ingress.Addresses, Hostname: s.Cluster.CanonicalHostname, Service: object.Key{Kind: object.Service, Namespace: namespace, Name: name},
		}
		writers = append(writers, ingress.NewStatusWriter(r.cluster.client, from, r.log))
	}
	if s := config.settings; (!s.Ingress.Off || s.ACME.On) && s.Cluster.UpdateStatus {
		writers = append(writers, ingress.NewEventWriter(r.cluster.client))
	}
	return append(writers, r.gatewayWriters(config)...)
}
