package upstream

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
)

type tally = map[string]int

func threeZones(t *testing.T) (a, b, c *pod) {
	return newPod(t, "a", "a", nil), newPod(t, "b", "b", nil), newPod(t, "c", "c", nil)
}

func TestCookieValuesAreTheStockRouters(t *testing.T) {
	const plain, hashed = "8298dfd902a9666f77adb7f14d869a23", "61df3f3d39133c2a"
	web1 := table.Endpoint{ID: "pod:web-1:web:http:10.128.2.7:8080", Pod: "web-1", Addr: netip.MustParseAddrPort("10.128.2.7:8080")}
	for _, others := range []int{1, 24} {
		for issued, config := range map[string]Config{plain: {Offline: true}, hashed: {Offline: true, HashedCookies: true}} {
			b := newRegistry(t, config).NewBackend(table.ID{Namespace: "shop", Name: "web"})
			spec := manyEndpoints(0, others)
			spec.Services[0].Endpoints = append(spec.Services[0].Endpoints, web1)
			b.Update(spec)
			for _, sent := range []string{plain, hashed} {
				if c, _ := b.WouldPick(sent, netip.Addr{}); !c.Pinned || !c.Certain || c.Endpoint.Pod != "web-1" || statusOf(t, b, web1.ID).Cookie != issued {
					t.Errorf("cookie %s gives %+v", sent, c)
				}
			}
			for _, sent := range []string{"stale", plain[:16], strings.ToUpper(plain)} {
				if c, ok := b.WouldPick(sent, netip.Addr{}); !ok || c.Pinned {
					t.Errorf("cookie %s gives %+v", sent, c)
				}
			}
		}
	}
}

func TestCookieHoldsUntilTheEndpointIsOut(t *testing.T) {
	a, b, _ := threeZones(t)
	r := addRoute(t, newRegistry(t, unprobed), over(a, b))
	want := r.to(a)
	for _, step := range []struct {
		event healthcheck.Event
		pod   string
	}{{healthcheck.TimePassed, "a"}, {healthcheck.Silence, "a"}, {healthcheck.Overloaded, "a"}, {healthcheck.Vanished, "b"}} {
		r.force(a, step.event)
		for range 2 {
			if o := r.succeed("GET", "/", want); o.pod != step.pod || o.pinned != (o.pod == "a") || o.pinned != (o.cookie == want.Cookie) {
				t.Errorf("while a is %v: %+v", r.status(a).State, o)
			}
		}
	}
}

func TestWeightZeroServesOnlyItsCookies(t *testing.T) {
	a := newPod(t, "a", "", nil)
	spec := over(a)
	spec.Services[0].Weight = 0
	r := addRoute(t, newRegistry(t, unprobed), spec)
	same(t, "pinned", r.succeed("GET", "/", r.to(a)).pinned, true)
	if o := r.send("GET", "/", Want{}); !errors.Is(o.err, ErrNoEndpoint) {
		t.Errorf("without a cookie: %v", o.err)
	}
}

func TestSourceClientsStayWithASuspect(t *testing.T) {
	a, b, c := threeZones(t)
	spec := over(a, b, c)
	spec.Algorithm = table.Source
	r := addRoute(t, newRegistry(t, unprobed), spec)
	want := Want{Client: netip.MustParseAddrPort("192.0.2.1:1")}
	home := map[string]*pod{"a": a, "b": b, "c": c}[r.succeed("GET", "/", want).pod]
	r.force(home, healthcheck.Silence)
	same(t, "the suspect's client's pod", r.succeed("GET", "/", want).pod, home.Pod)
	r.force(home, healthcheck.Vanished)
	if r.succeed("GET", "/", want).pod == home.Pod {
		t.Error("the client stays with an unreachable pod")
	}
}

func TestLastResorts(t *testing.T) {
	var pods []*pod
	for _, name := range strings.Fields("primary backup terminating suspect down unreachable") {
		p := newPod(t, name, "", nil)
		p.Backup, p.Terminating = name == "backup", name == "terminating"
		pods = append(pods, p)
	}
	r := addRoute(t, newRegistry(t, unprobed), over(pods...))
	r.force(pods[3], healthcheck.Silence)
	r.force(pods[4], healthcheck.ProbeFailed)
	r.force(pods[5], healthcheck.Vanished)
	for i, p := range pods {
		r.Update(over(pods[i:]...))
		same(t, "the tally", r.tally(4), tally{p.Pod: 4})
	}
	r.Update(over())
	if o := r.send("GET", "/", Want{}); !errors.Is(o.err, ErrNoEndpoint) {
		t.Errorf("without endpoints: %v", o.err)
	}
}

func TestPicksPassOverAnEndpointBeforeTheViewIsRebuilt(t *testing.T) {
	a, b, _ := threeZones(t)
	registry := newRegistry(t, unprobed)
	r := addRoute(t, registry, over(a, b))
	registry.tracker.Stop()
	r.endpoint(a).Learn(healthcheck.Silence, nil)
	same(t, "the tally", r.tally(4), tally{"b": 4})
}

func TestRotationOutlivesEdits(t *testing.T) {
	a, b, c := threeZones(t)
	r := addRoute(t, newRegistry(t, unprobed), over(a, b, c))
	counters := r.status(a).Counters
	got := tally{}
	for range 9 {
		r.Update(over(a, b, c))
		would, _ := r.WouldPick("", netip.Addr{})
		o := r.get()
		same(t, "the predicted pod", would.Endpoint.Pod, o.pod)
		got[o.pod]++
	}
	same(t, "the tally", got, tally{"a": 3, "b": 3, "c": 3})
	same(t, "keeping counters", r.status(a).Counters == counters, true)
	same(t, "a's connections", a.Accepted.Load(), 1)
}

func TestZonesFollowTheLocality(t *testing.T) {
	a, b, c := threeZones(t)
	registry := newRegistry(t, unprobed)
	r := addRoute(t, registry, over(a, b, c))
	same(t, "the crossing in an unknown zone", r.get().Crossing, record.CrossingUnknown)

	registry.SetLocality("a", []string{"a", "b", "c"})
	same(t, "the tally", r.tally(6), tally{"a": 6})
	same(t, "a local crossing", r.get().Crossing, record.CrossingNone)
	same(t, "a cookie's crossing", r.succeed("GET", "/", r.to(b)).Crossing, record.CrossingCookie)

	registry.SetLocality("a", nil)
	same(t, "a's share under a lone router", fmt.Sprintf("%.2f", r.status(a).Share), "0.40")
}

func TestNoPodInTheRoutersZone(t *testing.T) {
	_, b, c := threeZones(t)
	registry := newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b", "c"})
	r := addRoute(t, registry, over(b, c))
	if got := r.tally(20); got["b"] < 8 || got["c"] < 8 {
		t.Errorf("the tally is %v", got)
	}
	same(t, "the crossing", r.get().Crossing, record.CrossingNoLocal)
}

func TestNewAndRecoveredEndpointsRampUp(t *testing.T) {
	t.Parallel()
	a, b, c := threeZones(t)
	slow := func(length time.Duration, pods ...*pod) *table.Backend {
		spec := over(pods...)
		spec.SlowStart = length
		return spec
	}
	r := addRoute(t, newRegistry(t, unprobed), slow(time.Hour, a))
	percent := func(p *pod) func() float64 { return func() float64 { return math.Round(100 * r.status(p).Share) } }
	r.Update(slow(time.Hour, a, b))
	same(t, "a new pod's share", percent(b)(), 9)
	r.Update(slow(500*time.Millisecond, a, c))
	await(t, "a warm pod's share", percent(c), 50)

	r.force(a, healthcheck.Vanished, healthcheck.ProbePassed, healthcheck.ProbePassed)
	same(t, "a recovered pod's share being small", percent(a)() < 45, true)
}
