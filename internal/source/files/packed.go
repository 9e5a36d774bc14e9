package files

import (
	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// packed is an object in its protobuf form, which is a tenth of the size of the
// Go one, and equal for equal objects. Every object has to be kept: its file
// may break, or a duplicate that hides it may go.
type packed struct {
	key  object.Key
	data []byte
}

// placed is an object where it stands now.
type placed struct {
	*packed
	origin object.Origin
}

// change is an event that has yet to be unpacked.
type change struct {
	placed
	deleted bool
}

func unpack(changes []change) []object.Event {
	events := make([]object.Event, len(changes))
	for i, c := range changes {
		e := &events[i]
		*e = object.Event{Key: c.key, Origin: c.origin, Deleted: c.deleted}
		if c.deleted {
			continue
		}
		switch c.key.Kind {
		case object.Route:
			e.Route = unpackAs[routev1.Route](c.data)
		case object.Service:
			e.Service = unpackAs[corev1.Service](c.data)
		case object.EndpointSlice:
			e.EndpointSlice = unpackAs[discoveryv1.EndpointSlice](c.data)
		case object.Endpoints:
			e.Endpoints = unpackAs[corev1.Endpoints](c.data) //nolint:staticcheck // The stock router still reads them.
		case object.Secret:
			e.Secret = unpackAs[corev1.Secret](c.data)
		case object.Namespace:
			e.Namespace = unpackAs[corev1.Namespace](c.data)
		default:
			var err error
			e.Object, err = object.TypeOf(c.key.Kind).Decode(c.data)
			utilruntime.Must(err) // The same type wrote it.
		}
	}
	return events
}

func unpackAs[T any, P interface {
	*T
	Unmarshal([]byte) error
}](data []byte) *T {
	out := new(T)
	utilruntime.Must(P(out).Unmarshal(data)) // The same type wrote it.
	return out
}
