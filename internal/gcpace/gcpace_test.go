package gcpace

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestRoomFollowsTheGarbage(t *testing.T) {
	p := &pacer{at: time.Now()}
	for i, phase := range []struct {
		name                               string
		seconds, liveMB, mbPerSecond, want int
	}{
		{"a small heap", 1, 6, 1, 100},
		{"loading", 3, 80, 120, 25},
		{"just loaded", 1, 80, 120, 10},
		{"quiet", 60, 80, 5, 10},
		{"churning", 20, 80, 200, 100},
		{"quiet again", 120, 30, 1, 25},
		{"small and churning", 120, 20, 80, 315},
		{"very large and churning", 120, 1000, 100, 75},
		{"very large and quiet", 120, 1000, 5, 10},
	} {
		var got int
		for range phase.seconds {
			got = p.next(p.at.Add(time.Second), uint64(phase.liveMB)<<20, p.allocated+uint64(phase.mbPerSecond)<<20, i > 1)
		}
		if got != phase.want {
			t.Errorf("%s: GOGC is %d, want %d", phase.name, got, phase.want)
		}
	}
}

func TestPacesTheRealCollector(t *testing.T) {
	await := func(least, most uint64) {
		testkit.Eventually(t, func() error {
			runtime.GC()
			sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(sample)
			if got := sample[0].Value.Uint64(); got < least || got > most {
				return fmt.Errorf("GOGC is %d, want %d to %d", got, least, most)
			}
			return nil
		})
	}
	loaded.Store(false)
	Start()
	ballast := make([]byte, 100<<20)
	await(minPercentLoading, minPercentLoading)
	Loaded()
	await(minPercent, minPercent)
	runtime.KeepAlive(ballast)
	await(usualPercent, maxPercent)
}
