package scenario

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/cluster"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
)

// A wholeRunner brings its own pods and load, instead of a stage. No core is pinned.
type wholeRunner func(ctx context.Context, e *env, router proxies.Proxy) error

// whole runs one for each zonerouter. The notes and the timeline that are kept are the last build's.
func whole(run wholeRunner) runner {
	return func(ctx context.Context, e *env) error {
		for _, router := range e.routers() {
			before := len(e.Figures)
			err := run(ctx, e, router)
			for i := before; i < len(e.Figures) && len(e.routers()) > 1; i++ {
				e.Figures[i].Proxy = router.Name
			}
			if err != nil {
				return fmt.Errorf("%s: %w", router.Name, err)
			}
		}
		return nil
	}
}

func controlPlane(ingress bool) wholeRunner {
	return func(ctx context.Context, e *env, router proxies.Proxy) error {
		dir, err := os.MkdirTemp(e.dir, router.Name)
		if err != nil {
			return err
		}
		return cluster.Run(ctx, cluster.Config{
			Router: router.Path, Dir: dir, Ingress: ingress, Routes: size(e, 10_000, 20), Starts: size(e, 3, 1), Samples: size(e, 31, 2),
			Progress: func(line string) { e.say("%s", line) },
		}, &e.Outcome)
	}
}

// The ports of a proxy without a stage are fixed, since nothing else lives in the network namespace.
const (
	httpPort, httpsPort, statsPort = "9080", "9443", "9936"
	fixedHTTP, fixedHTTPS          = "127.0.0.1:" + httpPort, "127.0.0.1:" + httpsPort
)

// unstaged returns how to start p on the fixed ports: with config if it is HAProxy, or else with args.
func (e *env) unstaged(p proxies.Proxy, config string, args ...string) (child.Spec, error) {
	spec := child.Spec{Path: p.Path, Log: filepath.Join(e.dir, "output")}
	if p.Kind == proxies.Zonerouter {
		spec.Args = append([]string{"--http-port", httpPort, "--https-port", httpsPort, "--stats-port", statsPort}, args...)
		return spec, nil
	}
	file := filepath.Join(e.dir, "haproxy.cfg")
	spec.Args = []string{"-db", "-f", file}
	return spec, os.WriteFile(file, []byte(config), 0o600)
}
