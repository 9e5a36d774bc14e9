//go:build e2e

package http2

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func noise(n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // it never fails
	return p
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() } // the client sees a failure

func TestPoliciesAndHeadsAreTheSame(t *testing.T) {
	eachPairing(t, func(t *testing.T, start starter) {
		client := start(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Content-Type"] = nil
			fmt.Fprintf(w, "<html>%s %s for %s, cookie %s.", r.Host, r.RequestURI, r.Header.Get("X-Forwarded-For"), r.Header.Get("Cookie"))
		})
		first := routertest.Fetch(t, client, site+"/api/queues/%2F/jobs?a=b").
			WantText(host + " /api/queues/%2F/jobs?a=b for 127.0.0.1")
		if first.Header["Content-Type"] != nil || len(first.Cookies()) != 1 {
			t.Fatalf("got %v", first.Header)
		}
		sticky := first.Cookies()[0]
		second := routertest.Fetch(t, client, site, "Cookie: a=1; "+sticky.Name+"="+sticky.Value+"; b=2").WantText("cookie a=1; b=2.")
		if len(second.Cookies()) != 0 {
			t.Errorf("got %v", second.Header)
		}
	})
}

func TestHeadKeepsItsLength(t *testing.T) {
	eachPairing(t, func(t *testing.T, start starter) {
		client := start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "5000")
			fmt.Fprint(w, strings.Repeat("a", 5000))
		})
		response, err := client.Head(site)
		testkit.Must(t, err)
		if response.Body.Close(); response.ContentLength != 5000 {
			t.Errorf("got a length of %d", response.ContentLength)
		}
		routertest.Fetch(t, client, site).WantText(strings.Repeat("a", 5000))
	})
}

func TestLargeBodiesAndTrailers(t *testing.T) {
	content := noise(3 << 20)
	eachPairing(t, func(t *testing.T, start starter) {
		client := start(func(w http.ResponseWriter, r *http.Request) {
			received, _ := io.ReadAll(r.Body) // the client compares
			_, _ = w.Write(received)
			w.Header().Set(http.TrailerPrefix+"X-Sum", r.Trailer.Get("X-Sum"))
		})
		request, err := http.NewRequest("POST", site, io.MultiReader(bytes.NewReader(content)))
		testkit.Must(t, err)
		request.Trailer = http.Header{"X-Sum": {"7"}}
		response, err := client.Do(request)
		testkit.Must(t, err)
		defer response.Body.Close()
		got, err := io.ReadAll(response.Body)
		if testkit.Must(t, err); !bytes.Equal(got, content) || response.Trailer.Get("X-Sum") != "7" {
			t.Errorf("got %d bytes, and the trailers %v", len(got), response.Trailer)
		}
	})
}

func TestExpectContinue(t *testing.T) {
	content := noise(2 << 20)
	eachPairing(t, func(t *testing.T, start starter) {
		client := start(func(w http.ResponseWriter, r *http.Request) {
			if received, err := io.ReadAll(r.Body); err == nil && bytes.Equal(received, content) {
				w.WriteHeader(201)
			}
		})
		var statuses []int
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
				statuses = append(statuses, status)
				return nil
			},
		})
		request, err := http.NewRequestWithContext(ctx, "POST", site, bytes.NewReader(content))
		testkit.Must(t, err)
		request.Header.Set("Expect", "100-continue")
		response, err := client.Do(request)
		testkit.Must(t, err)
		response.Body.Close()
		if statuses = append(statuses, response.StatusCode); !slices.Equal(statuses, []int{100, 201}) {
			t.Errorf("got %v", statuses)
		}
	})
}

// Each step of the pod waits until the client has seen the one before.
func TestEventsArriveAtOnceAndADeathIsSeen(t *testing.T) {
	eachPairing(t, func(t *testing.T, start starter) {
		step := make(chan struct{}, 2)
		defer close(step)
		client := start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			flush(w)
			<-step
			fmt.Fprint(w, "event")
			flush(w)
			<-step
			panic(http.ErrAbortHandler)
		})
		response, err := client.Get(site)
		testkit.Must(t, err)
		defer response.Body.Close()
		step <- struct{}{}
		event := make([]byte, 5)
		_, err = io.ReadFull(response.Body, event)
		testkit.Must(t, err)
		step <- struct{}{}
		if rest, err := io.ReadAll(response.Body); string(event) != "event" || len(rest) > 0 || err == nil {
			t.Errorf("got %q, then %q and %v", event, rest, err)
		}
	})
}

func TestCancellingAnHTTP2RequestReachesThePod(t *testing.T) {
	for _, kind := range []podKind{http1Pod, h2cPod} {
		t.Run(string(kind), func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			cancelled := make(chan struct{})
			r := startSite(t, kind, func(_ http.ResponseWriter, r *http.Request) {
				cancel()
				<-r.Context().Done()
				close(cancelled)
			}, routertest.Settings{"ROUTER_DEFAULT_SERVER_TIMEOUT=1h"})
			request, err := http.NewRequestWithContext(ctx, "GET", site, nil)
			testkit.Must(t, err)
			if response, err := newClient(t, r, 2).Do(request); err == nil {
				response.Body.Close()
				t.Fatalf("got %s", response.Status)
			}
			testkit.Receive(t, cancelled)
		})
	}
}

func TestPostsAvoidAPodThatRefusesConnections(t *testing.T) {
	var received atomic.Int64
	content := noise(100 << 10)
	live := startPod(t, h2cPod, 0, func(_ http.ResponseWriter, r *http.Request) {
		if got, _ := io.ReadAll(r.Body); bytes.Equal(got, content) {
			received.Add(1)
		}
	})
	dead, listener := listen(t, "dead")
	listener.Close()
	client := newClient(t, startRouter(t, h2cPod, []*routertest.Pod{live, dead}), 2)
	for i := range int64(20) {
		response, err := client.Post(site, "", bytes.NewReader(content))
		testkit.Must(t, err)
		if response.Body.Close(); response.StatusCode != 200 || received.Load() != i+1 {
			t.Fatalf("request %d got %s, and the pod has %d bodies", i+1, response.Status, received.Load())
		}
	}
}
