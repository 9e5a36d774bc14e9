package lb_test

import (
	"math"
	"net/netip"
	"testing"

	"github.com/zonerouter/zonerouter/lb"
)

func TestWeightsHoldUnderEveryAlgorithm(t *testing.T) {
	web := lb.Service[server]{Weight: 1, Endpoints: []lb.Endpoint[server]{
		{Target: "a", ID: "a"}, {Target: "b", ID: "b", Weight: 6}, {Target: "c", ID: "c", Weight: 1}, {Target: "d", ID: "d", Weight: 2},
	}}
	for _, algorithm := range []lb.Algorithm{lb.Random, lb.RoundRobin, lb.LeastConn, lb.Source} {
		const picks = 50000
		picker, got := lb.New(algorithm, lb.Locality{}, []lb.Service[server]{web}, nil), map[server]float64{}
		for i := range picks {
			target, _ := picker.Pick(lb.Hash(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})))
			got[target] += 1. / picks
		}
		for target, want := range map[server]float64{"a": 0.1, "b": 0.6, "c": 0.1, "d": 0.2} {
			if math.Abs(got[target]-want) > 0.02 {
				t.Errorf("algorithm %d gives %v", algorithm, got)
			}
		}
	}
}

func TestANewWeightMovesClientsOnlyToItsEndpoint(t *testing.T) {
	with := func(weight int) *lb.Picker[server] {
		return lb.New(lb.Source, lb.Locality{}, []lb.Service[server]{{Weight: 1, Endpoints: []lb.Endpoint[server]{
			{Target: "a", ID: "a"}, {Target: "b", ID: "b", Weight: weight}, {Target: "c", ID: "c"},
		}}}, nil)
	}
	before, after := with(1), with(3)
	for i := range 1000 {
		client := lb.Hash(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
		was, _ := before.Pick(client)
		if is, _ := after.Pick(client); is != was && is != "b" {
			t.Fatalf("a client moves from %s to %s", was, is)
		}
	}
}
