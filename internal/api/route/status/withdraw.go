package status

import (
	"context"
	"errors"
	"net/url"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/pause"
)

// withdrawDeparted removes the entry of each route that is seen to leave the shard.
func (w *Writer) withdrawDeparted(ctx context.Context) {
	for {
		id, closed := w.departed.Get()
		if closed || ctx.Err() != nil {
			return
		}
		route, err := w.cfg.Client.FindRoute(ctx, id.Namespace, id.Name)
		if err == nil {
			err = w.outsiders().remove(ctx, route)
		}
		if err == nil {
			w.departed.Forget(id)
		} else if ctx.Err() == nil {
			if w.departed.NumRequeues(id) == 1 {
				w.cfg.Log.Warn("cannot withdraw the status of a route that has left the shard; trying again", zap.Stringer("route", id), zap.Error(err))
			}
			w.departed.AddRateLimited(id)
			pause.For(ctx, failurePause)
		}
		w.departed.Done(id)
	}
}

// sweep removes, once, the entries of routes that left the shard before this
// replica started, as when the selector has changed. It first waits for the
// replica that this one replaces to stop. If an entry comes back, another router
// of this name still selects the route, and the sweep is left to its successor.
func (w *Writer) sweep(ctx context.Context) {
	for pause.For(ctx, w.window()) {
		routes, err := w.outsiders().list(ctx, w.cfg.Shard.Namespace)
		if err == nil {
			err = w.outsiders().removeAll(ctx, routes)
		}
		if _, contested := errors.AsType[*rewrittenError](err); err == nil || contested || ctx.Err() != nil {
			return
		}
		w.cfg.Log.Warn("cannot withdraw the status of routes outside the shard; trying again", zap.Error(err))
	}
}

// outsiders returns a remover for this router's entries outside its shard. It
// asks the API server, as the watch may lag behind another replica's, and must
// not be kept, as it remembers the answers.
func (w *Writer) outsiders() remover {
	cfg, selected := &w.cfg, map[string]bool{}
	return remover{cfg.Client, cfg.Name, func(ctx context.Context, route *routev1.Route) (bool, error) {
		switch {
		case entryOf(route, cfg.Name).RouterCanonicalHostname != cfg.CanonicalHostname:
			return false, nil // It is a namesake's.
		case !(&admit.Options{Shard: cfg.Shard}).Selects(route):
			return true, nil
		case !cfg.Shard.FiltersNamespaces():
			return false, nil
		}
		if _, known := selected[route.Namespace]; !known {
			path := "/api/v1/namespaces?"
			if cfg.Shard.Projects {
				path = "/apis/project.openshift.io/v1/projects?"
			}
			query := url.Values{"fieldSelector": {"metadata.name=" + route.Namespace}, "labelSelector": {cfg.Shard.NamespaceLabels.String()}}
			var found metav1.PartialObjectMetadataList
			if err := cfg.Client.Get(ctx, path+query.Encode(), &found); err != nil {
				return false, err
			}
			selected[route.Namespace] = len(found.Items) > 0
		}
		return !selected[route.Namespace], nil
	}}
}
