package table

import (
	"net/netip"
	"time"
)

// Backend is where a route's traffic goes, and how it is spread.
type Backend struct {
	// Services holds spec.to and the alternates, once each, in that order.
	Services  []Service
	Algorithm Algorithm
	// MaxPerEndpoint limits this route's requests in flight on each endpoint.
	// Zero means no limit.
	MaxPerEndpoint int
	// SlowStart is how long a new endpoint takes to get its full share.
	SlowStart time.Duration
	Check     Check
	// SendProxy is the PROXY protocol version sent to endpoints, or zero.
	SendProxy uint8
}

// Algorithm chooses among endpoints.
type Algorithm uint8

// The values of the balance annotation.
const (
	Random Algorithm = iota
	RoundRobin
	LeastConn
	Source
)

// String returns the annotation's value.
func (a Algorithm) String() string {
	return [...]string{"random", "roundrobin", "leastconn", "source"}[a]
}

// ZonePolicy says how much traffic stays in the router's zone.
type ZonePolicy uint8

// The values of zonerouter.io/zone-policy.
const (
	ZoneBalanced ZonePolicy = iota
	ZoneLocal
	ZoneOff
)

// String returns the annotation's value.
func (p ZonePolicy) String() string { return [...]string{"balanced", "local", "off"}[p] }

// Service is one weighted set of endpoints.
type Service struct {
	// Namespace is empty for the route's own.
	Namespace, Name string
	// Weight is 0 to 256. At 0 only clients that hold a cookie are served.
	Weight     int
	ZonePolicy ZonePolicy
	// Idled means that Endpoints hold the cluster IP, which a probe would wake.
	Idled bool
	// Endpoints are sorted by ID, so that every router hashes a client to the
	// same pod. Backends may share the slice.
	Endpoints []Endpoint
	// Trust is nil when the endpoints are spoken to in clear.
	Trust *Trust
}

// Endpoint is one port of one pod.
type Endpoint struct {
	// ID is the stock router's name for it, from which its cookie derives:
	// pod:<pod>:<service>:<port name>:<ip>:<port>, or ept:<service>:... .
	ID string
	// Pod is empty when the endpoint is not a pod.
	Pod  string
	Zone string
	// Node is empty when it is not known.
	Node string
	Addr netip.AddrPort
	// H2C asks for HTTP/2 with prior knowledge.
	H2C bool
	// Terminating marks a pod that is not ready but still serves: a last resort.
	Terminating bool
	// Backup marks an endpoint that is used only while no other is usable.
	Backup bool
	// Drained marks an endpoint that gets no new request while another is usable.
	Drained bool
	// Weight is its share within the service, from 1 to 256. Zero counts as 1.
	Weight uint16
	// Trust, if set, replaces the service's for this endpoint.
	Trust *Trust
}

// Trust says how a pod's certificate is verified.
type Trust struct {
	Roots Roots
	// CA is set when Roots is RootsOwn.
	CA *Authority
	// Name must be in the certificate, unless it is empty.
	Name string
	// SendSNI sends Name in the handshake, which Routes never do.
	SendSNI bool
	// AltNames, if not empty, replace Name in the check: the certificate must have
	// one of these DNS names or URIs. They are separated by blanks.
	AltNames string
	// Client, if set, is presented to an endpoint that asks for a certificate.
	Client *Certificate
}

// Roots selects the CAs of a [Trust].
type Roots uint8

// The sources of CAs.
const (
	// RootsDefault is the router's default destination CA, which rotates.
	// Without one, the system's CAs stand in.
	RootsDefault Roots = iota
	RootsOwn
	RootsSystem
	// RootsNone verifies nothing.
	RootsNone
)

// Check configures health probes.
type Check struct {
	Interval time.Duration
	// Path asks for an HTTP GET instead of a bare connect or handshake. It
	// starts with a slash and holds no blank or control byte.
	Path string
	// Host is the GET's Host header. If it is empty, RouteHost is, and failing
	// that the endpoint's address. Neither holds a blank or control byte.
	Host, RouteHost string
	// Rise and Fall are how many probes in a row must pass to bring an endpoint
	// back, and fail to take it out. Zero means 2 and 3.
	Rise, Fall uint8
	// Port, if not zero, is probed instead of the endpoint's own.
	Port uint16
	// Trust, if set, makes probes use TLS although the traffic does not.
	Trust *Trust
	// Always probes a route's only endpoint too, as a Path does.
	Always bool
}
