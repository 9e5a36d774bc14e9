package scenario

import (
	"context"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/sickzone"
)

func sickZone(ctx context.Context, e *env) (result.Outcome, error) {
	return sickzone.Run(ctx, sickzone.Config{
		Proxies: e.Proxies, Dir: e.dir,
		Fault: size(e, 20*time.Second, 200*time.Millisecond), Return: size(e, 40*time.Second, 0),
	})
}
