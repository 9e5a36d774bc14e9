//go:build e2e

package standalone

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestThreeZones(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		routers := map[string]*testkit.Router{}
		for i, zone := range []string{"a", "b", "c"} {
			serve(t, fmt.Sprintf("10.0.%d.20:3000", i+1), zone, nil)
			host := fmt.Sprintf("10.0.%d.10", i+1)
			routers[zone] = run(t, host, "--config", example(t, "three-zones/zone.yaml"), "--zone", zone, "--bind-address", host)
		}
		run(t, "10.0.0.10", "--config", example(t, "three-zones/front.yaml"), "--bind-address", "10.0.0.10")

		c := client{from: "10.0.9.9", to: "10.0.0.10"}
		seen := map[string]int{}
		request := func() {
			t.Helper()
			for _, url := range []string{"http://shop.test/", "https://shop.test/"} {
				zone, header, err := c.get(url)
				testkit.Must(t, err)
				if got := header.Get("Client"); got != c.from {
					t.Fatalf("the server takes the client for %q", got)
				}
				seen[zone]++
			}
		}
		testkit.Eventually(t, func() error {
			if request(); len(seen) < 3 {
				return fmt.Errorf("only %v are used", seen)
			}
			return nil
		})

		routers["a"].Signal(syscall.SIGTERM)
		testkit.Eventually(t, func() error {
			if request(); !routers["a"].Exited() {
				return fmt.Errorf("the router of zone a is still draining")
			}
			return nil
		})
		if code := routers["a"].Wait(); code != 0 {
			t.Errorf("it exited with %d", code)
		}

		vanish(t, "10.0.2.0/24")
		clear(seen)
		for range 20 {
			request()
		}
		if seen["b"] > 0 || seen["c"] == 0 {
			t.Errorf("answers came from %v", seen)
		}
	}, "10.0.0.1/16")
}
