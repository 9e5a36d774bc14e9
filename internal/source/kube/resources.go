package kube

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unique"

	projectv1 "github.com/openshift/api/project/v1"
	routev1 "github.com/openshift/api/route/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// resource is a collection in an API group.
type resource struct {
	group, plural string
	// kind is what the compiler knows the objects as, if it reads them.
	kind object.Kind
	// absent is the remedy when the cluster has no such API.
	absent string
	// versions is empty for v1. served is the index of the one in use.
	versions []string
	served   atomic.Int32
}

var (
	routes = &resource{
		group: routev1.GroupName, plural: "routes", kind: object.Route,
		absent: "install the Route CRD (see zonerouter manifests --help), or connect to an OpenShift cluster",
	}
	projects = &resource{
		group: projectv1.GroupName, plural: "projects", kind: object.Namespace,
		absent: "use NAMESPACE_LABELS instead of PROJECT_LABELS",
	}
	endpointSlices = &resource{
		group: discoveryv1.GroupName, plural: "endpointslices", kind: object.EndpointSlice,
		absent: "set ROUTER_WATCH_ENDPOINTS=true",
	}
	endpoints     = &resource{plural: "endpoints", kind: object.Endpoints}
	services      = &resource{plural: "services", kind: object.Service}
	secrets       = &resource{plural: "secrets", kind: object.Secret}
	namespaces    = &resource{plural: "namespaces", kind: object.Namespace}
	nodes         = &resource{plural: "nodes"}
	routeStatus   = &resource{group: routev1.GroupName, plural: "routes/status"}
	tokenReviews  = &resource{group: authenticationv1.GroupName, plural: "tokenreviews"}
	accessReviews = &resource{group: authorizationv1.GroupName, plural: "subjectaccessreviews"}
)

func (r *resource) prefix() string {
	if r.group == "" {
		return "/api/v1"
	} else if len(r.versions) > 0 {
		return "/apis/" + r.group + "/" + r.versions[r.served.Load()]
	}
	return "/apis/" + r.group + "/v1"
}

// String names the resource as kubectl does.
func (r *resource) String() string {
	if r.group == "" {
		return r.plural
	}
	return r.plural + "." + r.group
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(
		corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme), projectv1.Install(scheme),
		authenticationv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme),
	))
	scheme.AddKnownTypeWithName(routev1.GroupVersion.WithKind("Route"), &wireRoute{})
	scheme.AddKnownTypeWithName(routev1.GroupVersion.WithKind("RouteList"), &wireRouteList{})
	metav1.AddToGroupVersion(scheme, routev1.GroupVersion)
	addRegistered(scheme)
	return scheme
}

// wireRoute is a Route that always decodes. The Route CRD accepts a targetPort
// that is too large for the Go type, with which one tenant could otherwise
// break the list and the watch for all.
type wireRoute struct{ routev1.Route }

type wireRouteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []wireRoute `json:"items"`
}

func (r *wireRoute) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &r.Route) == nil {
		return nil
	}
	var loose unstructured.Unstructured
	if err := json.Unmarshal(data, &loose.Object); err != nil {
		return err
	}
	// As a name, the number matches no port, which is what it means.
	if port, found, _ := unstructured.NestedFieldNoCopy(loose.Object, "spec", "port", "targetPort"); found {
		_ = unstructured.SetNestedField(loose.Object, fmt.Sprint(port), "spec", "port", "targetPort") // The path exists.
	}
	r.Route = routev1.Route{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, &r.Route) == nil {
		return nil
	}
	// Whatever else is wrong, a route without a spec is refused by itself.
	r.Route = routev1.Route{}
	delete(loose.Object, "spec")
	return runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, &r.Route)
}

func (r *wireRoute) DeepCopyObject() runtime.Object { return &wireRoute{*r.DeepCopy()} }

func (l *wireRouteList) DeepCopyObject() runtime.Object {
	out := &wireRouteList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, wireRoute{*l.Items[i].DeepCopy()})
	}
	return out
}

// change is news of one object. The object is nil when it has been deleted.
type change struct {
	id     table.ID
	object metav1.Object
}

func changeOf(o metav1.Object) change {
	o.SetNamespace(unique.Make(o.GetNamespace()).Value()) // one copy for all who keep it
	return change{id: table.ID{Namespace: o.GetNamespace(), Name: o.GetName()}, object: o}
}

// event words a change for the compiler.
func (c change) event(kind object.Kind) object.Event {
	e := object.Event{Key: object.Key{Kind: kind, Namespace: c.id.Namespace, Name: c.id.Name}, Deleted: c.object == nil}
	switch o := c.object.(type) {
	case *wireRoute:
		e.Route = &o.Route
	case *projectv1.Project:
		e.Namespace = &corev1.Namespace{ObjectMeta: o.ObjectMeta}
	case object.Object:
		o.SetManagedFields(nil)
		e.Set(o)
	}
	return e
}
