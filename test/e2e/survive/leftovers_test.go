//go:build e2e

package survive

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestRemovedRoutesLeaveNothing(t *testing.T) {
	t.Parallel()
	// Maps keep the room that they once needed, so only a second round shows
	// whether the heap keeps anything for each route.
	const heapPerRoute, heapNoise = 50, testkit.MB / 2
	fromEachSource(t, 20*time.Minute, func(s *site) {
		count := testkit.Sized(120, 10_000)
		if _, slow := s.source.(*cluster); slow {
			count /= 20
		}
		pods := []*pod{s.startPod("a"), s.startPod("b")}
		r := s.startRouter()
		before := r.atRest()
		s.Logf("at first: %s", before)
		first := addUseAndRemove(s, r, pods, "first", count, before)
		second := addUseAndRemove(s, r, pods, "second", count, before)
		if grown := second.heap - first.heap; grown > heapNoise+testkit.Bytes(count*heapPerRoute) {
			s.Errorf("the second round left %s more on the heap", grown)
		}
		r.wantNoPanic()
	})
}

// addUseAndRemove gives each route a service and two endpoints of its own.
func addUseAndRemove(s *site, r router, pods []*pod, round string, count int, before holdings) holdings {
	const perGroup, probes = 100, "zonerouter_probes_total"
	probeInterval := testkit.Sized(300*time.Millisecond, 15*time.Second)
	kinds := append(slices.Repeat([]routeKind{plain}, 15), routeKinds[1:]...)
	var routes []route
	for i := range count {
		id := fmt.Sprint("batch-", round, "-", i)
		next := route{routeKind: kinds[i%len(kinds)], id: id, service: id}
		next.annotations = fmt.Sprintf("router.openshift.io/haproxy.health.check.interval: %dms,", probeInterval.Milliseconds())
		if next.termination == "edge" {
			next.certificate = authority.Issue(next.host())
		}
		routes = append(routes, next)
	}
	probed := r.scrape().sum(probes)
	for group := range slices.Chunk(routes, perGroup) {
		var b strings.Builder
		for _, next := range group {
			var endpoints []endpoint
			for _, p := range pods {
				endpoints = append(endpoints, endpoint{name: next.id + "-" + p.name, ip: p.ip, zone: p.zone})
			}
			b.WriteString(sliceManifest(next.id, endpoints...) + next.manifest())
		}
		s.put(group[0].id, b.String())
	}
	useEach(s, r, routes)

	var inUse series
	r.Await(func() error {
		time.Sleep(probeInterval / 3)
		if inUse = r.scrape(); inUse.sum(probes)-probed < count {
			return fmt.Errorf("only %d probes have run", inUse.sum(probes)-probed)
		}
		return nil
	})
	pooled, own := inUse.sum("zonerouter_upstream_connections{"), inUse.mentioning("batch-")
	s.Logf("%d routes in use: %d endpoints, %d pooled connections, %d series; %s",
		count, inUse.sum("zonerouter_endpoints{"), pooled, len(own), r.holdings())
	if pooled == 0 || len(own) < count {
		s.Fatal("there is too little that could be left")
	}

	for group := range slices.Chunk(routes, perGroup) {
		s.remove(group[0].id)
	}
	r.awaitRest(before)
	settled := r.scrape()
	time.Sleep(probeInterval * 5 / 4)
	left := r.scrape()
	if n := left.sum(probes) - settled.sum(probes); n > 0 {
		s.Errorf("%d more probes have run", n)
	}
	if own := left.mentioning("batch-"); len(own) > 0 {
		s.Errorf("%d series are left, such as %s", len(own), own[0])
	}
	r.Await(func() error {
		counted, open := r.scrape().sum("zonerouter_upstream_connections{"), pods[0].connections()+pods[1].connections()
		if counted+open > 0 {
			return fmt.Errorf("the router counts %d connections to pods, and they have %d", counted, open)
		}
		return nil
	})
	after := r.atRest()
	s.Logf("removed: %s", after)
	return after
}

// useEach makes a request by each route, as soon as that is served.
func useEach(s *site, r router, routes []route) {
	client := newClient(s.T, r.Ports, 1)
	for group := range slices.Chunk(routes, 50) {
		r.Await(func() error {
			var all sync.WaitGroup
			errs := make([]error, len(group))
			for i, next := range group {
				all.Go(func() { _, errs[i] = get(next).send(s.Context(), client) })
			}
			all.Wait()
			return errors.Join(errs...)
		})
	}
}

func (s series) mentioning(text string) (names []string) {
	for name := range s {
		if strings.Contains(name, text) {
			names = append(names, name)
		}
	}
	return names
}
