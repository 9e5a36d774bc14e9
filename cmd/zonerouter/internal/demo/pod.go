package demo

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// pod is a server that can be stopped, and started again on the same port.
type pod struct {
	name, zone string
	handler    http.HandlerFunc
	port       int
	// fault is what the pod does to its requests while it runs.
	fault atomic.Pointer[fault]
	// server is nil while the pod is stopped.
	server   *http.Server
	listener net.Listener
}

func (p *pod) has(f fault) bool {
	current := p.fault.Load()
	return current != nil && *current == f
}

func (p *pod) greet(w http.ResponseWriter, r *http.Request) {
	for p.has(hanging) {
		time.Sleep(tick)
	}
	if p.has(failing) {
		http.Error(w, fmt.Sprintf("The pod %s in zone %s is failing.", p.name, p.zone), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set(zoneHeader, p.zone)
	fmt.Fprintf(w, "Hello over %s from the pod %s in zone %s.\n", r.Header.Get("X-Forwarded-Proto"), p.name, p.zone)
}

func (p *pod) start() error {
	if p.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp4", net.JoinHostPort(loopback, strconv.Itoa(p.port)))
	if err != nil {
		return fmt.Errorf("starting the pod %s: %w", p.name, err)
	}
	p.port = listener.Addr().(*net.TCPAddr).Port
	p.server, p.listener = &http.Server{Handler: p.handler}, listener
	go p.server.Serve(listener) //nolint:errcheck // How a pod ends is the router's to report.
	return nil
}

// stop ends the pod as a crash would, with no regard for requests in flight.
func (p *pod) stop() {
	if p.server != nil {
		p.listener.Close() // The server may not have begun to serve it.
		p.server.Close()
		p.server = nil
	}
}
