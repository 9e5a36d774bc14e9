package proxy

import (
	"crypto/tls"
	"errors"
	"slices"
	"sync"

	"github.com/zonerouter/zonerouter/internal/record"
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

func (s *Server) newTLSConfig() *tls.Config {
	base := s.config.TLS.Clone()
	if base == nil {
		base = new(tls.Config)
	}
	// Small first records would cost a system call each.
	base.DynamicRecordSizingDisabled = true
	base.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if certificate, _ := s.certificateFor(message.Lower(hello.ServerName)); certificate != nil {
			return certificate.TLS, nil
		}
		return nil, errNoCertificate
	}
	bindTicketsToNames(base)
	var offering [len(alpnOffers)]*tls.Config
	for offer, protocols := range alpnOffers {
		offering[offer] = base.Clone()
		offering[offer].NextProtos = protocols
	}
	base.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		certificate, own := s.certificateFor(message.Lower(hello.ServerName))
		switch {
		case certificate == nil: // checked here too, since a resumption asks for none
			return nil, errNoCertificate
		case !slices.Contains(hello.SupportedProtos, "h2") && !slices.Contains(hello.SupportedProtos, "http/1.1"):
			return offering[offerNothing], nil // crypto/tls would refuse such a client; the stock router does not
		case !fitForHTTP2(base, hello):
			return offering[offerNothing], nil
		}
		return offering[s.alpnFor(certificate, own)], nil
	}
	s.config.ClientAuth.Apply(base)
	return base
}

// bindTicketsToNames has a session resumed only under the server name that it
// began with (RFC 6066, 3), which crypto/tls does not check. Clones of config
// share its ticket keys.
func bindTicketsToNames(config *tls.Config) {
	config.WrapSession = func(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
		session.Extra = [][]byte{[]byte(message.Lower(state.ServerName))}
		return config.EncryptTicket(state, session)
	}
	config.UnwrapSession = func(ticket []byte, state tls.ConnectionState) (*tls.SessionState, error) {
		session, err := config.DecryptTicket(ticket, state)
		if session == nil || len(session.Extra) != 1 || string(session.Extra[0]) != message.Lower(state.ServerName) {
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

// certificateFor returns nil if the handshake must fail.
func (s *Server) certificateFor(name string) (certificate *table.Certificate, own bool) {
	if r := s.routes.lookup(name, "", classCertificate); r != nil {
		return r.Certificate, true
	}
	certificate = s.defaultCertificate.Load()
	if s.config.StrictSNI && name != "" && certificate != nil &&
		!table.Covers(certificate, name) {
		return nil, false
	}
	return certificate, false
}

// alpnFor decides about HTTP/2. A browser reuses an HTTP/2 connection for every
// host that its certificate covers, but a passthrough host can only be reached
// on a connection of its own, and not every browser retries a 421.
func (s *Server) alpnFor(certificate *table.Certificate, own bool) alpn {
	census := &s.routes.census
	switch {
	case s.config.DisableHTTP2:
		return offerNothing
	case s.config.StockALPN:
		fallback := s.defaultCertificate.Load()
		if !own || census.shared(certificate) || fallback != nil && fallback.Digest == certificate.Digest {
			return offerNothing
		}
	case slices.ContainsFunc(certificate.Names, func(name string) bool {
		return census.hasPassthroughUnder(name) || s.routes.passthrough(name) != nil
	}):
		return preferHTTP1
	}
	return preferHTTP2
}

// census counts what the choice of ALPN needs to know about all routes.
type census struct {
	mu           sync.RWMutex
	passthroughs map[string]int // by "*.parent"
	certificates map[[32]byte]int
}

// count adds a route, or with -1 takes it away.
func (c *census) count(r *table.Route, delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Termination == table.Passthrough {
		addCount(&c.passthroughs, table.WildcardOver(r.Host), delta)
	}
	if r.Certificate != nil {
		addCount(&c.certificates, r.Certificate.Digest, delta)
	}
}

func addCount[K comparable](counts *map[K]int, key K, delta int) {
	if *counts == nil {
		*counts = map[K]int{}
	}
	if (*counts)[key] += delta; (*counts)[key] == 0 {
		delete(*counts, key)
	}
}

func (c *census) hasPassthroughUnder(wildcard string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.passthroughs[wildcard] > 0
}

func (c *census) shared(certificate *table.Certificate) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.certificates[certificate.Digest] > 1
}

// handshake terminates the client's TLS.
func (c *client) handshake() bool {
	s := c.server
	c.Socket.SetDeadline(netio.Now().Add(s.config.HeadTimeout))
	if c.Socket.ServerTLS(s.tls) != nil {
		return c.failEarly(record.CauseClientHandshake)
	}
	state, _ := c.Socket.TLS()
	if c.SNI == "" {
		c.SNI = message.Lower(state.ServerName)
	}
	c.Secure, c.alpnH2 = true, state.NegotiatedProtocol == "h2"
	c.identify(state)
	s.config.Observer.Secured(&c.Connection)
	return true
}

func (c *client) identify(state tls.ConnectionState) {
	if verifier := c.server.config.ClientAuth; verifier != nil {
		c.identity = new(verifier.Identify(state))
	}
}
