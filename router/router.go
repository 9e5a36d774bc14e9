// Package router runs zonerouter inside a Go program.
//
// It is configured with the words of the command line, which docs/settings.md
// lists, so that this API need not grow with the settings:
//
//	config, err := router.Configure([]string{"--manifests", "routes/"}, os.Environ())
//	r, err := router.Start(ctx, config)
//	err = r.Wait() // until ctx has ended and the connections have drained
//
// It leaves alone what the process shares: signals, the collector's settings, and
// the logger of Kubernetes' client. Several routers may run in one program.
package router

import (
	"context"
	"errors"
	"net/netip"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/app"
)

// Config is a checked set of settings. Only [Configure] makes one.
type Config struct {
	// Log writes to standard error, as the settings ask. It may be replaced;
	// nil logs nothing.
	Log *zap.Logger

	configured *app.Config
}

// Configure reads the settings from flags, from variables in the form of
// [os.Environ], and from the config file that they name.
func Configure(args, env []string) (*Config, error) {
	configured, err := app.Configure(args, env)
	if err != nil {
		return nil, err
	}
	return &Config{Log: configured.Log, configured: configured}, nil
}

func (c *Config) resolve() (*app.Config, error) {
	if c == nil || c.configured == nil {
		return nil, errors.New("the config must come from router.Configure")
	}
	config := *c.configured
	if config.Log = c.Log; c.Log == nil {
		config.Log = zap.NewNop()
	}
	return &config, nil
}

// Router is a running router. Its methods may be called from any goroutine.
type Router struct{ running *app.Router }

// Start reads the files that config names, opens the ports, and starts loading
// routes. Until they are loaded the router is not ready, and clients wait.
//
// When ctx ends, readiness fails at once. The router serves on through the
// shutdown delay, closes its ports, and drains its connections.
func Start(ctx context.Context, config *Config) (*Router, error) {
	resolved, err := config.resolve()
	if err != nil {
		return nil, err
	}
	running, err := app.Start(ctx, resolved)
	if err != nil {
		return nil, err
	}
	return &Router{running}, nil
}

// Ready is closed once the routes are loaded and served. If the router stops
// before that, it never is.
func (r *Router) Ready() <-chan struct{} { return r.running.Ready() }

// Addrs says where a router listens. A port that is not open has the zero
// address, and one with several addresses the first.
type Addrs struct{ HTTP, HTTPS, Stats netip.AddrPort }

// Addrs returns the addresses that are open now.
func (r *Router) Addrs() Addrs { return Addrs(r.running.Addrs()) }

// Reload reads the config file, the default certificate, the CAs and the error
// pages again, as SIGHUP does. They are also watched, so this is only needed
// where the kernel reports no changes, as on NFS. The outcome is logged.
// It also reopens the access log.
func (r *Router) Reload() { r.running.Reload() }

// Wait returns once the router has stopped, with the error that stopped it, if any.
func (r *Router) Wait() error { return r.running.Wait() }
