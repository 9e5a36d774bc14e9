package proxies

import (
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

type fastRoute struct {
	client    fasthttp.HostClient
	cookie    string
	responses atomic.Int64
}

func serveFastHTTP(s setup, listener net.Listener) error {
	podTLS := s.ClientTLS()
	routes := map[string]*fastRoute{}
	for _, route := range s.All() {
		routes[route.Host+route.Path] = &fastRoute{cookie: s.SetCookie(route), client: fasthttp.HostClient{
			Addr: route.Pods[0].Addr.String(), IsTLS: s.PodTLS(), TLSConfig: podTLS,
			MaxIdleConnDuration: time.Hour, NoDefaultUserAgentHeader: true, DisablePathNormalizing: true,
		}}
	}
	if s.TLS() {
		config, err := s.ServerTLS()
		if err != nil {
			return err
		}
		listener = tls.NewListener(listener, config)
	}
	return (&fasthttp.Server{NoDefaultServerHeader: true, Handler: func(ctx *fasthttp.RequestCtx) {
		request, host := &ctx.Request, string(ctx.Host())
		route := routes[s.routeKey(host, string(ctx.Path()))]
		if route == nil {
			ctx.SetStatusCode(fasthttp.StatusServiceUnavailable)
			return
		}
		s.forward(ctx.RemoteIP().String(), host, request.Header.Add)
		request.Header.ResetConnectionClose()
		request.URI().SetScheme(s.podScheme())
		if err := route.client.Do(request, &ctx.Response); err != nil {
			ctx.Error(err.Error(), fasthttp.StatusBadGateway)
			return
		}
		route.responses.Add(1)
		ctx.Response.Header.Add("Set-Cookie", route.cookie)
	}}).Serve(listener)
}
