package proxy

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

const (
	upgrade  = "GET / HTTP/1.1|host: a.test|connection: Upgrade|upgrade: websocket||"
	switched = "HTTP/1.1 101 Switching Protocols|connection: Upgrade|upgrade: websocket||"
)

func openTunnel(client *peer, p *pod) (server *peer) {
	client.send(upgrade + "early")
	server = p.accept().expect(upgrade)
	pass(server, client, switched+"greeting")
	return server.expect("early")
}

func TestATunnelPassesAHalfCloseOn(t *testing.T) {
	onBothPorts(t, Config{ServerFinTimeout: testkit.Patience}, func(t *testing.T, r *rig, client *peer, p *pod) {
		server := openTunnel(client, p)
		client.closeWrite()
		testkit.Must(t, server.expectEnd())
		time.Sleep(300 * time.Millisecond)
		pass(server, client, "reply")
		server.Close()
		testkit.Must(t, client.expectEnd())
		r.wantCause(record.CauseNone)
	})
}

func TestAHalfClosedTunnelTimesOutSooner(t *testing.T) {
	r, p := simple(t, Config{ServerFinTimeout: 50 * time.Millisecond}, func(r *shape) { r.Policy.TunnelTimeout = time.Hour })
	client := r.dial()
	openTunnel(client, p)
	client.closeWrite()
	_ = client.expectEnd()
}

func TestAResetEndsATunnelThatIsJammedBothWays(t *testing.T) {
	r, p := simple(t, Config{ServerFinTimeout: 50 * time.Millisecond, ClientFinTimeout: 50 * time.Millisecond},
		func(r *shape) { r.Policy.TunnelTimeout = time.Hour })
	client := r.dial()
	openTunnel(client, p).jam()
	client.jam()
	client.reset()
	r.wantCause(record.CauseClientAbort)
}

func TestALateClientHelloIsStillTerminated(t *testing.T) {
	r, p := simple(t, Config{InspectDelay: time.Millisecond})
	conn := tls.Client(&dribble{dial(t, r.https).Conn, []int{0, 100, 100}}, &tls.Config{RootCAs: testCA.Pool(), ServerName: "a.test"})
	exchangeOnce(newPeer(t, conn), p)
}

func TestTrafficOneWayKeepsATunnelOpen(t *testing.T) {
	t.Parallel()
	r, p := simple(t, Config{}, func(r *shape) { r.Policy.TunnelTimeout = time.Second })
	client := r.dial()
	server := openTunnel(client, p)
	for range 75 {
		pass(server, client, "tick")
		time.Sleep(20 * time.Millisecond)
	}
	_ = client.expectEnd()
	r.wantCause(record.CauseTunnelTimeout)
}

func TestADeclinedUpgradeOpensNoTunnel(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send(upgrade + "GET / HTTP/1.1|host: hidden.test||")
	pass(p.accept().expect(upgrade), client, ok)
	client.expectStatus(503)
}

func TestAPodCannotSwitchToAnotherProtocol(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send(upgrade)
	p.accept().expect(upgrade).send(strings.Replace(switched, "websocket", "h2c", 1))
	client.expectStatus(502)
}

func TestATunnelOutlivesRouteChanges(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial()
	server := openTunnel(client, p)
	for range 100 {
		other := to(p.addr, at("b", "b.test", ""))
		r.apply(other, to(p.addr))
		r.apply(testRoute{ID: other.ID})
		pass(client, server, "still here")
	}
}

// dribble sends its first write in pieces of those sizes, with pauses.
type dribble struct {
	net.Conn
	sizes []int
}

func (d *dribble) Write(p []byte) (int, error) {
	sent := 0
	for _, size := range d.sizes {
		n, _ := d.Conn.Write(p[sent : sent+size]) // the last write fails too
		sent += n
		time.Sleep(20 * time.Millisecond)
	}
	d.sizes = nil
	n, err := d.Conn.Write(p[sent:])
	return sent + n, err
}

func TestPassthroughReadsASplitClientHello(t *testing.T) {
	p := newPod(t)
	r := start(t, Config{ServerFinTimeout: testkit.Patience}, to(p.addr, passthrough))
	podCA := &tls.Config{Certificates: []tls.Certificate{*certificate("a.test").TLS}}
	for _, sizes := range [][]int{{1}, {1200}, {3, 3, 3}} {
		large := slices.Repeat([]string{strings.Repeat("p", 200)}, 10)
		conn := tls.Client(&dribble{dial(t, r.https).Conn, sizes}, &tls.Config{RootCAs: testCA.Pool(), ServerName: "A.test", NextProtos: large})
		go func() { _, _ = io.WriteString(conn, "hello"); _ = conn.CloseWrite() }()
		server := newPeer(t, tls.Server(p.accept().Conn, podCA)).expect("hello")
		testkit.Must(t, server.expectEnd())
		pass(server, newPeer(t, conn), "reply")
		if names := conn.ConnectionState().PeerCertificates[0].DNSNames; names[0] != "a.test" {
			t.Fatalf("the client saw a certificate for %v, not the pod's", names)
		}
	}
}

func TestATCPRouteOwnsItsListener(t *testing.T) {
	p, address := newPod(t), testkit.FreeAddr(t)
	raw := rawTCP(address, p.addr)
	r := start(t, Config{}, raw)
	client := dial(t, address)
	server := p.accept()
	pass(server, client, "the server speaks first")

	r.apply(testRoute{ID: raw.ID})
	pass(client, server, "and outlives the route")
	testkit.Eventually(t, func() error {
		l, err := net.Listen("tcp", address)
		if err == nil {
			l.Close()
		}
		return err
	})
}
