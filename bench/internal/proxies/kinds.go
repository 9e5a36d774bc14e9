package proxies

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// installed are the kinds that are programs of their own.
var installed = map[string]struct {
	// versionArg makes it describe itself, and versionLines are found in the lines worth keeping.
	versionArg   string
	versionLines []string
	remedy       string
}{
	Zonerouter: {"version", []string{""}, "run make build, or name a binary with --router"},
	HAProxy:    {"-vv", []string{"Proxy version", "Running on OpenSSL", "Running on SSL"}, "apt-get install haproxy, or name a build with --haproxy"},
	Nginx:      {"-V", []string{"nginx version", "built with"}, "apt-get install nginx-light libnginx-mod-stream"},
	Traefik:    {"version", []string{"Version", "Go version"}, "conda-forge has it as traefik"},
	Caddy:      {"version", []string{""}, "conda-forge has it as caddy"},
}

// Find locates a proxy, at path if that is not empty, or says how to install it.
func Find(ctx context.Context, kind, path string) (p Proxy, err error) {
	p = Proxy{Kind: kind, Name: kind}
	self, err := os.Executable()
	program, ok := installed[kind]
	if !ok {
		p.Path, p.Version = self, builtinVersion(kind)
		return p, err
	}
	if err == nil && path == "" && kind == Zonerouter { // make puts it beside the harness.
		path, _ = child.Find(filepath.Join(filepath.Dir(self), kind))
	}
	path = cmp.Or(path, kind)
	if p.Path, err = child.Find(path); err != nil {
		return p, fmt.Errorf("%s was not found (%s)", path, program.remedy)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	printed, err := exec.CommandContext(ctx, p.Path, program.versionArg).CombinedOutput()
	if err != nil {
		return p, fmt.Errorf("%s %s: %s", p.Path, program.versionArg, strings.TrimSpace(err.Error()+"\n"+string(printed)))
	}
	p.build = strings.TrimSpace(string(printed))
	p.Version = strings.Replace(linesWith(p.build, program.versionLines), " - https://haproxy.org/", "", 1)
	if kind == Caddy { // A checksum follows.
		p.Version, _, _ = strings.Cut(p.Version, " ")
	}
	return p, nil
}

// linesWith joins the lines of output that hold one of the words.
func linesWith(output string, words []string) string {
	var found []string
	for line := range strings.Lines(output) {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) }) {
			found = append(found, strings.Join(strings.Fields(line), " "))
		}
	}
	return strings.Join(found, "; ")
}

var oldOpenSSL = regexp.MustCompile(`OpenSSL (1\.|3\.[0-4]\.)`)

// Lacks returns what the proxy would need in order to serve s, or "" if it can.
func (p Proxy) Lacks(s site.Site) string {
	is := func(kinds ...string) bool { return slices.Contains(kinds, p.Kind) }
	_, builtin := builtins[p.Kind]
	_, streams := p.nginxStream()
	switch passthrough := s.Termination == site.Passthrough; {
	case is(Relay) && s.TLS() && !passthrough:
		return "TLS"
	case is(Caddy, ReverseProxy, FastHTTP) && passthrough:
		return "passthrough"
	case is(Nginx) && passthrough && !streams:
		return "its stream module (apt-get install libnginx-mod-stream)"
	case is(HAProxy) && s.QUIC() && !slices.Contains(strings.Fields(p.build), "+QUIC"):
		return "QUIC"
	case is(Nginx, Traefik, Caddy) && s.QUIC():
		return "a configuration for HTTP/3 here"
	case builtin && s.QUIC():
		return "HTTP/3"
	case is(FastHTTP) && s.Protocol != load.HTTP1:
		return "HTTP/2"
	case is(HAProxy, Nginx) && s.PostQuantum && oldOpenSSL.MatchString(p.Version):
		return "ML-KEM, which came with OpenSSL 3.5"
	case builtin && s.Pods > 1 && !s.Zoned: // Zoned, it is spared the choice, and uses the first pod.
		return "balancing"
	}
	return ""
}

// nginxStream returns what nginx must load to relay TCP, if anything, and whether it can.
func (p Proxy) nginxStream() (module string, can bool) {
	can = strings.Contains(p.build, "--with-stream_ssl_preread_module")
	if !strings.Contains(p.build, "--with-stream=dynamic") {
		return "", can
	}
	module = "/usr/lib/nginx/modules/ngx_stream_module.so"
	_, err := os.Stat(module)
	return module, can && err == nil
}

// configure writes the proxy's files. It returns its arguments and variables,
// and an excerpt of its configuration.
func (p Proxy) configure(s setup) (spec child.Spec, excerpt string, err error) {
	switch p.Kind {
	case Zonerouter:
		return s.configureRouter()
	case HAProxy:
		metrics := "stats uri /metrics"
		if strings.Contains(p.build, "prometheus-exporter") {
			metrics = "http-request use-service prometheus-exporter"
		}
		spec.Args = []string{"-db", "-f", s.File("haproxy.cfg")}
		excerpt, err = s.write(metrics, "haproxy.cfg", "routes.map")
	case Nginx:
		module, _ := p.nginxStream()
		spec.Args = []string{"-p", s.Work, "-c", s.File("nginx.conf")}
		excerpt, err = s.write(module, "nginx.conf")
	case Traefik:
		spec.Args = []string{"--configFile", s.File("traefik.yaml")}
		excerpt, err = s.write("", "traefik.yaml", "traefik-routes.yaml")
	case Caddy: // Its JSON, unlike a Caddyfile, wraps no route in a subroute.
		spec.Args = []string{"run", "--config", s.File("caddy.json")}
		spec.Env = []string{"XDG_DATA_HOME=" + s.Work, "XDG_CONFIG_HOME=" + s.Work}
		excerpt, err = s.write(strings.ToLower(s.Group().String()), "caddy.json")
		excerpt = "# Caddy probes no pods, and is given only those of its own zone.\n" + excerpt
	default:
		encoded, err := json.Marshal(s)
		return child.Spec{Args: []string{ServeCommand, p.Kind, string(encoded)}}, builtins[p.Kind].about + ".\n", err
	}
	return spec, excerpt, err
}
