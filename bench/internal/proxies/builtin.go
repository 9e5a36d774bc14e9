package proxies

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

// ServeCommand is the harness's hidden command that leads to [Serve].
const ServeCommand = "serve-peer"

// builtins are the peers that are part of the harness, each run as a process of its own.
var builtins = map[string]struct {
	serve func(setup, net.Listener) error
	about string
}{
	ReverseProxy: {serveReverseProxy, "net/http's server and httputil.ReverseProxy, with pooled buffers, a map of routes and a counter for each"},
	FastHTTP:     {serveFastHTTP, "fasthttp's server and a HostClient for each route, with a map of routes and a counter for each"},
	Relay:        {serveRelay, "A floor, not a proxy: io.Copy each way between two sockets, with no routing, headers or cookie"},
}

func builtinVersion(kind string) string {
	if info, ok := debug.ReadBuildInfo(); ok && kind == FastHTTP {
		for _, module := range info.Deps {
			if module.Path == "github.com/valyala/fasthttp" {
				return module.Version + ", " + runtime.Version()
			}
		}
	}
	return runtime.Version()
}

// Serve runs a built-in peer until ctx ends.
func Serve(ctx context.Context, kind, encoded string) error {
	var s setup
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	serve := builtins[kind].serve
	if serve == nil {
		return fmt.Errorf("there is no built-in peer %q", kind)
	}
	listener, err := net.Listen("tcp", loopback(s.Port))
	if err != nil {
		return err
	}
	defer listener.Close()
	context.AfterFunc(ctx, func() { listener.Close() })
	return serve(s, listener)
}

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
