package app

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
)

// openSources starts the engine and what feeds it: the operator's own routes,
// and either the manifests or the cluster.
func (r *Router) openSources(config *Config) error {
	s := r.settings
	engine := config.compileConfig()
	engine.Log, engine.Publish, engine.Sources = r.log, r.publish, 1
	engine.Applied, engine.Verdicts = r.observer.Metrics.Applied, r.passVerdicts

	var feed func(context.Context)
	switch {
	case len(s.Manifests) > 0:
		manifests, err := files.Open(config.filesConfig())
		if err != nil {
			return err
		}
		r.atExit(manifests.Close)
		r.manifests = manifests
		feed = func(ctx context.Context) { manifests.Run(ctx, r.engine) }
	case !s.Standalone:
		var err error
		if feed, err = r.openCluster(config, &engine); err != nil {
			return err
		}
	}
	if feed != nil {
		engine.Sources++
	}
	startACME, err := r.openACME(&engine)
	if err != nil {
		return err
	}
	r.engine = compile.NewEngine(engine)
	startACME()

	own := r.direct
	if err := own.Set(s.Direct); err != nil {
		return err
	}
	r.watchConfig(own)
	if s.Standalone || s.Zones.Zone != "" {
		r.locate("", nil)
	}
	r.spawn(r.engine.Run)
	r.spawn(r.reopenListeners)
	r.spawn(func(ctx context.Context) { r.fail(own.Run(ctx, r.engine)) })
	if feed != nil {
		r.spawn(feed)
	}
	return nil
}

func (r *Router) passVerdicts(updates []compile.Update) {
	for _, take := range r.takeVerdicts {
		take(updates)
	}
}

// publish hands changes to the proxy. A TCP port that cannot be opened stops
// start-up, but later on must not take the other routes with it.
func (r *Router) publish(changes []table.Change) {
	err := r.proxy.Apply(changes)
	select {
	case <-r.engine.Ready():
		if err != nil {
			r.log.Error("a listener cannot be opened; trying again every few seconds", zap.Error(err))
		}
	default:
		r.fail(err)
	}
}

// locate tells the balancers where this router stands. What the settings say
// beats what was found in the cluster.
func (r *Router) locate(foundZone string, foundRouters []string) {
	z := r.settings.Zones
	zone, routers := cmp.Or(z.Zone, foundZone), foundRouters
	switch {
	case z.SingleEntry:
		routers = nil
	case len(z.RouterZones) > 0:
		routers = z.RouterZones
	}
	r.registry.SetLocality(zone, routers)
	switch {
	case zone == "":
		r.log.Info("this router's zone is unknown, so it balances without regard to zones; see --zone")
	case len(routers) == 0:
		r.log.Info("balancing by zone, as the only router; see --router-zones", zap.String("zone", zone))
	default:
		r.log.Info("balancing by zone", zap.String("zone", zone), zap.String("routers", strings.Join(slices.Sorted(slices.Values(routers)), ",")))
	}
}

// drainZones applies the setting, at the start and whenever the config file changes.
func (r *Router) drainZones(s *settings.Settings) {
	r.registry.SetDrains(pick.DrainedBySettings, pick.Drains{Zones: s.Zones.Drained})
}
