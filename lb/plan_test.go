package lb_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/lb"
)

type shares = map[string]float64

func TestPlan(t *testing.T) {
	for name, c := range map[string]struct {
		zone, routers  string
		policy         lb.Policy
		capacity, want shares
	}{
		"even":                    {"a", "abc", lb.Balanced, shares{"a": 2, "b": 2, "c": 2}, shares{"a": 1}},
		"short of pods":           {"a", "abc", lb.Balanced, shares{"a": 1, "b": 4, "c": 4}, shares{"a": 0.4, "b": 0.3, "c": 0.3}},
		"only router":             {"a", "", lb.Balanced, shares{"a": 2, "b": 2, "c": 2}, shares{"a": 0.4, "b": 0.3, "c": 0.3}},
		"a zone without routers":  {"a", "ab", lb.Balanced, shares{"a": 2, "b": 2, "c": 2}, shares{"a": 0.8, "c": 0.2}},
		"not among the routers":   {"a", "bc", lb.Balanced, shares{"a": 2, "b": 2, "c": 2}, shares{"a": 1}},
		"no local pod":            {"a", "abc", lb.Balanced, shares{"a": 0, "b": 2, "c": 2}, shares{"b": 0.5, "c": 0.5}},
		"pods without a zone":     {"a", "a", lb.Balanced, shares{"a": 1, "": 1}, shares{"a": 0.6, "": 0.4}},
		"local":                   {"a", "abc", lb.Local, shares{"a": 1, "b": 40}, shares{"a": 1}},
		"local without local pod": {"a", "a", lb.Local, shares{"b": 1, "c": 3}, shares{"b": 0.25, "c": 0.75}},
		"off":                     {"a", "abc", lb.Off, shares{"a": 1, "b": 3}, shares{"a": 0.25, "b": 0.75}},
		"own zone unknown":        {"", "", lb.Local, shares{"": 1, "b": 3}, shares{"": 0.25, "b": 0.75}},
		"no pods":                 {"a", "abc", lb.Balanced, nil, nil},
	} {
		got := lb.Plan(lb.Locality{Zone: c.zone, Routers: strings.Split(c.routers, "")}, c.policy, c.capacity)
		wrong := len(got) != len(c.want)
		for zone, share := range c.want {
			wrong = wrong || !(math.Abs(got[zone]-share) < 1e-9)
		}
		if wrong {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// Every router of a random layout builds its own picker, and gets the same inflow.
func TestNoPodExceedsTheTolerance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	letters := func(from string, n int) (s string) {
		for range n {
			s += string(from[min(random.IntN(len(from)), random.IntN(len(from)))])
		}
		return s
	}
	for range 1000 {
		routers := strings.Split(letters("abcde", 1+random.IntN(7)), "")
		zones := letters("cab-de"[random.IntN(4):], 1+random.IntN(24))
		tolerance := []float64{1.2, 1.2, 1, 1.5}[random.IntN(4)]
		s := service("p", 1, zones)

		load := map[*pod]float64{}
		var total, local, mostLocal float64
		for _, zone := range routers {
			at := lb.Locality{Zone: zone, Routers: routers, Tolerance: tolerance}
			for pod, share := range picker(lb.Random, at, s).Shares {
				share /= float64(len(routers))
				load[pod] += share
				total += share
				if pod.zone == zone {
					local += share
				}
			}
		}
		for _, zone := range "abcde" {
			r := float64(strings.Count(strings.Join(routers, ""), string(zone))) / float64(len(routers))
			e := float64(strings.Count(zones, string(zone))) / float64(len(zones))
			mostLocal += min(r, tolerance*e)
		}
		if !(math.Abs(total-1) < 1e-9) || local < mostLocal-1e-9 {
			t.Fatalf("routers %v, pods %s: %v is served and %v stays local, where %v could", routers, zones, total, local, mostLocal)
		}
		for pod, share := range load {
			if times := share * float64(len(zones)); times > tolerance+1e-9 {
				t.Fatalf("routers %v, pods %s: %s gets %v times its share, over %v", routers, zones, pod.name, times, tolerance)
			}
		}
	}
}
