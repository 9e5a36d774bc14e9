package testkit

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
)

// Pod stands for an application behind the router. It can be stopped and
// started again on the same address, and stops when the test ends.
//
//	pod := testkit.StartPod(t, handler)
//	r := testkit.StartRouter(t, "--route", "shop.test="+pod.Addr.String())
type Pod struct {
	// These may be set before the pod starts.
	Addr netip.AddrPort
	// Handler answers the requests. Without one, they get an empty 200.
	Handler http.Handler
	// TLS makes the pod speak TLS, with HTTP/2 if NextProtos offers it. In clear,
	// it speaks both HTTP/1.1 and HTTP/2.
	TLS *tls.Config
	// Tune changes anything else of the server.
	Tune func(*http.Server)

	// Accepted counts connections, and Open those that the pod has not closed.
	Accepted, Open atomic.Int32
	// Requests counts those that have reached Handler.
	Requests atomic.Int32

	t        testing.TB
	mu       sync.Mutex
	listener net.Listener
	server   *http.Server
	conns    map[*net.TCPConn]bool
}

// NewPod returns a pod on a loopback port, which refuses connections until it starts.
func NewPod(t testing.TB) *Pod {
	t.Helper()
	return NewPodAt(t, FreeAddr(t))
}

// NewPodAt is [NewPod] on a given address, for a test that is [InNamespace].
func NewPodAt(t testing.TB, addr string) *Pod {
	p := &Pod{t: t, Addr: netip.MustParseAddrPort(addr), conns: map[*net.TCPConn]bool{}}
	t.Cleanup(p.Stop)
	return p
}

// StartPod starts a pod that speaks HTTP in clear.
func StartPod(t testing.TB, handler http.HandlerFunc) *Pod {
	t.Helper()
	p := NewPod(t)
	if handler != nil {
		p.Handler = handler
	}
	return p.Start()
}

// Start serves HTTP.
func (p *Pod) Start() *Pod {
	p.t.Helper()
	return p.Serve(p.Listen())
}

// Listen opens the pod's port, for a test that takes the connections itself or
// has a server of its own.
func (p *Pod) Listen() *net.TCPListener {
	p.t.Helper()
	network := "tcp6"
	if p.Addr.Addr().Is4() {
		network = "tcp4"
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(p.Addr))
	Must(p.t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = listener
	return listener
}

// Serve is Start on the result of Listen, which the test may have wrapped.
func (p *Pod) Serve(listener net.Listener) *Pod {
	server := &http.Server{
		Protocols: new(http.Protocols),
		ErrorLog:  log.New(io.Discard, "", 0), // Health checks look like failed handshakes.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if p.Requests.Add(1); p.Handler != nil {
				p.Handler.ServeHTTP(w, r)
			}
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	if p.Tune != nil {
		p.Tune(server)
	}
	if listener = (podListener{listener, p}); p.TLS != nil {
		listener = tls.NewListener(listener, p.TLS)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	return p
}

// Script gives each connection to serve, in place of an HTTP server, and closes it afterwards.
func (p *Pod) Script(serve func(net.Conn)) *Pod {
	p.t.Helper()
	listener := p.Listen()
	go func() {
		for {
			socket, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			conn := p.track(socket)
			go func() {
				defer conn.Close()
				serve(socket)
			}()
		}
	}()
	return p
}

// Stop refuses new connections, and closes those that are open.
func (p *Pod) Stop() {
	if server := p.stopListening(); server != nil {
		server.Close()
	}
	p.eachConn(func(c *net.TCPConn) { c.Close() })
}

// Crash is Stop with a reset of every connection.
func (p *Pod) Crash() {
	p.stopListening()
	p.ResetConnections()
	p.Stop()
}

// ResetConnections resets those that are open, and goes on accepting.
func (p *Pod) ResetConnections() {
	p.eachConn(func(c *net.TCPConn) {
		_ = c.SetLinger(0) // It may be closed already.
		c.Close()
	})
}

// Shutdown stops the pod as a well-behaved one does: it finishes its requests.
func (p *Pod) Shutdown() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	p.mu.Lock()
	server := p.server
	p.mu.Unlock()
	if err := server.Shutdown(ctx); err != nil {
		p.t.Errorf("the pod at %s cannot shut down: %v", p.Addr, err)
	}
}

func (p *Pod) stopListening() *http.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.listener.Close()
	}
	return p.server
}

func (p *Pod) eachConn(do func(*net.TCPConn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		do(c)
	}
}

// podListener keeps track of connections, which http.Server does not once they are upgraded.
type podListener struct {
	net.Listener
	pod *Pod
}

func (l podListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if socket, ok := conn.(*net.TCPConn); ok {
		return l.pod.track(socket), nil
	}
	return conn, err
}

type podConn struct {
	*net.TCPConn
	pod *Pod
}

func (p *Pod) track(socket *net.TCPConn) net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[socket] = true
	p.Accepted.Add(1)
	p.Open.Add(1)
	return &podConn{socket, p}
}

func (c *podConn) Close() error {
	c.pod.mu.Lock()
	defer c.pod.mu.Unlock()
	if c.pod.conns[c.TCPConn] {
		delete(c.pod.conns, c.TCPConn)
		c.pod.Open.Add(-1)
	}
	return c.TCPConn.Close()
}
