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
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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
	Path   string
	driver driver
}

// A driver knows one kind of proxy.
type driver interface {
	// lacks returns what the proxy would need in order to serve s, or "".
	lacks(s site.Site) string
	// configure writes the proxy's files. It returns its arguments and
	// variables, and an excerpt of its configuration.
	configure(setup) (child.Spec, string, error)
}

// Find locates a proxy, at path if that is not empty, or says how to install it.
func Find(ctx context.Context, kind, path string) (Proxy, error) {
	p := Proxy{Kind: kind, Name: kind, Path: path}
	var err error
	switch kind {
	case Zonerouter:
		err = p.findZonerouter(ctx)
	case HAProxy:
		err = p.findHAProxy(ctx)
	case Nginx:
		err = p.findNginx(ctx)
	case Traefik:
		err = p.findTraefik(ctx)
	case Caddy:
		err = p.findCaddy(ctx)
	default:
		err = p.findBuiltin()
	}
	return p, err
}

// describe finds the program, and returns what it prints when asked for its version.
func (p *Proxy) describe(ctx context.Context, arg, remedy string) (output string, err error) {
	name := cmp.Or(p.Path, p.Kind)
	if p.Path, err = child.Find(name); err != nil {
		return "", fmt.Errorf("%s was not found (%s)", name, remedy)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	printed, err := exec.CommandContext(ctx, p.Path, arg).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %s", p.Path, arg, strings.TrimSpace(err.Error()+"\n"+string(printed)))
	}
	return string(printed), nil
}

// linesWith joins the lines of output that hold one of the words.
func linesWith(output string, words ...string) string {
	var found []string
	for line := range strings.Lines(output) {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) }) {
			found = append(found, strings.Join(strings.Fields(line), " "))
		}
	}
	return strings.Join(found, "; ")
}

// What several peers lack.
const (
	noHTTP3 = "a configuration for HTTP/3 here"
	noMLKEM = "ML-KEM, which came with OpenSSL 3.5"
)

var oldOpenSSL = regexp.MustCompile(`OpenSSL (1\.|3\.[0-4]\.)`)

// Lacks returns what the proxy would need in order to serve s, or "" if it can.
func (p Proxy) Lacks(s site.Site) string { return p.driver.lacks(s) }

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
	spec, config, err := p.driver.configure(setup{Site: s, Work: work, Threads: len(cpus), Port: port, SparePort: port + 1, AdminPort: port + 2})
	if err != nil {
		return nil, err
	}
	spec.Path, spec.CPUs, spec.Log = p.Path, cpus, filepath.Join(work, "output")
	began := time.Now()
	process, err := child.Start(spec)
	if err != nil {
		return nil, err
	}
	config = strings.NewReplacer(work, ".", s.Dir, "..").Replace(config)
	in := &Instance{Process: process, Addr: loopback(port), Admin: loopback(port + 2), Config: config, AccessLog: spec.Log, work: work}
	if p.Kind == Zonerouter {
		in.AccessLog = filepath.Join(work, accessLogFile)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err = process.Await(ctx, func() error {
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
		process.Stop()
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

// write renders a template with all routes into a file of that name, and
// returns the same with only the first route.
func (s setup) write(name, extra string) (excerpt string, err error) {
	routes := s.All()
	whole, err := render(name, view{s, routes, extra})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(s.File(name), []byte(whole), 0o600); err != nil {
		return "", err
	}
	excerpt, err = render(name, view{s, routes[:1], extra})
	return fmt.Sprintf("# %s, with the first of %d routes\n%s", name, s.Routes, excerpt), err
}

// File returns the path of one of the proxy's files.
func (s setup) File(name string) string { return filepath.Join(s.Work, name) }
