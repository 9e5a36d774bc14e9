//go:build e2e

package survive

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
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
	site  *site
	ports []*testkit.Pod
	grpc  *grpc.Server
	// requests counts all that have arrived, and posts the plain POSTs among them.
	requests, posts atomic.Int64
	// While hanging, requests get no answer. While resetting, half of one.
	hanging, resetting atomic.Bool
}

func (s *site) startPod(zone string) *pod {
	s.podsStarted++
	p := &pod{site: s, grpc: grpc.NewServer(grpc.UnknownServiceHandler(echoGRPC))}
	p.endpoint = endpoint{name: fmt.Sprint("pod-", s.podsStarted), ip: fmt.Sprint(s.network(zone), ".", 1+s.podsStarted%250), zone: zone}
	for port := httpPort; port <= h2Port; port++ {
		server := testkit.NewPodAt(s, net.JoinHostPort(p.ip, strconv.Itoa(port)))
		server.Handler = p
		server.Tune = func(s *http.Server) { s.Protocols.SetUnencryptedHTTP2(port == h2cPort) }
		if port >= httpsPort {
			server.TLS = &tls.Config{Certificates: []tls.Certificate{wildcard.TLS()}, NextProtos: []string{"http/1.1"}}
		}
		if port == h2Port {
			server.TLS.NextProtos = []string{"h2", "http/1.1"}
		}
		p.ports = append(p.ports, server)
	}
	p.listen()
	s.Cleanup(p.crash)
	return p
}

// listen starts the pod, or starts it again after a crash.
func (p *pod) listen() {
	for _, port := range p.ports {
		port.Start()
	}
}

// shutDown stops the pod as a well-behaved one does: it finishes its requests.
func (p *pod) shutDown() {
	var all sync.WaitGroup
	for _, port := range p.ports {
		all.Go(port.Shutdown)
	}
	all.Wait()
}

// crash stops the pod at once.
func (p *pod) crash() {
	for _, port := range p.ports {
		port.Crash()
	}
}

func (p *pod) resetConnections() {
	for _, port := range p.ports {
		port.ResetConnections()
	}
}

func (p *pod) connections() (n int) {
	for _, port := range p.ports {
		n += int(port.Open.Load())
	}
	return n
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
