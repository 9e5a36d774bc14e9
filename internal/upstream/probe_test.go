package upstream

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
)

const minInterval = 50 * time.Millisecond

func checked(check table.Check, spec *table.Backend) *table.Backend {
	spec.Check = check
	spec.Check.Interval = minInterval
	return spec
}

func awaitProbes(t *testing.T, count *atomic.Int32, more int32) {
	t.Helper()
	goal := count.Load() + more
	await(t, "having been probed", func() bool { return count.Load() >= goal }, true)
}

func awaitPassed(t *testing.T, r *Registry, goal uint64) {
	t.Helper()
	await(t, "having been probed", func() bool { return r.tracker.ProbesPassed.Load() >= goal }, true)
}

func TestDownPodStaysOutThroughEditsUntilItPasses(t *testing.T) {
	t.Parallel()
	sick, well := deadPod(t, "sick", ""), newPod(t, "well", "", nil)
	registry := newRegistry(t, Config{})
	r := addRoute(t, registry, checked(table.Check{}, over(sick, well)))
	r.awaitState(sick, healthcheck.Down)
	for i := range 20 {
		spec := checked(table.Check{}, over(sick, well))
		spec.Algorithm, spec.Check.Interval = table.Algorithm(i%4), minInterval+time.Duration(i)
		r.Update(spec)
		addRoute(t, registry, checked(table.Check{}, over(sick, well))).Close()
		if o := r.get(); o.pod != "well" || o.Retries > 0 {
			t.Fatalf("got %+v", o)
		}
	}
	sick.start()
	r.awaitState(sick, healthcheck.Up)
	if s := r.status(sick); s.Share == 0 || s.Downtime == 0 || s.ProbeFailures != 1 {
		t.Errorf("the status is %+v", s)
	}
}

func TestEndpointIsProbedOnceForAllItsRoutes(t *testing.T) {
	t.Parallel()
	shared, single := newPod(t, "shared", "", nil), newPod(t, "single", "", nil)
	registry := newRegistry(t, Config{})
	addRoute(t, registry, checked(table.Check{Path: "/"}, over(single)))
	for range 30 {
		addRoute(t, registry, checked(table.Check{Path: "/"}, over(shared)))
	}
	awaitProbes(t, &single.Requests, 8)
	if got, reference := shared.Accepted.Load(), single.Accepted.Load(); got > 3*reference {
		t.Errorf("%d probes, against %d for one route", got, reference)
	}
}

func TestWhatIsNeverProbed(t *testing.T) {
	t.Parallel()
	only, idled, dropped, asked := newPod(t, "only", "", nil), newPod(t, "idled", "", nil), newPod(t, "dropped", "", nil), newPod(t, "asked", "", nil)
	registry := newRegistry(t, Config{})
	addRoute(t, registry, checked(table.Check{}, over(only)))
	spec := checked(table.Check{Path: "/", Always: true}, over(idled))
	spec.Services[0].Idled = true
	sleeping := addRoute(t, registry, spec)
	sleeping.endpoint(idled).Suspect(health.ErrSilentDial)
	r := addRoute(t, registry, checked(table.Check{Path: "/"}, over(dropped)))
	awaitProbes(t, &dropped.Requests, 1)
	r.Update(checked(table.Check{}, over(dropped)))

	// The probes of another registry are the clock.
	clock := newRegistry(t, Config{})
	addRoute(t, clock, checked(table.Check{Always: true}, over(asked)))
	awaitPassed(t, clock, 4)
	before := registry.tracker.ProbesPassed.Load()
	awaitPassed(t, clock, 8)
	same(t, "the later probes", registry.tracker.ProbesPassed.Load()-before, 0)
	same(t, "the idled service's connections", idled.Accepted.Load(), 0)
	same(t, "the idled service's state", sleeping.status(idled).State, healthcheck.Up)
}

func TestOnlyEndpointIsProbedWhileInDoubt(t *testing.T) {
	t.Parallel()
	p := newPod(t, "p", "", nil)
	r := addRoute(t, newRegistry(t, Config{}), over(p))
	r.force(p, healthcheck.Vanished)
	r.awaitState(p, healthcheck.Up)
	await(t, "the probes", r.registry.tracker.ProbesPassed.Load, 2)
}

func TestABareProbeDoesNotTroubleThePod(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux holds a handshake's last ACK back")
	}
	t.Parallel()
	p, registry := newPod(t, "p", "", nil), newRegistry(t, Config{})
	addRoute(t, registry, checked(table.Check{Always: true}, over(p)))
	awaitPassed(t, registry, 10)
	if n := p.Accepted.Load(); n > 5 { // the ACK does leave if this process is paused
		t.Errorf("the pod accepted %d of 10 probes", n)
	}
}

func TestBadProbesAloneFailNoRequest(t *testing.T) {
	t.Parallel()
	noSuchPath := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			w.WriteHeader(404)
		}
	}
	for name, check := range map[string]table.Check{
		"path": {Path: "/typo"}, "port": {Port: deadPod(t, "", "").Endpoint.Addr.Port()}, "TLS": {Trust: &table.Trust{Roots: table.RootsNone}},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newPod(t, "a", "", noSuchPath), newPod(t, "b", "", noSuchPath)
			registry := newRegistry(t, Config{})
			bad, sibling := addRoute(t, registry, checked(check, over(a, b))), addRoute(t, registry, over(a, b))
			bad.awaitState(a, healthcheck.Down)
			bad.awaitState(b, healthcheck.Down)
			same(t, "the tally", bad.tally(6), tally{"a": 3, "b": 3})
			same(t, "stickiness", bad.succeed("GET", "/", bad.to(a)).pinned, true)
			same(t, "the state on another route", sibling.status(a).State, healthcheck.Up)
		})
	}
}

func TestHTTPSCheckOnAnotherPort(t *testing.T) {
	t.Parallel()
	var draining atomic.Bool
	ca := testpki.NewCA("ca")
	admin := securePod(t, ca.Issue("admin.test"), func(w http.ResponseWriter, r *http.Request) {
		if draining.Load() || r.URL.Path != "/ready" {
			w.WriteHeader(503)
		}
	})
	p := newPod(t, "p", "", nil)
	spec := checked(table.Check{Path: "/ready", Port: admin.Endpoint.Addr.Port(), Trust: &table.Trust{Roots: table.RootsOwn, CA: authority(ca)}}, over(p))
	spec.SendProxy = 2
	r := addRoute(t, newRegistry(t, Config{}), spec)
	awaitProbes(t, &admin.Requests, 2)
	same(t, "the state", r.status(p).State, healthcheck.Up)
	draining.Store(true)
	r.awaitState(p, healthcheck.Down)
	draining.Store(false)
	r.awaitState(p, healthcheck.Up)
	same(t, "the probes of the traffic port", p.Accepted.Load(), 0)
}

func TestProbeAnnouncesItselfWhereProxyIsSpoken(t *testing.T) {
	t.Parallel()
	for _, version := range []uint8{1, 2} {
		headers := make(chan [2]string, 1)
		p := deadPod(t, "p", "").script(func(c net.Conn, in *bufio.Reader) {
			from, to := c.RemoteAddr().(*net.TCPAddr), c.LocalAddr().(*net.TCPAddr)
			want := fmt.Sprintf("PROXY TCP4 %s %s %d %d\r\n", from.IP, to.IP, from.Port, to.Port)
			if version == 2 {
				want = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00" // LOCAL
			}
			got, _ := io.ReadAll(in)
			select {
			case headers <- [2]string{string(got), want}:
			default:
			}
		})
		spec := checked(table.Check{Always: true}, over(p))
		spec.SendProxy = version
		addRoute(t, newRegistry(t, Config{}), spec)
		header := <-headers
		same(t, "the header", header[0], header[1])
	}
}

func TestProbeVerifiesThePod(t *testing.T) {
	t.Parallel()
	p := securePod(t, testpki.NewCA("ca").Issue(serviceName), nil)
	spec := checked(table.Check{Always: true}, trusting(table.Trust{Roots: table.RootsOwn, CA: authority(testpki.NewCA("other"))}, p))
	addRoute(t, newRegistry(t, Config{}), spec).awaitState(p, healthcheck.Down)
}

func TestCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		// Each pod is its service's letter, its node's digit, x if it is lost, o if it
		// has been tried or - if neither, and then its namespace.
		pods []string
		want bool
	}{
		"most, widely":            {[]string{"a1x", "b2x", "c3o", "d3-", "e3-"}, true},
		"half":                    {[]string{"a1x", "b2x", "c3o", "d3o"}, false},
		"one service":             {[]string{"a1x", "a2x", "a3x"}, false},
		"one node":                {[]string{"a1x", "b1x", "c1x"}, false},
		"nothing unreachable":     {[]string{"a1o", "b2o"}, false},
		"one large tenant":        {[]string{"a1xN", "b2xN", "c3xN", "d4xN", "a1oP", "a2oQ"}, false},
		"one tenant, others idle": {[]string{"a1xN", "b2xN", "a1-P"}, false},
		"most tenants":            {[]string{"a1xN", "a2xP", "a1oQ", "a2oQ", "a3oQ"}, true},
	} {
		registry := newRegistry(t, unprobed)
		for _, code := range c.pods {
			p := deadPod(t, code, "")
			p.Node = code[1:2]
			spec := over(p)
			spec.Services[0].Name = code[:1]
			addRouteIn(t, registry, code[3:], spec).force(p, map[byte][]healthcheck.Event{'x': {healthcheck.Vanished}, 'o': {healthcheck.Connected}}[code[2]]...)
		}
		same(t, name, registry.CutOff(), c.want)
		registry.Close()
		same(t, name+", without routes", registry.CutOff(), false)
	}
}

func TestChecksSendTheRoutesHostUnlessGivenOne(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	hosts := map[string]bool{}
	p := newPod(t, "p", "", func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		hosts[r.Host] = true
	})
	seen := func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(slices.Sorted(maps.Keys(hosts)), " ")
	}
	registry, shared := newRegistry(t, Config{}), over(p)
	for i := range 20 {
		addRoute(t, registry, checked(table.Check{Path: "/", RouteHost: fmt.Sprint("r", i)}, new(*shared)))
	}
	addRoute(t, registry, checked(table.Check{Path: "/", Host: "given", RouteHost: "other"}, new(*shared)))
	await(t, "the hosts", seen, "given r0 r1 r2 r3 r4 r5 r6 r7")
	awaitProbes(t, &p.Requests, 30)
	same(t, "the hosts later", seen(), "given r0 r1 r2 r3 r4 r5 r6 r7")
}

func TestRiseAndFallBelongToTheirRoute(t *testing.T) {
	t.Parallel()
	var sick atomic.Bool
	p := newPod(t, "p", "", func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			w.WriteHeader(503)
		}
	})
	registry := newRegistry(t, Config{})
	patient := addRoute(t, registry, checked(table.Check{Path: "/", Fall: 255}, over(p)))
	await(t, "having been probed", func() bool { return patient.status(p).LastProbe > 0 }, true)
	wary, usual := addRoute(t, registry, checked(table.Check{Path: "/", Rise: 255}, over(p))), addRoute(t, registry, checked(table.Check{Path: "/"}, over(p)))
	sick.Store(true)
	usual.awaitState(p, healthcheck.Down)
	wary.awaitState(p, healthcheck.Down)
	same(t, "the patient route's state", patient.status(p).State, healthcheck.Up)
	sick.Store(false)
	usual.awaitState(p, healthcheck.Up)
	same(t, "the wary route's state", wary.status(p).State, healthcheck.Down)
}

func TestFailedDialsAndProbesAreReported(t *testing.T) {
	t.Parallel()
	for name, offline := range map[string]bool{"a request": true, "a probe": false} {
		dead, failed := deadPod(t, "dead", ""), make(chan netip.AddrPort, 1)
		registry := newRegistry(t, Config{Offline: offline, OnConnectFailed: func(addr netip.AddrPort) {
			select {
			case failed <- addr:
			default:
			}
		}})
		if r := addRoute(t, registry, checked(table.Check{}, over(dead, newPod(t, "live", "", nil)))); offline {
			r.tally(2)
		}
		same(t, "the address of "+name, testkit.Receive(t, failed), dead.Endpoint.Addr)
	}
}
