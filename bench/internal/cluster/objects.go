package cluster

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const appsPerNamespace = 20

// app is a Route, a Service and an EndpointSlice of the same name.
type app int

func (a app) name() string      { return fmt.Sprint("app-", int(a)) }
func (a app) namespace() string { return fmt.Sprint("team-", int(a)/appsPerNamespace) }
func (a app) host() string      { return a.name() + "-" + a.namespace() + ".apps.bench.test" }
func (a app) secure() bool      { return a%10 == 0 }

func (a app) pods() []netip.Addr {
	return []netip.Addr{podAddress(2 * int(a)), podAddress(2*int(a) + 1)}
}

// podAddress returns the nth address of podRange, past its first few.
func podAddress(n int) netip.Addr {
	n += 256
	return netip.AddrFrom4([4]byte{10, 128 + byte(n>>16), byte(n >> 8), byte(n)})
}

func (a app) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.namespace(), Name: a.name(), Labels: map[string]string{"app.kubernetes.io/name": a.name()}}
}

func (a app) path(prefix, plural string) string {
	return prefix + "/namespaces/" + a.namespace() + "/" + plural
}

func (a app) routes() string { return a.path("/apis/route.openshift.io/v1", "routes") }
func (a app) slices() string { return a.path("/apis/discovery.k8s.io/v1", "endpointslices") }

func (a app) route() *routev1.Route {
	return &routev1.Route{
		TypeMeta: metav1.TypeMeta{APIVersion: "route.openshift.io/v1", Kind: "Route"}, ObjectMeta: a.meta(),
		Spec: routev1.RouteSpec{
			Host: a.host(),
			To:   routev1.RouteTargetReference{Kind: "Service", Name: a.name(), Weight: new(int32(100))},
			Port: &routev1.RoutePort{TargetPort: intstr.FromString("http")},
		},
	}
}

func (a app) slice(pods []netip.Addr) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: a.meta(), AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(podPort))}},
	}
	slice.Labels[discoveryv1.LabelServiceName] = a.name()
	for i, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{pod.String()}, Zone: new(fmt.Sprint("zone-", (int(a)+i)%3)),
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: a.namespace(), Name: fmt.Sprintf("%s-7d9c5b6f48-%05d", a.name(), i)},
		})
	}
	return slice
}

// objects issues certificates. They share one key, which takes long to make,
// but the router does not know that and parses it for each.
type objects struct {
	ca      *testpki.Cert
	key     crypto.Signer
	ingress bool
}

func newObjects(ingress bool) *objects {
	return &objects{ingress: ingress, ca: testpki.NewCA("bench"), key: testpki.SelfSigned(testpki.Spec{CommonName: "key", RSA: true}).Key}
}

func (o *objects) certify(host string) (*routev1.TLSConfig, *testpki.Cert) {
	cert := o.ca.Sign(testpki.Spec{Hosts: []string{host}, Key: o.key})
	return &routev1.TLSConfig{Termination: routev1.TLSTerminationEdge, Certificate: cert.CertPEM, Key: cert.KeyPEM, CACertificate: o.ca.CertPEM}, cert
}

// store creates the apps, several namespaces at a time.
func (o *objects) store(ctx context.Context, api *apiserver.Server, count int) error {
	const workers = 8
	failures := make([]error, workers)
	var running sync.WaitGroup
	for w := range workers {
		running.Go(func() {
			for a := app(0); int(a) < count && failures[w] == nil; a++ {
				if int(a)/appsPerNamespace%workers == w {
					failures[w] = errors.Join(ctx.Err(), o.storeApp(api, a))
				}
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

func (o *objects) storeApp(api *apiserver.Server, a app) error {
	if a%appsPerNamespace == 0 {
		if err := api.Send("POST", "/api/v1/namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.namespace()}}); err != nil {
			return err
		}
	}
	service := &corev1.Service{ObjectMeta: a.meta(), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: a.meta().Labels,
		Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(podPort)}},
	}}
	return errors.Join(
		api.Send("POST", a.path("/api/v1", "services"), service),
		api.Send("POST", a.slices(), a.slice(a.pods())),
		o.storeRoute(api, a),
	)
}

func (o *objects) storeRoute(api *apiserver.Server, a app) error {
	route := a.route()
	if a.secure() {
		route.Spec.TLS, _ = o.certify(a.host())
	}
	return o.create(api, a, route)
}

// create stores a Route, or an Ingress that does the same.
func (o *objects) create(api *apiserver.Server, a app, route *routev1.Route) error {
	if !o.ingress {
		return api.Send("POST", a.routes(), route)
	}
	if route.Spec.TLS != nil {
		if err := api.Send("POST", a.secrets(), a.secret(route.Spec.TLS)); err != nil {
			return err
		}
	}
	return api.Send("POST", a.ingresses(), ingressOf(route))
}
