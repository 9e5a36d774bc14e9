package proxy

import (
	"crypto/tls"
	"errors"
	"net/netip"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/http3"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// ServeHTTP3 serves the routes of the HTTPS port from a UDP socket with the same
// number. The server closes it at Shutdown.
func (s *Server) ServeHTTP3(socket http3.Socket) error {
	s.listeners.mu.Lock()
	defer s.listeners.mu.Unlock()
	if s.listeners.closed {
		return socket.Close()
	}
	l, err := http3.Listen(socket, &http3.Config{
		Config: &s.codecs, TLS: s.newQUICConfig(), Admits: s.admitsQUIC, Counts: &s.quicCounts,
	})
	if err != nil {
		return err
	}
	s.listeners.quic = append(s.listeners.quic, l)
	in := &setup{Listener: table.Listener{Protocol: table.ProtocolTLS}, scope: s.routes.own}
	s.running.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				if !s.draining.Load() {
					s.config.Log.Error("HTTP/3 is no longer served", zap.Stringer("address", socket.LocalAddr()), zap.Error(err))
				}
				return
			}
			s.openQUIC(conn, in)
		}
	})
	return nil
}

// HTTP3Counts returns what has become of handshakes.
func (s *Server) HTTP3Counts() *http3.Counts { return &s.quicCounts }

// admitsQUIC refuses a peer that owes a PROXY header, which QUIC cannot carry.
// Allowlists would take its clients for the peer itself.
func (s *Server) admitsQUIC(peer netip.Addr) bool {
	trusted := s.config.TrustedProxies
	return s.slots.count() < s.config.MaxConnections && (!s.config.ProxyProtocol || len(trusted) > 0 && !trusted.Has(peer))
}

var errRelayedHost = errors.New("that host's TLS is its pods' to end")

// newQUICConfig returns the HTTPS port's TLS, with tickets that are good for QUIC only.
func (s *Server) newQUICConfig() *tls.Config {
	in := s.routes.own
	config := s.newTLSConfig(in, "/"+http3.Protocol)
	choose := config.GetConfigForClient
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if in.relayed(message.Lower(hello.ServerName)) != nil {
			return nil, errRelayedHost
		}
		chosen, err := choose(hello)
		if err != nil {
			return nil, err
		}
		chosen = chosen.Clone()
		chosen.NextProtos, chosen.MinVersion = []string{http3.Protocol}, tls.VersionTLS13
		return chosen, nil
	}
	return config
}

func (s *Server) openQUIC(conn *http3.Conn, in *setup) {
	if !s.slots.tryTake() { // taken during the handshake
		conn.Cut()
		return
	}
	remote, local := conn.Addrs()
	if port := s.config.PublicHTTPSPort; port != 0 {
		local = netip.AddrPortFrom(local.Addr(), uint16(port))
	}
	c := &client{server: s, setup: in, h3: conn, ip: remote.Addr().String(), port: strconv.Itoa(int(local.Port()))}
	c.Connection = record.Connection{
		Shard: netio.AnyShard(), Frontend: record.FrontendHTTPS, Client: remote, Dialled: local, Accepted: conn.Began(), Handshake: netio.Now().Sub(conn.Began()), Secure: true,
	}
	s.clients.add(c)
	if s.draining.Load() {
		c.drain()
	}
	if s.clients.cut.Load() {
		c.cut()
	}
	go c.serveQUIC()
}

func (c *client) serveQUIC() {
	defer func() {
		if value := recover(); value != nil {
			c.server.logPanic(value)
		}
		c.close()
	}()
	c.QUIC = new(c.h3.TLS())
	c.SNI = message.Lower(c.QUIC.ServerName)
	c.server.config.Observer.Opened(&c.Connection)
	c.server.config.Observer.Secured(&c.Connection)
	c.identify(*c.QUIC)
	c.chooseAltSvc()
	c.h3.Serve(c)
}

// lateHandshakes is how long a server that has a successor still accepts the
// clients whose first packets it has seen.
const lateHandshakes = time.Second

// drainQUIC follows the end of the other listeners, so there will be no more of these.
func (s *Server) drainQUIC() {
	for _, l := range s.listeners.quic {
		if s.codecs.KeepIdleOnDrain {
			time.AfterFunc(lateHandshakes, l.Drain)
		} else {
			l.Drain()
		}
	}
}

// chooseAltSvc decides whether a client is told of HTTP/3. As with HTTP/2, a browser
// would use that connection for the passthrough hosts that its certificate covers.
func (c *client) chooseAltSvc() {
	s := c.server
	if c.scope != s.routes.own || c.BySite || c.Address != "" || c.preamble > 0 {
		return
	}
	if certificate := s.offerFor(c.scope, c.SNI).certificate; certificate != nil && !c.scope.coversRelayed(certificate) {
		c.altSvc = http3.Protocol + `=":` + c.port + `"; ma=86400`
	}
}

// advertise leaves the last word to a pod or a filter that has set the header.
// Behind a proxy, the port that the client dialled is not the router's.
func (x *exchange) advertise(resp *message.Response) {
	if !x.Proxied && !resp.Fields.Has("alt-svc") && x.client.scope.relayed(hostKey(x.Lower(x.Host))) == nil {
		resp.Fields.Add("alt-svc", x.client.altSvc)
	}
}

// charge adds to what the connection holds.
func (c *client) charge(n int) {
	if c.h3 != nil {
		c.h3.Charge(n)
	} else {
		c.Socket.Charge(n)
	}
}
