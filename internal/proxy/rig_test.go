package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	routeapi "github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var testCA = testpki.NewCA("ca")

func certificate(names ...string) *table.Certificate {
	leaf := testCA.Issue(names...)
	return &table.Certificate{TLS: new(leaf.TLS()), Names: names, Digest: [32]byte(leaf.X509.Signature[8:])}
}

// rig is a proxy on loopback ports.
type rig struct {
	*Server
	t           testing.TB
	http, https string
	raw         string // for a test that has a TCP route
	causes      chan record.Cause
}

// nobody observes nothing.
type nobody struct{}

func (nobody) Opened(*record.Connection)                   {}
func (nobody) Secured(*record.Connection)                  {}
func (nobody) Closed(*record.Connection)                   {}
func (nobody) Requested(*record.Record)                    {}
func (nobody) Responded(*record.Record, *message.Response) {}
func (nobody) Done(*record.Record)                         {}

type causeObserver struct {
	nobody
	causes chan record.Cause
}

func (o causeObserver) Done(r *record.Record) {
	select {
	case o.causes <- r.Cause:
	default:
	}
}

func start(t testing.TB, config Config, routes ...testRoute) *rig {
	r := &rig{t: t, causes: make(chan record.Cause, 100)}
	config.Registry = upstream.NewRegistry(upstream.Config{MaxHead: config.MaxHead(), ConnectTimeout: testkit.Patience})
	orDefault[record.Observer](&config.Observer, causeObserver{causes: r.causes})
	if config.Listen == nil {
		config.Listen = func(address string) (*netio.Listener, error) {
			return netio.Adopt(testkit.ListenSocket(t, "tcp", address))
		}
	}
	r.Server = New(config)
	r.SetDefaultCertificate(certificate("*.test"))
	listen := func(serve func(*netio.Listener)) string {
		l, err := netio.Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
		testkit.Must(t, err)
		serve(l)
		return l.Addr().String()
	}
	r.apply(routes...)
	r.http, r.https = listen(r.ServeHTTP), listen(r.ServeHTTPS)
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		r.Shutdown(ctx)
		config.Registry.Close()
	})
	return r
}

// simple starts a proxy with the route a.test, on both ports, to a scripted pod.
func simple(t testing.TB, config Config, edits ...func(*shape)) (*rig, *pod) {
	p := newPod(t)
	return start(t, config, to(p.addr, append(edits, both)...)), p
}

func (r *rig) apply(routes ...testRoute) {
	changes := make([]table.Change, len(routes))
	for i, route := range routes {
		changes[i] = table.Change(route)
	}
	testkit.Must(r.t, r.Apply(changes))
}

func (r *rig) wantCause(want record.Cause) {
	r.t.Helper()
	select {
	case got := <-r.causes:
		if got != want {
			r.t.Fatalf("the exchange ended with cause %q, want %q", got, want)
		}
	case <-time.After(testkit.Patience):
		r.t.Fatalf("the exchange did not end, want cause %q", want)
	}
}

type testRoute table.Change

// shape is a route as OpenShift has them.
type shape struct {
	compile.Verdict
	Insecure    annotations.Insecure
	Certificate *table.Certificate
	Policy      annotations.Policy
}

// to returns a plain route for a.test that adds no header.
func to(addr netip.AddrPort, edits ...func(*shape)) testRoute {
	r := &shape{Verdict: compile.Verdict{ID: table.ID{Namespace: "ns", Name: "a"}, Host: "a.test"}}
	r.Policy = annotations.Policy{ServerTimeout: testkit.Patience, TunnelTimeout: testkit.Patience, Forwarded: forwarded.Never}
	for _, edit := range edits {
		edit(r)
	}
	return testRoute{ID: r.ID, Route: routeapi.WithCertificate(routeapi.Lower(&r.Verdict, r.Insecure, &r.Policy), r.Certificate), Backends: []*table.Backend{{
		Algorithm: table.RoundRobin, Check: table.Check{Interval: time.Hour},
		Services: []table.Service{{Name: "s", Weight: 1, Endpoints: []table.Endpoint{{ID: addr.String(), Addr: addr}}}},
	}}}
}

// rawTCP returns a route that relays a port of its own.
func rawTCP(listen string, addr netip.AddrPort) testRoute {
	raw := to(addr, func(r *shape) { r.Termination = table.TCP })
	raw.Route.Listeners = []table.Listener{{Address: listen, Protocol: table.ProtocolTCP, Scope: listen}}
	raw.Route.Rules[0].Scope, raw.Route.Rules[0].Match = listen, table.Match{Host: table.AnyHost, AnyDepth: true}
	return raw
}

func both(r *shape)        { r.Termination, r.Insecure = table.Edge, annotations.InsecureAllow }
func passthrough(r *shape) { r.Termination = table.Passthrough }

func at(name, host, path string) func(*shape) {
	return func(r *shape) { r.ID.Name, r.Host, r.Path = name, host, path }
}

// peer is one end of a connection that a test scripts. In its texts, | is CRLF.
type peer struct {
	t testing.TB
	net.Conn
	in *bufio.Reader
}

func newPeer(t testing.TB, conn net.Conn) *peer {
	t.Cleanup(func() { conn.Close() })
	testkit.Must(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	return &peer{t, conn, bufio.NewReader(conn)}
}

func dial(t testing.TB, addr string) *peer {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testkit.Must(t, err)
	return newPeer(t, conn)
}

func (r *rig) dial() *peer { return dial(r.t, r.http) }

func (r *rig) dialTLS(name string, alpn ...string) *peer {
	r.t.Helper()
	conn, err := tls.Dial("tcp", r.https, &tls.Config{RootCAs: testCA.Pool(), ServerName: name, NextProtos: alpn})
	testkit.Must(r.t, err)
	return newPeer(r.t, conn)
}

// onBothPorts runs a test with a client in clear and with one over TLS.
func onBothPorts(t *testing.T, config Config, test func(t *testing.T, r *rig, client *peer, p *pod)) {
	for _, secure := range []bool{false, true} {
		t.Run(map[bool]string{false: "plain", true: "tls"}[secure], func(t *testing.T) {
			t.Parallel()
			if r, p := simple(t, config); secure {
				test(t, r, r.dialTLS("a.test"), p)
			} else {
				test(t, r, r.dial(), p)
			}
		})
	}
}

func crlf(s string) string { return strings.ReplaceAll(s, "|", "\r\n") }

func (p *peer) send(text string) *peer {
	p.t.Helper()
	_, err := io.WriteString(p, crlf(text))
	testkit.Must(p.t, err)
	return p
}

func (p *peer) expect(text string) *peer {
	p.t.Helper()
	got := make([]byte, len(crlf(text)))
	for n := 0; n < len(got); {
		more, err := p.in.Read(got[n:])
		if n += more; !strings.HasPrefix(crlf(text), string(got[:n])) || err != nil && n < len(got) {
			p.t.Fatalf("got  %.400q (%v)\nwant %.400q", got[:n], err, crlf(text))
		}
	}
	return p
}

// expectEnd returns the error with which the input ends, nil for a clean end.
func (p *peer) expectEnd() error {
	p.t.Helper()
	rest, err := io.ReadAll(p.in)
	if len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("got %.200q (%v), want the end of the connection", rest, err)
	}
	return err
}

func (p *peer) response() (http.Header, int, string) {
	p.t.Helper()
	resp, err := http.ReadResponse(p.in, nil)
	testkit.Must(p.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testkit.Must(p.t, err)
	return resp.Header, resp.StatusCode, string(body)
}

func (p *peer) expectStatus(want int) *peer {
	p.t.Helper()
	if _, status, _ := p.response(); status != want {
		p.t.Fatalf("got status %d, want %d", status, want)
	}
	return p
}

// jam writes until the router is stuck on the other side.
func (p *peer) jam() {
	testkit.Must(p.t, p.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	for err, filler := error(nil), make([]byte, 1<<20); err == nil; {
		_, err = p.Write(filler)
	}
}

func (p *peer) closeWrite() {
	testkit.Must(p.t, p.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

func (p *peer) reset() {
	conn := p.Conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	testkit.Must(p.t, conn.(*net.TCPConn).SetLinger(0))
	conn.Close()
}

// pod is a listener whose connections the test takes one by one.
type pod struct {
	t        testing.TB
	server   *testkit.Pod
	listener *net.TCPListener
	addr     netip.AddrPort
}

func newPod(t testing.TB) *pod {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testkit.Must(t, err)
	t.Cleanup(func() { l.Close() })
	server := testkit.NewPodAt(t, l.Addr().String())
	return &pod{t, server, l, server.Addr}
}

func (p *pod) accept() *peer {
	p.t.Helper()
	testkit.Must(p.t, p.listener.SetDeadline(time.Now().Add(testkit.Patience)))
	conn, err := p.listener.Accept()
	testkit.Must(p.t, err)
	return newPeer(p.t, conn)
}

// expectNoConnection is for after an exchange has ended, when any would be queued.
func (p *pod) expectNoConnection() {
	p.t.Helper()
	testkit.Must(p.t, p.listener.SetDeadline(time.Now().Add(10*time.Millisecond)))
	if conn, err := p.listener.Accept(); err == nil {
		conn.Close()
		p.t.Fatal("the pod got a connection")
	}
}

// serve has a real server answer on the pod's listener, in HTTP/1.1 and h2c.
func (p *pod) serve(handler http.HandlerFunc) *pod {
	p.server.Handler = handler
	p.server.Serve(p.listener)
	return p
}

// named returns a pod that answers with its name.
func named(t testing.TB, name string) netip.AddrPort {
	return newPod(t).serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }).addr
}

// These are the same on both sides of a route that adds no header.
const (
	get   = "GET / HTTP/1.1|host: a.test||"
	ok    = "HTTP/1.1 200 OK|content-length: 2||ok"
	post4 = "POST / HTTP/1.1|host: a.test|content-length: 4||"
)

// pass sends text from one end, and expects it unchanged at the other.
func pass(from, to *peer, text string) {
	from.t.Helper()
	from.send(text)
	to.expect(text)
}

// exchangeOnce makes one request, and returns the pod's end of its connection.
func exchangeOnce(client *peer, p *pod) *peer {
	client.t.Helper()
	client.send(get)
	server := p.accept().expect(get)
	pass(server, client, ok)
	return server
}
