package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
)

// h2cPod speaks both versions in clear, once it is started.
func h2cPod(t *testing.T, name string, streams int, handler http.HandlerFunc) *pod {
	p := deadPod(t, name, name)
	p.H2C, p.handler = true, handler
	p.Tune = func(s *http.Server) {
		s.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: streams}
	}
	return p
}

// burst has n POSTs arrive at the gate together, and then succeed.
func (r route) burst(g *gate, n int) {
	r.t.Helper()
	var calls []<-chan outcome
	for range n {
		calls = append(calls, r.begin("POST", "/hold", Want{Fresh: true}))
	}
	await(r.t, "the requests that arrived", func() int { return len(g.arrived) }, n)
	g.open()
	for _, call := range calls {
		if o := <-call; o.err != nil || o.proto != "HTTP/2.0" {
			r.t.Errorf("got %+v", o)
		}
	}
}

func TestStreamsShareAConnection(t *testing.T) {
	g := newGate(t)
	p := h2cPod(t, "p", 100, g.handle).start()
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	r.get()
	r.burst(g, 50)
	same(t, "the connections", p.Accepted.Load(), 1)
}

func TestStreamLimitOpensMoreConnections(t *testing.T) {
	g := newGate(t)
	p := h2cPod(t, "p", 2, g.handle).start()
	registry := newRegistry(t, Config{Offline: true, IdleTimeout: 100 * time.Millisecond})
	addRoute(t, registry, over(p)).burst(g, 20)
	same(t, "the refused streams", registry.Totals().Retries, 0)
	await(t, "the pod's connections", p.Open.Load, 0)
	await(t, "the registry's connections", func() int { return registry.Totals().Open }, 0)
}

func TestProtocolTowardsThePod(t *testing.T) {
	cert := testpki.NewCA("ca").Issue(serviceName)
	for name, c := range map[string]struct {
		spec     *table.Backend
		disabled bool
		want     string
	}{
		"h2c":            {over(h2cPod(t, "p", 100, nil).start()), false, "HTTP/2.0"},
		"h2c, disabled":  {over(h2cPod(t, "p", 100, nil).start()), true, "HTTP/2.0"},
		"ALPN":           {trusting(table.Trust{Roots: table.RootsNone}, securePod(t, cert, nil, "h2", "http/1.1")), false, "HTTP/2.0"},
		"ALPN, disabled": {trusting(table.Trust{Roots: table.RootsNone}, securePod(t, cert, nil, "h2", "http/1.1")), true, "HTTP/1.1"},
		"no ALPN":        {trusting(table.Trust{Roots: table.RootsNone}, securePod(t, cert, nil)), false, "HTTP/1.1"},
	} {
		r := addRoute(t, newRegistry(t, Config{Offline: true, DisableHTTP2: c.disabled}), c.spec)
		for round := range 2 {
			upgrade, call := r.succeed("GET", "/", Want{HTTP1: true}), r.get()
			if upgrade.proto != "HTTP/1.1" || call.proto != c.want || round > 0 && (!upgrade.Reused || !call.Reused) {
				t.Errorf("%s:\n%+v\n%+v", name, upgrade, call)
			}
		}
	}
}

func TestGoAwayCostsNoPOST(t *testing.T) {
	// The server sends GOAWAY after a response that asks to close.
	p := h2cPod(t, "p", 100, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }).start()
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	for range 30 {
		r.succeed("POST", "/", Want{})
	}
	same(t, "the requests", p.Requests.Load(), 30)
}

func TestRemovedEndpointsStreamsFinish(t *testing.T) {
	g := newGate(t)
	p := h2cPod(t, "p", 100, g.handle).start()
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	call := r.begin("POST", "/hold", Want{})
	<-g.arrived
	r.Update(over())
	g.open()
	same(t, "the status", (<-call).status, 200)
	await(t, "the pod's connections", p.Open.Load, 0)
}

func TestUpgradesDoNotEjectAPodThatSpeaksOnlyHTTP2(t *testing.T) {
	cert, p := testpki.NewCA("ca").Issue(serviceName), deadPod(t, "p", "")
	p.TLS = &tls.Config{Certificates: []tls.Certificate{cert.TLS()}, NextProtos: []string{"h2"}}
	// Go alone would let an offer of HTTP/1.1 pass.
	p.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !slices.Contains(hello.SupportedProtos, "h2") {
			return nil, errors.ErrUnsupported
		}
		return p.TLS, nil
	}
	registry := newRegistry(t, unprobed)
	r := addRoute(t, registry, trusting(table.Trust{Roots: table.RootsNone}, p.start()))
	for range 4 {
		wantError(t, outcome{err: r.onceWith(Want{HTTP1: true})}, ErrHandshake)
	}
	same(t, "the changes of health", registry.Totals().Changes, [health.States]uint64{})
	same(t, "the protocol", r.get().proto, "HTTP/2.0")
}

func TestNewConnectionToARetiredEndpointServesItsRequest(t *testing.T) {
	p := h2cPod(t, "p", 100, nil).start()
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	r.endpoint(p).Pool.Retire(true)
	r.succeed("POST", "/", Want{})
	same(t, "the connections", p.Accepted.Load(), 1)
	await(t, "the pod's connections", p.Open.Load, 0)
}

func TestReplayOverHTTP2GetsAFreshConnection(t *testing.T) {
	type socket struct{}
	var stale sync.Map
	g := newGate(t)
	p := h2cPod(t, "p", 1, func(w http.ResponseWriter, req *http.Request) {
		if g.handle(w, req); req.Method == "POST" {
			stale.Store(req.RemoteAddr, true)
		} else if _, found := stale.Load(req.RemoteAddr); found {
			req.Context().Value(socket{}).(net.Conn).Close()
		}
	})
	tune := p.Tune
	p.Tune = func(s *http.Server) {
		tune(s)
		s.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, socket{}, c) }
	}
	r := addRoute(t, newRegistry(t, unprobed), over(p.start()))
	r.burst(g, 2)
	if o := r.get(); !o.Replayed || o.Reused {
		t.Errorf("got %+v", o)
	}
}
