package table

import "github.com/zonerouter/zonerouter/tls/certs"

// Termination says where a route's TLS ends.
type Termination uint8

// The kinds of route.
const (
	Plain Termination = iota
	Edge
	Reencrypt
	Passthrough
	// TCP is a raw listener that the operator opened. It is relayed like
	// Passthrough, but chosen by its address and not by SNI.
	TCP
)

// String returns the name that manifests use.
func (t Termination) String() string {
	return [...]string{"plain", "edge", "reencrypt", "passthrough", "tcp"}[t]
}

// IsHTTP reports whether the router reads the route's traffic as HTTP.
func (t Termination) IsHTTP() bool { return t <= Reencrypt }

// Route is all that one owner has in service. Router-wide defaults are already filled in.
type Route struct {
	ID
	// Termination is the kind of route that logs and metrics show.
	Termination  Termination
	Rules        []Rule
	Certificates []HostCertificate
	Listeners    []Listener
}

// HostCertificate is what a handshake presents for a server name.
type HostCertificate struct {
	// Scope, Host and Priority are as in a [Rule].
	Scope, Host, Priority string
	*Certificate
}

// Certificate returns the route's certificate that expires first, or nil if it has none.
func (r *Route) Certificate() (first *Certificate) {
	for _, c := range r.Certificates {
		if first == nil || c.NotAfter.Before(first.NotAfter) {
			first = c.Certificate
		}
	}
	return first
}

// Certificate is a chain with its key, ready to be served.
type Certificate = certs.Chain

// Listener is a port that is open while its route is in service.
type Listener struct {
	// Address is [host]:port. No two listeners have the same.
	Address  string
	Protocol Protocol
	// Scope names the rules and certificates that it serves.
	Scope string
	// AcceptProxy requires a PROXY header from every client.
	AcceptProxy bool
}

// Protocol is what a listener expects of its clients.
type Protocol uint8

// The protocols.
const (
	ProtocolHTTP Protocol = iota
	// ProtocolTLS is relayed by its server name, or else opened and read as HTTP.
	ProtocolTLS
	ProtocolTCP
)

// Authority is a set of CA certificates.
type Authority = certs.Authority
