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

// Insecure says what a TLS route does on the HTTP port.
type Insecure uint8

// The values of insecureEdgeTerminationPolicy.
const (
	InsecureNone Insecure = iota
	InsecureAllow
	InsecureRedirect
)

// Route is an admitted route. Router-wide defaults are already filled in.
type Route struct {
	ID
	// Host is the effective host. With Wildcard, the route serves every name
	// that differs from it in the first label only.
	Host     string
	Wildcard bool
	// Path is spec.path as written.
	Path        string
	Termination Termination
	Insecure    Insecure
	// Certificate is nil when the route relies on the default certificate.
	Certificate *Certificate
	// Listener is set for a TCP route only.
	Listener *Listener
	Policy   Policy
}

// Certificate is a chain with its key, ready to be served.
type Certificate = certs.Chain

// Listener is where a TCP route accepts connections.
type Listener struct {
	// Address is [host]:port.
	Address string
	// AcceptProxy requires a PROXY header from every client.
	AcceptProxy bool
}

// Authority is a set of CA certificates.
type Authority = certs.Authority
