// Package site describes the work that every proxy of a scenario is given: the
// routes, the pods behind them and the certificates. Each proxy's configuration,
// the pods' checks and the load are all derived from one [Site], so they cannot
// drift apart.
//
// Route i is r<i>.bench.test. It belongs to service i mod Services, which has a
// namespace of its own and pods at addresses of their own in 127.0.0.0/8.
package site

import (
	"cmp"
	"crypto/md5"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// Domain is the parent of every host.
const Domain = "bench.test"

// GRPCMethod is the path of every gRPC call.
const GRPCMethod = "/bench.Pod/Get"

// TraceRatio is the share of requests that a traced site samples.
const TraceRatio = 0.01

// Zones each have a router, and as many pods as the others.
var Zones = []string{"a", "b", "c"}

// Termination says where TLS ends.
type Termination string

// The terminations, as a Route spells them.
const (
	Plain       Termination = ""
	Edge        Termination = "edge"
	Reencrypt   Termination = "reencrypt"
	Passthrough Termination = "passthrough"
)

// Kind is a kind of object that describes a route.
type Kind string

// The kinds.
const (
	AsRoute     Kind = ""
	AsIngress   Kind = "Ingress"
	AsHTTPRoute Kind = "HTTPRoute"
)

// Site is a set of routes that are all alike.
type Site struct {
	Termination Termination
	// Protocol is the clients'. Pods speak HTTP/1.1, unless it is gRPC.
	Protocol load.Protocol
	Routes   int
	Services int
	// Pods is the number in each service. Several pods are health-checked.
	Pods int
	// Zoned spreads the pods over the [Zones]. The proxy is in the first, and keeps
	// its traffic there.
	Zoned bool
	// Body is the size of each response.
	Body int
	// RSA asks for an RSA-2048 key instead of ECDSA P-256.
	RSA bool
	// ByPath puts all routes on one host, as /r<i>/, for h2load, which can name only one.
	ByPath bool
	// PostQuantum has handshakes use X25519MLKEM768 instead of X25519.
	PostQuantum bool
	// Resume has clients resume their TLS sessions.
	Resume bool
	// AccessLog has zonerouter or HAProxy write JSON lines to a file.
	AccessLog bool
	// Collector, if set, is the URL to which zonerouter exports [TraceRatio] of its requests.
	Collector string
	// Kind is that of the objects in which zonerouter gets plain routes.
	Kind Kind
	// Selective gives an Ingress a regular expression for its path, and an
	// HTTPRoute two headers to match. Only the site's own requests then match.
	Selective bool

	// Dir holds the certificates, and CA is their issuer as PEM.
	Dir, CA string
	// PodPort is where all pods listen.
	PodPort uint16
}

// TLS reports whether clients use TLS.
func (s Site) TLS() bool { return s.Termination != Plain }

// PodTLS reports whether pods use TLS.
func (s Site) PodTLS() bool { return s.Termination == Reencrypt || s.Termination == Passthrough }

// GRPC reports whether the pods are gRPC servers.
func (s Site) GRPC() bool { return s.Protocol == load.GRPC }

// QUIC reports whether clients speak HTTP/3.
func (s Site) QUIC() bool { return s.Protocol == load.HTTP3 }

// Bulk reports whether bodies are large enough for big buffers and splicing to pay.
func (s Site) Bulk() bool { return s.Body >= 64<<10 }

// Scheme is the value of X-Forwarded-Proto.
func (s Site) Scheme() string {
	if s.TLS() {
		return "https"
	}
	return "http"
}

// Route is one route of a site.
type Route struct {
	Name, Namespace string
	Host            string
	// Path is empty unless the site is [Site.ByPath].
	Path string
	Pods []Pod
}

// Pod is one endpoint of a route.
type Pod struct {
	Name string
	Addr netip.AddrPort
	// Zone is empty unless the site is [Site.Zoned].
	Zone string
}

// Remote reports whether the pod is outside the proxy's zone.
func (p Pod) Remote() bool { return p.Zone != "" && p.Zone != Zones[0] }

// LocalPods returns the pods that are not [Pod.Remote].
func (r Route) LocalPods() []Pod { return slices.DeleteFunc(slices.Clone(r.Pods), Pod.Remote) }

// ProbeInterval is the time between two probes of a pod that is not its service's only one.
func (s Site) ProbeInterval() string {
	if s.Zoned {
		// The proxies of a run share their cores, and those that wait for their
		// turn go on probing thousands of pods.
		return "60s"
	}
	return "5s"
}

// Route returns route i.
func (s Site) Route(i int) Route {
	service := i % s.Services
	r := Route{Name: "r" + strconv.Itoa(i), Namespace: "team" + strconv.Itoa(service)}
	r.Host = r.Name + "." + Domain
	if s.ByPath {
		r.Host, r.Path = "all."+Domain, "/"+r.Name+"/"
	}
	for pod := range s.Pods {
		addr := netip.AddrFrom4([4]byte{127, byte(1 + pod), byte(service / 250), byte(1 + service%250)})
		r.Pods = append(r.Pods, Pod{Name: "web-" + strconv.Itoa(pod), Addr: netip.AddrPortFrom(addr, s.PodPort)})
		if s.Zoned {
			r.Pods[pod].Zone = Zones[pod%len(Zones)]
		}
	}
	return r
}

// All returns every route.
func (s Site) All() []Route {
	routes := make([]Route, s.Routes)
	for i := range routes {
		routes[i] = s.Route(i)
	}
	return routes
}

// ServiceAt returns the service that has a pod at addr. It reports false for
// 127.0.x.x, where the pods can be reached without choosing one.
func ServiceAt(addr netip.Addr) (int, bool) {
	b := addr.As16()
	return int(b[14])*250 + int(b[15]) - 1, b[13] != 0
}

// Cookie returns the name of the route's sticky cookie, as the stock router makes it.
func (r Route) Cookie() string {
	return fmt.Sprintf("%x", md5.Sum([]byte(" "+r.Namespace+":"+r.Name)))
}

// Cookie returns the pod's value of the sticky cookie, as the stock router makes it.
func (p Pod) Cookie() string {
	return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "pod:%s:web:http:%s", p.Name, p.Addr)))
}

// SetCookie returns the header value that sends a client back to the route's first pod.
func (s Site) SetCookie(r Route) string {
	cookie := r.Cookie() + "=" + r.Pods[0].Cookie() + "; path=/; HttpOnly"
	if s.TLS() {
		cookie += "; Secure; SameSite=None"
	}
	return cookie
}

// Headers returns those of every request, which are a small API client's.
func (Site) Headers() []load.Header {
	return []load.Header{{Name: "User-Agent", Value: "zonebench"}, {Name: "Accept", Value: "*/*"}}
}

// Target returns the request for route i.
func (s Site) Target(i int) load.Target {
	r := s.Route(i)
	if s.GRPC() {
		return load.Target{Host: r.Host, Path: GRPCMethod}
	}
	return load.Target{Host: r.Host, Path: cmp.Or(r.Path, "/") + "index.html"}
}

// Targets returns a request for each route, in an order that is always the same
// but unrelated to that in which a proxy has stored them.
func (s Site) Targets() []load.Target {
	targets := make([]load.Target, s.Routes)
	for at, i := range rand.New(rand.NewPCG(1, 2)).Perm(s.Routes) {
		targets[at] = s.Target(i)
	}
	return targets
}

// Content returns the body of every response.
func (s Site) Content() []byte {
	body := make([]byte, s.Body)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // It never fails.
	return body
}

// CertFile holds the wildcard certificate and its key. Proxies and pods both serve it.
func (s Site) CertFile() string { return filepath.Join(s.Dir, "site.pem") }

// CAFile holds the authority that issued [Site.CertFile].
func (s Site) CAFile() string { return filepath.Join(s.Dir, "ca.pem") }

// Issue writes a new authority and certificate.
func (s *Site) Issue() error {
	ca := testpki.NewCA("zonebench")
	leaf := ca.Sign(testpki.Spec{Hosts: []string{"*." + Domain}, RSA: s.RSA})
	s.CA = ca.CertPEM
	return errors.Join(
		os.WriteFile(s.CAFile(), []byte(s.CA), 0o600),
		os.WriteFile(s.CertFile(), []byte(leaf.PEM()), 0o600))
}
