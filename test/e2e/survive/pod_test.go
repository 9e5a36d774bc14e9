//go:build e2e

package survive

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// The ports of every pod. Only the second and the last speak HTTP/2.
const (
	httpPort = 8080 + iota
	h2cPort
	httpsPort
	h2Port
)

// pod echoes requests, WebSocket messages and gRPC messages, and can be made to fail.
type pod struct {
	endpoint
	site    *site
	servers []*http.Server
	grpc    *grpc.Server
	// requests counts all that have arrived, and posts the plain POSTs among them.
	requests, posts atomic.Int64
	// While hanging, requests get no answer. While resetting, half of one.
	hanging, resetting atomic.Bool

	mu    sync.Mutex
	conns map[*podConn]bool
}

func (s *site) startPod(zone string) *pod {
	s.podsStarted++
	p := &pod{site: s, conns: map[*podConn]bool{}, grpc: grpc.NewServer(grpc.UnknownServiceHandler(echoGRPC))}
	p.endpoint = endpoint{name: fmt.Sprint("pod-", s.podsStarted), ip: fmt.Sprint(s.network(zone), ".", 1+s.podsStarted%250), zone: zone}
	p.listen()
	s.Cleanup(p.crash)
	return p
}

// listen starts the pod, or starts it again after a crash.
func (p *pod) listen() {
	p.servers = nil
	for port := httpPort; port <= h2Port; port++ {
		socket, err := net.Listen("tcp", net.JoinHostPort(p.ip, strconv.Itoa(port)))
		testkit.Must(p.site, err)
		server := &http.Server{Handler: p, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(port == h2cPort)
		server.Protocols.SetHTTP2(port == h2Port)
		p.servers = append(p.servers, server)
		if listener := (podListener{socket, p}); port < httpsPort {
			go server.Serve(listener) //nolint:errcheck // It ends with the pod.
		} else {
			server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{wildcard.TLS()}}
			go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the pod.
		}
	}
}

// shutDown stops the pod as a well-behaved one does: it finishes its requests.
func (p *pod) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	var all sync.WaitGroup
	for _, server := range p.servers {
		all.Go(func() {
			if err := server.Shutdown(ctx); err != nil {
				p.site.Errorf("%s cannot shut down: %v", p.name, err)
			}
		})
	}
	all.Wait()
}

// crash stops the pod at once.
func (p *pod) crash() {
	p.resetConnections()
	for _, server := range p.servers {
		server.Close()
	}
	p.resetConnections()
}

func (p *pod) resetConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		_ = c.SetLinger(0) // It may be closed already.
		c.TCPConn.Close()
	}
}

func (p *pod) connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

// podListener keeps track of connections, which http.Server does not once they are upgraded.
type podListener struct {
	net.Listener
	pod *pod
}

type podConn struct {
	*net.TCPConn
	pod *pod
}

func (l podListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &podConn{socket.(*net.TCPConn), l.pod}
	l.pod.mu.Lock()
	defer l.pod.mu.Unlock()
	l.pod.conns[c] = true
	return c, nil
}

func (c *podConn) Close() error {
	c.pod.mu.Lock()
	defer c.pod.mu.Unlock()
	delete(c.pod.conns, c)
	return c.TCPConn.Close()
}

func (p *pod) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.requests.Add(1)
	for p.hanging.Load() && r.Context().Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	switch {
	case r.Header.Get("Content-Type") == "application/grpc":
		p.grpc.ServeHTTP(w, r)
	case r.Header.Get("Upgrade") != "":
		echoWebSocket(w, r)
	default:
		p.answer(w, r)
	}
}

// answer sends the content that the query names, if the request's own is that too.
func (p *pod) answer(w http.ResponseWriter, r *http.Request) {
	var want content
	var wait time.Duration
	if _, err := fmt.Sscanf(r.URL.RawQuery, queryFormat, &want.tag, &want.size, &wait); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if r.Method == "POST" {
		p.posts.Add(1)
		if err := want.verify(r.Body); err == errCorrupt {
			p.site.Errorf("%s, request %d: %v", p.name, want.tag, err)
			return
		} else if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	time.Sleep(wait)
	w.Header().Set("X-Pod", p.name)
	if p.resetting.Load() {
		_, _ = io.CopyN(w, want.reader(), want.size/2)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	if want.tag%2 == 0 { // The others are chunked, if they are large.
		w.Header().Set("Content-Length", strconv.FormatInt(want.size, 10))
	}
	_, _ = io.Copy(w, want.reader()) // The client sees any failure.
}

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // It is over either way.
	for {
		kind, message, err := socket.Read(context.Background())
		if err != nil || socket.Write(context.Background(), kind, message) != nil {
			return
		}
	}
}

func echoGRPC(_ any, stream grpc.ServerStream) error {
	for {
		var message wrapperspb.StringValue
		if err := stream.RecvMsg(&message); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.SendMsg(&message); err != nil {
			return err
		}
	}
}
