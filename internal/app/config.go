// Package app wires the parts into a router, and holds no policy of its own:
//
//	files, flags, cluster ─▶ compile.Engine ─▶ proxy.Server ─▶ upstream.Registry
//
// The commands call it directly. Package router is its face for other programs.
package app

import (
	"cmp"
	"fmt"
	"os"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/gateway"
	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/observe/statuspage"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/files"
)

// Config is a checked set of settings. Only [Configure] makes one.
type Config struct {
	// Log writes to standard error, as the settings ask. It may be replaced.
	Log *zap.Logger
	// Demo lets the status page switch zones off. A real router has none.
	Demo statuspage.Zones

	settings        *settings.Settings
	ingressDefaults nginx.Defaults
}

// Configure reads the settings from flags, from variables in the form of
// [os.Environ], and from the config file that they name.
func Configure(args, env []string) (*Config, error) {
	s, err := settings.Load(args, env)
	if err == nil {
		err = direct.Check(s.Direct)
	}
	if err != nil {
		return nil, err
	}
	defaults, err := nginx.ParseDefaults(s.Ingress.Defaults)
	if err != nil {
		return nil, fmt.Errorf("--ingress-defaults: %w", err)
	}
	return &Config{Log: newLogger(s.Log, os.Stderr), settings: s, ingressDefaults: defaults}, nil
}

// compileConfig returns what decides the verdicts and the table. The caller
// adds where they go.
func (c *Config) compileConfig() compile.Config {
	s := c.settings
	return compile.Config{
		APIs:          c.apis(),
		Shard:         s.Admission.Shard,
		ShareHosts:    s.Admission.ShareHosts,
		AllowLoopback: s.Standalone,
		IncludeUDP:    s.Cluster.IncludeUDP,
	}
}

func (c *Config) directConfig() direct.Config {
	return direct.Config{HTTPSPort: max(0, cmp.Or(c.settings.Listen.PublicHTTPSPort, c.settings.Listen.HTTPSPort)), Defaults: annotations.Defaults(c.settings.Defaults), InCluster: !c.settings.Standalone, Log: c.Log}
}

func (c *Config) filesConfig() files.Config {
	s := c.settings
	config := files.Config{Paths: s.Manifests, Log: c.Log}
	if s.Admission.HostTemplate == "" { // A generated host would keep the template from applying.
		config.Domain = s.Admission.Domain
	}
	return config
}

// apis keep state, so each compiler needs new ones.
func (c *Config) apis() []compile.API {
	s := c.settings
	admission, defaults := admit.Options(s.Admission), annotations.Defaults(s.Defaults)
	apis := []compile.API{&route.API{Admission: admission, Defaults: defaults}, direct.API{}}
	if !s.Ingress.Off {
		apis = append(apis, ingress.New(ingress.Config{
			Classes: s.Ingress.Classes, Classless: s.Ingress.Classless || s.Standalone, Annotations: c.ingressDefaults,
			Admission: admission, Defaults: defaults,
		}))
	}
	if s.Gateway.Controller != "" {
		apis = append(apis, &gateway.API{Config: c.gatewayConfig()})
	}
	return apis
}
