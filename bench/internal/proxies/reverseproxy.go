package proxies

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// routeKey returns the host and path under which a request's route is found.
func (s setup) routeKey(host, path string) string {
	host, _, _ = strings.Cut(strings.ToLower(host), ":")
	if s.ByPath && path != "" {
		return host + path[:strings.IndexByte(path[1:], '/')+2]
	}
	return host
}

// forward passes each forwarded header to add.
func (s setup) forward(client, host string, add func(name, value string)) {
	add("X-Forwarded-For", client)
	add("X-Forwarded-Host", host)
	add("X-Forwarded-Port", strconv.Itoa(s.Port))
	add("X-Forwarded-Proto", s.Scheme())
	add("Forwarded", "for="+client+";host="+host+";proto="+s.Scheme())
}

func (s setup) podScheme() string {
	if s.PodTLS() {
		return "https"
	}
	return "http"
}

func serveReverseProxy(s setup, listener net.Listener) error {
	podTLS, err := s.ClientTLS()
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: podTLS, MaxIdleConnsPerHost: 1024, DisableCompression: true}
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
