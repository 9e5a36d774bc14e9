package object

import (
	"encoding/json"
	"fmt"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// New returns an empty object, or nil for an unknown kind.
func New(kind Kind) Object {
	switch kind {
	case Route:
		return new(routev1.Route)
	case Service:
		return new(corev1.Service)
	case EndpointSlice:
		return new(discoveryv1.EndpointSlice)
	case Endpoints:
		return new(corev1.Endpoints) //nolint:staticcheck // The stock router still reads them.
	case Secret:
		return new(corev1.Secret)
	case Namespace:
		return new(corev1.Namespace)
	}
	if t := TypeOf(kind); t != nil {
		return t.Empty.DeepCopyObject().(Object)
	}
	return nil
}

// Set puts an object into the field for its type.
func (e *Event) Set(o Object) {
	switch o := o.(type) {
	case *routev1.Route:
		e.Route = o
	case *corev1.Service:
		e.Service = o
	case *discoveryv1.EndpointSlice:
		e.EndpointSlice = o
	case *corev1.Endpoints: //nolint:staticcheck // As above.
		e.Endpoints = o
	case *corev1.Secret:
		e.Secret = o
	case *corev1.Namespace:
		e.Namespace = o
	default:
		e.Object = o
	}
}

// Get returns the object, whichever field has it, or nil.
func (e *Event) Get() Object {
	switch {
	case e.Route != nil:
		return e.Route
	case e.Service != nil:
		return e.Service
	case e.EndpointSlice != nil:
		return e.EndpointSlice
	case e.Endpoints != nil:
		return e.Endpoints
	case e.Secret != nil:
		return e.Secret
	case e.Namespace != nil:
		return e.Namespace
	}
	return e.Object
}

type protobuf interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Encode returns an object as protobuf, or failing that as JSON. Equal objects give equal
// bytes. Kubernetes keeps both forms readable from one version to the next.
func Encode(o Object) ([]byte, error) {
	if p, ok := o.(protobuf); ok {
		return p.Marshal()
	}
	return json.Marshal(o)
}

// Decode reverses [Encode], for an object of the event's kind.
func (e *Event) Decode(data []byte) error {
	o := New(e.Key.Kind)
	if o == nil {
		return fmt.Errorf("unknown kind %q", e.Key.Kind)
	}
	e.Set(o)
	if p, ok := o.(protobuf); ok {
		return p.Unmarshal(data)
	}
	return json.Unmarshal(data, o)
}
