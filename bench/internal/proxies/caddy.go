package proxies

import (
	"context"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

type caddy struct{}

func (p *Proxy) findCaddy(ctx context.Context) error {
	output, err := p.describe(ctx, "version", "conda-forge has it as caddy")
	p.driver = caddy{}
	p.Version, _, _ = strings.Cut(strings.TrimSpace(output), " ")
	return err
}

func (caddy) lacks(s site.Site) string {
	switch {
	case s.QUIC():
		return noHTTP3
	case s.Termination == site.Passthrough:
		return "passthrough"
	}
	return ""
}

// configure writes JSON, which unlike a Caddyfile wraps no route in a subroute.
func (caddy) configure(s setup) (child.Spec, string, error) {
	const spared = "# Caddy probes no pods, and is given only those of its own zone.\n"
	config, err := s.write("caddy.json", strings.ToLower(s.Group().String()))
	return child.Spec{
		Args: []string{"run", "--config", s.File("caddy.json")},
		Env:  []string{"XDG_DATA_HOME=" + s.Work, "XDG_CONFIG_HOME=" + s.Work},
	}, spared + config, err
}
