// Package object is what sources hand to the compiler: events about
// Kubernetes objects, whether they came from a cluster, a file or a flag.
package object

import (
	"fmt"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// Kind is the kind of an object.
type Kind string

// The kinds that have a field of their own in an [Event].
const (
	Route         Kind = "Route"
	Service       Kind = "Service"
	EndpointSlice Kind = "EndpointSlice"
	Endpoints     Kind = "Endpoints"
	Secret        Kind = "Secret"
	Namespace     Kind = "Namespace"
	Direct        Kind = "Direct"
)

// Key names an object. A Namespace has an empty Namespace.
type Key struct {
	Kind            Kind
	Namespace, Name string
}

// Origin is where an object was written. It is zero for one from a cluster.
type Origin struct {
	// File is a path, or the flag that stands for the object.
	File string
	Line int
}

// String returns file:line, or as much of it as is known.
func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// Event adds, replaces or deletes one object. Unless it is Deleted, the field
// named after Key.Kind is set, or else Object, with the API server's defaults filled in.
// Neither side modifies the object afterwards.
type Event struct {
	Key     Key
	Origin  Origin
	Deleted bool
	// Absent, with Deleted, says that a [Fetcher] has found that there is no such
	// object. Without it the Fetcher may only have stopped following it.
	Absent bool

	Route         *routev1.Route
	Service       *corev1.Service
	EndpointSlice *discoveryv1.EndpointSlice
	Endpoints     *corev1.Endpoints //nolint:staticcheck // The stock router still reads them.
	Secret        *corev1.Secret
	Namespace     *corev1.Namespace

	// Object is one of a registered kind; see [Register].
	Object Object
	// Err, in place of the object, says why a Secret or a ConfigMap cannot be read.
	Err error

	// Direct is a route of the flags or the config file, which package direct has lowered.
	Direct interface{ IsDirect() }
}

// Sink takes a source's events. Its methods may be called from any goroutine.
type Sink interface {
	// Apply queues events, which take effect together and in order.
	Apply(events ...Event)
	// Synced says that this source has delivered everything it found at start.
	Synced()
}

// Problem is a fault in a source's input that belongs to no route's verdict.
type Problem struct {
	Origin Origin
	// Warning means that the input was used all the same.
	Warning bool
	Message string
	// Kept means that an earlier version stays in use, which a new process would not find.
	Kept bool
	// Key names the object at fault, and Host its host, as far as they are known.
	Key  Key
	Host string
}
