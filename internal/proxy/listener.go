package proxy

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/http3"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// listener is a socket that the server accepts from.
type listener struct {
	*netio.Listener
	// public is its address with the port that clients dial, and port that as text.
	public netip.AddrPort
	port   string
	setup  atomic.Pointer[setup]
	// helpers counts the further goroutines that accept from it.
	helpers atomic.Int32
}

// setup is how a listener treats the connections that it accepts now.
type setup struct {
	table.Listener
	scope *scope
	tls   *tls.Config
}

func (s *Server) newSetup(spec table.Listener, in *scope) *setup {
	if spec.Protocol != table.ProtocolTLS || spec.BySite {
		return &setup{spec, in, nil}
	}
	return &setup{spec, in, s.newTLSConfig(in, spec.Scope)}
}

// listeners are the open ones.
type listeners struct {
	mu       sync.Mutex
	own      []*listener
	quic     []*http3.Listener
	ofRoutes map[string]*listener // by address
	closed   bool
	// all has the addresses that this router listens on, with the other ones that it does not serve.
	all   atomic.Pointer[[]netip.AddrPort]
	other []netip.AddrPort
}

// ServeHTTP starts to accept from l, which the server closes at Shutdown.
func (s *Server) ServeHTTP(l *netio.Listener) { s.serve(l, table.ProtocolHTTP) }

// ServeHTTPS is ServeHTTP for the HTTPS port.
func (s *Server) ServeHTTPS(l *netio.Listener) { s.serve(l, table.ProtocolTLS) }

func (s *Server) serve(socket *netio.Listener, protocol table.Protocol) {
	s.listeners.mu.Lock()
	defer s.listeners.mu.Unlock()
	if s.listeners.closed {
		socket.Close()
		return
	}
	spec := table.Listener{Protocol: protocol, AcceptProxy: s.config.ProxyProtocol}
	s.listeners.own = append(s.listeners.own, s.startListener(socket, s.newSetup(spec, s.routes.own)))
	s.noteOwnPorts()
}

func (s *Server) startListener(socket *netio.Listener, setup *setup) *listener {
	if setup.Protocol != table.ProtocolTCP && !setup.AcceptProxy { // the first bytes get an answer
		socket.DelayAcks()
	}
	port := cmp.Or(s.publicPort(setup.Listener), int(socket.Addr().Port()))
	l := &listener{Listener: socket, public: netip.AddrPortFrom(socket.Addr().Addr(), uint16(port)), port: strconv.Itoa(port)}
	l.setup.Store(setup)
	s.running.Go(func() { s.accept(l) })
	return l
}

// publicPort returns zero unless clients dial another port than the listener has.
func (s *Server) publicPort(l table.Listener) int {
	if l.Address != "" {
		return int(l.PublicPort)
	}
	return [...]int{table.ProtocolHTTP: s.config.PublicHTTPPort, table.ProtocolTLS: s.config.PublicHTTPSPort}[l.Protocol]
}

// syncListeners opens and closes listeners to match those of the routes, whose
// lock is held. Connections outlive their listener.
func (s *Server) syncListeners() (err error) {
	ls, wanted := &s.listeners, s.routes.listening
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		return nil
	}
	for address, l := range ls.ofRoutes {
		if wanted[address] == nil {
			l.Close()
		}
	}
	open := map[string]*listener{}
	for address, spec := range wanted {
		setup := s.newSetup(*spec, s.routes.scopes[spec.Scope])
		if l := ls.ofRoutes[address]; l != nil {
			l.setup.Store(setup)
			open[address] = l
		} else if socket, failure := s.config.Listen(address); failure != nil && spec.BySite {
			s.rareLog.Warn("a Gateway's port cannot be opened for now", zap.String("listener", spec.Scope), zap.Error(failure))
		} else if failure != nil {
			err = errors.Join(err, failure)
		} else {
			open[address] = s.startListener(socket, setup)
		}
	}
	ls.ofRoutes = open
	s.noteOwnPorts()
	return err
}

// end calls f for every listener, and lets no other be opened.
func (ls *listeners) end(f func(*listener)) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
	for _, l := range ls.own {
		f(l)
	}
	for _, l := range ls.ofRoutes {
		f(l)
	}
}
