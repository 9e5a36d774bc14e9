package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/observe"
	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/observe/admin"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/observe/metrics"
	"github.com/zonerouter/zonerouter/internal/observe/statuspage"
	"github.com/zonerouter/zonerouter/internal/observe/tracing"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/tls/clientauth"
)

// openObserver returns what the proxy reports to. It runs before the proxy exists.
func (r *Router) openObserver() (record.Observer, error) {
	a, m, ignoreProbes := r.settings.Access, r.settings.Admin, r.settings.HTTP.IgnoreProbes
	captures := func(list []settings.Capture) (converted []accesslog.Capture) {
		for _, c := range list {
			converted = append(converted, accesslog.Capture(c))
		}
		return converted
	}
	observer, err := observe.New(observe.Config{
		Access: accesslog.Config{
			JSON: a.JSON, SyslogAddress: a.SyslogAddress, SyslogFacility: a.SyslogFacility, SyslogFormat: a.SyslogFormat,
			SyslogMaxLength: a.SyslogMaxLength, SkipEmpty: a.SkipEmpty || ignoreProbes, Log: r.log,
			RequestHeaders: captures(a.RequestHeaders), ResponseHeaders: captures(a.ResponseHeaders), Cookie: accesslog.Capture(a.Cookie),
		},
		Metrics: metrics.Config{
			ServerThreshold: m.ServerThreshold, Exported: m.Exported, RouteHistograms: m.RouteHistograms, IgnoreEmpty: ignoreProbes,
		},
	})
	if err != nil {
		return nil, err
	}
	r.observer = observer
	r.atExit(observer.Close)
	return observer, nil
}

func (r *Router) gauge(name, help string, value func() float64) {
	r.observer.Metrics.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "zonerouter", Name: name, Help: help}, value))
}

// flag registers a gauge that is 1 while something holds.
func (r *Router) flag(name, help string, holds func() bool) {
	r.gauge(name, help, func() float64 { return map[bool]float64{true: 1}[holds()] })
}

// openStatsPort runs once the registry, the proxy and the engine exist.
func (r *Router) openStatsPort(config *Config) error {
	a := r.settings.Admin
	server, err := admin.New(admin.Config{
		Username: a.Username, Password: a.Password, CertFile: a.CertFile, KeyFile: a.KeyFile, Profile: a.Profile,
		Review: r.cluster.review(), Ready: r.unready, Zone: r.cutOff, Drain: r.cluster.drainHandler(), Log: r.log,
	})
	if err != nil {
		return err
	}
	view := r.view(r.engine)
	server.Handle("/metrics", r.observer.Metrics.Handler(view, r.observer.Access))
	server.Handle("/", statuspage.Handler(statuspage.Config{
		Name: r.settings.Cluster.Name, Router: view, Metrics: r.observer.Metrics, Demo: config.Demo,
	}))
	socket, err := r.listenStats()
	if socket == nil {
		return err
	}
	r.proxy.AlsoListensOn(r.Addrs().Stats)
	inheriting := r.process.Inheriting()
	r.spawn(func(ctx context.Context) {
		defer server.Close()
		defer server.Drain()
		if inheriting { // Until then the old process answers, and is ready.
			select {
			case <-r.ready:
			case <-ctx.Done():
				return
			}
		}
		r.fail(server.Serve(socket))
	})
	return nil
}

// view returns the router as the metrics, the status page and explain read it.
func (r *Router) view(compiler live.Compiler) *live.Router {
	s := r.settings
	return &live.Router{
		Proxy: r.proxy, Registry: r.registry, Compiler: compiler,
		InCluster: !s.Standalone, Shard: s.Admission.Shard.String(), Ports: r.publicPorts, Problems: r.problems,
		SelfSigned:                s.TLS.Default.Text == "" && len(s.TLS.Default.Files()) == 0,
		RequiresClientCertificate: s.TLS.Clients.Mode == clientauth.Required,

		Unready: r.unready, Stale: r.stale, DefaultCertificate: r.defaultCertificate.Load,
	}
}

// publicPorts is [live.Router.Ports].
func (r *Router) publicPorts() (http, https []int) {
	ports := func(open netip.AddrPort, set, public int) []int {
		if set == settings.Off {
			return nil
		}
		return []int{cmp.Or(int(open.Port()), set), public}
	}
	l, open := r.settings.Listen, r.Addrs()
	return ports(open.HTTP, l.HTTPPort, cmp.Or(l.PublicHTTPPort, 80)), ports(open.HTTPS, l.HTTPSPort, cmp.Or(l.PublicHTTPSPort, 443))
}

// problems returns what is wrong with the router's input now.
func (r *Router) problems() (all []object.Problem) {
	r.mu.Lock()
	for _, name := range slices.Sorted(maps.Keys(r.unloaded)) {
		all = append(all, r.unloaded[name])
	}
	r.mu.Unlock()
	if all = append(all, r.direct.Problems()...); r.manifests != nil {
		all = append(all, r.manifests.Problems()...)
	}
	return all
}

func (r *Router) stale() time.Duration {
	if r.cluster == nil {
		return 0
	}
	return max(r.cluster.source.Stale(), r.cluster.saved.Age())
}

var errCutOff = errors.New("this router cannot reach most of the pods that it has tried lately")

// cutOff answers /healthz/zone.
func (r *Router) cutOff() error {
	if err := r.unready(); err != nil {
		return err
	}
	if r.registry.CutOff() {
		return errCutOff
	}
	return nil
}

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
