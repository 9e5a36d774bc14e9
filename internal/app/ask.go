package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/observe/explain"
)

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
			remote.URL = schemeFor(ctx, remote) + "://" + remote.URL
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

// schemeFor keeps credentials from crossing a network in clear to a port that
// speaks TLS, and so would refuse them. The remote's URL is still only host:port.
func schemeFor(ctx context.Context, remote explain.Remote) string {
	host, _, _ := net.SplitHostPort(remote.URL) // The request reports a bad address.
	if remote.Password == "" && remote.Token == "" || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return "http"
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", remote.URL)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return "http"
	}
	if err == nil {
		conn.Close()
	}
	return "https"
}
