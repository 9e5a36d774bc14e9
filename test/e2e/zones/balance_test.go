//go:build e2e

package zones

import (
	"sync"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// spread sends the same number of requests through a router in each of the
// zones. It returns the share that crossed a zone, and the multiple of its fair
// share that the busiest pod got.
func (s scene) spread(zones []string, flags ...string) (crossing, busiest float64) {
	// With this many, chance is more than four standard deviations from any limit.
	const total, clientsPerRouter = 18000, 2
	var mu sync.Mutex
	var clients sync.WaitGroup
	served := map[string]float64{}
	for _, zone := range zones {
		client := zonelab.NewClient(s.router(zone, flags...).HTTP)
		for range clientsPerRouter {
			clients.Go(func() {
				for range total / len(zones) / clientsPerRouter {
					pod, err := client.Do("")
					if err != nil {
						s.t.Error(err)
						return
					}
					mu.Lock()
					if served[pod]++; pod[:1] != zone {
						crossing += 1.0 / total
					}
					mu.Unlock()
				}
			})
		}
	}
	clients.Wait()
	for _, n := range served {
		busiest = max(busiest, n/total*float64(len(s.Pods)))
	}
	s.t.Logf("%.2f%% crossed, and the busiest pod got %.2f times its share: %v", 100*crossing, busiest, served)
	return crossing, busiest
}

func TestBalance(t *testing.T) {
	t.Parallel()
	all := []string{"a", "b", "c"}
	for name, c := range map[string]struct {
		pods           [3]int
		routers, flags []string
		maxCrossing    float64
	}{
		"even":         {[3]int{2, 2, 2}, all, nil, 0.02},
		"uneven":       {[3]int{1, 4, 4}, all, nil, 0.25},
		"single-entry": {[3]int{2, 2, 2}, all[:1], []string{"--single-entry"}, 0.63},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, c.pods[0], c.pods[1], c.pods[2], func(s scene) {
				if crossing, busiest := s.spread(c.routers, c.flags...); crossing > c.maxCrossing || busiest > 1.3 {
					t.Errorf("want at most %v%% and 1.3 times", 100*c.maxCrossing)
				}
			})
		})
	}
}
