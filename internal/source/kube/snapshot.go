package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Snapshot lists, once, all that a [Source] would give the compiler. It writes
// nothing. A Secret that cannot be read is an event with an error.
func (c *Client) Snapshot(ctx context.Context, cfg Config) ([]object.Event, error) {
	shard := &cfg.Admission.Shard
	var events []object.Event
	selected, wanted := map[string]bool{}, map[object.Key]bool{}
	queries := cfg.queries()
	lacking := make([]error, len(queries))
	for i, q := range queries {
		_, err := c.list(ctx, q, func(o metav1.Object) {
			o.SetManagedFields(nil)
			e := changeOf(o).event(q.kind)
			switch {
			case q.kind == object.Namespace:
				selected[e.Key.Name] = true
			case q.kind != object.Route:
			case !cfg.Admission.Selects(e.Route) || shard.FiltersNamespaces() && !selected[e.Key.Namespace]:
				return
			case cfg.Admission.SecretName(e.Route) != "":
				wanted[object.Key{Kind: object.Secret, Namespace: e.Key.Namespace, Name: cfg.Admission.SecretName(e.Route)}] = true
			}
			events = append(events, e)
		})
		if q.lacks(err) {
			lacking[i] = err
		} else if err != nil {
			return nil, err
		}
	}
	if err := nothingToServe(queries, func(i int) error { return lacking[i] }); err != nil {
		return nil, err
	}
	for key := range wanted {
		events = append(events, c.fetchOnce(ctx, &cfg, []object.Want{{Key: key, Alone: true}})...)
	}
	if cfg.Resolve != nil {
		events = cfg.Resolve(events, func(wants []object.Want) []object.Event {
			return c.fetchOnce(ctx, &cfg, slices.DeleteFunc(wants, func(w object.Want) bool { return wanted[w.Key] }))
		})
	}
	return events, ctx.Err()
}
