//go:build e2e

package scale

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// route returns the Route rN to the service rN. The rest of its spec is given.
func route(namespace, n int, spec string, annotations ...string) string {
	return fmt.Sprintf(`---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {namespace: n%d, name: r%d, annotations: {%s}}
spec: {to: {name: r%[2]d}, %[4]s}
`, namespace, n, strings.Join(annotations, ", "), spec)
}

// slice returns one of the EndpointSlices of the service rN.
func slice(namespace, n, part int, pods ...int) string {
	var b strings.Builder
	fmt.Fprintf(&b, `---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: n%d, name: r%d-%d, labels: {kubernetes.io/service-name: r%[2]d}}
addressType: IPv4
ports: [{port: %[4]d}]
endpoints:
`, namespace, n, part, podPort)
	for _, pod := range pods {
		fmt.Fprintf(&b, "- {addresses: [%s], zone: %c, targetRef: {kind: Pod, name: pod-%d}}\n", address(pod), 'a'+pod%3, pod)
	}
	return b.String()
}

func (r *run) write(name string, content string) {
	testkit.WriteFile(r.t, filepath.Join(r.dir, name+".yaml"), content)
}

func host(n int) string { return fmt.Sprintf("r%d.apps.test", n) }

// writeRoutes gives each route a host, a service and a pod, and every tenth a certificate.
func (r *run) writeRoutes() {
	const perFile = 100
	ca := testpki.NewCA("root")
	for file := range r.size / perFile {
		var b strings.Builder
		for n := file * perFile; n < (file+1)*perFile; n++ {
			spec := "host: " + host(n)
			if n%10 == 0 {
				leaf := ca.Issue(host(n))
				spec += fmt.Sprintf(", tls: {insecureEdgeTerminationPolicy: Allow, certificate: %q, key: %q}", leaf.CertPEM, leaf.KeyPEM)
			}
			b.WriteString(route(file, n, spec) + slice(file, n, 0, n))
		}
		r.write(strconv.Itoa(file), b.String())
	}
}

func TestCheckOfManyRoutes(t *testing.T) {
	compare(t, testkit.Sized(2000, 100_000), func(r *run) {
		r.writeRoutes()
		r.check(r.size)
	})
}

func TestManyRoutes(t *testing.T) {
	compare(t, testkit.Sized(2000, 100_000), func(r *run) {
		r.writeRoutes()
		r.start()
		r.note("loading")

		for n := 0; n < r.size; n += 49 {
			testkit.Must(t, r.reaches("http://"+host(n), address(n)))
			r.client.CloseIdleConnections() // It would keep one for each host.
		}
		r.note("a request to every 49th")

		added := r.size / 100
		for n := r.size; n < r.size+added; n++ {
			r.write(fmt.Sprint("added-", n), route(0, n, "host: "+host(n))+slice(0, n, 0, n))
			r.Await(func() error { return r.reaches("http://"+host(n), address(n)) })
			r.client.CloseIdleConnections()
		}
		r.note("1% more, one at a time")
		r.view(r.size+added, r.size+added)
	})
}

func TestManyPathsOnAHost(t *testing.T) {
	compare(t, testkit.Sized(100, 1000), func(r *run) {
		url := func(n int) string { return fmt.Sprintf("http://shop.test/api/v1/part-%d/item", n) }
		r.start()
		r.note("starting")
		for n := range r.size {
			r.write(strconv.Itoa(n), route(0, n, fmt.Sprint("host: shop.test, path: /api/v1/part-", n))+slice(0, n, 0, n))
			r.Await(func() error { return r.reaches(url(n), address(n)) })
		}
		r.note("adding them one at a time")
		for range 10 {
			for n := range r.size {
				testkit.Must(t, r.reaches(url(n), address(n)))
			}
		}
		r.note("10 requests to each")
		r.view(r.size, r.size)
		r.check(r.size)
	})
}

// The pods are in three zones, and in slices of 100 as Kubernetes makes them.
func TestManyEndpointsInAService(t *testing.T) {
	compare(t, testkit.Sized(300, 5000), func(r *run) {
		const perSlice = 100
		pods := make([]int, r.size)
		for i := range pods {
			pods[i] = i
		}
		writeSlice := func(part int) {
			r.write(strconv.Itoa(part), slice(0, 0, part, pods[part*perSlice:min((part+1)*perSlice, r.size)]...))
		}
		awaitProbes := func() {
			for _, pod := range pods {
				r.await(func() error {
					if _, probed := r.pods.dialled.Load(address(pod)); !probed {
						return fmt.Errorf("pod %d has had no probe", pod)
					}
					return nil
				})
			}
		}
		// A pod's program never sees a probe that only connects.
		r.write("route", route(0, 0, "host: shop.test", "zonerouter.io/health-check-path: /"))
		for part := 0; part*perSlice < r.size; part++ {
			writeSlice(part)
		}
		// At full size each pod gets one probe, however long the run takes.
		r.pods.dialled.Clear()
		r.start("--zone", "a", "--router-zones", "a,b,c", "--health-check-interval", testkit.Sized("1s", "1h"))
		r.note("loading")
		awaitProbes()
		r.note("a probe of each")

		pace := time.NewTicker(5 * time.Millisecond)
		defer pace.Stop()
		for i := range pods {
			<-pace.C
			pods[i] += r.size
			writeSlice(i / perSlice)
			_, err := r.reached("http://shop.test/")
			testkit.Must(t, err)
		}
		awaitProbes()
		r.note("replacing each, 200 a second")

		local := map[string]bool{}
		for _, pod := range pods {
			local[address(pod)] = pod%3 == 0
		}
		crossed := 0
		for range r.size {
			got, err := r.reached("http://shop.test/")
			testkit.Must(t, err)
			if near, current := local[got]; !current {
				t.Fatalf("a request went to %s, which has been replaced", got)
			} else if !near {
				crossed++
			}
		}
		if crossed > r.size/2 { // A busy machine can make the zone seem slow. With no plan it is two thirds.
			t.Errorf("%d of %d requests left the zone", crossed, r.size)
		}
		r.note("as many requests")
		r.view(1, r.size)
		r.check(1)
	})
}
