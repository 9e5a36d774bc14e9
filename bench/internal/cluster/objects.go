package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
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

// certify issues a certificate. All share one key, which takes long to make,
// but the router does not know that and parses it for each.
func (r *run) certify(host string) (*routev1.TLSConfig, *testpki.Cert) {
	cert := r.ca.Sign(testpki.Spec{Hosts: []string{host}, Key: r.key})
	return &routev1.TLSConfig{Termination: routev1.TLSTerminationEdge, Certificate: cert.CertPEM, Key: cert.KeyPEM, CACertificate: r.ca.CertPEM}, cert
}

// store creates the apps, several namespaces at a time.
func (r *run) store(ctx context.Context) error {
	const workers = 8
	failures := make([]error, workers)
	var running sync.WaitGroup
	for w := range workers {
		running.Go(func() {
			for a := app(0); int(a) < r.Routes && failures[w] == nil; a++ {
				if int(a)/appsPerNamespace%workers == w {
					failures[w] = errors.Join(ctx.Err(), r.storeApp(a))
				}
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

func (r *run) storeApp(a app) error {
	if a%appsPerNamespace == 0 {
		if err := r.api.Send("POST", "/api/v1/namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.namespace()}}); err != nil {
			return err
		}
	}
	service := &corev1.Service{ObjectMeta: a.meta(), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: a.meta().Labels,
		Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(podPort)}},
	}}
	route := a.route()
	if a.secure() {
		route.Spec.TLS, _ = r.certify(a.host())
	}
	return errors.Join(
		r.api.Send("POST", a.path("/api/v1", "services"), service),
		r.api.Send("POST", a.slices(), a.slice(a.pods())),
		r.create(a, route),
	)
}

// create stores a Route, or an Ingress that does the same.
func (r *run) create(a app, route *routev1.Route) error {
	if !r.Ingress {
		return r.api.Send("POST", a.routes(), route)
	}
	if route.Spec.TLS != nil {
		if err := r.api.Send("POST", a.secrets(), a.secret(route.Spec.TLS)); err != nil {
			return err
		}
	}
	return r.api.Send("POST", a.ingresses(), ingressOf(route))
}

const ingressRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ingress}
rules:
- {apiGroups: ["", networking.k8s.io], resources: [ingresses, ingressclasses, secrets], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ingress}
roleRef: {kind: ClusterRole, name: ingress}
subjects: [{kind: User, name: "` + string(apiserver.Router) + `"}]
`

func (a app) ingresses() string { return a.path("/apis/networking.k8s.io/v1", "ingresses") }
func (a app) secrets() string   { return a.path("/api/v1", "secrets") }

func (a app) secret(tls *routev1.TLSConfig) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: a.meta(), Type: corev1.SecretTypeTLS, StringData: map[string]string{"tls.crt": tls.Certificate + tls.CACertificate, "tls.key": tls.Key}}
}

func ingressOf(route *routev1.Route) *networkingv1.Ingress {
	to := &networkingv1.IngressServiceBackend{Name: route.Spec.To.Name, Port: networkingv1.ServiceBackendPort{Number: 80}}
	rule := networkingv1.IngressRule{Host: route.Spec.Host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{
		Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: to}}},
	}
	in := &networkingv1.Ingress{ObjectMeta: route.ObjectMeta, Spec: networkingv1.IngressSpec{IngressClassName: new("zonerouter"), Rules: []networkingv1.IngressRule{rule}}}
	if route.Spec.TLS != nil {
		in.Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{rule.Host}, SecretName: route.Name}}
	}
	return in
}
