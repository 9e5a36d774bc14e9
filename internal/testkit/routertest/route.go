package routertest

import (
	"encoding/json"
	"fmt"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// RouteSpec is a Route with a Service of its own. Its methods return a changed copy.
type RouteSpec struct {
	route *routev1.Route
	pods  []*Pod
}

// Route returns a plain route with no pods, named after its host.
func Route(host string) RouteSpec {
	return RouteSpec{route: &routev1.Route{
		TypeMeta:   metav1.TypeMeta{APIVersion: "route.openshift.io/v1", Kind: "Route"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default"},
		Spec:       routev1.RouteSpec{Host: host},
	}}.Named(strings.ReplaceAll(host, ".", "-"))
}

// Edit changes anything of the Route.
func (s RouteSpec) Edit(edit func(*routev1.Route)) RouteSpec {
	s.route = s.route.DeepCopy()
	edit(s.route)
	return s
}

// Named names the Route and its Service.
func (s RouteSpec) Named(name string) RouteSpec {
	return s.Edit(func(r *routev1.Route) { r.Name, r.Spec.To.Name = name, name })
}

// Path sets spec.path.
func (s RouteSpec) Path(path string) RouteSpec {
	return s.Edit(func(r *routev1.Route) { r.Spec.Path = path })
}

// Annotate sets an annotation.
func (s RouteSpec) Annotate(name, value string) RouteSpec {
	return s.Edit(func(r *routev1.Route) { metav1.SetMetaDataAnnotation(&r.ObjectMeta, name, value) })
}

// To sets the pods.
func (s RouteSpec) To(pods ...*Pod) RouteSpec {
	s.pods = pods
	return s
}

// Edge ends TLS at the router.
func (s RouteSpec) Edge() RouteSpec { return s.terminate(routev1.TLSTerminationEdge) }

// Reencrypt ends TLS at the router, and starts it anew to the pods.
func (s RouteSpec) Reencrypt() RouteSpec { return s.terminate(routev1.TLSTerminationReencrypt) }

// Passthrough leaves TLS to the pods.
func (s RouteSpec) Passthrough() RouteSpec { return s.terminate(routev1.TLSTerminationPassthrough) }

func (s RouteSpec) terminate(at routev1.TLSTerminationType) RouteSpec {
	return s.Edit(func(r *routev1.Route) { r.Spec.TLS = &routev1.TLSConfig{Termination: at} })
}

// Insecure says what a TLS route does on the HTTP port.
func (s RouteSpec) Insecure(policy routev1.InsecureEdgeTerminationPolicyType) RouteSpec {
	return s.Edit(func(r *routev1.Route) { r.Spec.TLS.InsecureEdgeTerminationPolicy = policy })
}

// Certificate gives a TLS route a certificate of its own.
func (s RouteSpec) Certificate(c *testpki.Cert) RouteSpec {
	return s.Edit(func(r *routev1.Route) { r.Spec.TLS.Certificate, r.Spec.TLS.Key = c.CertPEM, c.KeyPEM })
}

// Manifests returns the routes with their EndpointSlices, as YAML.
func Manifests(routes ...RouteSpec) string {
	var b strings.Builder
	for _, s := range routes {
		writeDocument(&b, s.route)
		for i, pod := range s.pods { // Each has a port, and so a slice, of its own.
			writeDocument(&b, s.slice(i, pod))
		}
	}
	return b.String()
}

func (s RouteSpec) slice(i int, pod *Pod) *discoveryv1.EndpointSlice {
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{pod.Addr.Addr().String()},
		TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: pod.Name},
	}
	if pod.Zone != "" {
		endpoint.Zone = &pod.Zone
	}
	return &discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.route.Namespace, Name: fmt.Sprint(s.route.Name, "-", i),
			Labels: map[string]string{discoveryv1.LabelServiceName: s.route.Spec.To.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{endpoint},
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(pod.Addr.Port()))}},
	}
}

func writeDocument(b *strings.Builder, object metav1.Object) {
	b.WriteString("---\n")
	if err := json.NewEncoder(b).Encode(object); err != nil {
		panic(err) // These types always encode.
	}
}
