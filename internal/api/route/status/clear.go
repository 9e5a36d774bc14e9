package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/table"
)

// ClearOptions say whose entries [Clear] removes.
type ClearOptions struct {
	// Name is the router's name.
	Name string
	// Namespace, if set, is the only one.
	Namespace string
	// DryRun writes nothing.
	DryRun bool
}

// rewriteTime is how long a running router, even a follower, may take to write
// a missing entry.
const rewriteTime = 2*followerDelay + time.Second

// Clear removes a router's entries from the status of all Routes, and calls
// cleared for each route whose entry has stayed away. It fails if a router of
// that name writes them again.
func Clear(ctx context.Context, client *kube.Client, options ClearOptions, cleared func(table.ID)) error {
	if options.Name == "" {
		return errors.New("the name of the router whose entries to clear is missing")
	}
	r := remover{client, options.Name, func(context.Context, *routev1.Route) (bool, error) { return true, nil }}
	routes, err := r.list(ctx, options.Namespace)
	if err != nil {
		return err
	}
	var left []*routev1.Route
	if !options.DryRun && len(routes) > 0 {
		if err := r.removeAll(ctx, routes); err != nil {
			return err
		}
		if len(routes) > 1 && !pause.For(ctx, rewriteTime) {
			return ctx.Err()
		}
		if left, err = r.list(ctx, options.Namespace); err != nil {
			return err
		}
	}
	back := map[table.ID]bool{}
	for _, route := range left {
		back[idOf(route)] = true
	}
	for _, route := range routes {
		if !back[idOf(route)] {
			cleared(idOf(route))
		}
	}
	if len(left) > 0 {
		return &rewrittenError{options.Name, fmt.Sprintf("%d of the routes, such as %s", len(left), idOf(left[0]))}
	}
	return nil
}

func idOf(route *routev1.Route) table.ID {
	return table.ID{Namespace: route.Namespace, Name: route.Name}
}

// rewrittenError says that a router has restored its entry.
type rewrittenError struct{ router, routes string }

func (e *rewrittenError) Error() string {
	return fmt.Sprintf("a router named %q has written its entry again on %s; wait until its last pod has gone, and try again", e.router, e.routes)
}

// remover removes the entries of one router.
type remover struct {
	client *kube.Client
	name   string
	// unwanted judges a version of a route that has such an entry.
	unwanted func(context.Context, *routev1.Route) (bool, error)
}

// list returns the routes whose entries are to go. It reads to the end first,
// since a list expires after some minutes.
func (r remover) list(ctx context.Context, namespace string) (routes []*routev1.Route, err error) {
	var failure error
	err = r.client.EachRoute(ctx, namespace, func(route *routev1.Route) {
		if failure != nil || entryOf(route, r.name) == nil {
			return
		}
		var unwanted bool
		if unwanted, failure = r.unwanted(ctx, route); unwanted {
			route.ManagedFields = nil
			routes = append(routes, route.DeepCopy())
		}
	})
	return routes, cmp.Or(err, failure)
}

// removeAll leaves the rest alone if the first entry comes back.
func (r remover) removeAll(ctx context.Context, routes []*routev1.Route) error {
	for i, route := range routes {
		if err := r.remove(ctx, route); err != nil {
			return fmt.Errorf("route %s: %w", idOf(route), err)
		}
		if i > 0 {
			continue
		}
		pause.For(ctx, rewriteTime)
		if now, err := r.client.FindRoute(ctx, route.Namespace, route.Name); err != nil {
			return err
		} else if now != nil && entryOf(now, r.name) != nil {
			return &rewrittenError{r.name, idOf(route).String()}
		}
	}
	return nil
}

// remove takes a route that may be nil.
func (r remover) remove(ctx context.Context, route *routev1.Route) error {
	const maxTries = 10
	for try := 1; route != nil && entryOf(route, r.name) != nil; try++ {
		if unwanted, err := r.unwanted(ctx, route); !unwanted {
			return err
		}
		route.Status.Ingress = slices.DeleteFunc(route.Status.Ingress, func(e routev1.RouteIngress) bool { return e.RouterName == r.name })
		err := r.client.UpdateStatus(ctx, route)
		// Only a list proves a route gone: an aggregated API may answer a bare 404.
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) || try == maxTries {
			return err
		}
		if route, err = r.client.FindRoute(ctx, route.Namespace, route.Name); err != nil {
			return err
		}
	}
	return nil
}
