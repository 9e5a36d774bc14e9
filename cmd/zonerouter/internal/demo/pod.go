package demo

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// pod is a server that can be stopped, and started again on the same port.
type pod struct {
	name, zone string
	handler    fasthttp.RequestHandler
	port       int
	// fault is what the pod does to its requests while it runs.
	fault atomic.Pointer[fault]
	// halt is nil while the pod is stopped.
	halt func()
}

func (p *pod) has(f fault) bool {
	current := p.fault.Load()
	return current != nil && *current == f
}

func (p *pod) greet(c *fasthttp.RequestCtx) {
	for p.has(hanging) {
		time.Sleep(tick)
	}
	if p.has(failing) {
		c.Error(fmt.Sprintf("The pod %s in zone %s is failing.\n", p.name, p.zone), fasthttp.StatusServiceUnavailable)
		return
	}
	c.Response.Header.Set(zoneHeader, p.zone)
	fmt.Fprintf(c, "Hello over %s from the pod %s in zone %s.\n", c.Request.Header.Peek("X-Forwarded-Proto"), p.name, p.zone)
}

func (p *pod) start() error {
	if p.halt != nil {
		return nil
	}
	listener, err := net.Listen("tcp4", net.JoinHostPort(loopback, strconv.Itoa(p.port)))
	if err != nil {
		return fmt.Errorf("starting the pod %s: %w", p.name, err)
	}
	p.port = listener.Addr().(*net.TCPAddr).Port
	running, cancel := context.WithCancel(context.Background())
	p.halt = func() {
		listener.Close()
		cancel()
	}
	server := &fasthttp.Server{Handler: p.handler}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer context.AfterFunc(running, func() { conn.Close() })()
				_ = server.ServeConn(conn) // How a connection ends is the router's to report.
			}()
		}
	}()
	return nil
}

// stop ends the pod as a crash would, with no regard for requests in flight.
func (p *pod) stop() {
	if p.halt != nil {
		p.halt()
		p.halt = nil
	}
}
