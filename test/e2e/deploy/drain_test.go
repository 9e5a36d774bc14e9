//go:build e2e

package deploy_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

const drainable = `
{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: drainable, namespace: default}, spec: {host: drainable.apps.test, to: {kind: Service, name: drainable}}}
---
{apiVersion: v1, kind: Service, metadata: {name: drainable, namespace: default}, spec: {ports: [{port: 3001}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: drainable, namespace: default, labels: {kubernetes.io/service-name: drainable}},
 addressType: IPv4, ports: [{port: 3001}], endpoints: [
  {addresses: [10.1.0.1], zone: a, targetRef: {kind: Pod, name: web-a, namespace: default}},
  {addresses: [10.1.0.2], zone: b, targetRef: {kind: Pod, name: web-b, namespace: default}}]}`

// load keeps asking a router, and counts.
type load struct {
	sent, failed atomic.Int64
	stop         func()
}

func startLoad(t *testing.T, router corev1.Pod) *load {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l, client := &load{stop: func() { cancel(); running.Wait() }}, testkit.Ports{HTTP: router.Status.PodIP + ":80"}.Client(t, nil)
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if _, err := testkit.Get(client, "http://drainable.apps.test/", nil); err != nil && l.failed.Add(1) == 1 {
				t.Errorf("through %s: %v", router.Name, err)
			}
			l.sent.Add(1)
		}
	})
	t.Cleanup(l.stop)
	return l
}

// drains has a router in each of the zones a and b.
func drains(t *testing.T, n *nodes) {
	held, release := make(chan struct{}, 1), make(chan struct{})
	letGo := sync.OnceFunc(func() { close(release) })
	defer letGo()
	a, b := testkit.NewPodAt(t, "10.1.0.1:3001"), testkit.NewPodAt(t, "10.1.0.2:3001").Start()
	a.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			held <- struct{}{}
			<-release
		}
	})
	a.Start()
	n.MustApply(t, drainable)

	// inA and inB follow the routers, and each has a client at all times.
	var inA, inB corev1.Pod
	loads := map[string]*load{}
	ask := func(router corev1.Pod, path string) error {
		_, err := testkit.Get(testkit.Ports{HTTP: router.Status.PodIP + ":80"}.Client(t, nil), "http://drainable.apps.test"+path, nil)
		return err
	}
	findRouters := func() {
		for _, pod := range n.awaitRouters(t, "default", ourImage, ourImage) {
			if *map[string]*corev1.Pod{"worker-a-1": &inA, "worker-b-1": &inB}[pod.Spec.NodeName] = pod; loads[pod.Name] == nil {
				testkit.Eventually(t, func() error { return ask(pod, "/") })
				loads[pod.Name] = startLoad(t, pod)
			}
		}
	}
	// served counts what each pod gets while each router takes 100 requests.
	served := func() (byA, byB int32) {
		byA, byB = a.Requests.Load(), b.Requests.Load()
		for _, router := range []corev1.Pod{inA, inB} {
			for range 100 {
				testkit.Must(t, ask(router, "/"))
			}
		}
		return a.Requests.Load() - byA, b.Requests.Load() - byB
	}
	awaitBothUsed := func() {
		testkit.Eventually(t, func() error {
			if byA, byB := served(); byA < 50 || byB < 50 {
				return fmt.Errorf("the zones got %d and %d requests", byA, byB)
			}
			return nil
		})
	}
	findRouters()
	awaitBothUsed()
	n.zonerouter(t, "drain zone a", 1, "--name", "default, other")

	slow := make(chan error, 1)
	go func() { slow <- ask(inA, "/slow") }()
	testkit.Receive(t, held)
	command := n.launch(t, "drain zone a --name default")
	command.AwaitOutput("the router " + inA.Name + " has 1 in flight on zone a")
	letGo()
	testkit.Must(t, testkit.Receive(t, slow))
	n.finish(t, command, 0, "zone a is drained: nothing is in flight on 2 routers")
	drainedAt := a.Requests.Load()
	served()

	// The router in zone a is made anew, and must know from its first request.
	loads[inA.Name].stop()
	testkit.Must(t, n.Send("DELETE", home+"/pods/"+inA.Name, struct{}{}))
	findRouters()
	served()
	if more := a.Requests.Load() - drainedAt; more > 0 {
		t.Errorf("the drained zone got %d requests", more)
	}
	n.zonerouter(t, "drain --name default", 0, "zone a\n")

	// With nothing else left the route is still served, and the command says so.
	command = n.launch(t, "drain pod default/web-b --name default")
	command.AwaitOutput("no other usable pod")
	served()
	n.zonerouter(t, "undrain zone a --name default", 0, "has ended on 2 routers")
	n.finish(t, command, 0, "pod default/web-b is drained")
	if _, byB := served(); byB > 0 {
		t.Errorf("the drained pod got %d requests", byB)
	}
	n.zonerouter(t, "undrain pod default/web-b --name default", 0)
	awaitBothUsed()

	n.zonerouter(t, "undrain zone b --name default", 1, "zone b is not drained")
	n.zonerouter(t, "drain zone x --name default", 1, "misspelt")
	for name, l := range loads {
		l.stop()
		t.Logf("%s: %d requests, %d failed", name, l.sent.Load(), l.failed.Load())
		wantNoErrors(t, n.running[name])
	}
}
