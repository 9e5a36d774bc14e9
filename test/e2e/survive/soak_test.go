//go:build e2e

package survive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// TestSoak sends the same traffic to two services. One is only changed, and may
// fail nothing. The pods of the other suffer one fault after another.
func TestSoak(t *testing.T) {
	t.Parallel()
	length := testkit.Sized(4*time.Second, 30*time.Minute)
	if text := os.Getenv("TEST_SOAK_TIME"); text != "" {
		var err error
		if length, err = time.ParseDuration(text); err != nil {
			t.Fatalf("TEST_SOAK_TIME: %v", err)
		}
	}
	fromFiles(t, length+10*time.Minute, func(s *site) { soak(s, length) })
}

// judgedLength is the least in which memory levels off early enough to be judged.
const judgedLength = 2 * time.Minute

func soak(s *site, length time.Duration) {
	r := s.startRouter()
	before := r.atRest()
	steady := s.startService("steady", "", "d", "d", "d")
	troubled := s.startService("troubled", "haproxy.router.openshift.io/timeout: 1s,", "a", "a", "b", "b", "c", "c")
	for _, v := range []*service{steady, troubled} {
		useEach(s, r, slices.Collect(maps.Values(v.routes)))
	}
	calm, rough := newLoad(s.T, r.Ports), newLoad(s.T, r.Ports)
	rough.faulty = true
	calm.mix(steady)
	rough.mix(troubled)

	faults := faultsOf(s, troubled)
	hold := min(length/time.Duration(2*len(faults)), 1500*time.Millisecond)
	began, changes := time.Now(), newChanger(steady, r)
	change := func() {
		for end := time.Now().Add(hold); time.Now().Before(end); time.Sleep(400 * time.Millisecond) {
			changes.next()
		}
	}
	var samples []holdings
	for n := 0; (n < len(faults) || time.Since(began) < length) && !s.Failed(); n++ {
		mend := faults[n%len(faults)](troubled.pods[rand.N(len(troubled.pods))])
		change()
		mend()
		change()
		samples = append(samples, r.holdings())
	}
	took := time.Since(began)
	calm.awaitEach()
	rough.awaitEach() // It has recovered by itself.
	calm.stop()
	rough.stop()

	usage := r.Usage()
	s.Logf("%s with %d faults and %d changes; the router used %.0f%% of a core, and %s at its peak",
		took.Round(time.Second), len(samples), changes.made, 100*usage.CPU.Seconds()/took.Seconds(), usage.PeakMemory)
	s.Logf("exchanges with the steady service: %s; with the troubled one: %s", calm, rough)
	if s.Failed() {
		return
	}
	if _, failed := rough.tally(); failed == 0 && length >= judgedLength {
		s.Error("the faults have harmed nothing")
	}
	for i, floor := range floors(samples) {
		s.Logf("the least in quarter %d: %s", i+1, floor)
	}
	if err := flat(samples); err != nil && length >= judgedLength {
		s.Error(err)
	}

	for _, v := range []*service{steady, troubled} {
		s.remove(v.name)
	}
	s.Logf("at rest before: %s", before)
	s.Logf("at rest after:  %s", r.awaitRest(before))
	r.wantNoPanic()
}

// A fault harms a pod, or its zone, and returns what ends that.
type fault func(*pod) (mend func())

func faultsOf(s *site, v *service) []fault {
	lab, err := zonelab.Start()
	testkit.Must(s, err)
	loseZone := func(how zonelab.Fault) fault {
		return func(p *pod) func() {
			testkit.Must(s, lab.Break(p.zone, how))
			return func() { testkit.Must(s, lab.Mend()) }
		}
	}
	return []fault{
		func(p *pod) func() { // It dies, and another replaces it.
			p.crash()
			return func() {
				v.pods[slices.Index(v.pods, p)] = s.startPod(p.zone)
				v.list(v.pods...)
			}
		},
		loseZone(zonelab.Silent),
		func(p *pod) func() {
			p.hanging.Store(true)
			return func() { p.hanging.Store(false) }
		},
		func(p *pod) func() { // It dies, and starts again.
			p.crash()
			return p.listen
		},
		loseZone(zonelab.Rejecting),
		func(p *pod) func() {
			p.resetting.Store(true)
			p.resetConnections()
			return func() { p.resetting.Store(false) }
		},
	}
}

// mix adds large bodies, streams and aborts to the usual requests.
func (l *load) mix(v *service) {
	pause, rarely := testkit.Sized(400*time.Millisecond, 1500*time.Millisecond), testkit.Sized(700*time.Millisecond, 10*time.Second)
	l.request(v, pause)
	for _, r := range v.routes {
		for major := 1; major <= 2; major++ {
			if major == 2 && r.routeKind == plain {
				continue
			}
			l.call(call{route: r, method: "POST", size: testkit.Sized[int64](300_000, 1_500_000), once: true}, major, l.client(major), rarely)
			client := l.client(major)
			l.repeat("an aborted request to "+r.id, rarely/2, func(ctx context.Context) error {
				// The end comes in the handshake, the upload, the wait or the download.
				ctx, cancel := context.WithTimeout(ctx, rand.N(10*time.Millisecond))
				defer cancel()
				c := call{route: r, method: []string{"GET", "POST"}[rand.N(2)], size: 5_000_000, wait: rand.N(10 * time.Millisecond)}
				if _, err := c.send(ctx, client); ctx.Err() == nil || errors.Is(err, errCorrupt) {
					return err
				}
				return nil
			})
		}
	}
	for _, kind := range []routeKind{plain, edge, reencrypt, passthrough} {
		l.converse("a WebSocket to "+v.routes[kind].id, webSockets(l.t, l.at, v.routes[kind]))
	}
	for _, kind := range []routeKind{edgeH2C, reencryptH2, passthrough} {
		l.converse("a gRPC stream to "+v.routes[kind].id, l.grpcStreams(v.routes[kind]))
	}
}

// converse opens one stream after another, and aborts half of them.
func (l *load) converse(name string, open opener) {
	l.repeat(name, 100*time.Millisecond, func(ctx context.Context) error {
		s, err := open(ctx)
		for i := 0; i < 5 && err == nil; i++ {
			time.Sleep(testkit.Sized(50*time.Millisecond, 400*time.Millisecond))
			err = s.echo()
		}
		if err == nil && rand.N(2) == 0 {
			err = s.finish()
		}
		return err
	})
}

// floors returns the least of each measure in each quarter of a run. Load and
// faults raise a measure for a while, but only a leak raises its floor.
func floors(samples []holdings) (least [4]holdings) {
	for i := range least {
		quarter := samples[i*len(samples)/4 : (i+1)*len(samples)/4]
		least[i] = quarter[0]
		for _, sample := range quarter {
			least[i] = least[i].floor(sample)
		}
	}
	return least
}

// flat compares the last quarter with the second. The first is for warming up.
func flat(samples []holdings) error {
	least := floors(samples)
	early, late := least[1], least[3]
	if late.resident > early.resident+10*testkit.MB || late.heap > early.heap+2*testkit.MB ||
		late.goroutines > early.goroutines+40 || late.descriptors > early.descriptors+60 {
		return fmt.Errorf("the router has grown from %s to %s", early, late)
	}
	return nil
}

func TestFlatTellsALeakFromNoise(t *testing.T) {
	// A full soak takes 600 samples, with a fault and some hundred requests between two.
	run := func(grow func(h *holdings, i int)) (samples []holdings) {
		for i := range 600 {
			h := holdings{50 * testkit.MB, 10 * testkit.MB, 100, 300}
			grow(&h, i)
			samples = append(samples, h)
		}
		return samples
	}
	for name, c := range map[string]struct {
		grow  func(*holdings, int)
		leaks bool
	}{
		"bursts":                     {func(h *holdings, i int) { h.goroutines += i % 7 * i }, false},
		"warming up":                 {func(h *holdings, i int) { h.resident += testkit.Bytes(min(i, 100)) * testkit.MB }, false},
		"a goroutine in six faults":  {func(h *holdings, i int) { h.goroutines += i / 6 }, true},
		"a descriptor in four":       {func(h *holdings, i int) { h.descriptors += i / 4 }, true},
		"10 kB of heap for each":     {func(h *holdings, i int) { h.heap += testkit.Bytes(i * 10_000) }, true},
		"50 kB outside it, for each": {func(h *holdings, i int) { h.resident += testkit.Bytes(i * 50_000) }, true},
	} {
		if err := flat(run(c.grow)); (err != nil) != c.leaks {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
