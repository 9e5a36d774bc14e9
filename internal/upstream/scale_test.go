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
	for _, b := range registry.allBackends() {
		b.Close()
	}
	same(t, "what is left", len(registry.endpoints)+len(registry.backends), 0)
}

func TestEndpointListedTwiceLeavesNothing(t *testing.T) {
	p, registry := deadPod(t, "p", ""), newRegistry(t, unprobed)
	r := addRoute(t, registry, over(p, p))
	r.Update(over(p, p))
	r.Update(over())
	same(t, "the endpoints left", len(registry.endpoints), 0)
}

func TestLostZoneOfALargeServiceIsNotQuadratic(t *testing.T) {
	registry := newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b", "c"})
	r := addRoute(t, registry, manyEndpoints(0, 5000))
	before := memory()
	r.refresh()
	oneRebuild := memory().TotalAlloc - before.TotalAlloc

	before = memory()
	for _, m := range r.view.Load().members {
		if m.place == placeLocal {
			m.endpoint.suspect(errSilentDial)
			m.endpoint.learn(healthcheck.Vanished, errVanished)
		}
	}
	if c, _ := r.WouldPick("", netip.Addr{}); c.State != healthcheck.Up {
		t.Errorf("picked %+v", c)
	}
	await(t, "the crossing", func() record.Crossing {
		var l Lease
		l.backend = r.Backend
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
	b := registry.NewBackend(table.ID{}, table.Plain)
	spec := over(deadPod(t, "a1", "a").script(idle), deadPod(t, "a2", "a").script(idle), deadPod(t, "b", "b").script(idle))
	spec.Algorithm = table.Random
	b.Update(spec)
	var l Lease
	var rec record.Record
	return func() {
		l.Begin(b, Want{Replayable: true})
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
