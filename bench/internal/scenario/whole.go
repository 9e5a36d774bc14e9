package scenario

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/cluster"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/zoneloss"
)

// whole runs, for each zonerouter, a benchmark that brings its own pods and
// load. No core is pinned. The timeline that is kept is the last build's.
func whole(run func(ctx context.Context, e *env, router, dir string) (result.Outcome, error)) runner {
	return func(ctx context.Context, e *env) (out result.Outcome, err error) {
		for _, router := range e.routers() {
			dir, err := os.MkdirTemp(e.dir, router.Name)
			if err != nil {
				return out, err
			}
			one, err := run(ctx, e, router.Path, dir)
			for _, figure := range one.Figures {
				if len(e.routers()) > 1 {
					figure.Proxy = router.Name
				}
				out.Figures = append(out.Figures, figure)
			}
			out.Timeline, out.Notes, out.Failures = one.Timeline, one.Notes, append(out.Failures, one.Failures...)
			if err != nil {
				return out, fmt.Errorf("%s: %w", router.Name, err)
			}
		}
		return out, nil
	}
}

func zoneLoss(ctx context.Context, e *env, router, dir string) (result.Outcome, error) {
	return zoneloss.Run(ctx, zoneloss.Config{
		Router: router, Dir: dir, Rate: size(e, 500, 100),
		Before: size(e, 4*time.Second, 300*time.Millisecond),
		Fault:  size(e, 8*time.Second, time.Second),
		After:  size(e, 8*time.Second, 300*time.Millisecond),
	})
}

func controlPlane(ingress bool) func(context.Context, *env, string, string) (result.Outcome, error) {
	return func(ctx context.Context, e *env, router, dir string) (result.Outcome, error) {
		return cluster.Run(ctx, cluster.Config{
			Router: router, Dir: dir, Ingress: ingress, Routes: size(e, 10_000, 20), Starts: size(e, 3, 1), Samples: size(e, 31, 2),
			Progress: func(line string) { e.say("%s", line) },
		})
	}
}
