package proxies

import (
	"context"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

type haproxy struct {
	// metrics is the line that serves them.
	metrics string
}

func (p *Proxy) findHAProxy(ctx context.Context) error {
	output, err := p.describe(ctx, "-vv", "apt-get install haproxy, or name a build with --haproxy")
	p.Version = strings.Replace(linesWith(output, "Proxy version", "Running on OpenSSL"), " - https://haproxy.org/", "", 1)
	p.driver = haproxy{metrics: "stats uri /metrics"}
	if strings.Contains(output, "prometheus-exporter") {
		p.driver = haproxy{metrics: "http-request use-service prometheus-exporter"}
	}
	return err
}

func (haproxy) lacks(site.Site) string { return "" }

func (h haproxy) configure(s setup) (child.Spec, string, error) {
	routes, err := s.write("routes.map", "")
	if err != nil {
		return child.Spec{}, "", err
	}
	config, err := s.write("haproxy.cfg", h.metrics)
	return child.Spec{Args: []string{"-db", "-f", s.File("haproxy.cfg")}}, config + "\n" + routes, err
}
