package proxies

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/bench/internal/site"
)

func serveReverseProxy(s setup, listener net.Listener) (err error) {
	transport := &http.Transport{TLSClientConfig: s.ClientTLS(), MaxIdleConnsPerHost: 1024, DisableCompression: true}
	if s.GRPC() {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	buffers := &bufferPool{Pool: sync.Pool{New: func() any { return new([copySize]byte) }}}
	routes := map[string]http.Handler{}
	for _, route := range s.All() {
		proxy := s.reverseProxy(route)
		proxy.Transport, proxy.BufferPool = transport, buffers
		routes[route.Host+route.Path] = proxy
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route := routes[s.routeKey(r.Host, r.URL.Path)]; route != nil {
			route.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	if !s.TLS() {
		return server.Serve(listener)
	}
	if server.TLSConfig, err = s.ServerTLS(); err != nil {
		return err
	}
	return server.ServeTLS(listener, "", "")
}

func (s setup) reverseProxy(route site.Route) *httputil.ReverseProxy {
	pod, cookie := route.Pods[0].Addr.String(), s.SetCookie(route)
	var responses atomic.Int64
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = s.podScheme(), pod
			client, _, _ := net.SplitHostPort(r.In.RemoteAddr)
			s.forward(client, r.In.Host, r.Out.Header.Add)
		},
		ModifyResponse: func(r *http.Response) error {
			responses.Add(1)
			r.Header.Add("Set-Cookie", cookie)
			return nil
		},
	}
}

const copySize = 32 << 10

type bufferPool struct{ sync.Pool }

func (p *bufferPool) Get() []byte  { return p.Pool.Get().(*[copySize]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.Pool.Put((*[copySize]byte)(b)) }
