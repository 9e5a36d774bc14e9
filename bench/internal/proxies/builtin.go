package proxies

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// ServeCommand is the harness's hidden command that leads to [Serve].
const ServeCommand = "serve-peer"

// builtin is a peer that is part of the harness, run as a process of its own.
type builtin struct{ kind string }

var builtinAbout = map[string]string{
	ReverseProxy: "net/http's server and httputil.ReverseProxy, with pooled buffers, a map of routes and a counter for each",
	FastHTTP:     "fasthttp's server and a HostClient for each route, with a map of routes and a counter for each",
	Relay:        "A floor, not a proxy: io.Copy each way between two sockets, with no routing, headers or cookie",
}

func (p *Proxy) findBuiltin() (err error) {
	p.driver, p.Version = builtin{p.Kind}, runtime.Version()
	if info, ok := debug.ReadBuildInfo(); ok && p.Kind == FastHTTP {
		for _, module := range info.Deps {
			if module.Path == "github.com/valyala/fasthttp" {
				p.Version = module.Version + ", " + p.Version
			}
		}
	}
	p.Path, err = os.Executable()
	return err
}

func (b builtin) lacks(s site.Site) string {
	switch passthrough := s.Termination == site.Passthrough; {
	case b.kind == Relay && s.TLS() && !passthrough:
		return "TLS"
	case b.kind != Relay && passthrough:
		return "passthrough"
	case s.QUIC():
		return "HTTP/3"
	case b.kind == FastHTTP && s.Protocol != load.HTTP1:
		return "HTTP/2"
	case s.Pods > 1 && !s.Zoned: // Zoned, it is spared the choice, and uses the first pod.
		return "balancing"
	}
	return ""
}

func (b builtin) configure(s setup) (child.Spec, string, error) {
	encoded, err := json.Marshal(s)
	return child.Spec{Args: []string{ServeCommand, b.kind, string(encoded)}}, builtinAbout[b.kind] + ".\n", err
}

// Serve runs a built-in peer until the process is killed.
func Serve(kind, encoded string) error {
	var s setup
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	serve := map[string]func(setup, net.Listener) error{ReverseProxy: serveReverseProxy, FastHTTP: serveFastHTTP, Relay: serveRelay}[kind]
	if serve == nil {
		return fmt.Errorf("there is no built-in peer %q", kind)
	}
	listener, err := net.Listen("tcp", loopback(s.Port))
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(s, listener)
}
