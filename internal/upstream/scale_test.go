package upstream

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"testing"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
)

// manyEndpoints is for registries that are offline: nothing listens there.
func manyEndpoints(first, n int) *table.Backend {
	s := table.Service{Name: "web", Weight: 1}
	for i := first; i < first+n; i++ {
		addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 1, byte(i >> 8), byte(i)}), 8080)
		name := fmt.Sprint("web-", i)
		s.Endpoints = append(s.Endpoints, table.Endpoint{ID: "pod:" + name + ":web:http:" + addr.String(), Pod: name, Zone: "abc"[i%3 : i%3+1], Addr: addr})
	}
	return &table.Backend{Services: []table.Service{s}}
}

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestManyRoutesAreSmallAndLeaveNothing(t *testing.T) {
	const routes = 5000
	var specs []*table.Backend
	for i := range routes {
		specs = append(specs, manyEndpoints(2*i, 2))
	}
	registry := newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b", "c"})
	before := memory()
	for _, spec := range specs {
		addRoute(t, registry, spec)
	}
	each := (memory().HeapAlloc - before.HeapAlloc) / routes
	if t.Logf("a route with two endpoints takes %d bytes", each); each > 3200 {
		t.Fail()
	}
	for route := range registry.Routes() {
		route.Close()
	}
	same(t, "what is left", len(registry.tracker.Endpoints())+len(registry.Routes()), 0)
}

func TestRoutesOnOneServiceCostItOnce(t *testing.T) {
	registry := newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b", "c"})
	spec, grown := manyEndpoints(0, 1000), manyEndpoints(0, 1001)
	all := []route{addRoute(t, registry, spec)}
	before := memory()
	for range 1000 {
		all = append(all, addRoute(t, registry, spec))
	}
	added := memory()
	for _, r := range all {
		r.Update(grown)
	}
	held, spent := (added.HeapAlloc-before.HeapAlloc)/1000, (memory().TotalAlloc-added.TotalAlloc)/1000
	if t.Logf("a further route holds %d bytes, and a new pod allocates %d for each", held, spent); held > 1500 || spent > 2500 {
		t.Fail()
	}
}

func TestRoutesOnOneServiceKeepTheirOwnRotationAndCounters(t *testing.T) {
	a, b, c := threeZones(t)
	registry, spec := newRegistry(t, Config{Offline: true, HashedCookies: true}), over(a, b)
	one, two := addRoute(t, registry, spec), addRoute(t, registry, spec)
	got := tally{}
	for range 4 {
		got["one to "+one.get().pod]++
		got["two to "+two.get().pod]++
	}
	same(t, "the tally", got, tally{"one to a": 2, "one to b": 2, "two to a": 2, "two to b": 2})
	ofA, ofB := one.status(a), one.status(b)
	if other := two.status(a); other.Counters == ofA.Counters || other.Cookie == ofA.Cookie {
		t.Errorf("both routes have %+v", other)
	}

	// The new pod takes the place that the old one leaves, but not its counters.
	for _, spec := range []*table.Backend{over(b), over(b, c)} {
		one.Update(spec)
		two.Update(spec)
	}
	same(t, "keeping b's counters", one.status(b).Counters == ofB.Counters, true)
	same(t, "c having a's counters", one.status(c).Counters == ofA.Counters, false)
	same(t, "a's cookie still counting", one.succeed("GET", "/", Want{Cookie: ofA.Cookie}).pinned, false)
}

func TestEndpointListedTwiceLeavesNothing(t *testing.T) {
	p, registry := deadPod(t, "p", ""), newRegistry(t, unprobed)
	r := addRoute(t, registry, over(p, p))
	r.Update(over(p, p))
	r.Update(over())
	same(t, "the endpoints left", len(registry.tracker.Endpoints()), 0)
}

func TestLostZoneOfALargeServiceIsNotQuadratic(t *testing.T) {
	registry := newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b", "c"})
	r := addRoute(t, registry, manyEndpoints(0, 5000))
	before := memory()
	r.refresh()
	oneRebuild := memory().TotalAlloc - before.TotalAlloc

	before = memory()
	for m := range r.Snapshot().Members {
		if m.Spec.Zone == "a" {
			m.Endpoint.Suspect(health.ErrSilentDial)
			m.Endpoint.Learn(healthcheck.Vanished, nil)
		}
	}
	if c, _ := r.WouldPick("", netip.Addr{}); c.State != healthcheck.Up {
		t.Errorf("picked %+v", c)
	}
	await(t, "the crossing", func() record.Crossing {
		var l Lease
		l.Begin(r.Backend, &Want{})
		l.member = l.first(true)
		return l.crossing()
	}, record.CrossingNoLocal)
	if rebuilds := (memory().TotalAlloc - before.TotalAlloc) / oneRebuild; rebuilds > 200 {
		t.Errorf("3,334 changes cost as much as %d rebuilds", rebuilds)
	}
}

// pooledExchange returns the registry's part of a keep-alive request.
func pooledExchange(t testing.TB) func() {
	registry := NewRegistry(unprobed)
	t.Cleanup(registry.Close)
	registry.SetLocality("a", []string{"a", "b"})
	idle := func(_ net.Conn, r *bufio.Reader) { _, _ = r.ReadByte() }
	b := registry.NewBackend(table.ID{})
	spec := over(deadPod(t, "a1", "a").script(idle), deadPod(t, "a2", "a").script(idle), deadPod(t, "b", "b").script(idle))
	spec.Algorithm = table.Random
	b.Update(spec)
	var l Lease
	var rec record.Record
	return func() {
		l.Begin(b, &Want{Replayable: true})
		if _, err := l.Open(); err != nil {
			t.Fatal(err)
		}
		l.Responded(200)
		l.Cookie()
		l.Report(&rec)
		l.End()
	}
}

func TestPooledExchangeAllocatesNothing(t *testing.T) {
	same(t, "allocations", testing.AllocsPerRun(5000, pooledExchange(t)), 0)
}

func BenchmarkPooledExchange(b *testing.B) {
	exchange := pooledExchange(b)
	for b.Loop() {
		exchange()
	}
}
