// Package proxies sets up zonerouter and its peers to serve a site.
//
// Each is given the same work: find the route by host, add the five forwarded
// headers, set the sticky cookie, keep connections to pods alive, and count.
// Within that, each is configured to be as fast as it can be. Where a peer
// cannot do part of the work, it is spared that part, and its configuration
// says so.
package proxies

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"text/template"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// The kinds of proxy.
const (
	Zonerouter   = "zonerouter"
	HAProxy      = "haproxy"
	Nginx        = "nginx"
	Traefik      = "traefik"
	Caddy        = "caddy"
	ReverseProxy = "reverseproxy"
	FastHTTP     = "fasthttp"
	Relay        = "relay"
)

// Peers are the kinds that zonerouter can be compared with.
var Peers = []string{HAProxy, Nginx, Traefik, Caddy, ReverseProxy, FastHTTP, Relay}

const startTimeout = 2 * time.Minute

// Proxy is an installed program.
type Proxy struct {
	Kind string
	// Name tells two builds of one kind apart.
	Name    string
	Version string
	// Path is the program's.
	Path string
	// build is all that it says of itself.
	build string
}

// setup is all that a configuration depends on.
type setup struct {
	site.Site
	// Work is the proxy's own folder.
	Work    string
	Threads int
	// Port takes the traffic. A proxy that insists on both HTTP and HTTPS puts the other on SparePort.
	Port, SparePort, AdminPort int
}

// Instance is a running proxy.
type Instance struct {
	*child.Process
	// Addr takes the site's traffic, and Admin is zonerouter's stats port.
	Addr, Admin string
	// Config is its configuration, with one route shown.
	Config string
	// Startup is how long it took to become ready.
	Startup time.Duration
	// AccessLog is the file that it logs to if the site says so.
	AccessLog string
	work      string
}

// started numbers the instances. Their ports are fixed, and below those that the
// kernel hands out, since nothing else lives in the network namespace.
var started atomic.Int32

// Start has the proxy serve s on cpus, with a thread for each, and waits until it is ready.
func (p Proxy) Start(ctx context.Context, s site.Site, cpus []int) (*Instance, error) {
	work, err := os.MkdirTemp(s.Dir, p.Kind)
	if err != nil {
		return nil, err
	}
	port := 10000 + 3*int(started.Add(1)%5000)
	spec, config, err := p.configure(setup{Site: s, Work: work, Threads: len(cpus), Port: port, SparePort: port + 1, AdminPort: port + 2})
	if err != nil {
		return nil, err
	}
	spec.Path, spec.CPUs, spec.Log = p.Path, cpus, filepath.Join(work, "output")
	config = strings.NewReplacer(work, ".", s.Dir, "..").Replace(config)
	in := &Instance{Addr: loopback(port), Admin: loopback(port + 2), Config: config, AccessLog: spec.Log, work: work}
	if p.Kind == Zonerouter {
		in.AccessLog = filepath.Join(work, accessLogFile)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	began := time.Now()
	in.Process, err = child.Launch(ctx, spec, func() error {
		if p.Kind == Zonerouter {
			_, err := in.Get(ctx, "/healthz/ready")
			return err
		}
		conn, err := net.Dial("tcp", in.Addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.Name, err)
	}
	in.Startup = time.Since(began)
	return in, nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

//go:embed *.tmpl
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).ParseFS(templateFiles, "*.tmpl"))

// view is what a template sees.
type view struct {
	setup
	// List holds the routes to write.
	List []site.Route
	// Extra is what only one template needs.
	Extra string
}

func render(name string, v view) (string, error) {
	var b strings.Builder
	err := templates.ExecuteTemplate(&b, name+".tmpl", v)
	return b.String(), err
}

// write renders templates with all routes into files of their names, and
// returns the same with only the first route.
func (s setup) write(extra string, names ...string) (string, error) {
	routes := s.All()
	var excerpts []string
	for _, name := range names {
		whole, err1 := render(name, view{s, routes, extra})
		excerpt, err2 := render(name, view{s, routes[:1], extra})
		if err := cmp.Or(err1, err2, os.WriteFile(s.File(name), []byte(whole), 0o600)); err != nil {
			return "", err
		}
		excerpts = append(excerpts, fmt.Sprintf("# %s, with the first of %d routes\n%s", name, s.Routes, excerpt))
	}
	return strings.Join(excerpts, "\n"), nil
}

// File returns the path of one of the proxy's files.
func (s setup) File(name string) string { return filepath.Join(s.Work, name) }
