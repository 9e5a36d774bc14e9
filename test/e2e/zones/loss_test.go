//go:build e2e

package zones

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

const rate, postEvery = 300, 5

func TestLostZoneCostsNoGET(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		zone  string
		fault zonelab.Fault
		flags []string
	}{
		"own": {"a", zonelab.Silent, nil},
		// As the only router it sends 30% of its traffic to each other zone.
		"another":   {"b", zonelab.Silent, []string{"--single-entry"}},
		"mute":      {"a", zonelab.Mute, nil},
		"refusing":  {"a", zonelab.Refusing, nil},
		"rejecting": {"a", zonelab.Rejecting, nil},
		"unrouted":  {"a", zonelab.Unrouted, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, 2, 2, 2, func(s scene) {
				router := s.router("a", c.flags...)
				traffic := zonelab.Send(router.HTTP, rate, postEvery)
				s.awaitZone(traffic, 40, c.zone)

				testkit.Must(t, s.Break(c.zone, c.fault))
				s.awaitAnswers(traffic, 3*rate/2, "other zones", func(zone string) bool { return zone != c.zone })
				if !strings.Contains(router.Output(), "endpoint is ") {
					t.Error("the router has not logged the loss")
				}
				testkit.Must(t, router.Probe("/healthz/ready"))
				testkit.Must(t, router.Probe("/healthz/zone"))

				testkit.Must(t, s.Mend())
				s.awaitZone(traffic, 10, c.zone)
				s.finish(traffic)
			})
		})
	}
}

func TestNewTCPConnectionsGetRoundALostZone(t *testing.T) {
	inLab(t, 2, 2, 2, func(s scene) {
		listener := testkit.FreeAddr(t)
		s.router("a", "--tcp", listener+"="+s.Endpoints())
		zoneOfNewConnection := func() string {
			pod, err := zonelab.NewClient(listener).Do("")
			testkit.Must(t, err)
			return pod[:1]
		}
		if zone := zoneOfNewConnection(); zone != "a" {
			t.Errorf("the first connection went to zone %s", zone)
		}
		testkit.Must(t, s.Break("a", zonelab.Silent))
		for range 10 {
			if zoneOfNewConnection() == "a" {
				t.Fatal("the lost zone answered")
			}
		}
	})
}

func TestPausedRouterBlamesNoPod(t *testing.T) {
	inLab(t, 2, 2, 2, func(s scene) {
		router := s.router("a", "--single-entry")
		traffic := zonelab.Send(router.HTTP, rate, postEvery)
		// Each pause catches the router at another step of a dial or an exchange.
		for _, pause := range []time.Duration{2 * time.Second, 600 * time.Millisecond, 600 * time.Millisecond, 300 * time.Millisecond} {
			s.awaitZone(traffic, 20, "a")
			router.Signal(syscall.SIGSTOP)
			time.Sleep(pause)
			router.Signal(syscall.SIGCONT)
		}
		s.awaitZone(traffic, 100, "a")
		if failed := s.finish(traffic); failed > 0 {
			t.Errorf("%d POSTs failed", failed)
		}
		if strings.Contains(router.Output(), "endpoint is ") {
			t.Error("an endpoint's health changed")
		}
	})
}

func TestCutOffRouterSaysSoButStaysReady(t *testing.T) {
	inLab(t, 1, 1, 1, func(s scene) {
		router := testkit.StartRouter(t, "ROUTER_BACKEND_CHECK_INTERVAL=200ms", "--zone", "a",
			"--route", "one.test="+s.Pods[0].Addr+","+s.Pods[1].Addr,
			"--route", "two.test="+s.Pods[2].Addr+","+s.Pods[1].Addr)
		testkit.Must(t, router.Probe("/healthz/zone"))
		for _, zone := range []string{"a", "b", "c"} {
			testkit.Must(t, s.Break(zone, zonelab.Silent))
		}
		router.Await(func() error {
			if router.Probe("/healthz/zone") == nil {
				return errors.New("/healthz/zone still passes")
			}
			return nil
		})
		testkit.Must(t, router.Probe("/healthz/ready"))
		testkit.Must(t, s.Mend())
		router.Await(func() error { return router.Probe("/healthz/zone") })
	})
}
