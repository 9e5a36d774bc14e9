//go:build e2e

// Package http2 tests HTTP/2 and gRPC through a whole router, with real clients and pods.
package http2

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const host = "shop.apps.test"

var (
	authority = testpki.NewCA("root")
	wildcard  = authority.Issue("*.apps.test")
)

// podKind is how the router talks to a pod.
type podKind string

const (
	http1Pod podKind = "HTTP1"
	h2cPod   podKind = "h2c"
	tlsPod   podKind = "re-encrypt" // which offers both versions
)

func (k podKind) major() int {
	if k == http1Pod {
		return 1
	}
	return 2
}

func listen(t testing.TB, name string) (*routertest.Pod, net.Listener) {
	t.Helper()
	pod := testkit.NewPod(t)
	return &routertest.Pod{Name: name, Addr: pod.Addr}, pod.Listen()
}

// startPod serves both versions of HTTP, with at most that many streams a connection.
func startPod(t testing.TB, kind podKind, streams int, handler http.HandlerFunc) *routertest.Pod {
	t.Helper()
	pod := testkit.NewPod(t)
	pod.Handler = handler
	pod.Tune = func(s *http.Server) { s.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: streams} }
	if kind == tlsPod {
		pod.TLS = &tls.Config{Certificates: []tls.Certificate{wildcard.TLS()}, NextProtos: []string{"h2", "http/1.1"}}
	}
	return &routertest.Pod{Name: "pod", Addr: pod.Start().Addr}
}

func reencrypted(route routertest.RouteSpec) routertest.RouteSpec {
	return route.Reencrypt().Edit(func(r *routev1.Route) { r.Spec.TLS.DestinationCACertificate = authority.CertPEM })
}

// startRouter routes host to the pods, on both ports, under the wildcard certificate.
func startRouter(t testing.TB, kind podKind, pods []*routertest.Pod, more ...routertest.Option) *routertest.Router {
	t.Helper()
	route := routertest.Route(host).Named("shop").Edge()
	if kind == tlsPod {
		route = reencrypted(route)
	}
	manifests := routertest.Manifests(route.Insecure("Allow").To(pods...))
	if kind == h2cPod {
		manifests = strings.ReplaceAll(manifests, `"ports":[{`, `"ports":[{"appProtocol":"kubernetes.io/h2c",`)
	}
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "shop.yaml"), manifests)
	certificate := testkit.WriteFile(t, filepath.Join(t.TempDir(), "default.pem"), wildcard.PEM())
	return routertest.Start(t, append(more, routertest.Settings{"--manifests", file, "--default-certificate-path", certificate})...)
}

// startSite is a router before one pod.
func startSite(t testing.TB, kind podKind, handler http.HandlerFunc, more ...routertest.Option) *routertest.Router {
	t.Helper()
	return startRouter(t, kind, []*routertest.Pod{startPod(t, kind, 0, handler)}, more...)
}

// newClient returns a client that speaks that major version of HTTP over TLS.
func newClient(t testing.TB, r *routertest.Router, major int) *http.Client {
	protocol := map[int]string{1: "http/1.1", 2: "h2"}[major]
	return r.Ports.Client(t, &tls.Config{RootCAs: authority.Pool(), NextProtos: []string{protocol}})
}

const site = "https://" + host

// starter starts a router before a pod with that handler, and returns a client of it.
type starter func(http.HandlerFunc) *http.Client

// eachPairing runs a test for every version of client and kind of pod.
func eachPairing(t *testing.T, test func(*testing.T, starter)) {
	for _, major := range []int{1, 2} {
		for _, kind := range []podKind{http1Pod, h2cPod, tlsPod} {
			t.Run(fmt.Sprintf("HTTP%d to %s", major, kind), func(t *testing.T) {
				test(t, func(handler http.HandlerFunc) *http.Client {
					client := newClient(t, startSite(t, kind, func(w http.ResponseWriter, r *http.Request) {
						if r.ProtoMajor != kind.major() {
							t.Errorf("the pod got %s", r.Proto)
						}
						handler(w, r)
					}), major)
					client.Transport = versionCheck{client.Transport, major}
					return client
				})
			})
		}
	}
}

type versionCheck struct {
	http.RoundTripper
	major int
}

func (v versionCheck) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := v.RoundTripper.RoundTrip(r)
	if err == nil && response.ProtoMajor != v.major {
		response.Body.Close()
		return nil, fmt.Errorf("the client got %s", response.Proto)
	}
	return response, err
}
