package app

import (
	"context"
	"errors"
	"sync"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/status"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/observe/admin"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/table"
)

// cluster is the router's side of an API server.
type cluster struct {
	source   *kube.Source
	reviewer *kube.Reviewer
}

// kubeClient returns a client for the cluster that the settings name. The
// caller closes it.
func (c *Config) kubeClient() (*kube.Client, error) {
	return kube.Connect(c.settings.Cluster.Kubeconfig, &c.settings.Cluster.Overrides)
}

// kubeConfig returns what decides which objects are read.
func (c *Config) kubeConfig() kube.Config {
	s := c.settings
	return kube.Config{Admission: admit.Options(s.Admission), WatchEndpoints: s.Cluster.WatchEndpoints, Resync: s.Cluster.Resync, Log: c.Log}
}

// openCluster prepares to watch the cluster, and has the engine's verdicts
// written to it. It returns the task that feeds the engine.
func (r *Router) openCluster(config *Config, engine *compile.Config) (func(context.Context) error, error) {
	client, err := config.kubeClient()
	if err != nil {
		return nil, err
	}
	r.atExit(client.Close)
	s := r.settings.Cluster
	r.log.Info("watching a cluster", zap.String("server", client.Host()), zap.String("name", s.Name))
	r.cluster = &cluster{reviewer: kube.NewReviewer(client, s.Name)}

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
	if s.UpdateStatus {
		writer := status.NewWriter(status.Config{
			Name: s.Name, CanonicalHostname: s.CanonicalHostname, Upgrade: r.upgradePolicy(), Resync: s.Resync, Log: r.log,
			Route:  func(id table.ID) *routev1.Route { return r.cluster.source.Route(id) },
			Update: client.UpdateStatus,
		})
		watch.RouteSeen, engine.Verdicts = writer.RouteSeen, writer.SetVerdicts
		r.spawn(infallible(writer.Run))
	}
	r.cluster.source = kube.NewSource(client, watch)

	return func(ctx context.Context) error {
		r.tasks.Go(func() {
			select {
			case <-ctx.Done():
			case <-r.engine.Ready():
				if r.settings.Zones.Zone == "" {
					located.Do(func() { r.locate("", nil) })
				}
			}
		})
		return r.cluster.source.Run(ctx, r.engine)
	}, nil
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

// review returns how the stats port checks tokens, which is nil without a cluster.
func (c *cluster) review() admin.Review {
	if c == nil {
		return nil
	}
	return func(ctx context.Context, token, verb, subresource string) error {
		user, known, err := c.reviewer.Authenticate(ctx, token)
		if err != nil {
			return err
		}
		if !known {
			return admin.ErrUnknownToken
		}
		allowed, err := c.reviewer.Authorize(ctx, user, verb, subresource)
		if err == nil && !allowed {
			return admin.ErrDenied
		}
		return err
	}
}
