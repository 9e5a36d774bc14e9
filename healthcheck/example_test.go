package healthcheck_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
)

func Example() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	probe := healthcheck.Probe{Addr: netip.MustParseAddrPort(server.Listener.Addr().String()), Path: "/ready"}

	scheduler := healthcheck.NewScheduler(100)
	defer scheduler.Close()
	var health healthcheck.Machine
	start, states := time.Now(), make(chan healthcheck.State, 1)
	scheduler.NewTask(func(ctx context.Context) time.Duration {
		event := healthcheck.ProbePassed
		if probe.Run(ctx) != nil {
			event = healthcheck.ProbeFailed
		}
		select {
		case states <- health.Apply(event, time.Since(start)):
		default:
		}
		return health.NextProbe(5 * time.Second)
	}).Within(0)

	fmt.Println(<-states)
	// Output: down
}
