//go:build e2e

package survive

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestChurn(t *testing.T) {
	// Each change waits for the last, so beside the other scenarios at full size
	// it would fall behind its pace.
	if short := testkit.Sized(true, false); short {
		t.Parallel()
	}
	const perSecond, allowedRise = 5, 60 * testkit.MB
	changes, webSocketCount, grpcCount := testkit.Sized(16, 300), testkit.Sized(60, 600), testkit.Sized(6, 60)
	fromEachSource(t, 10*time.Minute, func(s *site) {
		web := s.startService("web", "", "a", "a", "b", "b", "c", "c")
		var bystanders strings.Builder
		for i := range testkit.Sized(100, 1000) {
			bystanders.WriteString(route{routeKind: plain, id: fmt.Sprint("bystander-", i), service: web.name}.manifest())
		}
		s.put("bystanders", bystanders.String())
		r := s.startRouter()
		empty := r.Usage().Memory

		requests, streams := newLoad(s.T, r.Ports), newLoad(s.T, r.Ports)
		for _, kind := range []routeKind{plain, edge, reencrypt, passthrough} {
			streams.hold("a WebSocket to "+kind.name, webSocketCount/4, webSockets(s.T, r.Ports, web.routes[kind]))
		}
		for _, kind := range []routeKind{edgeH2C, reencryptH2, passthrough} {
			streams.hold("a gRPC stream to "+kind.name, grpcCount/3, streams.grpcStreams(web.routes[kind]))
		}
		requests.request(web, testkit.Sized(50*time.Millisecond, 10*time.Millisecond))
		requests.awaitEach()
		before := r.Usage().Memory

		began, c := time.Now(), newChanger(web, r)
		for c.made < changes && !s.Failed() {
			c.next()
			time.Sleep(time.Until(began.Add(time.Duration(c.made) * time.Second / perSecond)))
		}
		took := time.Since(began)
		requests.awaitEach()
		requests.stop()
		streams.stop()
		r.wantNoPanic()

		peak := r.Usage().PeakMemory
		s.Logf("%d changes in %s; requests: %s; messages on %d WebSockets and %d gRPC streams: %s",
			c.made, took.Round(time.Second), requests, webSocketCount, grpcCount, streams)
		s.Logf("memory: %s without clients, %s before the changes, %s at its peak", empty, before, peak)
		if peak-before > allowedRise {
			s.Errorf("memory rose by %s, and may by %s", peak-before, allowedRise)
		}
	})
}
