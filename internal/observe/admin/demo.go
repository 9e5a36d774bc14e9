package admin

import "context"

// Zones is the demo's made-up site, whose zones the status page may switch off.
// A real router has none, and its page is read-only.
type Zones interface {
	Failed() []string
	SetFailed(zone string, failed bool) error
}

type zonesKey struct{}

// WithZones carries z to the status page of the router that is started with the
// returned context, so that the public API needs no word about the demo.
func WithZones(ctx context.Context, z Zones) context.Context {
	return context.WithValue(ctx, zonesKey{}, z)
}

// ZonesFrom returns what [WithZones] was given, or nil.
func ZonesFrom(ctx context.Context) Zones {
	z, _ := ctx.Value(zonesKey{}).(Zones)
	return z
}
