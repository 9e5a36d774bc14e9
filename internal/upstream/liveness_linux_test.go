package upstream

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// A fragile pod can lose its network, by a filter on its own sockets that drops
// every packet, or stop accepting.
type fragile struct {
	*pod
	*net.TCPListener
	// accepting is held to stop accepting.
	accepting sync.Mutex
	stalled   atomic.Bool
	mu        sync.Mutex
	sockets   []syscall.Conn
}

func newFragile(t *testing.T, name, zone string, handler http.HandlerFunc) *fragile {
	p := deadPod(t, name, zone)
	p.handler = handler
	return makeFragile(p)
}

func makeFragile(p *pod) *fragile {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // its sockets ignore filters
	listener, err := config.Listen(p.t.Context(), "tcp", p.Endpoint.Addr.String())
	if err != nil {
		p.t.Fatal(err)
	}
	f := &fragile{pod: p, TCPListener: listener.(*net.TCPListener)}
	f.sockets = append(f.sockets, f.TCPListener)
	p.Serve(f)
	return f
}

func (f *fragile) Addr() net.Addr { return f.TCPListener.Addr() }

func (f *fragile) Accept() (net.Conn, error) {
	conn, err := f.AcceptTCP()
	if !f.accepting.TryLock() {
		f.stalled.Store(true)
		f.accepting.Lock()
	}
	defer f.accepting.Unlock()
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sockets = append(f.sockets, conn)
	return conn, conn.SetKeepAlive(false)
}

func control(socket syscall.Conn, f func(fd int)) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) }) // it may have been closed
	}
}

// drop silences the sockets from the given one on. The listener is the first.
func (f *fragile) drop(from int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, socket := range f.sockets[from:] {
		control(socket, func(fd int) {
			dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET}}
			if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll); err != nil {
				f.t.Error(err)
			}
		})
	}
}

func (f *fragile) vanish() { f.drop(0) }

func (f *fragile) reappear() {
	control(f.TCPListener, func(fd int) {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0); err != nil {
			f.t.Error(err)
		}
	})
}

// clog fills the accept queue, until the returned function is called.
func (f *fragile) clog() (unclog func()) {
	f.accepting.Lock()
	unclog = sync.OnceFunc(f.accepting.Unlock)
	f.t.Cleanup(unclog)
	control(f.TCPListener, func(fd int) { _ = unix.Listen(fd, 1) })
	for full := 0; full < 2; {
		// An Accept that was waiting already takes one connection out again.
		if conn, err := net.DialTimeout("tcp", f.Endpoint.Addr.String(), 100*time.Millisecond); err == nil {
			f.t.Cleanup(func() { conn.Close() })
		} else if f.stalled.Load() {
			full++
		}
	}
	return unclog
}

// rarely keeps regular probes out of a test's way. The first would come within seconds
// whatever the interval, so it is got over with.
func rarely(registry *Registry, t *testing.T, pods ...*pod) route {
	r := addRoute(t, registry, checked(table.Check{}, over(pods...)))
	spec := over(pods...)
	spec.Check.Interval = time.Hour
	r.Update(spec)
	awaitPassed(t, registry, uint64(len(pods)))
	return r
}

func neverOut(t *testing.T, registry *Registry) {
	t.Helper()
	totals := registry.Totals()
	same(t, "the ejections and replays", totals.Changes[healthcheck.Ejected]+totals.Changes[healthcheck.Unreachable]+totals.Replays, 0)
}

func TestVanishedPodsGETIsReplayedAndItsPOSTLeftToTheKernel(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	lost, far := newFragile(t, "lost", "a", g.handle), newPod(t, "far", "b", nil)
	r := rarely(newRegistry(t, Config{}), t, lost.pod, far)
	want := r.to(lost.pod)
	post, longPoll := r.begin("POST", "/hold", want), r.begin("GET", "/hold", want)
	<-g.arrived
	<-g.arrived
	r.succeed("GET", "/", want)

	lost.vanish()
	for _, o := range []outcome{r.succeed("GET", "/", want), <-longPoll} {
		if o.pod != "far" || !o.Replayed || o.err != nil {
			t.Errorf("got %+v", o)
		}
	}
	same(t, "the state", r.status(lost.pod).State, healthcheck.Unreachable)
	o := <-post
	wantError(t, o, syscall.ETIMEDOUT)
	same(t, "the far pod's requests", far.Requests.Load(), 2)

	lost.reappear()
	r.awaitState(lost.pod, healthcheck.Up)
	same(t, "the pod after its return", r.succeed("GET", "/", want).pod, "lost")
}

func TestSilentDialGetsASecondAndItsNeighboursAreProbed(t *testing.T) {
	t.Parallel()
	lost, neighbour, far := newFragile(t, "lost", "a", nil), newFragile(t, "neighbour", "a", nil), newPod(t, "far", "b", nil)
	registry := newRegistry(t, Config{})
	registry.SetLocality("a", []string{"a", "b"})
	r := rarely(registry, t, lost.pod, neighbour.pod, far)
	lost.vanish()
	neighbour.vanish()
	if o := r.succeed("POST", "/", Want{}); o.pod != "far" || o.Crossing != record.CrossingFailover {
		t.Errorf("got %+v", o)
	}
	r.awaitState(lost.pod, healthcheck.Unreachable)
	r.awaitState(neighbour.pod, healthcheck.Unreachable)
	for _, s := range r.AppendEndpoints(nil) {
		current, _ := s.Counters.InFlight()
		same(t, s.Endpoint.Pod+"'s load", current, 0)
	}
}

func TestRefusedSecondDialGetsAnother(t *testing.T) {
	t.Parallel()
	lost := newFragile(t, "lost", "a", nil)
	registry := newRegistry(t, unprobed) // so no verdict ends the first dial
	registry.SetLocality("a", []string{"a", "b", "c"})
	spec := over(lost.pod, deadPod(t, "dead", "b"), newPod(t, "spare", "c", nil))
	spec.Services[0].Endpoints[2].Backup = true
	lost.vanish()
	if o := addRoute(t, registry, spec).succeed("POST", "/", Want{}); o.pod != "spare" || o.Retries != 0 {
		t.Errorf("got %+v", o)
	}
}

func TestCookieHoldersDialMovesOnlyOnTheVerdict(t *testing.T) {
	t.Parallel()
	lost, far := newFragile(t, "lost", "a", nil), newPod(t, "far", "b", nil)
	registry := newRegistry(t, Config{})
	r := rarely(registry, t, lost.pod, far)
	lost.vanish()
	same(t, "the pod", r.succeed("POST", "/", r.to(lost.pod)).pod, "far")
	same(t, "the state", r.status(lost.pod).State, healthcheck.Unreachable)
	same(t, "the second dials", registry.Totals().SecondDials, 0)
}

func TestIdleConnectionsThatMissAKeepAliveGiveTheVerdict(t *testing.T) {
	t.Parallel()
	lost := newFragile(t, "lost", "", nil)
	r := addRoute(t, newRegistry(t, Config{}), checked(table.Check{Always: true}, over(lost.pod)))
	r.get()
	lost.vanish()
	r.awaitState(lost.pod, healthcheck.Unreachable)
	same(t, "the connections", r.status(lost.pod).Open, 0)

	// No client waits for the connect timeout, which is a minute here; yet the
	// first one after its return is served, whatever the probes have seen.
	wantError(t, r.send("GET", "/", Want{}), ErrUnreachable)
	lost.reappear()
	r.get()
}

func TestFullAcceptQueueIsBusyAndNothingIsReset(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	busy, far := newFragile(t, "busy", "a", g.handle), newPod(t, "far", "b", nil)
	registry := newRegistry(t, Config{})
	r := rarely(registry, t, busy.pod, far)
	held := r.begin("GET", "/hold", r.to(busy.pod))
	<-g.arrived

	unclog := busy.clog()
	same(t, "the tally", r.tally(4), tally{"far": 4})
	r.awaitState(busy.pod, healthcheck.Busy)
	time.Sleep(2 * pool.KeepAlive) // for more probes to go unanswered
	g.open()
	if o := <-held; o.pod != "busy" || o.err != nil {
		t.Errorf("got %+v", o)
	}
	unclog()
	r.awaitState(busy.pod, healthcheck.Up)
	neverOut(t, registry)
}

func TestClosedWindowIsNotSilence(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	p := deadPod(t, "p", "").script(func(net.Conn, *bufio.Reader) { <-g.opened })
	registry := newRegistry(t, Config{})
	addRoute(t, registry, over(p)).jam(Want{Timeout: time.Second})
	same(t, "the changes of health", registry.Totals().Changes, [health.States]uint64{})
}

// jam uploads until the timeout, and keeps the connection until the test ends.
func (r route) jam(want Want) {
	var l Lease
	l.Begin(r.Backend, &want)
	r.t.Cleanup(l.End)
	stream, err := l.Open()
	if err != nil {
		r.t.Fatal(err)
	}
	err = stream.WriteHead(&message.Request{Method: "PUT", Target: "/hold", Head: message.Head{HasBody: true, Length: 1 << 40}}, false)
	for chunk := make([]byte, 1<<20); err == nil; {
		err = stream.WriteBody(chunk)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Errorf("got %v", err)
	}
}

func TestBehindAClosedWindowOnlyUnansweredProbesCount(t *testing.T) {
	t.Parallel()
	p, far := newFragile(t, "p", "a", newGate(t).handle), newPod(t, "far", "b", nil)
	registry := newRegistry(t, Config{})
	r := rarely(registry, t, p.pod, far)
	want := r.to(p.pod)
	want.Timeout = 300 * time.Millisecond
	r.jam(want)

	p.clog()
	same(t, "the tally", r.tally(4), tally{"far": 4})
	time.Sleep(4 * pool.KeepAlive) // until window probes are rarer than keep-alives
	neverOut(t, registry)
	p.vanish()
	r.awaitState(p.pod, healthcheck.Unreachable)
}

func TestSlowHandshakeIsNotSilence(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	p := deadPod(t, "p", "").script(func(net.Conn, *bufio.Reader) { <-g.opened })
	registry := newRegistry(t, Config{ConnectTimeout: 400 * time.Millisecond})
	wantError(t, addRoute(t, registry, trusting(table.Trust{Roots: table.RootsNone}, p)).send("GET", "/", Want{}), ErrHandshake)
	same(t, "the changes of health", registry.Totals().Changes, [health.States]uint64{})
}

// No probe gives a verdict in these cases, so the connection's own silence must.
func TestSilentConnectionToAPodThatRefusesOrHasBeenRemoved(t *testing.T) {
	t.Parallel()
	for _, removed := range []bool{false, true} {
		lost, far := newFragile(t, "lost", "a", nil), newPod(t, "far", "b", nil)
		r := addRoute(t, newRegistry(t, Config{}), over(lost.pod, far))
		want := r.to(lost.pod)
		r.succeed("GET", "/", want)
		lost.drop(1)
		want.Watcher = watcher(func() error {
			if removed {
				r.Update(over(far))
			} else {
				lost.Close()
			}
			return nil
		})
		same(t, "the pod", r.succeed("GET", "/", want).pod, "far")
	}
}

func TestSilenceOnHTTP2(t *testing.T) {
	t.Parallel()
	lost, far := makeFragile(h2cPod(t, "lost", 100, nil)), h2cPod(t, "far", 100, nil).start()
	r := rarely(newRegistry(t, Config{}), t, lost.pod, far)
	want := r.to(lost.pod)
	r.succeed("GET", "/", want)
	lost.vanish()
	if o := r.succeed("GET", "/", want); o.pod != "far" || !o.Replayed {
		t.Errorf("got %+v", o)
	}
	same(t, "the state", r.status(lost.pod).State, healthcheck.Unreachable)
}

// A firewall can forget one connection to a pod that is well.
func TestStuckHTTP2ConnectionTakesNoMoreStreams(t *testing.T) {
	t.Parallel()
	p := makeFragile(h2cPod(t, "p", 100, nil))
	registry := newRegistry(t, Config{})
	r := addRoute(t, registry, over(p.pod))
	r.get()
	p.drop(1)
	await(t, "the status", func() int { return r.send("POST", "/", Want{Timeout: time.Second}).status }, 200)
	neverOut(t, registry)
}

func TestOnlySomeOfManyStalledExchangesAskTheKernel(t *testing.T) {
	t.Parallel()
	p := newPod(t, "p", "", nil)
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	r.occupy(Want{})
	e, now := r.endpoint(p), netio.Now()
	c := e.Pool.Conns()[0]
	var settled atomic.Bool
	e.Lost(c, now, &settled)
	same(t, "being settled", settled.Load(), true)
	e.Lost(c, now, &settled)

	lost := makeFragile(deadPod(t, "lost", ""))
	r = addRoute(t, r.registry, over(lost.pod))
	r.get()
	lost.vanish()
	silent := r.endpoint(lost.pod).Pool.Conns()[0]
	if _, err := silent.Socket.Write([]byte("G")); err != nil {
		t.Fatal(err)
	}
	e.Lost(silent, now, &settled)
	same(t, "still being settled, out of turn", settled.Load(), true)
	e.Lost(silent, now.Add(time.Second), &settled)
	same(t, "being settled with data outstanding", settled.Load(), false)
}
