package upstream

import (
	"bufio"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const serviceName = "web.shop.svc"

func authority(ca *testpki.Cert) *table.Authority {
	return &table.Authority{Pool: ca.Pool(), Digest: sha256.Sum256(ca.X509.Raw)}
}

func securePod(t *testing.T, cert *testpki.Cert, handler http.HandlerFunc, protocols ...string) *pod {
	p := deadPod(t, "p", "")
	p.handler, p.TLS = handler, &tls.Config{Certificates: []tls.Certificate{cert.TLS()}, NextProtos: protocols}
	return p.start()
}

func trusting(trust table.Trust, pods ...*pod) *table.Backend {
	spec := over(pods...)
	spec.Services[0].Trust = &trust
	return spec
}

// once sends a GET without waiting for retries, and returns why connecting failed.
func (r route) once() error { return r.onceWith(Want{}) }

func (r route) onceWith(want Want) error {
	var l Lease
	want.Watcher = watcher(func() error {
		if l.trouble != nil {
			return l.trouble.failure
		}
		return nil
	})
	l.Begin(r.Backend, &want)
	defer l.End()
	_, err := l.Open()
	return err
}

func TestSNIOnlyOnRequest(t *testing.T) {
	names := make(chan string, 1)
	p := securePod(t, testpki.NewCA("ca").Issue(serviceName), func(_ http.ResponseWriter, r *http.Request) { names <- r.TLS.ServerName })
	registry := newRegistry(t, unprobed)
	for want, trust := range map[string]table.Trust{
		"": {Roots: table.RootsNone, Name: serviceName}, serviceName: {Roots: table.RootsNone, Name: serviceName, SendSNI: true},
	} {
		addRoute(t, registry, trusting(trust, p)).get()
		same(t, "the SNI", <-names, want)
	}
}

func TestOneRoutesTrustDoesNotTouchAnothers(t *testing.T) {
	t.Parallel()
	ca := testpki.NewCA("ca")
	p := securePod(t, ca.Issue(serviceName), nil)
	registry := newRegistry(t, unprobed)
	right := addRoute(t, registry, trusting(table.Trust{Roots: table.RootsOwn, CA: authority(ca)}, p))
	wrong := addRoute(t, registry, trusting(table.Trust{Roots: table.RootsOwn, CA: authority(testpki.NewCA("other"))}, p))
	right.get()
	for range 3 {
		if err := wrong.once(); !errors.Is(err, ErrHandshake) {
			t.Fatalf("got %v", err)
		}
	}
	right.Update(trusting(table.Trust{Roots: table.RootsOwn, CA: authority(ca)}, p))
	if !right.get().Reused || !right.status(p).Up() || wrong.status(p).Up() {
		t.Errorf("right %+v, wrong %+v", right.status(p), wrong.status(p))
	}
}

func TestRotatedCAReachesPoolsAndResumedSessions(t *testing.T) {
	t.Parallel()
	ca, resumed := testpki.NewCA("old"), make(chan bool, 3)
	p := securePod(t, ca.Issue(serviceName), func(_ http.ResponseWriter, r *http.Request) { resumed <- r.TLS.DidResume })
	registry := newRegistry(t, unprobed)
	registry.SetDefaultCA(authority(ca))
	r := addRoute(t, registry, trusting(table.Trust{Name: serviceName}, p))
	r.get()
	r.succeed("GET", "/", Want{Fresh: true})
	same(t, "resumption", []bool{<-resumed, <-resumed}, []bool{false, true})

	registry.SetDefaultCA(authority(ca))
	same(t, "reuse under the same CA", r.get().Reused, true)
	registry.SetDefaultCA(authority(testpki.NewCA("new")))
	if err := r.once(); !errors.Is(err, ErrHandshake) {
		t.Errorf("got %v", err)
	}
}

// tap relays TLS to p, and reports the type of each connection's last record from the router.
func tap(t *testing.T, p *pod) (*pod, <-chan byte) {
	lastTypes := make(chan byte, 1)
	return deadPod(t, "tap", "").script(func(router net.Conn, in *bufio.Reader) {
		server, err := net.Dial("tcp", p.Endpoint.Addr.String())
		if err != nil {
			t.Error(err)
			return
		}
		defer server.Close()
		go io.Copy(router, server) //nolint:errcheck // It ends with either connection.
		var header [5]byte
		for {
			if _, err := io.ReadFull(in, header[:]); err != nil {
				lastTypes <- header[0]
				return
			}
			content := make([]byte, binary.BigEndian.Uint16(header[3:]))
			n, _ := io.ReadFull(in, content)
			_, _ = server.Write(append(header[:], content[:n]...)) // The pod may have left first.
		}
	}), lastTypes
}

func TestIdleConnectionsEndWithCloseNotify(t *testing.T) {
	for name, c := range map[string]struct{ protocol, target string }{
		"pooled": {"http/1.1", "/"}, "private": {"http/1.1", "/ntlm"}, "shared": {"h2", "/"},
	} {
		t.Run(name, func(t *testing.T) {
			p := deadPod(t, "p", "")
			p.TLS = &tls.Config{
				Certificates: []tls.Certificate{testpki.NewCA("ca").Issue(serviceName).TLS()},
				NextProtos:   []string{c.protocol},
				MaxVersion:   tls.VersionTLS12, // whose records show their type
			}
			front, lastTypes := tap(t, p.start())
			r := addRoute(t, newRegistry(t, unprobed), trusting(table.Trust{Roots: table.RootsNone}, front))
			var private Private
			r.succeed("GET", c.target, Want{Private: &private})
			private.Close()
			r.Close()
			const alert = 21
			same(t, "the last record's type", testkit.Receive(t, lastTypes), alert)
		})
	}
}
