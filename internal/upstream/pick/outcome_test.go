package pick

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/upstream/outlier"
)

const sixPods = "aabbcc"

var (
	spreading = []table.Algorithm{table.Random, table.RoundRobin, table.LeastConn}
	faults    = map[string]func(*simulatedPod){
		"503":  func(p *simulatedPod) { p.failing = 1 },
		"hang": func(p *simulatedPod) { p.hanging = 1 },
	}
)

// typically returns the median of each figure over some worlds, since the
// balancer's own draws differ from run to run.
func typically(worlds int, figures func(seed uint64) []float64) (medians []float64) {
	var all [][]float64
	for seed := range uint64(worlds) {
		for i, figure := range figures(seed) {
			if seed == 0 {
				all = append(all, nil)
			}
			all[i] = append(all[i], figure)
		}
	}
	for _, values := range all {
		slices.Sort(values)
		medians = append(medians, values[worlds/2])
	}
	return medians
}

// worldsAt returns how many worlds make a median steady. At a low rate, single
// requests decide much.
func worldsAt(rate float64) int {
	if rate <= 5 {
		return 61
	}
	return testkit.Sized(5, 15)
}

func atMost(t *testing.T, what string, got, limit float64) {
	t.Helper()
	if t.Logf("%s: %.3g", what, got); !(got <= limit) {
		t.Errorf("%s is %.3g, want at most %v", what, got, limit)
	}
}

func (w *world) secondsUntilHome() (seconds float64) {
	for ; seconds < 120; seconds++ {
		var home float64
		for m, share := range w.route.Snapshot().Shares() {
			if m.home() {
				home += share
			}
		}
		if home > 0.95 && w.route.Snapshot().parts[0].group.up.Load() == int32(len(w.pods)) {
			break
		}
		w.run(1)
	}
	return seconds
}

func TestFailingZoneCostsLittleAndComesHome(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		for _, algorithm := range spreading {
			for _, policy := range []table.ZonePolicy{table.ZoneBalanced, table.ZoneLocal} {
				t.Run(fmt.Sprint(name, "/", algorithm, "/", policy), func(t *testing.T) {
					got := typically(worldsAt(5), func(seed uint64) []float64 {
						w := newWorld(seed, sixPods, algorithm, policy, 5)
						w.run(10)
						w.inZone("a", fault)
						first, later := w.run(15), w.run(60)
						w.heal()
						return []float64{float64(first.failed), later.failures(), float64(later.changes), w.secondsUntilHome()}
					})
					// A hang shows only after a second, by when five more have been sent.
					atMost(t, "requests lost at first", got[0], map[string]float64{"503": 16, "hang": 21}[name])
					atMost(t, "share lost later", got[1], 0.07)
					atMost(t, "later changes of health", got[2], 0)
					atMost(t, "seconds until traffic is home", got[3], 35)
				})
			}
		}
	}
}

func TestAnyRateWillDo(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		for rate, seconds := range map[float64]float64{1: 60, 50: 5, testkit.Sized(5000., 50000): 3} {
			w := newWorld(1, sixPods, table.Random, table.ZoneBalanced, rate)
			w.inZone("a", fault)
			w.run(seconds)
			atMost(t, fmt.Sprint(name, " at ", rate, " a second"), w.run(min(1000/rate+1, 600)).failures(), 0.08)
		}
	}
}

func TestAPodThatFailsFastAttractsNothing(t *testing.T) {
	t.Parallel()
	for _, algorithm := range spreading {
		w := newWorld(1, sixPods, algorithm, table.ZoneBalanced, 40)
		w.pods[0].failing = 1
		w.run(5)
		atMost(t, fmt.Sprint("share lost under ", algorithm), w.run(30).failures(), 0.02)
	}
}

func TestNeverWorseThanZoneBlindBalancing(t *testing.T) {
	t.Parallel()
	var ours, theirs int
	for seed := range testkit.Sized[uint64](30, 1000) {
		r := rand.New(rand.NewPCG(seed, 1))
		layout := strings.Repeat("a", 1+r.IntN(6)) + strings.Repeat("b", 1+r.IntN(6)) + strings.Repeat("c", r.IntN(6))
		algorithm, policy := table.Algorithm(r.IntN(4)), table.ZonePolicy(r.IntN(3))
		rate, severity := math.Pow(300, r.Float64()), min(0.3+r.Float64(), 1)
		hangs, broken := r.IntN(3) == 0, []float64{0, 0, 0.01, 0.1}[r.IntN(4)]
		sick := []string{"a", "a", "a0", "b", "b", "a b"}[r.IntN(6)]
		run := func(algorithm table.Algorithm, policy table.ZonePolicy, blind bool) result {
			w := newWorld(seed, layout, algorithm, policy, rate)
			w.blind, w.broken, w.patience = blind, broken, 3*time.Second
			w.run(200 / rate)
			for _, p := range w.pods {
				if slices.Contains(strings.Fields(sick), p.Zone) || p.Pod == sick {
					if p.failing = severity; hangs {
						p.failing, p.hanging = 0, severity
					}
				}
			}
			return w.run(max(3000/rate, 40))
		}
		got, blind := run(algorithm, policy, false), run(algorithm, table.ZoneOff, true)
		// Where nothing can be gained, the two differ by chance.
		chance := 5 * math.Sqrt(2*float64(blind.failed))
		ours, theirs = ours+got.failed, theirs+blind.failed
		if float64(got.failed) > float64(blind.failed)+chance || got.changes > 4*len(layout) {
			t.Errorf("seed %d: %s, %v, %v, %.0f a second, %.2f broken; %q fail %.2f (hang: %v): %d of %d lost with %d changes, and blind %d",
				seed, layout, algorithm, policy, rate, broken, sick, severity, hangs, got.failed, got.requests, got.changes, blind.failed)
		}
	}
	atMost(t, "failures against blind balancing's, in all", float64(ours)/float64(theirs), 0.7)
}

func TestWhatAllPodsDoAlikeMovesNothing(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*world){
		"a rare error":       func(w *world) { w.broken = 0.01 },
		"a broken URL":       func(w *world) { w.broken = 0.2 },
		"half of everything": func(w *world) { w.broken = 0.5 },
		"a lost dependency":  func(w *world) { w.broken = 1 },
		"long polls":         func(w *world) { w.longPolls = 0.2 },
		"only long polls":    func(w *world) { w.longPolls = 1 },
		"a slow dependency":  func(w *world) { w.latency = 4 * time.Second },
	} {
		for _, rate := range []float64{5, 200} {
			t.Run(fmt.Sprint(name, "/", rate), func(t *testing.T) {
				got := typically(worldsAt(rate), func(seed uint64) []float64 {
					w := newWorld(seed, sixPods, spreading[seed%3], table.ZoneBalanced, rate)
					w.run(5)
					arrange(w)
					r := w.run(max(2000/rate, 40))
					return []float64{float64(r.changes), r.crossings()}
				})
				atMost(t, "changes of health", got[0], 0)
				atMost(t, "share that leaves the zone", got[1], map[float64]float64{5: 0.2, 200: 0.08}[rate])
			})
		}
	}
}

func TestOneClientGetsNoPodTakenOut(t *testing.T) {
	t.Parallel()
	one := netip.MustParseAddr("192.0.2.1")
	for name, c := range map[string]struct {
		algorithm table.Algorithm
		bad       func(w *world, q *request, n int)
	}{
		"by its cookie": {table.Random, func(w *world, q *request, _ int) {
			q.client, q.cookie = one, new(w.route.Snapshot().parts[0].group.members[0].server.plainCookie())
		}},
		"by its cookie, from many addresses of one network": {table.Random, func(w *world, q *request, n int) {
			q.client = netip.AddrFrom16([16]byte{0: 0x20, 1: 0x01, 2: 0x0d, 3: 0xb8, 14: byte(n >> 8), 15: byte(n)})
			q.cookie = new(w.route.Snapshot().parts[0].group.members[0].server.plainCookie())
		}},
		"by its address":        {table.Source, func(_ *world, q *request, _ int) { q.client = one }},
		"in step with rotation": {table.RoundRobin, func(_ *world, q *request, _ int) { q.client = one }},
	} {
		for _, rate := range []float64{5, 1000} {
			got := typically(worldsAt(rate), func(seed uint64) []float64 {
				w, n := newWorld(seed, sixPods, c.algorithm, table.ZoneBalanced, rate), 0
				w.broken = 0.01
				w.run(20 / rate)
				w.client = func(q *request) {
					if n++; n%2 == 0 {
						q.bad = true
						c.bad(w, q, n)
					}
				}
				return []float64{float64(w.run(max(2000/rate, 5)).changes)}
			})
			atMost(t, fmt.Sprint(name, " at ", rate, " a second: changes of health"), got[0], 0)
		}
	}
}

func TestCookieClientsMoveOnlyFromAPodThatFailsNearlyEverything(t *testing.T) {
	t.Parallel()
	run := func(arrange func(*world)) []float64 {
		return typically(9, func(seed uint64) []float64 {
			w, cookies := newWorld(seed, sixPods, table.Random, table.ZoneBalanced, 20), make([]string, 40)
			w.client = func(q *request) {
				i := w.random.IntN(len(cookies))
				q.client, q.cookie = netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), &cookies[i]
			}
			w.run(20)
			arrange(w)
			return []float64{float64(w.run(20).moved), w.run(20).failures()}
		})
	}
	atMost(t, "clients moved from pods that fail half", run(func(w *world) { w.inZone("a", func(p *simulatedPod) { p.failing = 0.5 }) })[0], 0)
	atMost(t, "clients moved by a lost dependency", run(func(w *world) { w.broken = 1 })[0], 0)
	for name, fault := range faults {
		atMost(t, "share lost later to a zone's "+name, run(func(w *world) { w.inZone("a", fault) })[1], 0.07)
	}
}

func TestSourceClientsLeaveABrokenPodAndComeBack(t *testing.T) {
	t.Parallel()
	w := newWorld(1, sixPods, table.Source, table.ZoneBalanced, 50)
	w.pods[0].failing = 1
	w.run(10)
	atMost(t, "share lost", w.run(30).failures(), 0.06)
	w.heal()
	w.run(20)
	r := w.run(60)
	atMost(t, "the healed pod's distance from a sixth", math.Abs(float64(r.byPod["a0"])/float64(r.requests)-1./6), 0.04)
}

func TestEnoughPodsAreLeftToCarryTheLoad(t *testing.T) {
	t.Parallel()
	t.Run("beyond half", func(t *testing.T) {
		w := newWorld(1, "aaaaaabbcc", table.Random, table.ZoneBalanced, 200)
		w.inZone("a", faults["503"])
		w.run(10)
		r := w.run(30)
		atMost(t, "the others' load over their share", r.crossings()/0.4, 2.1)
		atMost(t, "share lost", r.failures(), 0.3)
	})
	// The pods could take the load if all did their part, and those at home fail a third of theirs.
	for _, sheds := range []bool{false, true} {
		t.Run(fmt.Sprint("sheds: ", sheds), func(t *testing.T) {
			got := typically(testkit.Sized(3, 15), func(seed uint64) []float64 {
				w := newWorld(seed, "aaabbb", table.RoundRobin, table.ZoneOff, 300)
				w.patience = 5 * time.Second
				for _, p := range w.pods {
					p.capacity, p.sheds = 60, sheds
				}
				w.run(10)
				w.inZone("a", func(p *simulatedPod) { p.failing = 0.33 })
				w.run(30)
				r := w.run(60)
				return []float64{r.failures(), float64(r.changes)}
			})
			atMost(t, "share lost, against a sixth without judging", got[0], 0.2)
			atMost(t, "changes of health", got[1], 6)
		})
	}
}

// A zone that sheds load is well as soon as it has been ejected, and sick once it is back.
func TestAZoneThatFailsOnlyUnderLoadComesToRest(t *testing.T) {
	t.Parallel()
	got := typically(testkit.Sized(3, 15), func(seed uint64) []float64 {
		w := newWorld(seed, sixPods, table.Random, table.ZoneLocal, 200)
		for _, p := range w.pods {
			p.capacity, p.sheds = 60, true
		}
		w.run(240)
		r := w.run(240)
		return []float64{r.failures(), float64(r.changes)}
	})
	atMost(t, "share lost, against 0.4 without judging", got[0], 0.05)
	atMost(t, "changes of health in four minutes", got[1], 16)
}

func TestEjectionWithoutTrafficRunsOut(t *testing.T) {
	t.Parallel()
	w := newWorld(1, sixPods, table.Random, table.ZoneBalanced, 50)
	w.inZone("a", faults["503"])
	w.run(10)
	up := func() int { up, _ := w.route.Snapshot().Count(); return up }
	before := up()
	w.now = w.now.Add(outlier.MaxSilence)
	if w.route.Snapshot().parts[0].group.Refresh(); before != 4 || up() != 6 {
		t.Errorf("%d were up, and then %d", before, up())
	}
}
