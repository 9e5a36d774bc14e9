package proxy

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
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
	// Route and Rule are nil if none matched. A passthrough route takes the
	// connection unopened, so the request is left as it was.
	Route *table.Route
	Rule  *table.Rule
	// Backend is where the request would go on to.
	Backend *upstream.Backend
	// Candidates are all routes of that host and of the wildcard over it, each with a rule there.
	Candidates []Candidate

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

// Candidate is a rule with its route.
type Candidate struct {
	*table.Route
	Rule *table.Rule
}

// Trace is a dry run of the request path's own match and filters. It changes nothing.
func (s *Server) Trace(p Probe) (t Trace) {
	in, protocol := s.routes.own, table.ProtocolHTTP
	if p.Secure {
		protocol = table.ProtocolTLS
	}
	c := &client{server: s, setup: &setup{scope: in}, ip: p.Client.Addr().String(), port: strconv.Itoa(cmp.Or(s.publicPort(table.Listener{Protocol: protocol}), int(p.Dialled.Port())))}
	c.Connection = record.Connection{Client: p.Client, Dialled: p.Dialled, SNI: message.Lower(p.SNI), Accepted: netio.Now()}
	host := hostKey(message.Lower(p.Request.Host))
	t.Candidates = in.candidates(host)
	var relayed *rule
	if sited := s.sitedFor(p, protocol, host, len(t.Candidates) > 0); sited != nil {
		c.setup, c.port = sited, strconv.Itoa(int(p.Dialled.Port()))
		if relayed = c.traceSite(&t, host, p); t.Cause != record.CauseNone {
			return t
		}
	} else if p.Secure {
		if relayed = in.relayed(c.SNI); relayed == nil {
			if strings.HasSuffix(c.SNI, ".") {
				t.Cause = record.CauseDottedServerName
				return t
			}
			offer := s.offerFor(in, c.SNI)
			if offer.certificate == nil {
				t.Cause = record.CauseClientHandshake
				return t
			}
			t.Certificate, t.DefaultCertificate, t.ALPN = offer.certificate, !offer.own, alpnOffers[s.alpnFor(in, offer)]
			c.Frontend, c.Secure, c.alpnH2 = record.FrontendHTTPS, true, p.Request.Version == message.HTTP2
			c.identify(tls.ConnectionState{})
		}
	}

	x := c.newExchange(nil) // never released, since the request keeps its strings
	var outcome filter.Outcome
	if x.Dry, x.rule = true, relayed; relayed != nil {
		outcome.Cause = x.runFilters().Cause
	} else if x.take(p.Request); x.asksForHealth() {
		t.Status = healthyPage.head.Status
	} else {
		outcome = x.prepare()
		t.NoEndpointStatus = x.pageFor(filter.Outcome{Status: statusFor(record.CauseNoEndpoint)}).head.Status
	}
	if x.target != nil {
		t.Route, t.Rule, t.Backend = x.Route, x.rule.Rule, x.target.backend
	}
	if page := x.pageFor(outcome); page != nil {
		t.Status = page.head.Status
	}
	t.Cause, t.Cookie = outcome.Cause, x.Sticky
	t.Location, _ = x.Reply.Last("location")
	return t
}

// sitedFor returns the listener with sites that a probe is for, if any: the one at
// the address dialled or, unless a route has the host, one at that port with rules for it.
func (s *Server) sitedFor(p Probe, protocol table.Protocol, host string, routed bool) (found *setup) {
	s.routes.mu.Lock()
	defer s.routes.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(s.routes.listening)) {
		l := s.routes.listening[address]
		if !l.BySite || l.Protocol != protocol || l.PublicPort != p.Dialled.Port() {
			continue
		}
		in := s.routes.scopes[l.Scope]
		if address == p.Dialled.String() {
			return &setup{Listener: *l, scope: in}
		}
		if at := closest(in.sites.Load(), host); found == nil && !routed && at != nil && len(at.inner.candidates(host)) > 0 {
			found = &setup{Listener: *l, scope: in}
		}
	}
	return found
}

// traceSite is enterSite for a probe.
func (c *client) traceSite(t *Trace, host string, p Probe) (relayed *rule) {
	sites := c.scope.sites.Load()
	if at := closest(sites, host); at != nil {
		t.Candidates = at.inner.candidates(host)
	}
	if !p.Secure {
		return nil
	}
	at := closest(sites, c.SNI)
	if at != nil && at.Mode != table.SiteHTTP {
		relayed = at.inner.relayed(c.SNI)
	}
	if at == nil || at.Mode != table.SiteHTTP && relayed == nil {
		t.Cause = record.CauseNoRoute
	} else if at.Mode != table.SiteRelay {
		t.Certificate = at.inner.bestFor(func(own *table.Certificate) bool { return table.Covers(own, c.SNI) })
		if t.Certificate == nil || at.ClientCAs != nil && !at.AnyClient {
			t.Cause = record.CauseClientHandshake
		}
		t.ALPN = alpnOffers[c.server.alpnIn(at)]
		c.Frontend, c.Secure, c.alpnH2 = record.FrontendHTTPS, true, p.Request.Version == message.HTTP2
	}
	return relayed
}

func (s *scope) candidates(host string) (all []Candidate) {
	seen := map[*route]bool{}
	for _, index := range cmp.Or(s.indexes.Load(), &indexes{})[:byAlias] {
		entries := slices.Concat(index.Entries(host), index.Entries(table.WildcardOver(host)))
		for parent := table.Parent(host); parent != ""; parent = table.Parent(parent) {
			deep := slices.Clone(index.Entries(table.WildcardOver(parent)))
			entries = append(entries, slices.DeleteFunc(deep, func(e entry) bool { return !e.Value.AnyDepth })...)
		}
		for _, entry := range entries {
			if r := entry.Value; !seen[r.route] && len(r.Targets) > 0 {
				seen[r.route], all = true, append(all, Candidate{r.route.Route, r.Rule})
			}
		}
	}
	return all
}
