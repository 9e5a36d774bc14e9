//go:build e2e

package overload

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/flood"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func wantAnswer(t *testing.T, conn net.Conn) {
	t.Helper()
	testkit.Must(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Must(t, err)
	if response.Body.Close(); response.StatusCode != 200 {
		t.Fatalf("the answer is %s", response.Status)
	}
}

func TestConnectionLimit(t *testing.T) {
	isolated(t, func() {
		limit, excess := testkit.Sized(100, 10000), 100
		s, began := start(t, 0, "--connection-limit", fmt.Sprint(limit)), time.Now()
		leave := s.gather(limit+excess, (*flood.Clients).Plain)
		patient := flood.Request(s.crowd.Plain(), "GET /", "Connection: close")
		s.await("clients", s.clients, limit)
		s.AwaitOutput("connection limit")
		slowest := s.wantAlive()
		if open := s.clients(); open != limit {
			t.Errorf("the router has %d clients, and its limit is %d", open, limit)
		}
		grown := s.Usage().PeakMemory - s.rest.Memory
		leave()
		wantAnswer(t, patient)
		s.awaitRecovery()
		t.Logf("%d clients for %d places: resident memory up %s; slowest probe %v; %d log lines",
			limit+excess, limit, grown, slowest.Round(time.Millisecond), s.wantQuietLog(began))
	})
}

// HTTP/2 lets a few clients ask for more connections to a pod than the router
// has descriptors.
func TestHungRouteLeavesDescriptorsForOthers(t *testing.T) {
	isolated(t, func() {
		descriptors := testkit.Sized(512, 8192)
		s, began := start(t, descriptors), time.Now()
		clients := 2 * descriptors / flood.Streams
		leave := s.gather(clients, flood.AllStreams("GET", "busy.test", "/hang"))
		s.await("requests that hang or have failed", func() int {
			return int(s.crowd.Pod.Busy.Load()) + s.metric("zonerouter_failures_total")
		}, clients*flood.Streams)
		hung, slowest := s.crowd.Pod.Busy.Load(), s.wantServing()
		// Each of these needs a new connection to its pod.
		testkit.Must(t, s.getAnew("http://h2c.test/"))
		wantAnswer(t, flood.Say(s.crowd.Plain(), "POST / HTTP/1.1\r\nHost: calm.test\r\nConnection: close\r\n\r\n"))

		// Silent clients then take the rest, and more wait to be accepted.
		leaveToo := s.gather(descriptors/4, (*flood.Clients).Plain)
		patient := flood.Say(s.crowd.Plain(), "GET / HTTP/1.1\r\nHost: calm.test\r\nConnection: close\r\n\r\n")
		s.AwaitOutput("cannot accept")
		slowest = max(slowest, s.wantAlive())
		open := s.Usage().Descriptors

		leave()
		wantAnswer(t, patient)
		leaveToo()
		s.awaitRecovery()
		t.Logf("%d descriptors, %d requests: %d reached the pod; at most %d descriptors open; slowest probe %v; %d log lines",
			descriptors, clients*flood.Streams, hung, open, slowest.Round(time.Millisecond), s.wantQuietLog(began))
	})
}

func TestIdlePoolsGiveWayToClients(t *testing.T) {
	isolated(t, func() {
		descriptors := testkit.Sized(512, 4096)
		s := start(t, descriptors)
		clients := descriptors * 3 / 4 / flood.Streams
		leave := s.gather(clients, flood.AllStreams("GET", "busy.test", "/hang"))
		s.await("requests at the pod", func() int { return int(s.crowd.Pod.Busy.Load()) }, clients*flood.Streams)
		close(s.crowd.Pod.Thaw)
		s.await("responses", func() int { return s.metric("zonerouter_requests_total") }, clients*flood.Streams+1) // With the calm one.
		leave()
		pooled := s.metric("zonerouter_upstream_connections")
		if pooled > descriptors/4 {
			t.Errorf("%d idle connections are kept, of %d descriptors", pooled, descriptors)
		}

		// Sooner than the pool would expire by itself.
		began := time.Now()
		leave = s.gather(descriptors*7/8-1, (*flood.Clients).Plain)
		s.await("clients", s.clients, descriptors*7/8)
		if left := s.metric("zonerouter_upstream_connections"); left > pooled/2 || time.Since(began) > 55*time.Second {
			t.Errorf("%d of %d idle connections were left after %v", left, pooled, time.Since(began))
		}
		s.wantAlive()
		leave()
		s.awaitRecovery()
		t.Logf("%d descriptors: %d idle connections made room for %d clients", descriptors, pooled, descriptors*7/8)
	})
}

func TestSilentClientsOfTheStatsPort(t *testing.T) {
	isolated(t, func() {
		descriptors := testkit.Sized(512, 8192)
		s, began := start(t, descriptors), time.Now()
		leave := s.gather(2*descriptors, func(c *flood.Clients) net.Conn { return c.Dial(s.Admin) })
		slowest := s.wantServing()
		taken := s.Usage().Descriptors - s.rest.Descriptors
		if taken > descriptors/64+4 {
			t.Errorf("they took %d of %d descriptors", taken, descriptors)
		}
		leave()
		s.awaitRecovery()
		t.Logf("%d clients took %d of %d descriptors; slowest probe %v; %d log lines",
			2*descriptors, taken, descriptors, slowest.Round(time.Millisecond), s.wantQuietLog(began))
	})
}

func TestHandshakeFlood(t *testing.T) {
	isolated(t, func() {
		n := testkit.Sized(300, 10000)
		s, began := start(t, 0, certificate(t, testpki.Spec{RSA: true})...), time.Now()
		conns := make([]net.Conn, n)
		for i := range conns {
			conns[i] = s.crowd.Dial(s.HTTPS)
		}
		s.await("clients", s.clients, n+1)
		answered := make(chan error, 1)
		go func() {
			for _, conn := range conns {
				flood.Say(conn, flood.ClientHello())
			}
			var err error
			for _, conn := range conns {
				_ = conn.SetDeadline(time.Now().Add(testkit.Patience)) // The read fails too.
				if _, err = conn.Read(make([]byte, 1)); err != nil {
					break
				}
				flood.Reset(conn)
			}
			answered <- err
		}()
		flooded, slowest := time.Now(), s.wantAlive()
		for len(answered) == 0 {
			time.Sleep(20 * time.Millisecond)
			slowest = max(slowest, s.wantAlive())
		}
		testkit.Must(t, <-answered)
		took, grown := time.Since(flooded), s.Usage().PeakMemory-s.rest.Memory
		if bound := 2*testkit.Bytes(n)*stated(t, handshaking) + reserve; grown > bound {
			t.Errorf("resident memory rose by %s, and may rise by %s", grown, bound)
		}
		s.awaitRecovery()
		t.Logf("%d ClientHellos at once, answered in %v: resident memory up %s; slowest probe or request %v; %d log lines",
			n, took.Round(time.Millisecond), grown, slowest.Round(time.Millisecond), s.wantQuietLog(began))
	})
}

func TestManyPodsFailingDoNotFloodTheLog(t *testing.T) {
	isolated(t, func() {
		pods := make([]string, testkit.Sized(1000, 5000))
		for i := range pods {
			pods[i] = fmt.Sprintf("127.1.%d.%d:9", i/250, 1+i%250) // Nothing listens in this namespace.
		}
		s, began := start(t, 0, "--health-check-interval", "500ms", "--route", "down.test="+strings.Join(pods, ",")), time.Now()
		s.await("changes of health", func() int { return s.metric("zonerouter_health_changes_total") }, len(pods))
		s.AwaitOutput("were not logged")
		s.wantServing()
		lines := s.logLines()
		if most := 150 + 11*int(time.Since(began).Seconds()); lines > most {
			t.Errorf("the router logged %d lines, want at most %d", lines, most)
		}
		t.Logf("%d pods went down: %d log lines", len(pods), lines)
	})
}
