package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/control/compile"
	"github.com/zonerouter/zonerouter/internal/control/direct"
	"github.com/zonerouter/zonerouter/internal/control/files"
	"github.com/zonerouter/zonerouter/internal/control/object"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/tls/clientauth"
)

// Explain reads what a router would read, and traces a request through it. It
// opens no port and reaches no pod, so it takes every pod to be healthy.
func Explain(ctx context.Context, config *Config, request explain.Query) (*explain.Report, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	events, problems, source, err := config.readObjects(ctx)
	if err != nil {
		return nil, err
	}
	compiler := compile.New(config.compileConfig())
	compiler.Apply(events...)
	changes, _ := compiler.Flush()

	r, err := config.offlineRouter()
	if err != nil {
		return nil, err
	}
	defer r.registry.Close()
	defer r.proxy.Shutdown(ctx)
	r.loadErrorPages()
	// A TCP route would open its port, and no URL leads to one.
	err = r.proxy.Apply(slices.DeleteFunc(changes, func(c table.Change) bool { return c.Route != nil && c.Route.Listener != nil }))
	if err != nil {
		return nil, err
	}
	view := r.view(compiler)
	view.Offline = true
	report, err := explain.Explain(view, request)
	if err != nil {
		return nil, err
	}
	report.Source = source
	if i := slices.IndexFunc(problems, func(p object.Problem) bool { return !p.Warning }); i >= 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("Not all could be read, as \"zonerouter check\" will show. %s: %s", problems[i].Origin, problems[i].Message))
	}
	return report, nil
}

// readObjects reads the sources once, and says which they were.
func (c *Config) readObjects(ctx context.Context) (events []object.Event, problems []object.Problem, source string, err error) {
	s := c.settings
	if events, problems, err = direct.Read(ctx, s.Direct, !s.Standalone); err != nil {
		return nil, nil, "", err
	}
	if s.Standalone {
		contents, err := files.Read(c.filesConfig())
		source = cmp.Or(strings.Join(s.Manifests, ", "), s.File, "the flags")
		return append(events, contents.Events...), append(problems, contents.Problems...), source, err
	}
	client, err := c.kubeClient()
	if err != nil {
		return nil, nil, "", err
	}
	defer client.Close()
	listed, err := client.Snapshot(ctx, c.kubeConfig())
	return append(events, listed...), problems, "the cluster at " + client.Host(), err
}

// offlineRouter returns a data path that is never served and never dials.
func (c *Config) offlineRouter() (*Router, error) {
	config, pods := c.proxyConfig(), c.upstreamConfig()
	var err error
	if config.ClientAuth, err = clientauth.New(c.settings.TLS.Clients); err != nil {
		return nil, err
	}
	pods.Offline = true
	config.Registry = upstream.NewRegistry(pods)
	r := &Router{settings: c.settings, log: c.Log, registry: config.Registry, proxy: proxy.New(config)}
	if err := r.loadDefaultCertificate(); err != nil {
		r.registry.Close()
		return nil, fmt.Errorf("the default certificate: %w", err)
	}
	r.log = zap.NewNop() // The explanation says where the router stands.
	r.locate("", nil)
	return r, nil
}

// accountToken is where a pod finds its service account's token.
const accountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// ErrNotRunning is wrapped by [Ask] when no router answers on this host.
var ErrNotRunning = errors.New("no router is running here")

// Ask has a running router explain a request, with its pods' health and the
// route's recent failures. The address is that of its stats port, as host:port
// or a URL. An empty one means the router that runs here with the same config.
func Ask(ctx context.Context, config *Config, address string, request explain.Query) (*explain.Report, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	s := config.settings
	remote := explain.Remote{Username: s.Admin.Username, Password: s.Admin.Password, Token: s.Cluster.Overrides.AuthInfo.Token}
	if address != "" {
		if strings.Contains(address, "@") {
			return nil, errors.New("give the name and password in STATS_USERNAME and STATS_PASSWORD, not in the router's address")
		}
		if remote.URL = strings.TrimSuffix(address, "/"); !strings.Contains(address, "://") {
			remote.URL = "http://" + remote.URL
		}
		return remote.Explain(ctx, request)
	}

	host, port, err := net.SplitHostPort(s.Admin.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: the stats port is off", ErrNotRunning)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1" // Go listens on both families for either wildcard.
	}
	remote.URL = "http://" + net.JoinHostPort(host, port)
	if remote.Token == "" && !s.Standalone && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		token, _ := os.ReadFile(accountToken) // Without it the router says what is needed.
		remote.Token = strings.TrimSpace(string(token))
	}
	report, err := remote.Explain(ctx, request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return nil, fmt.Errorf("%w: %w", ErrNotRunning, failure)
	}
	return report, err
}
