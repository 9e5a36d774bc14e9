package proxies

import (
	"context"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

type haproxy struct {
	// metrics is the line that serves them.
	metrics     string
	quic, mlkem bool
}

func (p *Proxy) findHAProxy(ctx context.Context) error {
	output, err := p.describe(ctx, "-vv", "apt-get install haproxy, or name a build with --haproxy")
	p.Version = strings.Replace(linesWith(output, "Proxy version", "Running on OpenSSL", "Running on SSL"), " - https://haproxy.org/", "", 1)
	h := haproxy{metrics: "stats uri /metrics", quic: slices.Contains(strings.Fields(output), "+QUIC"), mlkem: !oldOpenSSL.MatchString(p.Version)}
	if strings.Contains(output, "prometheus-exporter") {
		h.metrics = "http-request use-service prometheus-exporter"
	}
	p.driver = h
	return err
}

func (h haproxy) lacks(s site.Site) string {
	if s.QUIC() && !h.quic {
		return "QUIC"
	}
	if s.PostQuantum && !h.mlkem {
		return noMLKEM
	}
	return ""
}

func (h haproxy) configure(s setup) (child.Spec, string, error) {
	routes, err := s.write("routes.map", "")
	if err != nil {
		return child.Spec{}, "", err
	}
	config, err := s.write("haproxy.cfg", h.metrics)
	return child.Spec{Args: []string{"-db", "-f", s.File("haproxy.cfg")}}, config + "\n" + routes, err
}
