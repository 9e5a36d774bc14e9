package proxy

import (
	"crypto/tls"
	"net/netip"
	"strconv"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Probe is a made-up request, from a client without a certificate.
type Probe struct {
	// Secure sends it to the HTTPS port, with SNI as the server name.
	Secure          bool
	SNI             string
	Client, Dialled netip.AddrPort
	// Request is edited into what the pod would receive.
	Request *message.Request
}

// Trace is what would happen to a [Probe], up to the choice of a pod.
type Trace struct {
	// Route.Route is nil if none matched. A passthrough route takes the
	// connection unopened, so the request is left as it was.
	Route LiveRoute
	// Candidates are all routes of that host and of the wildcard over it.
	Candidates []*table.Route

	// Certificate is nil unless the router terminates TLS.
	Certificate        *table.Certificate
	DefaultCertificate bool
	// ALPN is what the handshake offers, the preferred protocol first.
	ALPN []string

	// Cause is CauseNone if the request goes on to a pod. Rate limits are not tried.
	Cause record.Cause
	// Status is what the client gets for Cause; zero if its connection is closed.
	Status   int
	Location string
	// Cookie is the value of the request's sticky cookie.
	Cookie string
	// NoEndpointStatus is what the client gets if the route has no usable pod.
	NoEndpointStatus int
}

// Trace runs the request path's own matching and policies, and changes nothing.
func (s *Server) Trace(p Probe) (t Trace) {
	c := &client{server: s, ip: p.Client.Addr().String(), port: strconv.Itoa(int(p.Dialled.Port()))}
	c.Connection = record.Connection{Client: p.Client, Dialled: p.Dialled, SNI: message.Lower(p.SNI), Accepted: netio.Now()}
	x := &exchange{server: s, client: c}
	x.Conn, x.Request, x.Start = &c.Connection, p.Request, c.Accepted
	x.Target, x.Host = p.Request.Target, p.Request.Host
	t.Candidates = s.routes.candidates(hostKey(message.Lower(p.Request.Host)))

	if p.Secure {
		if r := s.routes.passthrough(c.SNI); r != nil {
			if t.Route = r.live(); !r.allows(p.Client.Addr()) {
				t.Cause = record.CauseAllowlist
			}
			return t
		}
		certificate, own := s.certificateFor(c.SNI)
		if certificate == nil {
			t.Cause = record.CauseClientHandshake
			return t
		}
		t.Certificate, t.DefaultCertificate, t.ALPN = certificate, !own, alpnOffers[s.alpnFor(certificate, own)]
		c.Frontend, c.Secure, c.alpnH2 = record.FrontendHTTPS, true, p.Request.Version == message.HTTP2
		c.identify(tls.ConnectionState{})
	} else if x.Target == healthPath {
		t.Status = healthyPage.head.Status
		return t
	}

	if t.Cause = x.match(); x.route != nil {
		if t.Route, t.Cause = x.route.live(), record.CauseAllowlist; x.route.allows(p.Client.Addr()) {
			t.Cause = x.editRequest()
		}
	}
	t.Route.Route, t.Cookie = x.Route, x.sticky
	t.NoEndpointStatus = x.pageFor(record.CauseNoEndpoint).head.Status
	if t.Cause == record.CauseNone {
		return t
	}
	if page := x.pageFor(t.Cause); page != nil {
		t.Status = page.head.Status
	}
	if t.Cause == record.CauseRedirect {
		t.Location = x.location()
	}
	return t
}

func (t *routes) candidates(host string) (all []*table.Route) {
	index := t.index.Load()
	seen := map[*route]bool{}
	for _, key := range []string{host, table.WildcardOver(host)} {
		for _, entry := range index.Entries(key) {
			if !seen[entry.Value] {
				seen[entry.Value], all = true, append(all, entry.Value.Route)
			}
		}
	}
	return all
}
