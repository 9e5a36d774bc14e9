package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// link is the network between one replica and the API server.
type link struct {
	// cut refuses new connections, and silent makes them hang.
	cut, silent atomic.Bool
	mu          sync.Mutex
	conns       []*linkConn
}

// linkConn delivers nothing once it has been hung up. CloseRead alone would let
// through whatever arrives before the reader has noticed it.
type linkConn struct {
	*net.TCPConn
	hungUp atomic.Bool
}

func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.hungUp.Load() {
		return 0, io.EOF
	}
	return n, err
}

func newLink(s *story) *link {
	l := &link{}
	s.Cleanup(l.hangUp)
	return l
}

func (l *link) route(c *setup) {
	c.rest.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		l.mu.Lock() // so that no dial straddles a hang-up
		defer l.mu.Unlock()
		switch {
		case l.cut.Load():
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		case l.silent.Load():
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			<-ctx.Done()
			return nil, &net.OpError{Op: "dial", Err: ctx.Err()}
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		linked := &linkConn{TCPConn: conn.(*net.TCPConn)}
		l.conns = append(l.conns, linked)
		return linked, nil
	}
}

func (l *link) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		// Unlike Close, this looks to the client like the server's doing.
		conn.hungUp.Store(true)
		_ = conn.CloseRead() // The client may have closed it already.
	}
	l.conns = nil
}

func noRouteAPI(s *story) {
	s.launch(s.as(apiserver.Admin)).
		wantFailure("has no API for routes.route.openshift.io", "install the Route CRD")
}

const readRules = `{apiGroups: ["", route.openshift.io, discovery.k8s.io], resources: [services, routes, endpointslices], verbs: [list, watch]}`

func missingRights(s *story) {
	s.apply(grantYAML("partial", "partial", `{apiGroups: ["", route.openshift.io], resources: [services, routes], verbs: [list, watch]},
		{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}`))
	s.awaitRight("partial", "/api/v1/namespaces/"+s.ns+"/services")
	r := s.launch(s.as("partial"))
	r.awaitLogged("the right to watch endpointslices.discovery.k8s.io in namespace " + s.ns + " is missing")
	r.wantNotReady()
	s.apply(grantYAML("partial", "partial", readRules))
	r.awaitReady()
	r.wantLogged(1, "\n")
}

func (s *story) as(user apiserver.User) func(*setup) {
	return func(c *setup) { c.rest = s.api.Config(user) }
}

func badCredentials(s *story) {
	s.launch(func(c *setup) { c.rest.BearerToken = "expired" }).wantFailure("rejects the credentials", "renew the token")
	s.launch(func(c *setup) { c.rest.CAFile, c.rest.CAData = "", []byte(testpki.NewCA("other").CertPEM) }).
		wantFailure("is not trusted", "certificate-authority")
}

func (r *replica) awaitStale(want bool) {
	r.Helper()
	r.await(fmt.Sprint(want), func() string { return fmt.Sprint(r.source.Stale() > 0) })
}

// client-go hides a timeout behind a watch that ends at once.
func silentNetwork(s *story) {
	s.apply(routeYAML("a", "host: a.test"))
	link := newLink(s)
	r := s.start(link.route)
	link.silent.Store(true)
	link.hangUp()
	r.awaitLogged("is stale")
	s.apply(routeYAML("b", "host: b.test"))
	link.silent.Store(false)
	r.awaitServed("a; b")
	r.awaitStale(false)
	r.wantWithdrawn()
}

// goneSpotter notes a watch that the server ends with 410 Gone.
type goneSpotter struct {
	http.RoundTripper
	seen *atomic.Bool
}

func (g goneSpotter) WrappedRoundTripper() http.RoundTripper { return g.RoundTripper }

func (g goneSpotter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, g), response.Body}
	}
	return response, err
}

func (g goneSpotter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), `"code":410`) {
		g.seen.Store(true)
	}
	return len(p), nil
}

// outage restarts the API server. One replica sees it go and come back. Another
// is cut off before, and so misses changes that the restarted server can no
// longer tell it of. A third starts while the server is away.
func outage(s *story) {
	s.shareSecret("tls", "kept.test")
	s.apply(routeWithSecret("kept", "tls"), routeYAML("gone", "host: gone.test"), sliceYAML("web-1", "web", "{addresses: [10.0.0.1]}"))
	const before, after = "gone 10.0.0.1:8080; kept kept.test 10.0.0.1:8080", "kept kept.test 10.0.0.2:8080; new 10.0.0.2:8080"
	patient := func(c *setup) { c.kube.SecretPatience = 0 }
	link := newLink(s)
	var sawGone atomic.Bool
	near := s.start(patient)
	far := s.start(patient, link.route, func(c *setup) {
		c.status.Name = "far"
		c.rest.Wrap(func(next http.RoundTripper) http.RoundTripper { return goneSpotter{next, &sawGone} })
	})
	s.awaitStatus("kept", "far kept.test Admitted=True; r kept.test Admitted=True")

	// A reflector lists again, without asking, after a watch of under a second.
	time.Sleep(time.Second)
	link.cut.Store(true)
	link.hangUp()
	s.delete(routeYAML("gone", ""), sliceYAML("web-1", "web"))
	s.apply(routeYAML("new", "host: new.test"), sliceYAML("web-2", "web", "{addresses: [10.0.0.2]}"))
	near.awaitServed(after)

	s.api.Halt()
	late := s.launch(patient)
	for _, r := range []*replica{near, far} {
		r.awaitLogged("is stale")
		r.awaitStale(true)
	}
	late.awaitLogged("cannot reach the API server")
	near.wantServed(after)
	far.wantServed(before)
	late.wantNotReady()

	s.must(s.api.Resume())
	link.cut.Store(false)
	late.awaitReady()
	late.wantServed(after)
	s.apply(routeYAML("newer", "host: newer.test"))
	for _, r := range []*replica{near, far} {
		r.awaitServed(after + "; newer 10.0.0.2:8080")
		r.awaitLogged("is current again")
		r.wantWithdrawn("gone")
		r.wantLogged(1, "is stale")
	}
	s.awaitStatus("new", "far new.test Admitted=True; r new.test Admitted=True")
	if !sawGone.Load() {
		s.Error("no watch ended with 410 Gone, so that was not tested")
	}
}
