package routertest

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"testing"

	"github.com/coder/websocket"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const podHeader = "X-Pod"

// Pod is a [testkit.Pod] that says who it is. It answers a request with the
// head that it received, and echoes the messages of a WebSocket.
type Pod struct {
	Name string
	// Zone may be set before the pod is given to a route.
	Zone string
	Addr netip.AddrPort
	// ServeMux takes handlers for further paths.
	*http.ServeMux

	running *testkit.Pod
}

// NewPod starts a pod that speaks plain HTTP.
func NewPod(t testing.TB, name string) *Pod {
	t.Helper()
	return NewTLSPod(t, name, nil)
}

// NewTLSPod starts a pod that speaks TLS with the certificate, unless that is nil.
func NewTLSPod(t testing.TB, name string, certificate *testpki.Cert) *Pod {
	t.Helper()
	pod := testkit.NewPod(t)
	p := &Pod{Name: name, Addr: pod.Addr, ServeMux: http.NewServeMux(), running: pod}
	p.HandleFunc("/", echo)
	pod.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(podHeader, name)
		p.ServeHTTP(w, r)
	})
	if certificate != nil {
		pod.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.TLS()}}
	}
	pod.Start()
	return p
}

// Stop closes the pod's connections, and refuses new ones.
func (p *Pod) Stop() { p.running.Stop() }

// Hold makes the pod keep requests for path waiting. Each one sends on arrived,
// and is answered once release is called, which the test's end also does.
func (p *Pod) Hold(t testing.TB, path string) (arrived <-chan struct{}, release func()) {
	arrivals := make(chan struct{}, 100)
	released, release := context.WithCancel(t.Context())
	p.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		arrivals <- struct{}{}
		<-released.Done()
		echo(w, r)
	})
	return arrivals, release
}

func echo(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		head, _ := httputil.DumpRequest(r, false) // Only reading a body can fail.
		_, _ = w.Write(head)                      // The client's side of the test sees any failure.
		return
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // It is over either way.
	for {
		kind, message, err := socket.Read(r.Context())
		if err != nil || socket.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
