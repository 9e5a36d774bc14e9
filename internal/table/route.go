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
	// Answers means that a filter answers every request.
	Answers bool
	Sites   []Site
}

// NeedsPods is false for a route that only opens ports, or answers everything itself.
func (r *Route) NeedsPods() bool { return len(r.Rules) > 0 && !r.Answers }

// PathMatch returns "exact" or "prefix" if a route with one path does not compare it by segments.
func (r *Route) PathMatch() string {
	for i := range r.Rules {
		switch r.Rules[i].PathKind {
		case PathExact:
			return "exact"
		case PathByCondition:
			return "prefix"
		case PathSegments:
		}
	}
	return ""
}

// HostCertificate is what a handshake presents for a server name.
type HostCertificate struct {
	// Scope, Host and Priority are as in a [Rule].
	Scope, Host, Priority string
	// Certificate is nil for an entry that only asks for the client's.
	*Certificate
	// AskClient has the handshake ask for a certificate, which a filter must judge.
	AskClient bool
}

// Certificate returns the route's certificate that expires first, or nil if it has none.
func (r *Route) Certificate() (first *Certificate) {
	for _, c := range r.Certificates {
		if c.Certificate != nil && (first == nil || c.NotAfter.Before(first.NotAfter)) {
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
	// BySite means that the scope holds sites, and they the rules. Such a listener is
	// a tenant's: the router's default certificate, client CAs and health path do not
	// apply to it, and if it cannot be opened the router runs all the same.
	BySite bool
	// PublicPort, if set, is the port that clients dial to reach it.
	PublicPort uint16
	// Tenant is the namespace that it belongs to, if it has sites.
	Tenant string
}

// Subject is a host for which the router obtains a certificate. Nobody claims the hosts
// of a tenant's listeners, so what is proved on them holds for that Tenant alone.
type Subject struct{ Tenant, Host string }

// Site is the part of a listener that serves some hosts. A connection or a
// request belongs to the closest site alone, even if that has no rule for it.
type Site struct {
	// Scope is the listener's. Host is a name, "*.parent" for any number of labels,
	// or [AnyHost]; no two sites of a scope have the same.
	Scope, Host string
	// Inner is the scope of the site's rules, and of its certificates, whose Host is AnyHost.
	Inner string
	Mode  SiteMode
	// ClientCAs, if set, must have signed the certificate of every client, unless AnyClient is set.
	ClientCAs *Authority
	AnyClient bool
}

// SiteMode is what a site does with a connection.
type SiteMode uint8

// The modes.
const (
	// SiteHTTP reads HTTP, within TLS if the listener has that.
	SiteHTTP SiteMode = iota
	// SiteRelay relays it unopened.
	SiteRelay
	// SiteOpenAndRelay ends its TLS, and relays what is inside.
	SiteOpenAndRelay
)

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
