package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Snapshot lists, once, all that a [Source] would give the compiler. It writes
// nothing. A Secret that cannot be read is an event with an error.
func (c *Client) Snapshot(ctx context.Context, cfg Config) ([]object.Event, error) {
	shard := &cfg.Admission.Shard
	var events []object.Event
	selected, wanted := map[string]bool{}, map[table.ID]bool{}
	for _, q := range cfg.queries() {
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
				wanted[table.ID{Namespace: e.Key.Namespace, Name: cfg.Admission.SecretName(e.Route)}] = true
			}
			events = append(events, e)
		})
		if err != nil {
			return nil, err
		}
	}
	for id := range wanted {
		_, err := c.list(ctx, named(secrets, id.Namespace, id.Name), func(o metav1.Object) {
			events = append(events, changeOf(o).event(object.Secret))
		})
		if err != nil {
			events = append(events, unreadable(id, err))
		}
	}
	return events, ctx.Err()
}
