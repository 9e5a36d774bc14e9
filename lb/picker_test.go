package lb_test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/lb"
)

type pod struct {
	name, zone string
	load       int
}

func (p *pod) Load() int { return p.load }

// service has a pod for each letter of zones, in that zone; "-" is no zone.
func service(name string, weight int, zones string) lb.Service[*pod] {
	s := lb.Service[*pod]{Name: name, Weight: weight}
	for i, zone := range zones {
		p := &pod{name: fmt.Sprint(name, i), zone: strings.Trim(string(zone), "-")}
		s.Endpoints = append(s.Endpoints, lb.Endpoint[*pod]{Target: p, ID: p.name, Zone: p.zone})
	}
	return s
}

func picker(algorithm lb.Algorithm, at lb.Locality, services ...lb.Service[*pod]) *lb.Picker[*pod] {
	return lb.New(algorithm, at, services, nil)
}

var (
	nowhere  = lb.Locality{}
	oneOfABC = lb.Locality{Zone: "a", Routers: []string{"a", "b", "c"}}
	all      = []lb.Algorithm{lb.Random, lb.RoundRobin, lb.LeastConn, lb.Source}
)

func client(i int) uint64 {
	return lb.Hash(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}))
}

// tally returns the share of many picks that each key gets.
func tally[K comparable](p *lb.Picker[*pod], key func(*pod, lb.Reason) K) map[K]float64 {
	const picks = 60000
	shares := map[K]float64{}
	for i := range picks {
		shares[key(p.Pick(client(i)))] += 1.0 / picks
	}
	return shares
}

func byName(p *pod, _ lb.Reason) string      { return p.name }
func byZone(p *pod, _ lb.Reason) string      { return p.zone }
func byReason(_ *pod, r lb.Reason) lb.Reason { return r }

// wantShares allows six standard deviations of a tally.
func wantShares[K comparable](t *testing.T, got, want map[K]float64) {
	t.Helper()
	for key, share := range want {
		if math.Abs(got[key]-share) > 6*math.Sqrt(share*(1-share)/60000)+1e-9 {
			t.Errorf("shares are %v, want %v", got, want)
			return
		}
	}
	if len(got) != len(want) {
		t.Errorf("shares are %v, want %v", got, want)
	}
}

func TestWeightBelongsToTheService(t *testing.T) {
	for _, algorithm := range all {
		p := picker(algorithm, nowhere,
			service("solo", 75, "a"), service("pair", 25, "ab"), service("zero", 0, "a"), service("empty", 90, ""))
		wantShares(t, tally(p, byName), map[string]float64{"solo0": 0.75, "pair0": 0.125, "pair1": 0.125})
	}
}

func TestNothingToPick(t *testing.T) {
	if p := picker(lb.Random, nowhere, service("zero", 0, "a"), service("empty", 1, "")); p != nil {
		t.Error("got a picker")
	}
}

func TestRotationIsSmoothAndOutlivesThePicker(t *testing.T) {
	services := []lb.Service[*pod]{service("x", 100, "---"), service("y", 50, "-")}
	var p *lb.Picker[*pod]
	var names []string
	for range 18 {
		p = lb.New(lb.RoundRobin, nowhere, services, p)
		peeked, _ := p.Peek(0)
		picked, _ := p.Pick(0)
		if peeked != picked {
			t.Fatalf("peeked %s, then picked %s", peeked.name, picked.name)
		}
		names = append(names, picked.name)
	}
	for i := range len(names) - 9 {
		if got := strings.Join(slices.Sorted(slices.Values(names[i:i+9])), " "); got != "x0 x0 x1 x1 x2 x2 y0 y0 y0" || names[i] == names[i+1] {
			t.Fatalf("the rotation is %v", names)
		}
	}
}

func TestShortLivedForksFollowThePlan(t *testing.T) {
	s := service("web", 1, "abc")
	s.Advice.Yardstick = true
	p, shares := picker(lb.RoundRobin, oneOfABC, s), map[lb.Reason]float64{}
	for range 60000 {
		shares[byReason(p.Fork().Pick(0))] += 1.0 / 60000
	}
	wantShares(t, shares, map[lb.Reason]float64{lb.ReasonLocal: 0.99, lb.ReasonYardstick: 0.01})
}

func TestLoadIsAvoided(t *testing.T) {
	s := service("p", 1, "---")
	s.Endpoints[0].Target.load, s.Endpoints[1].Target.load = 9, 1
	wantShares(t, tally(picker(lb.LeastConn, nowhere, s), byName), map[string]float64{"p2": 1})
	wantShares(t, tally(picker(lb.Random, nowhere, s), byName), map[string]float64{"p1": 1.0 / 3, "p2": 2.0 / 3})
}

func TestLeastConnLevelsALargeService(t *testing.T) {
	s := service("p", 1, strings.Repeat("-", 500))
	p := picker(lb.LeastConn, nowhere, s)
	for range 5000 {
		picked, _ := p.Pick(0)
		picked.load++
	}
	for _, e := range s.Endpoints {
		if e.Target.load < 9 || e.Target.load > 11 {
			t.Fatalf("%s has %d of 5000", e.ID, e.Target.load)
		}
	}
}

func TestSourceMovesOnlyTheClientsOfARemovedPod(t *testing.T) {
	s := service("p", 1, "aabbcc")
	gone := s.Endpoints[2].Target
	before := picker(lb.Source, oneOfABC, s)
	s.Endpoints = slices.Delete(s.Endpoints, 2, 3)
	after := picker(lb.Source, lb.Locality{Zone: "c"}, s)
	for i := range 2000 {
		was, _ := before.Pick(client(i))
		next, _ := before.PickWhere(client(i), func(p *pod) bool { return p != gone })
		is, _ := after.Pick(client(i))
		if was != gone && is != was || is != next {
			t.Fatalf("client %d was on %s, failed over to %s and is on %s", i, was.name, next.name, is.name)
		}
	}
}

// Routers of different versions share clients, so the hash may never change.
func TestSourceHashIsStable(t *testing.T) {
	p := picker(lb.Source, nowhere, service("p", 1, "------"))
	var got []string
	for _, addr := range []string{"192.0.2.1", "::ffff:192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1"} {
		picked, _ := p.Pick(lb.Hash(netip.MustParseAddr(addr)))
		got = append(got, picked.name)
	}
	if want := "p0 p0 p4 p1 p0"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestPicksFollowThePlan(t *testing.T) {
	for _, algorithm := range all[:3] {
		p := picker(algorithm, oneOfABC, service("p", 1, "abbbbcccc"))
		wantShares(t, tally(p, byZone), map[string]float64{"a": 0.4, "b": 0.3, "c": 0.3})
		wantShares(t, tally(p, byReason), map[lb.Reason]float64{lb.ReasonLocal: 0.4, lb.ReasonCapacity: 0.6})
		planned := map[string]float64{}
		for pod, share := range p.Shares {
			planned[pod.name] = share
		}
		wantShares(t, tally(p, byName), planned)
	}
}

func TestReasons(t *testing.T) {
	with := func(policy lb.Policy, advice lb.Advice, zones string) lb.Service[*pod] {
		s := service("p", 1, zones)
		s.Policy, s.Advice = policy, advice
		return s
	}
	busy, slow := lb.Advice{Yardstick: true}, lb.Advice{Shift: 0.25, Yardstick: true}
	for name, c := range map[string]struct {
		service lb.Service[*pod]
		want    map[lb.Reason]float64
	}{
		"even":                {with(lb.Balanced, lb.Advice{}, "abc"), map[lb.Reason]float64{lb.ReasonLocal: 1}},
		"busy":                {with(lb.Balanced, busy, "abc"), map[lb.Reason]float64{lb.ReasonLocal: 0.99, lb.ReasonYardstick: 0.01}},
		"slow":                {with(lb.Balanced, slow, "abc"), map[lb.Reason]float64{lb.ReasonLocal: 0.75, lb.ReasonSlow: 0.25}},
		"slow and alone":      {with(lb.Balanced, slow, "aa"), map[lb.Reason]float64{lb.ReasonLocal: 1}},
		"slow and held local": {with(lb.Local, slow, "abbbb"), map[lb.Reason]float64{lb.ReasonLocal: 1}},
		"off":                 {with(lb.Off, slow, "abc"), map[lb.Reason]float64{lb.ReasonUnzoned: 1}},
		"elsewhere":           {with(lb.Local, slow, "bc"), map[lb.Reason]float64{lb.ReasonNoLocal: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			wantShares(t, tally(picker(lb.Random, oneOfABC, c.service), byReason), c.want)
		})
	}
}

func TestWarmingEndpointGetsLess(t *testing.T) {
	s := service("p", 1, "aab")
	s.Endpoints[0].Withheld = 0.5
	for _, algorithm := range all[:3] {
		wantShares(t, tally(picker(algorithm, nowhere, s), byName), map[string]float64{"p0": 0.2, "p1": 0.4, "p2": 0.4})
		wantShares(t, tally(picker(algorithm, lb.Locality{Zone: "a"}, s), byName), map[string]float64{"p0": 0.24, "p1": 0.48, "p2": 0.28})
	}
}

func TestPickWhere(t *testing.T) {
	p := picker(lb.RoundRobin, oneOfABC, service("p", 1, "bbaacc"), service("q", 0, "d"))
	for name, c := range map[string]struct {
		accept func(*pod) bool
		want   map[string]float64
	}{
		"prefers home": {func(p *pod) bool { return p.name != "p2" }, map[string]float64{"p3": 1}},
		"spreads":      {func(p *pod) bool { return p.zone != "a" }, map[string]float64{"p0": 0.25, "p1": 0.25, "p4": 0.25, "p5": 0.25}},
		"may fail":     {func(p *pod) bool { return p.zone == "d" }, map[string]float64{}},
	} {
		t.Run(name, func(t *testing.T) {
			got := map[string]float64{}
			for range 60000 {
				if picked, ok := p.PickWhere(0, c.accept); ok {
					got[picked.name] += 1.0 / 60000
				}
			}
			wantShares(t, got, c.want)
		})
	}
}

func TestPickAllocatesNothing(t *testing.T) {
	for _, algorithm := range all {
		p := picker(algorithm, oneOfABC, service("p", 2, "abbcc"), service("q", 1, "aabc"))
		if n := testing.AllocsPerRun(100, func() { p.Pick(7) }); n != 0 {
			t.Errorf("algorithm %d allocates %v times", algorithm, n)
		}
	}
}

func BenchmarkPick(b *testing.B) {
	for i, name := range []string{"random", "roundrobin", "leastconn", "source"} {
		for _, perZone := range []int{2, 1667} {
			b.Run(fmt.Sprintf("%s/%d", name, 3*perZone), func(b *testing.B) {
				p := picker(all[i], oneOfABC, service("p", 1, strings.Repeat("abc", perZone)))
				for b.Loop() {
					p.Pick(7)
				}
			})
		}
	}
}
