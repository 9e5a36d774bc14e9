package status

import (
	"context"
	"errors"
	"fmt"
	"slices"

	routev1 "github.com/openshift/api/route/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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

// Clear removes a router's entries from the status of all Routes, and calls
// cleared for each route that had one. A router that still runs writes them again.
func Clear(ctx context.Context, client *kube.Client, options ClearOptions, cleared func(table.ID)) error {
	if options.Name == "" {
		return errors.New("the name of the router whose entries to clear is missing")
	}
	// The list is read to its end first, since it expires after some minutes.
	var routes []*routev1.Route
	err := client.EachRoute(ctx, options.Namespace, func(route *routev1.Route) {
		if entryOf(route, options.Name) != nil {
			route.ManagedFields = nil
			routes = append(routes, route.DeepCopy())
		}
	})
	if err != nil {
		return err
	}
	for _, route := range routes {
		id := table.ID{Namespace: route.Namespace, Name: route.Name}
		if !options.DryRun {
			if err := clearRoute(ctx, client, route, options.Name); err != nil {
				return fmt.Errorf("route %s: %w", id, err)
			}
		}
		cleared(id)
	}
	return nil
}

func clearRoute(ctx context.Context, client *kube.Client, route *routev1.Route, name string) error {
	const maxTries = 10
	for try := 1; route != nil && entryOf(route, name) != nil; try++ {
		route.Status.Ingress = slices.DeleteFunc(route.Status.Ingress, func(e routev1.RouteIngress) bool { return e.RouterName == name })
		err := client.UpdateStatus(ctx, route)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if !apierrors.IsConflict(err) || try == maxTries {
			return err
		}
		if route, err = client.FindRoute(ctx, route.Namespace, route.Name); err != nil {
			return err
		}
	}
	return nil
}
