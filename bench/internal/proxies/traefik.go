package proxies

import (
	"context"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

type traefik struct{}

func (p *Proxy) findTraefik(ctx context.Context) error {
	output, err := p.describe(ctx, "version", "conda-forge has it as traefik")
	p.driver, p.Version = traefik{}, linesWith(output, "Version", "Go version")
	return err
}

func (traefik) lacks(s site.Site) string {
	if s.QUIC() {
		return noHTTP3
	}
	return ""
}

func (traefik) configure(s setup) (child.Spec, string, error) {
	routes, err := s.write("traefik-routes.yaml", "")
	if err != nil {
		return child.Spec{}, "", err
	}
	config, err := s.write("traefik.yaml", "")
	return child.Spec{Args: []string{"--configFile", s.File("traefik.yaml")}}, config + "\n" + routes, err
}
