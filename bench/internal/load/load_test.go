package load

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// server speaks both versions of HTTP over TLS, and counts its connections.
type server struct {
	*httptest.Server
	connections atomic.Int64
}

func serve(t *testing.T, handler http.HandlerFunc) *server {
	s := &server{Server: httptest.NewUnstartedServer(handler)}
	s.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

// once is a plan that requests each path once, from a host named after its position.
func (s *server) once(protocol Protocol, paths ...string) Plan {
	plan := Plan{
		Addr: s.Listener.Addr().String(), TLS: &tls.Config{InsecureSkipVerify: true}, Protocol: protocol,
		Connections: 1, Streams: 1, Once: true, Duration: testkit.Patience, Timeout: testkit.Patience,
	}
	for i, path := range paths {
		plan.Targets = append(plan.Targets, Target{Host: fmt.Sprintf("h%d.test", i), Path: path})
	}
	return plan
}

func carryOut(t *testing.T, plan Plan, succeeded int64, failures ...string) *Tally {
	t.Helper()
	tally, err := Run(t.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	if tally.Succeeded != succeeded || !slices.Equal(tally.Failures(), failures) {
		t.Fatalf("%d succeeded and these failed: %q; want %d and %q", tally.Succeeded, tally.Failures(), succeeded, failures)
	}
	return tally
}

func bothVersions(t *testing.T, test func(*testing.T, Protocol)) {
	for _, protocol := range []Protocol{HTTP1, HTTP2} {
		t.Run(protocol.String(), func(t *testing.T) { test(t, protocol) })
	}
}

func TestEveryHostIsRequestedOverKeptConnections(t *testing.T) {
	bothVersions(t, func(t *testing.T, protocol Protocol) {
		var mu sync.Mutex
		seen := map[string]bool{}
		body := strings.Repeat("x", 100_000)
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			seen[r.Host] = true
			mu.Unlock()
			if r.Header.Get("X-Token") == "t" && r.ProtoMajor == int(protocol)+1 {
				fmt.Fprint(w, body)
			}
		})
		plan := s.once(protocol, slices.Repeat([]string{"/"}, 100)...)
		plan.Connections, plan.Streams, plan.Body, plan.Headers = 3, 4, []byte(body), []Header{{"X-Token", "t"}}
		carryOut(t, plan, 100)
		if n := s.connections.Load(); len(seen) != 100 || n > 3 {
			t.Errorf("%d hosts over %d connections", len(seen), n)
		}
	})
}

func TestBadResponsesAreCounted(t *testing.T) {
	bothVersions(t, func(t *testing.T, protocol Protocol) {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/busy":
				w.WriteHeader(503)
			case "/other":
				fmt.Fprint(w, "evil")
			case "/cut":
				fmt.Fprint(w, "good")
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			default:
				fmt.Fprint(w, "good")
			}
		})
		plan := s.once(protocol, "/busy", "/", "/busy", "/other", "/")
		plan.Body = []byte("good")
		carryOut(t, plan, 2, "2 × status 503", "1 × wrong body")

		plan.Targets = s.once(protocol, "/cut", "/").Targets
		tally, err := Run(t.Context(), plan)
		if err != nil || tally.Succeeded != 1 || tally.Failed() != 1 {
			t.Errorf("with a cut response, %d succeeded and these failed: %q (%v)", tally.Succeeded, tally.Failures(), err)
		}
	})
}

func TestSilenceIsAFailure(t *testing.T) {
	bothVersions(t, func(t *testing.T, protocol Protocol) {
		s := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		plan := s.once(protocol, "/")
		plan.Timeout = 200 * time.Millisecond
		if tally, err := Run(t.Context(), plan); err != nil || tally.Succeeded != 0 || tally.Failed() != 1 {
			t.Errorf("%d succeeded and these failed: %q (%v)", tally.Succeeded, tally.Failures(), err)
		}
	})
}

func TestServerMayEndConnectionsPolitely(t *testing.T) {
	bothVersions(t, func(t *testing.T, protocol Protocol) {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") })
		carryOut(t, s.once(protocol, "/", "/", "/", "/"), 4)
	})
}

func TestCloseMakesAConnectionForEachRequest(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != r.Host || r.TLS.DidResume {
			w.WriteHeader(421)
		}
	})
	plan := s.once(HTTP1, "/", "/", "/")
	plan.Close = true
	carryOut(t, plan, 3)
	if n := s.connections.Load(); n != 3 {
		t.Errorf("%d connections", n)
	}
}

// A generator that timed from the actual send would see one slow request here,
// and a median near zero.
func TestAStallIsChargedToTheRequestsThatItHeldUp(t *testing.T) {
	const stall = 400 * time.Millisecond
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stall" {
			time.Sleep(stall)
		}
	})
	plan := s.once(HTTP1, append([]string{"/stall"}, slices.Repeat([]string{"/"}, 19)...)...)
	plan.Once, plan.Rate = false, 1000
	r := &run{Plan: plan, tally: NewTally(), from: time.Now(), due: make(chan time.Time)}
	r.Duration = 20 * time.Millisecond
	client := r.clients()[0]
	defer client.close()
	var worker sync.WaitGroup
	worker.Go(func() { r.work(client) })
	if err := r.pace(t.Context(), r.from); err != nil {
		t.Fatal(err)
	}
	worker.Wait()
	if n, median := r.tally.Succeeded, r.tally.Latency(50); n != 20 || median < stall-20*time.Millisecond {
		t.Errorf("%d requests, with a median of %v", n, median)
	}
}

func TestRequestsThatNeverLeftAreReported(t *testing.T) {
	s := serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(300 * time.Millisecond) })
	plan := s.once(HTTP1, "/")
	plan.Once, plan.Rate, plan.Duration = false, 1000, 100*time.Millisecond
	tally, err := Run(t.Context(), plan)
	if err != nil || tally.Succeeded > 1 || tally.Unsent < 98 || tally.Unsent > 100 {
		t.Errorf("%d succeeded and %d were unsent (%v)", tally.Succeeded, tally.Unsent, err)
	}
}

func TestHoldNoticesDroppedConnections(t *testing.T) {
	s := serve(t, func(http.ResponseWriter, *http.Request) {})
	plan := s.once(HTTP1, "/")
	plan.Connections = 3
	tally, err := Hold(t.Context(), plan, 10, func() error { return nil })
	if err != nil || tally.Failed() != 0 || s.connections.Load() != 10 {
		t.Fatalf("%d connections, and these failed: %q (%v)", s.connections.Load(), tally.Failures(), err)
	}
	tally, err = Hold(t.Context(), plan, 10, func() error {
		s.CloseClientConnections()
		return nil
	})
	if err != nil || tally.Failed() != 10 {
		t.Errorf("these failed: %q (%v)", tally.Failures(), err)
	}
}

func TestAVisitIsAFullHandshakeAndSoManyRequests(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.DidResume || r.Host != r.TLS.ServerName {
			w.WriteHeader(http.StatusExpectationFailed)
		}
	})
	plan := s.once(HTTP1, slices.Repeat([]string{"/"}, 30)...)
	plan.Visit, plan.OneHost = 10, true
	carryOut(t, plan, 30)
	if n := s.connections.Load(); n != 3 {
		t.Errorf("%d connections", n)
	}
}
