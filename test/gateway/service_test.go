package gateway

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

const inDefault = "/apis/gateway.networking.k8s.io/v1/namespaces/default/"

func object(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: default}, spec: {%s}}", kind, name, spec)
}

func gateway(name, more string) string {
	return object("Gateway", name, "gatewayClassName: "+className+", listeners: [{name: http, protocol: HTTP, port: 80}], "+more)
}

// podIP must be among the addresses of the test's network namespace.
const podIP = "10.1.0.1"

// addService starts a pod that answers with its name.
func addService(t *testing.T, server *apiserver.Server, name string) {
	listener, err := net.Listen("tcp", podIP+":0")
	testkit.Must(t, err)
	pod := testkit.NewPodAt(t, listener.Addr().String())
	pod.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) })
	pod.Serve(listener)
	server.MustApply(t, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s, namespace: default, labels: {kubernetes.io/service-name: %[1]s}},
 addressType: IPv4, ports: [{port: %d}], endpoints: [{addresses: [%s]}]}`, name, pod.Addr.Port(), podIP))
}

var client = &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

// fetch returns the body of a 200.
func fetch(address, host string) (string, error) {
	return testkit.Get(client, "http://"+address+"/", http.Header{"Host": {host}})
}

// await waits until the object at a path exists and is as wanted.
func await[T any](t *testing.T, server *apiserver.Server, path string, wanted func(*T) bool) (found *T) {
	t.Helper()
	testkit.Eventually(t, func() error {
		found = new(T)
		if err := server.Get(path, found); err != nil || wanted(found) {
			return err
		}
		return fmt.Errorf("%s is %+v", path, found)
	})
	return found
}

func programmed(reason string) func(*v1.Gateway) bool {
	return func(g *v1.Gateway) bool {
		c := meta.FindStatusCondition(g.Status.Conditions, "Programmed")
		return c != nil && c.Reason == reason && c.ObservedGeneration == g.Generation
	}
}

// TestReplicasShareServices has two routers start without the CRDs and the rights, and get them later.
func TestReplicasShareServices(t *testing.T) {
	routers := []string{"10.2.0.1", "10.2.0.2"}
	testkit.InNamespace(t, func() {
		server := startBare(t)
		applyManifests(t, server, "CustomResourceDefinition", "--platform", "kubernetes")
		testkit.Eventually(t, func() error { return server.Get("/apis/route.openshift.io/v1/routes", nil) })
		listRouters := func(secondReady bool) {
			server.MustApply(t, fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
 metadata: {name: peers, namespace: %s, labels: {kubernetes.io/service-name: peers}}, ports: [{port: 1936}], endpoints: [
  {addresses: [%s], targetRef: {kind: Pod, name: router-0}, nodeName: a, conditions: {ready: true}},
  {addresses: [%s], targetRef: {kind: Pod, name: router-1}, nodeName: b, conditions: {ready: %t}}]}`, routerNamespace, routers[0], routers[1], secondReady))
		}
		listRouters(true)
		start := func(i int) {
			router := testkit.LaunchRouter(t, fmt.Sprint("POD_NAME=router-", i), "ROUTER_SERVICE_NAME=zonerouter", "ROUTER_SERVICE_NAMESPACE="+routerNamespace,
				"--kubeconfig", server.Kubeconfig(apiserver.Router), "--bind-address", routers[i])
			if router.AwaitOutput(`"msg":"ready"`); strings.Contains(router.Output(), "gateway.networking") {
				t.Errorf("a router that is not meant to serve Gateways complains:\n%s", router.Output())
			}
		}
		start(0)
		installCRDs(t, server, "standard")
		start(1)
		applyManifests(t, server, rights+"|GatewayClass", "--gateway")
		for _, name := range []string{"blue", "green"} {
			addService(t, server, name)
			server.MustApply(t, gateway(name, "infrastructure: {labels: {team: "+name+"}}"),
				object("HTTPRoute", name, "parentRefs: [{name: "+name+"}, {name: theirs}], rules: [{backendRefs: [{name: "+name+", port: 80}]}]"))
		}

		for i, name := range []string{"blue", "green"} {
			await(t, server, inDefault+"gateways/"+name, programmed("AddressNotAssigned"))
			path, address := "/api/v1/namespaces/default/services/"+name+"-"+className, fmt.Sprint("192.0.2.", i+1)
			service := await(t, server, path, func(s *corev1.Service) bool { return s.Spec.Type == "LoadBalancer" && s.Labels["team"] == name })
			service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
			testkit.Must(t, server.Send(http.MethodPut, path+"/status", service))
			if g := await(t, server, inDefault+"gateways/"+name, programmed("Programmed")); g.Status.Addresses[0].Value != address {
				t.Errorf("the Gateway %s has the addresses %v", name, g.Status.Addresses)
			}
			// What a load balancer would reach.
			slice := await(t, server, slicePath(name), func(s *discoveryv1.EndpointSlice) bool { return len(s.Endpoints) == len(routers) })
			for _, e := range slice.Endpoints {
				testkit.Eventually(t, func() error {
					got, err := fetch(net.JoinHostPort(e.Addresses[0], fmt.Sprint(*slice.Ports[0].Port)), "any.test")
					if err == nil && got != name {
						t.Fatalf("the Service of %s leads to %s", name, got)
					}
					return err
				})
			}
		}

		// A tenant cannot point its Service at another's port.
		const blue = "/api/v1/namespaces/default/services/blue-" + className
		service := get[corev1.Service](t, server, blue)
		own := service.Spec.Ports[0].TargetPort
		service.Spec.Ports[0].TargetPort.IntVal ^= 1
		testkit.Must(t, server.Send(http.MethodPut, blue, service))
		await(t, server, blue, func(s *corev1.Service) bool { return s.Spec.Ports[0].TargetPort == own })

		listRouters(false)
		for _, name := range []string{"blue", "green"} {
			await(t, server, slicePath(name), func(s *discoveryv1.EndpointSlice) bool { return !*s.Endpoints[1].Conditions.Ready })
		}

		// Another controller's entry outlasts an edit.
		route := await(t, server, inDefault+"httproutes/blue", func(r *v1.HTTPRoute) bool { return len(r.Status.Parents) == 1 })
		theirs := route.Status.Parents[0]
		theirs.ControllerName, theirs.ParentRef.Name = "example.com/theirs", "theirs"
		route.Status.Parents = append(route.Status.Parents, theirs)
		testkit.Must(t, server.Send(http.MethodPut, inDefault+"httproutes/blue/status", route))
		server.MustApply(t, object("HTTPRoute", "blue", "parentRefs: [{name: theirs}]"))
		await(t, server, inDefault+"httproutes/blue", func(r *v1.HTTPRoute) bool {
			return len(r.Status.Parents) == 1 && r.Status.Parents[0].ControllerName == theirs.ControllerName
		})
		await(t, server, inDefault+"gateways/blue", func(g *v1.Gateway) bool { return g.Status.Listeners[0].AttachedRoutes == 0 })

		// A Service that is not the Gateway's is left alone.
		server.MustApply(t, "{apiVersion: v1, kind: Service, metadata: {name: red-"+className+", namespace: default}, spec: {ports: [{port: 9}]}}", gateway("red", ""))
		await(t, server, inDefault+"gateways/red", programmed("NoResources"))

		// A move to another class takes along what the routers have made, and nothing else.
		server.MustApply(t, gateway("mover", ""))
		await(t, server, slicePath("mover"), func(*discoveryv1.EndpointSlice) bool { return true })
		for _, name := range []string{"red", "mover"} {
			server.MustApply(t, strings.Replace(gateway(name, ""), className, "theirs", 1))
		}
		for _, path := range []string{"/api/v1/namespaces/default/services/mover-" + className, slicePath("mover")} {
			testkit.Eventually(t, func() error {
				if err := server.Get(path, nil); err == nil || !strings.Contains(err.Error(), "404 Not Found") {
					return cmp.Or(err, fmt.Errorf("%s is still there", path))
				}
				return nil
			})
		}

		versions := func() (all []string) {
			for _, path := range []string{inDefault + "gateways/blue", inDefault + "gateways/green", inDefault + "httproutes/green", blue, slicePath("blue")} {
				all = append(all, get[corev1.ConfigMap](t, server, path).ResourceVersion)
			}
			return all
		}
		testkit.Eventually(t, func() error {
			before := versions()
			if time.Sleep(3 * time.Second); !slices.Equal(before, versions()) {
				return fmt.Errorf("the routers go on writing: %v, then %v", before, versions())
			}
			return nil
		})
		get[corev1.Service](t, server, "/api/v1/namespaces/default/services/red-"+className)
	}, podIP+"/32", routers[0]+"/32", routers[1]+"/32")
}

func slicePath(gateway string) string {
	return "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/" + gateway + "-" + className + "-ipv4"
}
