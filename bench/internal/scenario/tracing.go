package scenario

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// collector counts the requests whose spans reach it.
type collector struct{ requests atomic.Int64 }

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var traces tracepb.TracesData // An export has the same fields.
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &traces) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	for _, resource := range traces.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				if span.GetKind() == tracepb.Span_SPAN_KIND_SERVER {
					c.requests.Add(1)
				}
			}
		}
	}
}

func tracing(ctx context.Context, e *env) (out result.Outcome, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return out, err
	}
	spans := new(collector)
	server := &http.Server{Handler: spans, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	defer server.Close()

	traced := plain
	traced.Collector = "http://" + listener.Addr().String()
	entrants, err := e.raceVariants(ctx, e.routers(), []variant{{"no tracing", plain}, {"tracing 1%", traced}}, result.AtLeast(0.97), &out)
	if err != nil {
		return out, err
	}
	// A tracer that drops its spans would be cheap. A router that stops exports its last.
	var requests int64
	for _, en := range entrants {
		if en.stage.Collector == "" {
			continue
		}
		en.Interrupt()
		select {
		case <-en.Exited():
		case <-ctx.Done():
			return out, ctx.Err()
		}
		requests += en.stage.pods.Requests()
	}
	entrants[len(entrants)-1].record(&out, "requests traced", "%", 100*float64(spans.requests.Load())/float64(requests)).Target = result.AtLeast(90 * site.TraceRatio)
	return out, nil
}
