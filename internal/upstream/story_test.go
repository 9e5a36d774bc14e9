package upstream_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// These go through a whole router, from manifests.

func podIn(t *testing.T, zone string) *Pod {
	p := NewPod(t, "pod-"+zone)
	p.Zone = zone
	return p
}

func TestEveryBodyReachesTheLivePodOnceAndWhole(t *testing.T) {
	dead, live := NewPod(t, "dead"), NewPod(t, "live")
	dead.Stop()
	var mu sync.Mutex
	received := map[string]int{}
	live.HandleFunc("/orders", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		received[string(body)]++
	})
	r := Start(t, Route("shop.test").To(dead, live).Annotate("haproxy.router.openshift.io/balance", "roundrobin"))
	client := r.Client
	for i := range 20 {
		// Some arrive with their head, and some are streamed.
		body := strings.Repeat(fmt.Sprint(i, ";"), 1+i%3*50000)
		response, err := client.Post("http://shop.test/orders", "text/plain", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		mu.Lock()
		if response.StatusCode != 200 || received[body] != 1 || len(received) != i+1 {
			t.Errorf("POST %d got %d, and arrived %d times", i, response.StatusCode, received[body])
		}
		mu.Unlock()
	}
}

func TestZonePolicyAnnotation(t *testing.T) {
	a, b, c := podIn(t, "a"), podIn(t, "b"), podIn(t, "c")
	route := Route("shop.test").To(a, b, c).Annotate("haproxy.router.openshift.io/balance", "roundrobin")
	r := Start(t, Settings{"--zone", "a"}, route)
	// As the only router, it keeps 40% under the default policy.
	for policy, want := range map[string]int{"local": 100, "off": 33, "balanced": 40, "nearby": 40} {
		r.Apply(route.Annotate("zonerouter.io/zone-policy", policy))
		var local int
		for range 100 {
			if r.Get("http://shop.test/").WantStatus(200).IsFrom(a) == nil {
				local++
			}
		}
		if local < want-3 || local > want+3 {
			t.Errorf("%s keeps %d of 100 local, want about %d", policy, local, want)
		}
	}
	r.AwaitLog("zone-policy", "nearby")
}

func TestBadHealthAnnotationsOnlyWarn(t *testing.T) {
	p := NewPod(t, "web")
	r := Start(t, Route("shop.test").To(p).
		Annotate("zonerouter.io/health-check-path", "/ HTTP/1.1\r\nX-Added: 1\r\nX:").
		Annotate("zonerouter.io/slow-start", "-1s"))
	r.Get("http://shop.test/").WantPod(p)
	r.AwaitLog("health-check-path")
	r.AwaitLog("slow-start")
}

func TestHealthCheckPathTakesAPodOut(t *testing.T) {
	sick, well := NewPod(t, "sick"), NewPod(t, "well")
	sick.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) })
	route := Route("shop.test").To(sick, well).
		Annotate("zonerouter.io/health-check-path", "/ready").
		Annotate("router.openshift.io/haproxy.health.check.interval", "100ms")
	r := Start(t, route)
	r.AwaitLog("endpoint is down", "sick", "503")
	for i := range 10 {
		r.Apply(route.Annotate("haproxy.router.openshift.io/timeout", fmt.Sprint(30+i, "s")))
		r.Get("http://shop.test/").WantPod(well)
		r.Get("http://shop.test/").WantPod(well)
	}
}
