package object

import (
	"iter"
	"maps"
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Created returns an object's time of creation, in Unix seconds. A manifest that has
// never been stored is younger than every one that has.
func Created(o Object) int64 {
	if created := o.GetCreationTimestamp(); !created.IsZero() {
		return created.Unix()
	}
	return math.MaxInt64
}

// Type is all that the sources need to know to read, watch and save a kind.
type Type struct {
	Kind          Kind
	Group, Plural string
	// Versions all decode into the one Go type. The best comes first.
	Versions      []string
	ClusterScoped bool
	// Empty and EmptyList are of its Go types, and are never modified.
	Empty     Object
	EmptyList runtime.Object
	// Complete, if set, does the API server's work on an object from a file: it
	// fills in defaults, and finds faults.
	Complete func(Object, Review)
}

// Review hears of the faults of an object. A field is a path such as spec.rules[0].host.
type Review interface {
	// Refuse keeps the object from being used.
	Refuse(field, format string, args ...any)
	Warn(field, format string, args ...any)
}

var types = map[Kind]*Type{}

// Register makes a kind known to every source, which then delivers its objects
// in [Event.Object]. It is for the initialisers of package variables.
func Register(t Type) Kind {
	types[t.Kind] = &t
	return t.Kind
}

// ConfigMap is read only where a route refers to it.
var ConfigMap = Register(Type{
	Kind: "ConfigMap", Plural: "configmaps", Versions: []string{"v1"},
	Empty: &corev1.ConfigMap{}, EmptyList: &corev1.ConfigMapList{},
})

// TypeOf returns nil unless the kind is registered.
func TypeOf(kind Kind) *Type { return types[kind] }

// Types returns the registered kinds, in no order.
func Types() iter.Seq[*Type] { return maps.Values(types) }

// APIVersions returns the versions as manifests write them.
func (t *Type) APIVersions() (all []string) {
	for _, version := range t.Versions {
		all = append(all, schema.GroupVersion{Group: t.Group, Version: version}.String())
	}
	return all
}

// Want is a Secret or a ConfigMap that some route refers to.
type Want struct {
	Key
	// Alone means to read it by a right to that one object, which its tenant grants.
	Alone bool
}

// Fetcher is a source that delivers Secrets and ConfigMaps only on demand.
type Fetcher interface {
	// Fetching is false until the source has first heard from its cluster.
	Fetching() bool
	// Fetch starts to follow some objects, and stops following others. For each
	// of the former an event follows: with the object, with Err, or Absent.
	Fetch(wanted []Want, dropped []Key)
}
