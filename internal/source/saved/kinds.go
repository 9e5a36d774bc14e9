package saved

import (
	"maps"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// kind says how the objects of one kind are stored. A kind's name and encoding
// are part of the format. A release skips the kinds that it does not know.
type kind struct {
	// encode returns nil for an event without an object.
	encode func(*object.Event) ([]byte, error)
	decode func([]byte, *object.Event) error
	// addresses means that the objects say where traffic goes, and so expire.
	addresses bool
}

var kinds = map[object.Kind]kind{
	object.Route:         protobuf(func(e *object.Event) **routev1.Route { return &e.Route }, false),
	object.Secret:        protobuf(func(e *object.Event) **corev1.Secret { return &e.Secret }, false),
	object.Namespace:     protobuf(func(e *object.Event) **corev1.Namespace { return &e.Namespace }, false),
	object.Service:       protobuf(func(e *object.Event) **corev1.Service { return &e.Service }, true),
	object.EndpointSlice: protobuf(func(e *object.Event) **discoveryv1.EndpointSlice { return &e.EndpointSlice }, true),
	object.Endpoints:     protobuf(func(e *object.Event) **corev1.Endpoints { return &e.Endpoints }, true), //nolint:staticcheck // The stock router still reads them.
}

// kindOf adds the registered kinds to those above.
func kindOf(name object.Kind) (k kind, known bool) {
	t := object.TypeOf(name)
	if k, known = kinds[name]; t == nil {
		return k, known
	}
	return kind{
		encode: func(e *object.Event) ([]byte, error) {
			if e.Object == nil {
				return nil, nil
			}
			slim := e.Object.DeepCopyObject().(object.Object)
			delete(slim.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
			return object.Encode(slim)
		},
		decode: func(data []byte, e *object.Event) (err error) {
			e.Object, err = t.Decode(data)
			return err
		},
	}, true
}

// noteKind is that of what [Source.Note] stores. No API has it.
const noteKind object.Kind = "zonerouter.io/Note"

type apiObject[T any] interface {
	*T
	metav1.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// protobuf stores objects as the API server sends them, which Kubernetes keeps
// readable from one version to the next.
func protobuf[T any, P apiObject[T]](field func(*object.Event) *P, addresses bool) kind {
	return kind{
		addresses: addresses,
		encode: func(e *object.Event) ([]byte, error) {
			if *field(e) == nil {
				return nil, nil
			}
			// Both of these repeat the whole object.
			slim := P(new(**field(e)))
			slim.SetManagedFields(nil)
			if _, applied := slim.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; applied {
				slim.SetAnnotations(maps.Clone(slim.GetAnnotations()))
				delete(slim.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
			}
			return slim.Marshal()
		},
		decode: func(data []byte, e *object.Event) error {
			*field(e) = new(T)
			return (*field(e)).Unmarshal(data)
		},
	}
}
