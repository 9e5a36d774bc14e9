package budget

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
)

var (
	shop, cart = &Tenant{Namespace: "a", Name: "shop"}, &Tenant{Namespace: "a", Name: "cart"}
	blog       = &Tenant{Namespace: "b", Name: "blog"}
)

const unit = 64 << 10

// lines returns n holdings of one unit each, of which the first is the oldest.
func lines(n int, tenant *Tenant, client string, state State, age time.Duration) (all []Holding) {
	for i := range n {
		all = append(all, Holding{Tenant: tenant, Client: netip.MustParseAddr(client), State: state, Age: age + time.Duration(n-i), Bytes: unit})
	}
	return all
}

// planFor plans for a capacity of 100 units.
func planFor(census ...[]Holding) *plan {
	p := &plan{capacity: 100 * unit, census: slices.Concat(census...)}
	for _, h := range p.census {
		p.used += h.Bytes
	}
	p.make()
	return p
}

type loss struct {
	tenant *Tenant
	client string
	action action
}

func (p *plan) want(t *testing.T, want map[loss]int, refused ...*Tenant) {
	t.Helper()
	got := map[loss]int{}
	for _, v := range p.victims {
		got[loss{v.Tenant, v.Client.String(), v.action}]++
	}
	if !maps.Equal(got, want) {
		t.Errorf("gave up %v, want %v", got, want)
	}
	if len(p.refused) != len(refused) || slices.ContainsFunc(refused, func(r *Tenant) bool { return p.refused[*r] == 0 }) {
		t.Errorf("refused %v, want %v", p.refused, refused)
	}
}

const one, two = "192.0.2.1", "192.0.2.2"

func TestIdleConnectionsGoFirst(t *testing.T) {
	planFor(lines(40, nil, one, Idle, time.Minute), lines(55, shop, one, Stalled, time.Hour)).
		want(t, map[loss]int{{nil, one, closeIdle}: 35})
}

func TestWhatWasJustUsedIsNeitherIdleNorStalled(t *testing.T) {
	planFor(lines(20, nil, one, Idle, 0), lines(62, shop, one, Stalled, 0)).want(t, nil)
}

func TestTheHeaviestClientOfTheHeaviestRouteLosesItsOldest(t *testing.T) {
	p := planFor(lines(10, blog, one, Stalled, time.Hour), lines(10, shop, one, Stalled, time.Hour), lines(60, shop, two, Stalled, time.Minute))
	p.want(t, map[loss]int{{shop, two, resetStalled}: 10})
	for i, h := range p.census[20:] {
		if (h.State == Leaving) != (i < 10) {
			t.Errorf("the transfer that is number %d by age has state %d", i, h.State)
		}
	}
}

func TestAnIPv6NetworkIsOneClient(t *testing.T) {
	p := planFor(lines(30, shop, one, Stalled, time.Hour), lines(25, shop, "2001:db8::1", Stalled, time.Minute), lines(25, shop, "2001:db8::2", Stalled, time.Second))
	p.want(t, map[loss]int{{shop, "2001:db8::1", resetStalled}: 10})
}

func TestBusyWorkIsRefusedBeforeItIsReset(t *testing.T) {
	planFor(lines(10, blog, one, Stalled, time.Hour), lines(80, shop, one, Busy, time.Hour)).want(t, nil, shop)
	planFor(lines(17, blog, one, Stalled, time.Hour), lines(80, shop, one, Busy, time.Hour)).
		want(t, map[loss]int{{shop, one, evict}: 7}, shop)
}

func TestManyRoutesGainANamespaceNothing(t *testing.T) {
	planFor(lines(33, blog, one, Busy, 0), lines(28, shop, one, Busy, 0), lines(28, cart, one, Busy, 0)).want(t, nil, shop, cart)
}

func TestARouteIsSafeFromItsNeighbourInTheNamespace(t *testing.T) {
	planFor(lines(5, cart, one, Busy, 0), lines(85, shop, one, Busy, 0)).want(t, nil, shop)
}

func TestNoRoutePaysForHandshakes(t *testing.T) {
	planFor(lines(45, shop, one, Stalled, time.Hour), lines(52, nil, one, Stalled, 0)).want(t, nil)
	planFor(lines(45, shop, one, Stalled, time.Hour), lines(60, nil, one, Stalled, 0)).want(t, map[loss]int{{nil, one, evict}: 10})
}

func TestWhatIsLeavingIsNotMadeUpForTwice(t *testing.T) {
	planFor(lines(40, shop, one, Leaving, 0), lines(70, shop, one, Stalled, time.Hour)).want(t, nil)
}

func TestAnyCensusIsBroughtWithinCapacityAndSparesTheSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	small := &Tenant{Namespace: "c"}
	for range 500 {
		census := lines(1+random.IntN(16), small, one, Stalled, time.Hour) // a third of the least that is shared
		for range random.IntN(8) {
			tenant := []*Tenant{nil, shop, cart, blog}[random.IntN(4)]
			more := lines(random.IntN(40), tenant, []string{one, two}[random.IntN(2)], State(random.IntN(2)), time.Duration(random.IntN(2))*time.Minute)
			for i := range more {
				more[i].Bytes += random.Int64N(4) * unit
			}
			census = append(census, more...)
		}
		p := planFor(census)
		if p.used >= p.capacity {
			t.Fatalf("%d of %d are left", p.used, p.capacity)
		}
		if p.refused[*small] > 0 || slices.ContainsFunc(p.victims, func(v victim) bool { return v.Tenant == small }) {
			t.Fatalf("a tenant within its share was harmed: %v", census)
		}
	}
}

func TestAnHonestHandshakeOutlastsLargerOnesFromItsAddress(t *testing.T) {
	honest := Holding{Client: netip.MustParseAddr(one), State: Stalled, Age: grace * 9 / 10, Bytes: usualOpening}
	if p := planFor([]Holding{honest}, lines(200, nil, one, Stalled, 0)); p.census[0].State == Leaving || p.used > p.capacity {
		t.Errorf("its state is %d, and %d of %d are left", p.census[0].State, p.used, p.capacity)
	}
}
