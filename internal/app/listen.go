package app

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/handoff"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Addrs says where a router listens. A port that is not open has the zero
// address, and one with several addresses the first.
type Addrs struct{ HTTP, HTTPS, Stats netip.AddrPort }

// Addrs returns the addresses that are open now.
func (r *Router) Addrs() Addrs {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addrs
}

// port is the HTTP or the HTTPS port, with a socket for each address.
type port struct {
	name, flag string
	number     int
	addr       *netip.AddrPort
	serve      func(*netio.Listener)
	sockets    []*netio.Listener
}

// bind opens the ports. Clients wait in the kernel until they are served.
func (r *Router) bind() error {
	for _, p := range r.ports {
		if p.number == settings.Off {
			continue
		}
		for _, ip := range r.settings.Listen.Addresses {
			address := netip.AddrPortFrom(ip, uint16(p.number)).String()
			socket, err := r.process.Listen(handoff.Port{Network: family(ip), Address: address, Purpose: p.name})
			if errors.Is(err, syscall.EAFNOSUPPORT) && ip.IsUnspecified() && len(p.sockets) > 0 {
				r.log.Info("not listening for " + p.name + " over IPv6, which this kernel lacks")
				continue
			}
			if err != nil {
				return listenError(p.name, address, p.flag, err)
			}
			r.atExit(func() { socket.Close() })
			if p.sockets = append(p.sockets, socket); len(p.sockets) == 1 {
				p.number = int(socket.Addr().Port())
				r.setAddr(p.addr, socket.Addr())
			}
			r.log.Info("listening for "+p.name, zap.Stringer("address", socket.Addr()))
			if p.addr == &r.addrs.HTTPS && r.settings.Listen.HTTP3 {
				if err := r.bindHTTP3(socket.Addr()); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// serve starts to accept from the ports.
func (r *Router) serve() {
	r.serveHTTP3()
	for _, p := range r.ports {
		for _, socket := range p.sockets {
			p.serve(socket)
		}
	}
}

// listenTCP opens the port of a TCP route.
func (r *Router) listenTCP(address string) (*netio.Listener, error) {
	if ip := r.settings.Listen.Addresses[0]; address[0] == ':' && !ip.IsUnspecified() {
		address = net.JoinHostPort(ip.String(), address[1:])
	}
	socket, err := r.process.Listen(handoff.Port{Network: "tcp", Address: address, Purpose: "TCP"})
	if err != nil {
		return nil, listenError("TCP", address, "--tcp or in the config file", err)
	}
	r.log.Info("listening for TCP", zap.Stringer("address", socket.Addr()))
	return socket, nil
}

func (r *Router) setAddr(field *netip.AddrPort, addr netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*field = addr
}

func family(ip netip.Addr) string {
	if ip.Is4() {
		return "tcp4"
	}
	return "tcp6"
}

// listenStats opens the port of the probes, or returns nil if it is off.
func (r *Router) listenStats() (net.Listener, error) {
	address := r.settings.Admin.Address
	if address == "" {
		return nil, nil
	}
	socket, err := r.process.ListenNet(handoff.Port{Network: "tcp", Address: address, Purpose: "stats"})
	if err != nil {
		return nil, listenError("probes and metrics", address, "--stats-port", err)
	}
	r.closeSidePorts = append(r.closeSidePorts, func() { socket.Close() })
	r.setAddr(&r.addrs.Stats, socket.Addr().(*net.TCPAddr).AddrPort())
	r.log.Info("listening for probes and metrics", zap.Stringer("address", socket.Addr()))
	return socket, nil
}

func (r *Router) closeSides() {
	for _, closePort := range r.closeSidePorts {
		closePort()
	}
}

// listenError says why a port could not be opened, and what to do about it.
func listenError(purpose, address, flag string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	var remedy string
	switch errno {
	case syscall.EADDRINUSE:
		remedy = "stop what is listening there, or choose another port with " + flag
	case syscall.EACCES, syscall.EPERM:
		remedy = "choose a port above 1023 with " + flag + ", or grant the capability CAP_NET_BIND_SERVICE"
	case syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT:
		remedy = "this host has no such address; see --bind-address and --ip-mode"
	default:
		return fmt.Errorf("cannot listen for %s on %s: %w", purpose, address, err)
	}
	return fmt.Errorf("cannot listen for %s on %s: %w; %s", purpose, address, errno, remedy)
}

// bindHTTP3 opens the UDP twin of a socket of the HTTPS port.
func (r *Router) bindHTTP3(address netip.AddrPort) error {
	network := strings.Replace(family(address.Addr()), "tcp", "udp", 1)
	socket, err := r.process.ListenDatagrams(handoff.Port{Network: network, Address: address.String(), Purpose: "HTTP/3"})
	if err != nil {
		return listenError("HTTP/3", "UDP "+address.String(), "--https-port", err)
	}
	r.atExit(func() { socket.Close() })
	r.datagrams = append(r.datagrams, socket)
	r.log.Info("listening for HTTP/3", zap.Stringer("address", address))
	return nil
}

func (r *Router) serveHTTP3() {
	if len(r.datagrams) == 0 {
		return
	}
	counts := r.proxy.HTTP3Counts()
	for outcome, n := range map[string]*atomic.Uint64{"completed": &counts.Completed, "failed": &counts.Failed, "refused": &counts.Refused, "retried": &counts.Retried} {
		r.observer.Metrics.Register(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "zonerouter_http3_handshakes_total", Help: "QUIC handshakes, by their outcome.", ConstLabels: prometheus.Labels{"outcome": outcome},
		}, func() float64 { return float64(n.Load()) }))
	}
	for _, socket := range r.datagrams {
		if err := r.proxy.ServeHTTP3(socket); err != nil {
			r.fail(fmt.Errorf("cannot serve HTTP/3 on %s: %w", socket.LocalAddr(), err))
		}
	}
}
