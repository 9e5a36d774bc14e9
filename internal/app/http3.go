package app

import (
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/handoff"
)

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
