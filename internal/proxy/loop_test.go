package proxy

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"runtime"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/hops"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// Two routers that send everything to each other end it, and then hold nothing.
func TestALoopThroughTwoRoutersEnds(t *testing.T) {
	deleteCount := func(r *shape) { r.Policy.RequestActions = []headers.Action{{Name: "cdn-loop", Delete: true}} }
	for name, c := range map[string]struct {
		route func(own, other *rig) testRoute
		ask   func(*rig)
	}{
		"HTTP/1.1": {
			func(_, other *rig) testRoute { return to(netip.MustParseAddrPort(other.http), deleteCount) },
			func(r *rig) { r.dial().send(get).expectStatus(508).Close() },
		},
		"h2c": {
			func(_, other *rig) testRoute {
				route := to(netip.MustParseAddrPort(other.http), deleteCount)
				route.Backends[0].Services[0].Endpoints[0].H2C = true
				return route
			},
			func(r *rig) { r.dial().send(get).expectStatus(508).Close() },
		},
		"passthrough": {
			func(_, other *rig) testRoute { return to(netip.MustParseAddrPort(other.https), passthrough) },
			func(r *rig) {
				if _, err := r.shake(&tls.Config{ServerName: "a.test"}); err == nil {
					t.Error("the handshake succeeded")
				}
			},
		},
		"TCP": {
			func(own, other *rig) testRoute { return rawTCP(own.raw, netip.MustParseAddrPort(other.raw)) },
			func(r *rig) { _ = dial(t, r.raw).expectEnd() },
		},
	} {
		if name == "TCP" && runtime.GOOS != "linux" {
			continue
		}
		a, b := start(t, Config{Filters: hops.Filters}), start(t, Config{Filters: hops.Filters})
		a.raw, b.raw = testkit.FreeAddr(t), testkit.FreeAddr(t)
		a.apply(c.route(a, b))
		b.apply(c.route(b, a))
		c.ask(a)
		var exchanges, loops int
		testkit.Eventually(t, func() error {
			for _, causes := range []chan record.Cause{a.causes, b.causes} {
				for len(causes) > 0 {
					if exchanges++; <-causes == record.CauseLoop {
						loops++
					}
				}
			}
			if exchanges < hops.Max+1 || loops == 0 {
				return fmt.Errorf("%s: %d exchanges have ended, %d of them as a loop", name, exchanges, loops)
			}
			return nil
		})
		if exchanges > hops.Max+1 {
			t.Errorf("%s: it took %d exchanges", name, exchanges)
		}
	}
}

func TestAClientsDepartureCancelsAChainOfRouters(t *testing.T) {
	for _, h2c := range []bool{false, true} {
		inner, p := simple(t, Config{})
		route := to(netip.MustParseAddrPort(inner.http))
		route.Backends[0].Services[0].Endpoints[0].H2C = h2c
		client := start(t, Config{}, route).dial().send(get)
		server := p.accept().expect(get)
		client.reset()
		_ = server.expectEnd()
		inner.wantCause(record.CauseClientAbort)
	}
}
