package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/source/saved"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/tls/clientauth"
)

// readObjects reads the sources once, and says which they were. The saved state
// stands in for a cluster that cannot be read.
func (c *Config) readObjects(ctx context.Context) (events []object.Event, problems []object.Problem, source string, err error) {
	s := c.settings
	if events, problems, err = direct.Read(ctx, s.Direct, c.directConfig()); err != nil {
		return nil, nil, "", err
	}
	if s.Standalone {
		contents, err := files.Read(c.filesConfig())
		source = cmp.Or(strings.Join(s.Manifests, ", "), s.File, "the flags")
		return append(events, contents.Events()...), append(problems, contents.Problems...), source, err
	}
	client, err := c.kubeClient()
	if err != nil {
		return nil, nil, "", err
	}
	defer client.Close()
	listed, failure := client.Snapshot(ctx, c.kubeConfig())
	if failure == nil {
		return append(events, listed...), problems, "the cluster at " + client.Host(), nil
	}
	listed, asOf, err := saved.Read(c.savedConfig(client))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, "", failure
	} else if err != nil {
		return nil, nil, "", fmt.Errorf("%w; nor can the saved state be used: %w", failure, err)
	}
	return append(events, listed...), problems, fmt.Sprintf("the state saved %s ago (%v)", time.Since(asOf).Round(time.Second), failure), nil
}

// offlineRouter returns a data path that is never served and never dials.
func (c *Config) offlineRouter() (*Router, error) {
	config, pods := c.proxyConfig(), c.upstreamConfig()
	var err error
	if config.ClientAuth, err = clientauth.New(c.settings.TLS.Clients); err != nil {
		return nil, err
	}
	pods.Offline = true
	// The ports of Gateways stay closed, which is no news.
	config.Log, config.Listen = zap.NewNop(), func(string) (*netio.Listener, error) { return nil, errors.ErrUnsupported }
	config.Registry = upstream.NewRegistry(pods)
	r := &Router{settings: c.settings, log: c.Log, registry: config.Registry, proxy: proxy.New(config)}
	if err := r.loadDefaultCertificate(); err != nil {
		r.registry.Close()
		return nil, fmt.Errorf("the default certificate: %w", err)
	}
	r.log = zap.NewNop() // The explanation says where the router stands.
	r.locate("", nil)
	r.drainZones(c.settings)
	return r, nil
}
