package proxy

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// listener is a socket that the server accepts from.
type listener struct {
	*netio.Listener
	frontend record.Frontend
	port     string
	route    atomic.Pointer[route] // of a TCP listener
}

// listeners are the open ones.
type listeners struct {
	mu     sync.Mutex
	http   []*listener
	tcp    map[string]*listener // by address
	closed bool
}

// ServeHTTP starts to accept from l, which the server closes at Shutdown.
func (s *Server) ServeHTTP(l *netio.Listener) { s.serve(l, record.FrontendHTTP) }

// ServeHTTPS is ServeHTTP for the HTTPS port.
func (s *Server) ServeHTTPS(l *netio.Listener) { s.serve(l, record.FrontendHTTPS) }

func (s *Server) serve(socket *netio.Listener, frontend record.Frontend) {
	s.listeners.mu.Lock()
	defer s.listeners.mu.Unlock()
	if s.listeners.closed {
		socket.Close()
		return
	}
	if !s.config.ProxyProtocol { // a PROXY header gets no answer
		socket.DelayAcks()
	}
	s.listeners.http = append(s.listeners.http, s.startListener(socket, frontend, nil))
}

func (s *Server) startListener(socket *netio.Listener, frontend record.Frontend, r *route) *listener {
	l := &listener{Listener: socket, frontend: frontend, port: strconv.Itoa(int(socket.Addr().Port()))}
	l.route.Store(r)
	s.running.Go(func() { s.accept(l) })
	return l
}

// syncTCP opens and closes listeners to match the TCP routes, given by address.
// Connections outlive their listener.
func (s *Server) syncTCP(wanted map[string]*route) (err error) {
	ls := &s.listeners
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		return nil
	}
	open := map[string]*listener{}
	for address, l := range ls.tcp {
		if r := wanted[address]; r != nil {
			l.route.Store(r)
			open[address] = l
		} else {
			l.Close()
		}
	}
	for address, r := range wanted {
		if open[address] != nil {
			continue
		}
		if socket, failure := s.config.Listen(address); failure != nil {
			err = errors.Join(err, failure)
		} else {
			open[address] = s.startListener(socket, record.FrontendTCP, r)
		}
	}
	ls.tcp = open
	return err
}

// end calls f for every listener, and lets no other be opened.
func (ls *listeners) end(f func(*listener)) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
	for _, l := range ls.http {
		f(l)
	}
	for _, l := range ls.tcp {
		f(l)
	}
}

// acceptPause follows an error, such as a lack of descriptors.
const acceptPause = 20 * time.Millisecond

func (s *Server) accept(l *listener) {
	for {
		switch err := s.acceptOne(l); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.rareLog.Warn("cannot accept connections for now", zap.Stringer("address", l.Addr()), zap.Error(err))
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) acceptOne(l *listener) error {
	// The slot is taken only once a client waits, so that a quiet listener holds none.
	if err := l.Wait(); err != nil {
		return err
	}
	select {
	case s.slots <- struct{}{}:
	default:
		s.rareLog.Warn("at the connection limit, so further clients wait", zap.Int("limit", cap(s.slots)))
		select {
		case s.slots <- struct{}{}:
		case <-s.stopped:
			return net.ErrClosed
		}
	}
	socket, err := l.TryAccept()
	if socket == nil {
		<-s.slots
		return err
	}
	s.open(l, socket)
	return nil
}
