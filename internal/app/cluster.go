package app

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/status"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/drain"
	"github.com/zonerouter/zonerouter/internal/observe/admin"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/source/saved"
)

// cluster is the router's side of an API server.
type cluster struct {
	source *kube.Source
	client *kube.Client
	saved  *saved.Source
	gate   *kube.Gate
	drains *drain.Follower
}

// kubeClient returns a client for the cluster that the settings name. The
// caller closes it.
func (c *Config) kubeClient() (*kube.Client, error) {
	return kube.Connect(c.settings.Cluster.Kubeconfig, &c.settings.Cluster.Overrides)
}

// kubeConfig returns what decides which objects are read.
func (c *Config) kubeConfig() kube.Config {
	s := c.settings
	compiler := c.compileConfig()
	return kube.Config{
		Admission: admit.Options(s.Admission), WatchEndpoints: s.Cluster.WatchEndpoints, Resync: s.Cluster.Resync, Log: c.Log,
		Kinds: compiler.Kinds(), Resolve: compiler.Resolve,
	}
}

// openCluster prepares to watch the cluster, and has the engine's verdicts
// written to it. It returns the task that feeds the engine.
func (r *Router) openCluster(config *Config, engine *compile.Config) (func(context.Context), error) {
	client, err := config.kubeClient()
	if err != nil {
		return nil, err
	}
	r.atExit(client.Close)
	s := r.settings.Cluster
	r.log.Info("watching a cluster", zap.String("server", client.Host()), zap.String("name", s.Name))
	r.cluster = &cluster{client: client, gate: kube.NewGate(kube.NewReviewer(client, s.Name), r.state, r.log)}

	watch := config.kubeConfig()
	// The first report may be that there is nothing to report.
	var located sync.Once
	watch.Self = kube.Self{Namespace: s.ServiceNamespace, Pod: s.PodName, Located: func(zone string, routerZones []string) {
		located.Do(func() {})
		r.locate(zone, routerZones)
	}}
	if s.DrainOnCordon {
		if s.ServiceNamespace == "" {
			return nil, errors.New("--drain-on-cordon needs ROUTER_SERVICE_NAMESPACE, to learn whether another router is ready")
		}
		watch.Self.Node = s.NodeName
		r.vetoes = append(r.vetoes, r.cluster.cordoned)
	}
	r.cluster.drains = r.newDrainFollower()
	watch.Self.Home = r.cluster.drains.Update
	r.openSaved(config, &watch)
	r.cluster.source = kube.NewSource(client, watch)
	engine.Fetcher = r.cluster.source
	if s.UpdateStatus {
		writer := status.NewWriter(status.Config{
			Name: s.Name, CanonicalHostname: s.CanonicalHostname, Upgrade: r.upgradePolicy(), Resync: s.Resync, Log: r.log,
			Route: r.cluster.source.Route, Update: client.UpdateStatus, Client: client, Shard: r.settings.Admission.Shard,
		})
		r.cluster.source.SetRouteSeen(writer.RouteSeen)
		r.startWriter(writer.SetVerdicts, writer.Run)
	}
	sink := r.openWriters(config)

	return func(ctx context.Context) {
		r.tasks.Go(func() {
			select {
			case <-ctx.Done():
			case <-r.engine.Ready():
				if r.settings.Zones.Zone == "" {
					located.Do(func() { r.locate("", nil) })
				}
			}
		})
		r.cluster.saved.Attach(r.engine)
		r.tasks.Go(func() { r.cluster.saved.Await(ctx) })
		r.fail(r.cluster.source.Run(ctx, sink))
	}, nil
}

// verdictDelay lets the verdicts follow when saved objects have just been withdrawn.
const verdictDelay = time.Second

// writeStatus writes nothing that rests on a saved object, and nothing once the
// router has been told to stop.
func (r *Router) writeStatus(ctx context.Context, write func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.stopping, cancel)()
	if r.cluster.saved.Age() > 0 {
		select {
		case <-r.cluster.saved.Live():
		case <-ctx.Done():
		}
		if !pause.For(ctx, verdictDelay) {
			return
		}
	}
	write(ctx)
}

func (r *Router) upgradePolicy() status.Upgrade {
	switch s := r.settings.Cluster; {
	case !s.UpgradeValidation:
		return status.UpgradeKeep
	case s.ForceAddCondition:
		return status.UpgradeForce
	}
	return status.UpgradeRemove
}

var errCordoned = errors.New("this router's node is cordoned, and another router is ready")

func (c *cluster) cordoned() error {
	if c.source.Cordoned() {
		return errCordoned
	}
	return nil
}

// drainHandler answers /healthz/drain, and is nil without a cluster.
func (c *cluster) drainHandler() http.Handler {
	if c == nil {
		return nil
	}
	return c.drains
}

// review returns how the stats port checks tokens, which is nil without a cluster.
func (c *cluster) review() admin.Review {
	if c == nil {
		return nil
	}
	return func(ctx context.Context, token, verb, subresource string) error {
		switch verdict, err := c.gate.Review(ctx, token, verb, subresource); {
		case err != nil || verdict == kube.Allowed:
			return err
		case verdict == kube.UnknownToken:
			return admin.ErrUnknownToken
		}
		return admin.ErrDenied
	}
}
