//go:build e2e

package zones

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

func TestSickZoneIsLeftAndReturnedTo(t *testing.T) {
	t.Parallel()
	for name, sickness := range map[string]zonelab.Sickness{"503": zonelab.Failing, "hang": zonelab.Hanging} {
		t.Run(name, func(t *testing.T) {
			inLab(t, 2, 2, 2, func(s scene) {
				router := s.router("a")
				traffic := zonelab.Send(router.HTTP, 100, postEvery)
				s.awaitZone(traffic, 20, "a")
				awaitBoth := func(message string) {
					router.Await(func() error {
						if n := strings.Count(router.Output(), message); n < 2 {
							return fmt.Errorf("%q was logged %d times", message, n)
						}
						return nil
					})
				}

				s.Sicken("a", sickness)
				awaitBoth("endpoint is ejected")
				from := traffic.Elapsed()
				s.awaitAnswers(traffic, 300, "other zones", func(zone string) bool { return zone != "a" })
				until := traffic.Elapsed()
				s.Heal()
				awaitBoth("endpoint is up")
				s.awaitZone(traffic, 50, "a")

				lost := slices.DeleteFunc(traffic.Stop(), func(r zonelab.Request) bool { return r.Sent < from || r.Sent > until || r.Err == nil })
				if len(lost) > 15 {
					t.Errorf("%d requests failed beside 300 that did not", len(lost))
				}
			})
		})
	}
}

func TestDrainedZoneGetsNothingAndNoRequestFails(t *testing.T) {
	inLab(t, 2, 2, 2, func(s scene) {
		file := t.TempDir() + "/router.yaml"
		drain := func(zones string) {
			testkit.WriteFile(t, file, "apiVersion: zonerouter.io/v1\nkind: RouterConfig\ndrainZones: ["+zones+"]\n")
		}
		drain("")
		router := s.router("a", "--config", file)
		traffic := zonelab.Send(router.HTTP, rate, postEvery)
		s.awaitZone(traffic, 50, "a")

		drain("a")
		s.awaitAnswers(traffic, 100, "other zones", func(zone string) bool { return zone != "a" })
		from := traffic.Elapsed()
		s.awaitAnswers(traffic, 300, "any zone", func(string) bool { return true })
		if slices.ContainsFunc(traffic.Since(from), func(r zonelab.Request) bool { return r.Zone == "a" }) {
			t.Error("the drained zone got a request")
		}

		drain("a, b, c")
		s.awaitZone(traffic, 50, "a")
		if failed := s.finish(traffic); failed > 0 {
			t.Errorf("%d POSTs failed", failed)
		}
	})
}
