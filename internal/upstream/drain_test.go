package upstream

import (
	"testing"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
)

func TestDrainedZoneGetsNothingWhileAnotherServes(t *testing.T) {
	g := newGate(t)
	a, b := newPod(t, "a", "a", g.handle), newPod(t, "b", "b", nil)
	registry, zone := newRegistry(t, unprobed), pick.Drains{Zones: []string{"a"}}
	registry.SetLocality("a", []string{"a", "b"})
	spec := over(a, b)
	spec.Services[0].ZonePolicy = table.ZoneLocal
	r := addRoute(t, registry, spec)
	cookie := r.to(a)
	held := r.begin("GET", "/hold", Want{})
	<-g.arrived

	registry.SetDrains(pick.DrainedBySettings, zone)
	same(t, "the tally", r.tally(10), tally{"b": 10})
	if o := r.succeed("GET", "/", cookie); o.pod != "b" || o.pinned || !r.status(a).Drained {
		t.Errorf("the cookie's holder got %+v", o)
	}
	same(t, "the progress", registry.DrainProgress(zone), pick.DrainProgress{Endpoints: 1, InFlight: 1})
	g.open()
	same(t, "the held status", (<-held).status, 200)

	only := addRoute(t, registry, over(a))
	same(t, "the pod of a route that has no other", only.get().pod, "a")
	same(t, "the progress", registry.DrainProgress(zone), pick.DrainProgress{Endpoints: 1, LastResort: 1})
	b.Stop()
	same(t, "the pod once the other is gone", r.get().pod, "a")
}

func TestEachSourceOfDrainsHoldsByItself(t *testing.T) {
	a, b, c := threeZones(t)
	c.Drained = true
	registry, podA := newRegistry(t, unprobed), pick.Drains{Pods: []pick.Pod{{Namespace: "shop", Name: "a"}}}
	r, stranger := addRoute(t, registry, over(a, b, c)), addRouteIn(t, registry, "other", over(a, b))
	registry.SetDrains(pick.DrainedByCluster, podA)
	same(t, "another namespace's tally", stranger.tally(4), tally{"a": 2, "b": 2})
	registry.SetDrains(pick.DrainedBySettings, pick.Drains{Zones: []string{"a"}})
	registry.SetDrains(pick.DrainedBySettings, pick.Drains{})
	same(t, "the tally", r.tally(4), tally{"b": 4})
	registry.SetDrains(pick.DrainedByCluster, pick.Drains{})
	same(t, "the tally", r.tally(4), tally{"a": 2, "b": 2})
}

func TestRemovedEndpointIsListedUntilItsExchangesEnd(t *testing.T) {
	a, b, c := threeZones(t)
	registry := newRegistry(t, unprobed)
	r := addRoute(t, registry, over(a, b))
	release := r.occupy(r.to(a))
	r.Update(over(b))
	r.Update(over(b, c))
	r.tally(2)
	if leaving := r.Leaving(); len(leaving) != 1 || leaving[0].Endpoint.Pod != "a" {
		t.Errorf("leaving are %+v", leaving)
	}
	same(t, "what is in flight", registry.DrainProgress(pick.Drains{Zones: []string{"a"}}).InFlight, 1)
	release()
	same(t, "the endpoints leaving", len(r.Leaving()), 0)
}

func TestEndpointsWeightsDivideItsServicesTraffic(t *testing.T) {
	a, b, _ := threeZones(t)
	a.Weight = 3
	if got := addRoute(t, newRegistry(t, unprobed), over(a, b)).tally(100); got["a"] < 73 || got["a"] > 77 {
		t.Errorf("the tally is %v", got)
	}
}
