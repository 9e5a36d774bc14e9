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
	// Gateway, if set, owns the listener that is dialled.
	Gateway table.ID
	// Request is edited into what the pod would receive.
	Request *message.Request
}

// Trace is what would happen to a [Probe], up to the choice of a pod.
type Trace struct {
	// Listener is nil unless the probe comes to a Gateway.
	Listener *table.Listener
	// Direct is nil unless it comes to the port of one of the operator's further listeners.
	Direct *table.Listener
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
	// Matches means that the rule would take the request, were there no other.
	Matches bool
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
	if direct := s.directFor(p); direct != nil {
		t.Direct, c.setup, in, c.port = &direct.Listener, direct, direct.scope, strconv.Itoa(int(p.Dialled.Port()))
	}
	t.Candidates = in.candidates(host, p)
	var relayed *rule
	if c.Protocol == table.ProtocolTCP {
		if relayed = in.relayed(""); relayed == nil {
			t.Cause = record.CauseNoRoute
			return t
		}
	} else if sited := s.sitedFor(p, protocol, host, len(t.Candidates) > 0); sited != nil {
		t.Listener, c.setup, c.port = &sited.Listener, sited, strconv.Itoa(int(p.Dialled.Port()))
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

// directFor returns the listener without sites that has the probe's port, if any.
func (s *Server) directFor(p Probe) *setup {
	s.routes.mu.Lock()
	defer s.routes.mu.Unlock()
	port := ":" + strconv.Itoa(int(p.Dialled.Port()))
	for _, address := range slices.Sorted(maps.Keys(s.routes.listening)) {
		if l := s.routes.listening[address]; !l.BySite && p.Gateway == (table.ID{}) && strings.HasSuffix(address, port) {
			return &setup{Listener: *l, scope: s.routes.scopes[l.Scope]}
		}
	}
	return nil
}

// Presents returns the certificate of a host on the HTTPS port, and whether it is a route's own.
func (s *Server) Presents(host string) (_ *table.Certificate, own bool) {
	offer := s.offerFor(s.routes.own, host)
	return offer.certificate, offer.own
}

// sitedFor returns the listener with sites that a probe is for, if any. Unless the
// probe names its Gateway, a route of the router's own ports comes first, and then a
// listener with rules for the host. On a port that is not the router's, any will do.
func (s *Server) sitedFor(p Probe, protocol table.Protocol, host string, routed bool) (found *setup) {
	s.routes.mu.Lock()
	defer s.routes.mu.Unlock()
	var listeners []table.Listener
	switch named := s.routes.byID[p.Gateway]; {
	case named != nil:
		listeners = named.Listeners
	case p.Gateway == table.ID{}:
		for _, address := range slices.Sorted(maps.Keys(s.routes.listening)) {
			listeners = append(listeners, *s.routes.listening[address])
		}
	}
	port := p.Dialled.Port()
	usual := port == 80 || port == 443
	for _, l := range listeners {
		if !l.BySite || l.Protocol != protocol || l.PublicPort != port {
			continue
		}
		here := &setup{Listener: l, scope: s.routes.scopes[l.Scope]}
		switch at := closest(here.scope.sites.Load(), host); {
		case p.Gateway != table.ID{}:
			return here
		case routed && usual:
		case at != nil && len(at.inner.candidates(host, p)) > 0:
			return here
		case found == nil && (!usual || s.routes.own.entries == 0 || at != nil && at.Host != table.AnyHost):
			found = here
		}
	}
	return found
}

// traceSite is enterSite for a probe.
func (c *client) traceSite(t *Trace, host string, p Probe) (relayed *rule) {
	sites := c.scope.sites.Load()
	if at := closest(sites, host); at != nil {
		t.Candidates = at.inner.candidates(host, p)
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

// candidates gives each route with a rule that matches the probe, if it has one.
func (s *scope) candidates(host string, p Probe) (all []Candidate) {
	seen, matching := map[*route]bool{}, s.matching(host, p)
	for _, index := range cmp.Or(s.indexes.Load(), &indexes{})[:byAlias] {
		entries := slices.Concat(index.Entries(host), index.Entries(table.WildcardOver(host)))
		for parent := table.Parent(host); parent != ""; parent = table.Parent(parent) {
			deep := slices.Clone(index.Entries(table.WildcardOver(parent)))
			entries = append(entries, slices.DeleteFunc(deep, func(e entry) bool { return !e.Value.AnyDepth })...)
		}
		for _, entry := range entries {
			r := entry.Value
			if seen[r.route] || r.route.Kind == "" && len(r.Targets) == 0 { // a Route's redirect is not its point
				continue
			}
			match := matching[r.route]
			if match != nil && r.route.Kind != "" {
				r = match
			}
			seen[r.route], all = true, append(all, Candidate{r.route.Route, r.Rule, match != nil})
		}
	}
	return all
}

// matching returns the best rule of each route that has one for the probe.
func (s *scope) matching(host string, p Probe) map[*route]*rule {
	found, path, stages := map[*route]*rule{}, p.Request.Path(), table.Clear|table.ClearAgain
	if p.Secure {
		stages = table.Secure | table.Relay
	}
	for _, index := range cmp.Or(s.indexes.Load(), &indexes{})[:byAlias] {
		index.Find(host, path, uint8(stages), func(r *rule, labels int) bool {
			if found[r.route] == nil && r.Serves&stages != 0 && r.accepts(labels, path, p.Request) {
				found[r.route] = r
			}
			return false
		})
	}
	return found
}
