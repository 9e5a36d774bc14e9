package upstream

import (
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// The simulator in package pick tests the judging. These test what a lease tells it.

func TestEveryKindOfFailureEjects(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"503":           func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) },
		"gRPC's status": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Grpc-Status", "14") },
		"gRPC's trailer": func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "13")
		},
		"no answer": hangUp,
		"a cut body": func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			hangUp(w, r)
		},
		"a hang": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sick, well := newPod(t, "sick", "a", handler), newPod(t, "well", "b", nil)
			registry := newRegistry(t, unprobed)
			registry.SetLocality("a", []string{"a", "b"})
			r := addRoute(t, registry, over(sick, well))
			// No request ends by a timeout, so only its lateness can tell of a hang.
			var over atomic.Bool
			want := Want{Watcher: watcher(func() error { return map[bool]error{true: net.ErrClosed}[over.Load()] })}
			var calls []<-chan outcome
			await(t, "the state", func() healthcheck.State {
				calls = append(calls, r.begin("POST", "/", want))
				return r.status(sick).State
			}, healthcheck.Ejected)
			over.Store(true)
			for _, call := range calls {
				<-call
			}
			await(t, "the failovers", func() int { return len(registry.Failovers()) }, 1)
			await(t, "the ejected", func() int { return registry.Totals().Zones["a"][healthcheck.Ejected] }, 1)
			if cause := r.status(sick).Cause; cause == nil || !strings.Contains(cause.Error(), "requests failed") {
				t.Errorf("the cause is %v", cause)
			}
		})
	}
}

func TestAClientsOwnErrorsCountAgainstNoPod(t *testing.T) {
	t.Parallel()
	a := newPod(t, "a", "a", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Grpc-Status", "5")
		w.WriteHeader(404)
	})
	registry := newRegistry(t, unprobed)
	registry.SetLocality("a", []string{"a", "b"})
	spec := over(a, newPod(t, "b", "b", nil))
	spec.Services[0].ZonePolicy = table.ZoneLocal
	r := addRoute(t, registry, spec)
	for i := range 30 {
		same(t, "the pod", r.succeed("GET", "/", Want{Start: netio.Now().Add(time.Duration(i) * time.Second)}).pod, "a")
	}
}
