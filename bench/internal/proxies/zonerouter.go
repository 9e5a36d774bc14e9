package proxies

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

const (
	manifestFolder = "manifests"
	accessLogFile  = "access.log"
)

func (s setup) configureRouter() (child.Spec, string, error) {
	httpPort, httpsPort := s.Port, s.SparePort
	if s.TLS() {
		httpPort, httpsPort = httpsPort, httpPort
	}
	ownHTTP := strconv.Itoa(httpPort)
	if s.Kind == site.AsHTTPRoute {
		ownHTTP = "off" // The Gateway takes the port.
	}
	spec := child.Spec{Args: []string{"--manifests", s.File(manifestFolder)}, Env: []string{
		"ROUTER_SERVICE_HTTP_PORT=" + ownHTTP,
		"ROUTER_SERVICE_HTTPS_PORT=" + strconv.Itoa(httpsPort),
		"STATS_PORT=" + strconv.Itoa(s.AdminPort),
		"ROUTER_METRICS_TYPE=haproxy",
		"DEFAULT_CERTIFICATE_PATH=" + s.CertFile(),
		"SSL_MIN_VERSION=TLSv1.3",
		"ROUTER_BACKEND_CHECK_INTERVAL=" + s.ProbeInterval(),
	}}
	if !s.PostQuantum {
		spec.Env = append(spec.Env, "ROUTER_CURVES=X25519")
	}
	if s.Zoned {
		spec.Args = append(spec.Args, "--zone", site.Zones[0], "--router-zones", strings.Join(site.Zones, ","))
	}
	if s.ByPath {
		spec.Env = append(spec.Env, "ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK=true")
	}
	if s.QUIC() {
		spec.Args = append(spec.Args, "--http3")
	}
	if s.Collector != "" {
		// With a short delay, a turn pays for its own exports.
		spec.Env = append(spec.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+s.Collector, fmt.Sprint("OTEL_TRACES_SAMPLER_ARG=", site.TraceRatio), "OTEL_BSP_SCHEDULE_DELAY=100")
	}
	if s.AccessLog {
		spec.Env = append(spec.Env, "ZONEROUTER_ACCESS_LOG="+s.File(accessLogFile))
	}
	if err := os.Mkdir(s.File(manifestFolder), 0o700); err != nil {
		return spec, "", err
	}
	if s.Kind == site.AsHTTPRoute {
		gateway, err := render("gateway.yaml", view{setup: s})
		if err := cmp.Or(err, os.WriteFile(filepath.Join(s.File(manifestFolder), "gateway.yaml"), []byte(gateway), 0o600)); err != nil {
			return spec, "", err
		}
	}
	for service := range s.Services {
		var routes []site.Route
		for i := service; i < s.Routes; i += s.Services {
			routes = append(routes, s.Route(i))
		}
		if err := s.publish(routes); err != nil {
			return spec, "", err
		}
	}
	excerpt, err := render("manifests.yaml", view{setup: s, List: []site.Route{s.Route(0)}})
	command := strings.Join(spec.Env, " \\\n") + " \\\nzonerouter " + strings.Join(spec.Args, " ")
	return spec, fmt.Sprintf("%s\n\n# The first of %d routes\n%s", command, s.Routes, excerpt), err
}

// publish writes the objects of routes that share a service.
func (s setup) publish(routes []site.Route) error {
	text, err := render("manifests.yaml", view{setup: s, List: routes})
	if err != nil {
		return err
	}
	draft := s.File("draft")
	if err := os.WriteFile(draft, []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(s.File(manifestFolder), routes[0].Namespace+".yaml"))
}

// Publish replaces, in a running zonerouter, the objects of the routes' namespace.
func (in *Instance) Publish(s site.Site, routes ...site.Route) error {
	return setup{Site: s, Work: in.work}.publish(routes)
}

var admin = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Hour}

// Get returns a page of zonerouter's stats port.
func (in *Instance) Get(ctx context.Context, path string) ([]byte, error) {
	page, err := load.Get(ctx, admin, "http://"+in.Admin+path)
	return page.Body, err
}
