package upstream

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const emptyOK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

// fill leaves n connections to the route's only pod idle, or tries to.
func (r route) fill(n int) {
	leases := make([]Lease, n)
	for i := range leases {
		leases[i].Begin(r.Backend, &Want{})
		if _, err := leases[i].Open(); err != nil {
			r.t.Fatal(err)
		}
	}
	for i := range leases {
		leases[i].End()
	}
}

func TestConnectionsAreSharedWithinANamespaceOnly(t *testing.T) {
	p := newPod(t, "p", "", nil)
	registry := newRegistry(t, unprobed)
	first := addRoute(t, registry, over(p)).get()
	sibling := addRoute(t, registry, over(p)).get()
	stranger := addRouteIn(t, registry, "other", over(p)).get()
	if first.Reused || !sibling.Reused || sibling.peer != first.peer || stranger.peer == first.peer {
		t.Errorf("first %+v\nsibling %+v\nstranger %+v", first, sibling, stranger)
	}
}

func TestFreshConnectionsDoNotPileUp(t *testing.T) {
	p := newPod(t, "p", "", nil)
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	r.fill(3)
	for range 20 {
		same(t, "reuse", r.succeed("POST", "/", Want{Fresh: true}).Reused, false)
	}
	await(t, "the pod's connections", p.Open.Load, 3)
}

func TestIdleConnectionThatSpokeOrClosedIsNotReused(t *testing.T) {
	for name, afterwards := range map[string]func(net.Conn){
		"spoke":  func(c net.Conn) { _, _ = io.WriteString(c, "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n") },
		"closed": func(c net.Conn) { c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			conns := make(chan net.Conn, 2)
			p := deadPod(t, "p", "").script(func(c net.Conn, in *bufio.Reader) {
				conns <- c
				for _, err := http.ReadRequest(in); err == nil; _, err = http.ReadRequest(in) {
					_, _ = io.WriteString(c, emptyOK)
				}
			})
			registry := newRegistry(t, unprobed)
			registry.tracker.Stop()
			r := addRoute(t, registry, over(p))
			r.get()
			afterwards(<-conns)
			await(t, "being readable", r.endpoint(p).Pool.Conns()[0].Socket.Readable, true)
			if o := r.succeed("POST", "/", Want{}); o.status != 200 || o.Reused {
				t.Errorf("got %+v", o)
			}
		})
	}
}

func TestIdlePoolsAreCapped(t *testing.T) {
	a, b := newPod(t, "a", "", nil), newPod(t, "b", "", nil)
	registry := newRegistry(t, Config{Offline: true, MaxIdle: 5, MaxIdlePerEndpoint: 3})
	registry.tracker.Stop()
	toA, toB := addRoute(t, registry, over(a)), addRoute(t, registry, over(b))
	toA.fill(6)
	toB.fill(6)
	same(t, "the idle connections", []int{toA.status(a).Idle, toB.status(b).Idle}, []int{3, 2})
	same(t, "the open connections", registry.Totals().Open, 5)

	// Room is short, so a surplus goes long before it would expire.
	registry.tracker.Pools.Sweep(netio.Now())
	registry.tracker.Pools.Sweep(netio.Now())
	toB.fill(6)
	same(t, "the idle connections", []int{toA.status(a).Idle, toB.status(b).Idle}, []int{0, 3})
}

func TestIdleConnectionsExpire(t *testing.T) {
	p := newPod(t, "p", "", nil)
	registry := newRegistry(t, Config{Offline: true, IdleTimeout: 20 * time.Millisecond, MaxIdle: 1})
	r := addRoute(t, registry, over(p))
	r.get()
	await(t, "the pod's connections", p.Open.Load, 0)
	registry.tracker.Stop()
	other := newPod(t, "other", "", nil)
	r.Update(over(p, other))
	r.succeed("GET", "/", r.to(other))
	same(t, "the idle connections in the room that it left", r.status(other).Idle, 1)
}

func TestRemovedEndpointFinishesItsExchangesAndKeepsNothing(t *testing.T) {
	g := newGate(t)
	blue, green := newPod(t, "blue", "", g.handle), newPod(t, "green", "", nil)
	r := addRoute(t, newRegistry(t, unprobed), over(blue))
	held := r.begin("POST", "/hold", Want{})
	<-g.arrived
	r.get()
	r.Update(over(green))
	same(t, "the pod", r.get().pod, "green")
	await(t, "blue's connections", blue.Open.Load, 1)
	g.open()
	same(t, "the held status", (<-held).status, 200)
	await(t, "blue's connections", blue.Open.Load, 0)

	r.Close()
	same(t, "the pod of a request that had matched", r.get().pod, "green")
	await(t, "green's connections", green.Open.Load, 0)
}

func TestAuthenticatedConnectionBelongsToItsClient(t *testing.T) {
	a, b, _ := threeZones(t)
	r := addRoute(t, newRegistry(t, unprobed), over(a, b))
	var client, other Private
	mine := r.succeed("GET", "/ntlm", Want{Private: &client, HTTP1: true})
	for range 4 {
		same(t, "the client's connection", r.succeed("GET", "/", Want{Private: &client}).peer, mine.peer)
		if r.succeed("GET", "/", Want{Private: &other}).peer == mine.peer {
			t.Fatal("another client got the connection")
		}
	}
	open := func() int32 { return a.Open.Load() + b.Open.Load() }
	const shared = 2 // the other client's, to each pod
	client.Close()
	await(t, "the open connections", open, shared)

	// With nobody to keep it for, it is closed.
	r.succeed("GET", "/ntlm", Want{})
	r.succeed("GET", "/ntlm", Want{Private: &client})
	await(t, "the open connections", open, 0)
}

func TestDialSendsTheProxyHeaderAndCountsUntilEnd(t *testing.T) {
	p := deadPod(t, "p", "").script(func(c net.Conn, in *bufio.Reader) { _, _ = in.WriteTo(c) })
	spec := over(p)
	spec.SendProxy = 1
	b := newRegistry(t, unprobed).NewBackend(table.ID{})
	b.Update(spec)
	r := route{b, t}

	var l Lease
	l.Begin(b, &Want{Client: netip.MustParseAddrPort("192.0.2.1:1000"), Dialled: netip.MustParseAddrPort("192.0.2.2:443")})
	socket, err := l.Dial()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	inFlight := func() int { n, _ := r.status(p).Counters.InFlight(); return n }
	same(t, "the load", inFlight(), 1)
	l.End()
	same(t, "the load and the connections", []int{inFlight(), r.status(p).Open}, []int{0, 0})
	echoed, err := bufio.NewReader(socket).ReadString('\n')
	if strings.TrimSpace(echoed) != "PROXY TCP4 192.0.2.1 192.0.2.2 1000 443" {
		t.Errorf("the pod got %q, %v", echoed, err)
	}
}
