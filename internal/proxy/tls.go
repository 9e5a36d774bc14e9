package proxy

import (
	"cmp"
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/signer"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// alpn is what a handshake offers, as an index of alpnOffers.
type alpn uint8

const (
	offerNothing alpn = iota
	preferHTTP2
	preferHTTP1
)

var alpnOffers = [...][]string{preferHTTP2: {"h2", "http/1.1"}, preferHTTP1: {"http/1.1", "h2"}}

var errNoCertificate = errors.New("no certificate for that server name")

// SetDefaultCertificate sets the certificate of the hosts that have none of their own.
func (s *Server) SetDefaultCertificate(c *table.Certificate) { s.defaultCertificate.Store(c) }

// TicketKeys is the part of a [tls.Config] that holds its ticket keys.
type TicketKeys interface {
	EncryptTicket(tls.ConnectionState, *tls.SessionState) ([]byte, error)
	DecryptTicket([]byte, tls.ConnectionState) (*tls.SessionState, error)
}

// newTLSConfig returns the TLS of a listener whose scope has that name.
func (s *Server) newTLSConfig(in *scope, scopeName string) *tls.Config {
	base := s.baseTLSConfig()
	base.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if offer := s.offerFor(in, message.Lower(hello.ServerName)); offer.certificate != nil {
			return signer.Certificate(offer.certificate.For(hello), s.config.Log), nil
		}
		return nil, errNoCertificate
	}
	bindTicketsToNames(base, s.config.Tickets, scopeName)
	asking := base.Clone()
	asking.ClientAuth = tls.RequestClientCert
	bindTicketsToNames(asking, s.config.Tickets, scopeName+"?") // an earlier session was never asked
	plain, asks := offersOf(base), offersOf(asking)
	base.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		netio.FitRecords(hello)
		name, offering := message.Lower(hello.ServerName), plain
		if in.asksClient(name) {
			offering = asks
		}
		offer := s.offerFor(in, name)
		switch {
		case offer.certificate == nil: // checked here too, since a resumption asks for none
			return nil, errNoCertificate
		case !mayOffer(base, hello):
			return offering[offerNothing], nil
		}
		return offering[s.alpnFor(in, offer)], nil
	}
	s.config.ClientAuth.Apply(base)
	return base
}

func (s *Server) baseTLSConfig() *tls.Config {
	base := cmp.Or(s.config.TLS.Clone(), new(tls.Config))
	// Small first records would cost a system call each.
	base.DynamicRecordSizingDisabled = true
	return base
}

// offersOf returns a copy of base for each of alpnOffers.
func offersOf(base *tls.Config) (offering [len(alpnOffers)]*tls.Config) {
	for offer, protocols := range alpnOffers {
		offering[offer] = base.Clone()
		offering[offer].NextProtos = protocols
	}
	return offering
}

// mayOffer reports whether a client can be offered protocols at all. crypto/tls
// would refuse one that knows neither of ours; the stock router does not.
func mayOffer(config *tls.Config, hello *tls.ClientHelloInfo) bool {
	return (slices.Contains(hello.SupportedProtos, "h2") || slices.Contains(hello.SupportedProtos, "http/1.1")) && fitForHTTP2(config, hello)
}

// bindTicketsToNames has a session resumed only in the scope and under the server
// name that it began with (RFC 6066, 3), which crypto/tls does not check.
func bindTicketsToNames(config *tls.Config, keys TicketKeys, scope string) {
	config.WrapSession = func(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
		session.Extra = [][]byte{[]byte(message.Lower(state.ServerName)), []byte(scope)}
		return keys.EncryptTicket(state, session)
	}
	config.UnwrapSession = func(ticket []byte, state tls.ConnectionState) (*tls.SessionState, error) {
		session, err := keys.DecryptTicket(ticket, state)
		if session == nil || len(session.Extra) != 2 ||
			string(session.Extra[0]) != message.Lower(state.ServerName) || string(session.Extra[1]) != scope {
			return nil, err
		}
		return session, nil
	}
}

// http2Suites are the ciphers of TLS 1.2 that RFC 9113 does not prohibit.
// crypto/tls prefers them to all others.
var http2Suites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
}

// fitForHTTP2 reports whether both sides have a version and a cipher that HTTP/2
// allows (RFC 9113, 9.2). crypto/tls would agree on h2 regardless, and a client
// may then hang up with INADEQUATE_SECURITY.
func fitForHTTP2(config *tls.Config, hello *tls.ClientHelloInfo) bool {
	shared := func(version uint16) bool {
		return slices.Contains(hello.SupportedVersions, version) && (config.MaxVersion == 0 || version <= config.MaxVersion)
	}
	return shared(tls.VersionTLS13) || shared(tls.VersionTLS12) && slices.ContainsFunc(http2Suites, func(suite uint16) bool {
		return slices.Contains(hello.CipherSuites, suite) && (config.CipherSuites == nil || slices.Contains(config.CipherSuites, suite))
	})
}

// offer is what a handshake presents. Without a certificate it must fail.
type offer struct {
	certificate *table.Certificate
	// own means that it is a route's, and shared that another route has it too.
	own, shared bool
}

func (s *Server) offerFor(in *scope, name string) offer {
	if certificate, shared := in.certificateOf(name); certificate != nil {
		return offer{certificate, true, shared}
	}
	fallback := s.defaultCertificate.Load()
	if s.config.StrictSNI && name != "" && fallback != nil && !table.Covers(fallback, name) {
		return offer{}
	}
	return offer{certificate: fallback}
}

// alpnFor decides about HTTP/2. A browser reuses an HTTP/2 connection for every
// host that its certificate covers, but a passthrough host can only be reached
// on a connection of its own, and not every browser retries a 421.
func (s *Server) alpnFor(in *scope, o offer) alpn {
	switch {
	case s.config.DisableHTTP2:
		return offerNothing
	case s.config.StockALPN:
		fallback := s.defaultCertificate.Load()
		if !o.own || o.shared || fallback != nil && fallback.Digest == o.certificate.Digest {
			return offerNothing
		}
	case in.coversRelayed(o.certificate):
		return preferHTTP1
	}
	return preferHTTP2
}

// coversRelayed reports whether a certificate is good for a passthrough host too.
func (s *scope) coversRelayed(c *table.Certificate) bool {
	return slices.ContainsFunc(c.Names, func(name string) bool { return s.hasRelayedUnder(name) || s.relayed(name) != nil })
}

// openOrRelay returns the rule that relays a connection, if any, and ends its TLS
// where that is due. It reports whether the connection goes on.
func (c *client) openOrRelay() (relayed *rule, ok bool) {
	if c.BySite {
		return c.enterSite()
	}
	relayed = c.scope.relayed(c.SNI)
	return relayed, relayed != nil || c.tls != nil && c.handshake(c.tls)
}

// handshake terminates the client's TLS.
func (c *client) handshake(config *tls.Config) bool {
	s := c.server
	c.Socket.SetDeadline(netio.Now().Add(s.config.HeadTimeout))
	if s.config.Challenges != nil {
		config = c.provingTLS(s.config.Challenges, config)
	}
	if c.Socket.ServerTLS(config) != nil {
		if strings.HasSuffix(c.SNI, ".") {
			s.rareLog.Warn("a TLS client's server name ends in a dot, which cannot be served", zap.String("name", c.SNI))
			return c.failEarly(record.CauseDottedServerName)
		}
		return c.failEarly(record.CauseClientHandshake)
	}
	state, _ := c.Socket.TLS()
	if state.NegotiatedProtocol == challengeProtocol {
		return false
	}
	if c.SNI == "" {
		c.SNI = message.Lower(state.ServerName)
	}
	c.Secure, c.alpnH2 = true, state.NegotiatedProtocol == "h2"
	if c.identify(state); s.config.AltSvc {
		c.chooseAltSvc()
	}
	s.config.Observer.Secured(&c.Connection)
	return true
}

func (c *client) identify(state tls.ConnectionState) {
	if verifier := c.server.config.ClientAuth; verifier != nil && !c.BySite {
		c.identity = new(verifier.Identify(state))
	}
}
