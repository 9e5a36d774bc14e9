package app

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/observe/tracing"
	"github.com/zonerouter/zonerouter/internal/record"
)

// openTracer returns nil if tracing is off. It follows openObserver.
func (r *Router) openTracer() (record.Tracer, error) {
	t, c := r.settings.Tracing, r.settings.Cluster
	if t.URL == nil {
		return nil, nil
	}
	resource := append([][2]string{{"service.name", "zonerouter"}, {"service.instance.id", c.PodName}, {"zonerouter.router", c.Name}}, t.Resource...)
	if t.Service != "" {
		resource = append(resource, [2]string{"service.name", t.Service})
	}
	tracer, err := tracing.New(tracing.Config{
		Collector: tracing.Collector{
			URL: t.URL, GRPC: t.Protocol == "grpc", Gzip: t.Compression == "gzip", Headers: t.Headers, Timeout: t.Timeout,
			CAFile: t.CAFile, CertFile: t.CertFile, KeyFile: t.KeyFile,
		},
		Sampler:  tracing.Sampler{Ratio: t.Ratio, FollowsParent: t.FollowsParent, ParentRate: t.ParentRate},
		Resource: resource, Queue: t.Queue, Batch: t.Batch, Delay: t.Delay, Log: r.log,
		Zone: func() string {
			zone, _ := r.registry.Locality()
			return zone
		},
	})
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	r.atExit(tracer.Close)
	r.observer.Tracer = tracer
	r.observer.Metrics.Register(tracer)
	r.log.Info("tracing", zap.String("collector", t.URL.Host), zap.String("protocol", t.Protocol), zap.Float64("ratio", t.Ratio))
	return tracer, nil
}
