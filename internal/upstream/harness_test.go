package upstream

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A pod tells in each response which connection and protocol the request came by.
type pod struct {
	*server
	table.Endpoint
	t testing.TB
	// Without a handler, every request gets 200.
	handler http.HandlerFunc
}

type server = testkit.Pod

// deadPod refuses connections until it is started.
func deadPod(t testing.TB, name, zone string) *pod {
	p := &pod{t: t, server: testkit.NewPod(t)}
	addr := p.server.Addr
	p.Endpoint = table.Endpoint{ID: "pod:" + name + ":web:http:" + addr.String(), Pod: name, Zone: zone, Addr: addr}
	p.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Peer", r.RemoteAddr)
		w.Header().Set("Proto", r.Proto)
		if p.handler != nil {
			p.handler(w, r)
		}
	})
	return p
}

func newPod(t *testing.T, name, zone string, handler http.HandlerFunc) *pod {
	p := deadPod(t, name, zone)
	p.handler = handler
	return p.start()
}

func (p *pod) start() *pod {
	p.Start()
	return p
}

// script serves each connection with f, in place of an HTTP server.
func (p *pod) script(f func(net.Conn, *bufio.Reader)) *pod {
	p.Script(func(conn net.Conn) { f(conn, bufio.NewReader(conn)) })
	return p
}

// gate holds the requests for /hold until it is opened.
type gate struct {
	arrived chan struct{}
	open    func()
	opened  chan struct{}
}

func newGate(t *testing.T) *gate {
	g := &gate{arrived: make(chan struct{}, 1000), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) handle(_ http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hold" {
		g.arrived <- struct{}{}
		<-g.opened
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func newRegistry(t *testing.T, config Config) *Registry {
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, testkit.Patience)
	r := NewRegistry(config)
	t.Cleanup(r.Close)
	return r
}

// unprobed makes a registry learn from traffic alone.
var unprobed = Config{Offline: true}

func over(pods ...*pod) *table.Backend {
	s := table.Service{Name: "web", Weight: 1}
	for _, p := range pods {
		s.Endpoints = append(s.Endpoints, p.Endpoint)
	}
	return &table.Backend{Services: []table.Service{s}, Algorithm: table.RoundRobin}
}

type route struct {
	*Backend
	t *testing.T
}

var routes atomic.Int32

func addRoute(t *testing.T, r *Registry, spec *table.Backend) route {
	return addRouteIn(t, r, "shop", spec)
}

func addRouteIn(t *testing.T, r *Registry, namespace string, spec *table.Backend) route {
	b := r.NewBackend(table.ID{Namespace: namespace, Name: strconv.Itoa(int(routes.Add(1)))})
	b.Update(spec)
	return route{b, t}
}

// outcome is how an exchange went.
type outcome struct {
	record.Upstream
	err                      error
	phase                    record.Phase
	status                   int
	pod, peer, proto, cookie string
	pinned                   bool
}

// send does what the proxy does.
func (r route) send(method, target string, want Want) (o outcome) {
	want.Replayable, want.Timeout = method == "GET", cmp.Or(want.Timeout, testkit.Patience)
	request := &message.Request{Method: method, Target: target, Host: "shop.test"}
	request.Length = message.UnknownLength
	if want.Body != nil {
		request.HasBody, request.Length = true, int64(len(want.Body))
	}
	want.Request = request
	var l Lease
	l.Begin(r.Backend, &want)
	defer l.End()
	for {
		var stream message.Upstream
		if stream, o.err = l.Open(); o.err != nil {
			break
		}
		if target == "/ntlm" {
			l.KeepPrivate()
		}
		if o.err = o.exchange(&l, stream, request); o.err == nil || !l.Retry(o.err) {
			break
		}
	}
	var rec record.Record
	if o.status != 0 && o.err != nil {
		rec.Cause = record.CausePodClosed
	}
	l.Report(&rec)
	if o.Upstream, o.phase = rec.Upstream, rec.Phase; o.Endpoint != nil {
		o.pod = o.Endpoint.Pod
	}
	o.cookie, o.pinned = l.Cookie()
	return o
}

func (o *outcome) exchange(l *Lease, stream message.Upstream, request *message.Request) error {
	// A failed write shows in the read, as it does in the proxy.
	if stream.WriteHead(request, false) == nil {
		if request.HasBody {
			_ = stream.WriteBody(l.want.Body)
		}
		_ = stream.End(nil)
	}
	response, err := stream.ReadHead()
	if err != nil {
		return err
	}
	l.Responded(response.Status)
	l.NoteGRPC(response.Fields)
	peer, _ := response.Fields.Last("peer")
	proto, _ := response.Fields.Last("proto")
	o.status, o.peer, o.proto = response.Status, string([]byte(peer)), string([]byte(proto))
	for response.HasBody && err == nil {
		_, err = stream.ReadBody()
	}
	if err == io.EOF {
		l.NoteGRPC(stream.Trailers())
		return nil
	}
	return err
}

func (r route) succeed(method, target string, want Want) outcome {
	r.t.Helper()
	o := r.send(method, target, want)
	if o.err != nil {
		r.t.Fatalf("%s %s: %v", method, target, o.err)
	}
	return o
}

func (r route) get() outcome {
	r.t.Helper()
	return r.succeed("GET", "/", Want{})
}

// begin sends in the background.
func (r route) begin(method, target string, want Want) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- r.send(method, target, want) }()
	return done
}

// tally counts who answers n requests.
func (r route) tally(n int) map[string]int {
	r.t.Helper()
	counts := map[string]int{}
	for range n {
		counts[r.get().pod]++
	}
	return counts
}

// podStatus adds what only tests ask of an endpoint.
type podStatus struct {
	EndpointStatus
	Cookie     string
	Open, Idle int
}

func (r route) status(p *pod) podStatus { return statusOf(r.t, r.Backend, p.ID) }

func memberOf(t testing.TB, b *Backend, id string) *pick.Member {
	for m := range b.Snapshot().Members {
		if m.Spec.ID == id {
			return m
		}
	}
	t.Fatalf("%s is not on the route", id)
	return nil
}

func (r route) endpoint(p *pod) *health.Endpoint { return memberOf(r.t, r.Backend, p.ID).Endpoint }

func statusOf(t testing.TB, b *Backend, id string) podStatus {
	m := memberOf(t, b, id)
	s := podStatus{Cookie: b.Stats(m).Cookie(b.registry.config.HashedCookies)}
	s.EndpointStatus = b.status(m, b.Snapshot().Shares()[m], netio.Now())
	s.Open, s.Idle, _ = m.Endpoint.Pool.Usage()
	return s
}

// refresh does at once what the tracker's worker soon would.
func (r route) refresh() {
	for m := range r.Snapshot().Members {
		m.Group().Refresh()
		break
	}
}

// to asks for p by its cookie.
func (r route) to(p *pod) Want { return Want{Cookie: r.status(p).Cookie} }

func (r route) awaitState(p *pod, want healthcheck.State) {
	r.t.Helper()
	await(r.t, p.Pod+"'s state", func() healthcheck.State { return r.status(p).State }, want)
	r.refresh()
}

// force sets a pod's health as events would.
func (r route) force(p *pod, events ...healthcheck.Event) {
	e := r.endpoint(p)
	for _, event := range events {
		e.Learn(event, nil)
	}
	r.refresh()
}

func await[T comparable](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s is %v, want %v", what, got, want)
		}
		return nil
	})
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

type watcher func() error

func (w watcher) Waiting() error { return w() }
