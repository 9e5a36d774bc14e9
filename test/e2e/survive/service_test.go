//go:build e2e

package survive

import (
	"fmt"
	"strings"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// routeKind is a way from the router to a pod.
type routeKind struct{ name, termination, port string }

var (
	plain       = routeKind{"plain", "", "http"}
	edge        = routeKind{"edge", "edge", "http"}
	edgeH2C     = routeKind{"h2c", "edge", "h2c"}
	reencrypt   = routeKind{"reencrypt", "reencrypt", "https"}
	reencryptH2 = routeKind{"reencrypt-h2", "reencrypt", "h2"}
	passthrough = routeKind{"passthrough", "passthrough", "h2"}

	routeKinds = []routeKind{plain, edge, edgeH2C, reencrypt, reencryptH2, passthrough}
)

// route is a Route in the namespace default, named after its host.
type route struct {
	routeKind
	id, service string
	certificate *testpki.Cert
	// annotations are in YAML's flow style, each followed by a comma.
	annotations string
}

func (r route) host() string { return r.id + ".apps.test" }

func (r route) url() string {
	if r.termination == "" {
		return "http://" + r.host()
	}
	return "https://" + r.host()
}

func (r route) manifest() string {
	var tls string
	if r.termination != "" {
		tls = "termination: " + r.termination
		if r.termination == "reencrypt" {
			tls += fmt.Sprintf(", destinationCACertificate: %q", authority.CertPEM)
		}
		if r.certificate != nil {
			tls += fmt.Sprintf(", certificate: %q, key: %q", r.certificate.CertPEM, r.certificate.KeyPEM)
		}
		tls = ", tls: {" + tls + "}"
	}
	return fmt.Sprintf(`---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {namespace: default, name: %s, annotations: {%s haproxy.router.openshift.io/balance: roundrobin}}
spec: {host: %s, to: {kind: Service, name: %s}, port: {targetPort: %s}%s}
`, r.id, r.annotations, r.host(), r.service, r.port, tls)
}

// endpoint is a pod as an EndpointSlice lists it.
type endpoint struct {
	name, ip, zone string
	terminating    bool
}

func sliceManifest(service string, endpoints ...endpoint) string {
	var b strings.Builder
	fmt.Fprintf(&b, `---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: default, name: %s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: http, port: %d}, {name: h2c, port: %d, appProtocol: kubernetes.io/h2c}, {name: https, port: %d}, {name: h2, port: %d}]
endpoints:
`, service, httpPort, h2cPort, httpsPort, h2Port)
	for _, e := range endpoints {
		fmt.Fprintf(&b, "- {addresses: [%s], zone: %s, targetRef: {kind: Pod, name: %s}, conditions: {ready: %t, serving: true, terminating: %t}}\n",
			e.ip, e.zone, e.name, !e.terminating, e.terminating)
	}
	return b.String()
}

// service is some pods, with a route of every kind to them.
type service struct {
	site   *site
	name   string
	pods   []*pod
	routes map[routeKind]route
}

// startService starts a pod in each of the zones. Every route gets the annotations.
func (s *site) startService(name, annotations string, zones ...string) *service {
	v := &service{site: s, name: name, routes: map[routeKind]route{}}
	for _, zone := range zones {
		v.pods = append(v.pods, s.startPod(zone))
	}
	v.list(v.pods...)
	for _, kind := range routeKinds {
		v.putRoute(route{routeKind: kind, id: name + "-" + kind.name, service: name, annotations: annotations})
	}
	return v
}

func (v *service) putRoute(r route) {
	v.routes[r.routeKind] = r
	v.site.put(r.id, r.manifest())
}

// list makes these the service's endpoints.
func (v *service) list(pods ...*pod) {
	var endpoints []endpoint
	for _, p := range pods {
		endpoints = append(endpoints, p.endpoint)
	}
	v.site.put(v.name, sliceManifest(v.name, endpoints...))
}
