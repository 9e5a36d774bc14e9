//go:build e2e

package outage

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const (
	firstPod, secondPod = "10.128.0.1", "10.128.0.2"

	routePath = "/apis/route.openshift.io/v1/namespaces/default/routes"
	slicePath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
)

// surroundings are the routers' own Service, their Secret, and a scraper's right.
const surroundings = `
{apiVersion: v1, kind: Namespace, metadata: {name: ingress}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: ingress, name: routers, labels: {kubernetes.io/service-name: routers}}
addressType: IPv4
endpoints:
- {addresses: [10.128.0.8], zone: a, targetRef: {kind: Pod, name: router-1}}
- {addresses: [10.128.0.9], zone: b, targetRef: {kind: Pod, name: router-2}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: ingress, name: trial-ticket-keys}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: ingress, name: tickets},
 rules: [{apiGroups: [""], resources: [secrets], resourceNames: [trial-ticket-keys], verbs: [get, update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: ingress, name: tickets},
 roleRef: {kind: Role, name: tickets}, subjects: [{kind: User, name: "` + string(apiserver.Router) + `"}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: scraper},
 rules: [{apiGroups: [route.openshift.io], resources: [routers/metrics], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: scraper},
 roleRef: {kind: ClusterRole, name: scraper}, subjects: [{kind: User, name: guest}]}`

type scene struct {
	t      *testing.T
	api    *apiserver.Server
	routes int
	ports  testkit.Ports // those that Prometheus scrapes
	env    []string
	plain  *http.Client
	ca     *testpki.Cert
	shared *testpki.Cert // lends its RSA key to the routes, as making one takes long
}

func newScene(t *testing.T, routes int) *scene {
	s := &scene{
		t: t, api: apiserver.Start(t), routes: routes, ports: testkit.FreePorts(t),
		plain: &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true}},
		ca:    testpki.NewCA("routes"), shared: testpki.SelfSigned(testpki.Spec{CommonName: "key", RSA: true}),
	}
	s.env = []string{
		"KUBECONFIG=" + s.api.Kubeconfig(apiserver.Router), "ROUTER_SERVICE_NAME=trial", "ROUTER_SERVICE_NAMESPACE=ingress", "POD_NAME=router-1",
		"ROUTER_UPDATE_STATUS=false", "DEFAULT_CERTIFICATE_PATH=" + testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.pem"), s.ca.Issue("*.test").PEM()),
	}
	pods := testkit.NewPodAt(t, "0.0.0.0:8080")
	pods.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey))
	})
	pods.Start()

	s.api.MustApply(t, surroundings)
	var creating sync.WaitGroup
	failures := make([]error, 8)
	for worker := range failures {
		creating.Go(func() {
			for n := worker; n < routes && failures[worker] == nil; n += len(failures) {
				failures[worker] = s.create(n)
			}
		})
	}
	creating.Wait()
	testkit.Must(t, errors.Join(failures...))
	return s
}

func host(n int) string { return fmt.Sprintf("r%d.test", n) }

// create gives a route a Service and a pod, and every tenth a certificate.
func (s *scene) create(n int) error {
	meta := metav1.ObjectMeta{Name: fmt.Sprint("r", n)}
	route := routev1.Route{
		TypeMeta: metav1.TypeMeta{APIVersion: "route.openshift.io/v1", Kind: "Route"}, ObjectMeta: meta,
		Spec: routev1.RouteSpec{Host: host(n), To: routev1.RouteTargetReference{Kind: "Service", Name: meta.Name, Weight: new(int32(100))}},
	}
	if n%10 == 0 {
		leaf := s.ca.Sign(testpki.Spec{Hosts: []string{host(n)}, Key: s.shared.Key})
		route.Spec.TLS = &routev1.TLSConfig{Termination: "edge", InsecureEdgeTerminationPolicy: "Allow", Certificate: leaf.CertPEM, Key: leaf.KeyPEM}
	}
	if n == 0 {
		route.Labels = map[string]string{"size": "small"}
	}
	service := corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: "None", Ports: []corev1.ServicePort{{Port: 8080}}}}
	return errors.Join(s.api.Send("POST", "/api/v1/namespaces/default/services", service),
		s.api.Send("POST", slicePath, slice(n, firstPod)), s.api.Send("POST", routePath, route))
}

func slice(n int, pod string) discoveryv1.EndpointSlice {
	name := fmt.Sprint("r", n)
	return discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{pod}, Zone: new("a"), TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: name}}},
	}
}

func (s *scene) launch(ports testkit.Ports, flags ...string) *testkit.Router {
	cmd := testkit.Command(s.t, flags...)
	cmd.Env = slices.Concat(ports.Env(), s.env)
	return &testkit.Router{Process: testkit.Start(s.t, cmd), Ports: ports}
}

func (s *scene) get(r *testkit.Router, n int) *routertest.Response {
	client := r.Client(s.t, nil)
	defer client.CloseIdleConnections()
	return routertest.Fetch(s.t, client, "http://"+host(n)+"/")
}

func (s *scene) reaches(r *testkit.Router, n int, pod string) error {
	return s.get(r, n).Says(net.JoinHostPort(pod, "8080"))
}

type prometheus struct {
	*scene
	address string
}

// startPrometheus loads the shipped alerts with their minutes cut to seconds.
// ZonerouterWatchBroken still waits until the router's cache of tokens has expired,
// and then for longer than ZonerouterDown would take.
func (s *scene) startPrometheus() prometheus {
	dir, p := s.t.TempDir(), prometheus{s, testkit.FreeAddr(s.t)}
	shipped, err := os.ReadFile(filepath.Join(testkit.Root(s.t), "deploy", "monitoring", "alerts.yaml"))
	testkit.Must(s.t, err)
	rules := strings.NewReplacer("for: 2m", "for: 1s", "stale_seconds > 300", "stale_seconds > 13").Replace(string(shipped))
	// Only the router's own few series are kept, and a slow scrape is no failure.
	config := fmt.Sprintf(`
global: {evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs:
- job_name: router
  scrape_interval: %s
  authorization: {credentials: %q}
  static_configs: [{targets: [%q]}]
  metric_relabel_configs: [{source_labels: [__name__], regex: "zonerouter_(ready|watch|state).*", action: keep}]
`, testkit.WriteFile(s.t, filepath.Join(dir, "alerts.yaml"), rules), testkit.Sized("2s", "10s"), s.api.Token(apiserver.Guest), s.ports.Admin)
	testkit.Start(s.t, exec.Command(testkit.Tool(s.t, "prometheus"), "--config.file", testkit.WriteFile(s.t, filepath.Join(dir, "prometheus.yaml"), config),
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", p.address))
	return p
}

func (p prometheus) finds(query string) error {
	return routertest.Fetch(p.t, p.plain, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query)).Says(`"value":`)
}

func (p prometheus) fires(alert string) error {
	return p.finds(fmt.Sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, alert))
}
