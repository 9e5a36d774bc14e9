package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func routeTo(name, service string) *v1.HTTPRoute {
	return &v1.HTTPRoute{
		TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "HTTPRoute"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.HTTPRouteSpec{
			CommonRouteSpec: v1.CommonRouteSpec{ParentRefs: []v1.ParentReference{{Name: "front"}}},
			Hostnames:       []v1.Hostname{v1.Hostname(name + ".test")},
			Rules: []v1.HTTPRouteRule{{BackendRefs: []v1.HTTPBackendRef{{BackendRef: v1.BackendRef{
				BackendObjectReference: v1.BackendObjectReference{Name: v1.ObjectName(service), Port: new(int32(80))},
			}}}}},
		},
	}
}

// TestManyRoutes has 5,000 routes with TEST_FULL_SIZE set, and else 200. It logs how soon a new one is served.
func TestManyRoutes(t *testing.T) {
	const address = "10.3.0.1"
	testkit.InNamespace(t, func() {
		count := testkit.Sized(200, 5000)
		server := startCluster(t, "standard")
		router := startRouter(t, server, "--gateway-addresses", address)
		const services = 50
		for i := range services {
			addService(t, server, fmt.Sprint("s", i))
		}
		server.MustApply(t, gateway("front", ""))
		var writers sync.WaitGroup
		for w := range 4 {
			writers.Go(func() {
				for i := w; i < count; i += 4 {
					if err := server.Send(http.MethodPost, inDefault+"httproutes", routeTo(fmt.Sprint("r", i), fmt.Sprint("s", i%services))); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		await(t, server, inDefault+"gateways/front", func(g *v1.Gateway) bool {
			return len(g.Status.Listeners) == 1 && int(g.Status.Listeners[0].AttachedRoutes) == count
		})
		for i := 0; i < count; i += count / 100 {
			await(t, server, fmt.Sprint(inDefault, "httproutes/r", i), func(r *v1.HTTPRoute) bool { return len(r.Status.Parents) == 1 })
		}

		// served returns how long it took, after the API server had answered, until a host led to a Service.
		served := func(host, service string) time.Duration {
			start := time.Now()
			for got := ""; got != service; time.Sleep(200 * time.Microsecond) {
				if got, _ = fetch(address, host); time.Since(start) > time.Minute {
					t.Fatalf("%s leads to %q, and not to %s", host, got, service)
				}
			}
			return time.Since(start)
		}
		var delays []time.Duration
		for i := range 100 {
			name := fmt.Sprint("new", i)
			testkit.Must(t, server.Send(http.MethodPost, inDefault+"httproutes", routeTo(name, "s0")))
			delays = append(delays, served(name+".test", "s0"))
			await(t, server, inDefault+"httproutes/"+name, func(r *v1.HTTPRoute) bool { return len(r.Status.Parents) == 1 })
		}
		slices.Sort(delays)
		t.Logf("among %d routes, a new one is served after %s at the median, %s at the 90th percentile and %s at most", count, delays[50], delays[90], delays[99])

		edit := func(i int) {
			service := fmt.Sprint("s", i%services)
			server.MustApply(t, object("HTTPRoute", "edited", "parentRefs: [{name: front}], hostnames: [edited.test], rules: [{backendRefs: [{name: "+service+", port: 80}]}]"))
			served("edited.test", service)
		}
		edit(0)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var load sync.WaitGroup
		var requests, failures atomic.Int64
		for range 4 {
			load.Go(func() {
				for ; ctx.Err() == nil; requests.Add(1) {
					if _, err := fetch(address, "edited.test"); err != nil && failures.Add(1) == 1 {
						t.Error(err)
					}
				}
			})
		}
		const edits = 100
		for i := range edits {
			edit(i + 1)
		}
		stop()
		load.Wait()
		t.Logf("%d of %d requests failed during %d edits", failures.Load(), requests.Load(), edits)

		usage := router.Usage()
		if t.Logf("the router holds %s, and has held %s at most", usage.Memory, usage.PeakMemory); usage.Memory > 100*testkit.MB {
			t.Error("that is over 100 MB")
		}
	}, podIP+"/32", address+"/32")
}
