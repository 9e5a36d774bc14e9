// Package origin plays all the pods of a site, on one port of every loopback
// address.
//
// It holds the proxy to its work. A request that reaches the wrong service's
// pod, or lacks a forwarded header, gets an error status, which any load
// generator then counts. It also counts the requests, so that all generators
// are measured by one yardstick.
package origin

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// Origin is the running pods.
type Origin struct {
	site     site.Site
	body     []byte
	listener net.Listener
	stop     func()
	served   sync.WaitGroup

	requests, connections atomic.Int64
	reached               []atomic.Bool // by route
}

// Start serves the site's pods on a free port. It listens on all addresses, so
// it belongs in a network namespace.
func Start(s site.Site) (*Origin, error) {
	listener, err := net.Listen("tcp4", ":0")
	if err != nil {
		return nil, err
	}
	o := &Origin{site: s, body: s.Content(), reached: make([]atomic.Bool, s.Routes), stop: func() {}}
	o.listener = counting{listener, &o.connections}
	if s.PodTLS() {
		config, err := s.ServerTLS()
		if err != nil {
			listener.Close()
			return nil, err
		}
		o.listener = tls.NewListener(o.listener, config)
	}
	// fasthttp would complain of the connections that a proxy cuts as it stops.
	serve := (&fasthttp.Server{Handler: o.serveHTTP, NoDefaultServerHeader: true, Logger: log.New(io.Discard, "", 0)}).Serve
	if s.GRPC() {
		server := o.newGRPC()
		serve, o.stop = server.Serve, server.Stop
	}
	o.served.Go(func() { _ = serve(o.listener) }) // It ends with the listener.
	return o, nil
}

// Port returns the port of all pods.
func (o *Origin) Port() uint16 { return addrPort(o.listener.Addr()).Port() }

// Close stops accepting. Open connections end with the proxy that made them.
func (o *Origin) Close() {
	o.stop()
	o.listener.Close()
	o.served.Wait()
}

// Requests returns how many requests have been answered.
func (o *Origin) Requests() int64 { return o.requests.Load() }

// Connections returns how many connections have been accepted.
func (o *Origin) Connections() int64 { return o.connections.Load() }

// Reached returns how many routes have had a request since the last call.
func (o *Origin) Reached() int {
	n := 0
	for i := range o.reached {
		if o.reached[i].Swap(false) {
			n++
		}
	}
	return n
}

var forwarded = []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto", "Forwarded"}

var errWrongPod = errors.New("the request reached another service's pod")

// admit checks and counts a request. name starts with its route's, as r17 does.
func (o *Origin) admit(local net.Addr, name []byte, has func(header string) bool) error {
	route := 0
	for _, c := range bytes.TrimPrefix(name, []byte("r")) {
		if c < '0' || c > '9' || route >= len(o.reached) {
			break
		}
		route = 10*route + int(c-'0')
	}
	service, routed := site.ServiceAt(addrPort(local).Addr())
	if route >= len(o.reached) || routed && route%o.site.Services != service {
		return errWrongPod
	}
	if routed && o.site.Termination != site.Passthrough {
		for _, header := range forwarded {
			if !has(header) {
				return errors.New("the proxy did not add " + header)
			}
		}
	}
	if !o.reached[route].Load() {
		o.reached[route].Store(true)
	}
	o.requests.Add(1)
	return nil
}

func (o *Origin) serveHTTP(ctx *fasthttp.RequestCtx) {
	head := &ctx.Request.Header
	name := head.Host()
	if o.site.ByPath {
		name = bytes.TrimPrefix(head.RequestURI(), []byte("/"))
	}
	switch err := o.admit(ctx.LocalAddr(), name, func(header string) bool { return len(head.Peek(header)) > 0 }); {
	case err != nil:
		ctx.Error(err.Error(), fasthttp.StatusExpectationFailed)
	case head.ConnectionUpgrade():
		serveWebSocket(ctx)
	default:
		ctx.SetContentType("application/octet-stream")
		ctx.Response.SetBodyRaw(o.body)
	}
}

func addrPort(addr net.Addr) netip.AddrPort { return addr.(*net.TCPAddr).AddrPort() }

type counting struct {
	net.Listener
	accepted *atomic.Int64
}

func (l counting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

// newGRPC returns a server that answers any unary call with the site's body.
func (o *Origin) newGRPC() *grpc.Server {
	reply := wrapperspb.Bytes(o.body)
	return grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(new(wrapperspb.BytesValue)); err != nil {
			return err
		}
		ctx := stream.Context()
		from, _ := peer.FromContext(ctx)
		headers, _ := metadata.FromIncomingContext(ctx)
		host := strings.Join(headers[":authority"], "")
		if err := o.admit(from.LocalAddr, []byte(host), func(header string) bool { return len(headers.Get(header)) > 0 }); err != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		return stream.SendMsg(reply)
	}))
}
