package proxy

import (
	"crypto/tls"
	"slices"
	"sync"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/signer"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/routeindex"
)

// site is a [table.Site] in service.
type site struct {
	*table.Site
	inner *scope

	// tls is made for the first handshake.
	once sync.Once
	tls  *tls.Config
}

// editSite adds a site at the next publish, or with -1 takes it away.
func (s *scope) editSite(spec *table.Site, inner *scope, delta int) {
	s.entries += delta
	inner.entries += delta
	if s.siteCount += delta; s.siteEditor == nil {
		s.siteEditor = s.sites.Load().Edit()
	}
	s.siteEditor.Update(spec.Host, "", func(same []routeindex.Entry[*site]) []routeindex.Entry[*site] {
		if delta < 0 {
			return slices.DeleteFunc(same, func(e routeindex.Entry[*site]) bool { return e.Value.Site == spec })
		}
		return append(same, routeindex.Entry[*site]{Classes: 1, Value: &site{Site: spec, inner: inner}})
	})
}

func (s *scope) publishSites() {
	switch {
	case s.siteEditor == nil:
	case s.siteCount == 0:
		s.sites.Store(nil)
	default:
		s.sites.Store(s.siteEditor.Index())
	}
	s.siteEditor = nil
}

// closest returns the site that a host belongs to, or nil.
func closest(sites *routeindex.Index[*site], host string) *site {
	found, _ := sites.Find(host, "", 1, func(*site, int) bool { return true })
	return found
}

// matchInSite is match for a listener with sites.
func (x *exchange) matchInSite(host, path string) record.Cause {
	c, stage := x.client, table.Clear
	sites := c.scope.sites.Load()
	at := closest(sites, host)
	if at == nil {
		return record.CauseNoRoute
	}
	if c.Secure {
		// The handshake was another site's, with its certificates and its CAs.
		if stage = table.Secure; host != c.SNI && closest(sites, c.SNI) != at {
			return record.CauseMisdirected
		}
	}
	if x.rule = at.inner.indexes.Load().find(stage, host, path, x.Request); x.rule == nil {
		return record.CauseNoRoute
	}
	return record.CauseNone
}

// rules returns the indexes in which the exchange's rule was found, or newer ones.
func (x *exchange) rules() *indexes {
	in := x.client.scope
	if x.client.BySite && x.Request != nil {
		if at := closest(in.sites.Load(), hostKey(x.Request.Host)); at != nil {
			in = at.inner
		}
	}
	return in.indexes.Load()
}

// enterSite is openOrRelay for a listener with sites.
func (c *client) enterSite() (relayed *rule, ok bool) {
	at := closest(c.scope.sites.Load(), c.SNI)
	if at != nil && at.Mode != table.SiteHTTP {
		relayed = at.inner.relayed(c.SNI)
	}
	switch {
	case at == nil || at.Mode != table.SiteHTTP && relayed == nil:
		return nil, c.failEarly(record.CauseNoRoute)
	case at.Mode == table.SiteRelay:
		return relayed, true
	}
	at.once.Do(func() { at.tls = c.server.newSiteTLSConfig(at) })
	if !c.handshake(at.tls) {
		return nil, false
	}
	// A ClientHello that came late has only now given its name.
	if named := closest(c.scope.sites.Load(), c.SNI); named == nil || named.inner != at.inner {
		return nil, c.failEarly(record.CauseMisdirected)
	}
	return relayed, true
}

func (s *Server) alpnIn(at *site) alpn {
	if at.Mode != table.SiteHTTP || s.config.DisableHTTP2 {
		return offerNothing
	}
	return preferHTTP2
}

func (s *Server) newSiteTLSConfig(at *site) *tls.Config {
	base, ticketScope := s.baseTLSConfig(), at.Inner
	base.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		best := at.inner.bestFor(func(c *table.Certificate) bool { return hello.SupportsCertificate(c.For(hello)) == nil })
		if best == nil {
			return nil, errNoCertificate
		}
		return signer.Certificate(best.For(hello), s.config.Log), nil
	}
	if at.ClientCAs != nil {
		if base.ClientCAs, base.ClientAuth = at.ClientCAs.Pool, tls.RequestClientCert; !at.AnyClient {
			base.ClientAuth = tls.RequireAndVerifyClientCert
			ticketScope += string(at.ClientCAs.Digest[:]) // a session ends with the CAs that admitted it
		}
	}
	bindTicketsToNames(base, s.config.Tickets, ticketScope)
	offering := offersOf(base)
	base.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		netio.FitRecords(hello)
		switch name := message.Lower(hello.ServerName); {
		case at.inner.bestFor(func(c *table.Certificate) bool { return table.Covers(c, name) }) == nil:
			return nil, errNoCertificate // checked here too, since a resumption asks for none
		case !mayOffer(base, hello):
			return offering[offerNothing], nil
		}
		return offering[s.alpnIn(at)], nil
	}
	return base
}

// Listening reports whether the listener with that address is open.
func (s *Server) Listening(address string) bool {
	s.listeners.mu.Lock()
	defer s.listeners.mu.Unlock()
	return s.listeners.ofRoutes[address] != nil
}

// ReopenListeners tries again to open the listeners that could not be.
func (s *Server) ReopenListeners() error {
	s.routes.mu.Lock()
	defer s.routes.mu.Unlock()
	for address := range s.routes.listening {
		if !s.Listening(address) {
			return s.syncListeners()
		}
	}
	return nil
}
