package scenario

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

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

func tracing(ctx context.Context, e *env) error {
	spans := new(collector)
	server := httptest.NewServer(spans)
	defer server.Close()

	traced := plain
	traced.Collector = server.URL
	entrants, err := e.raceVariants(ctx, e.routers(), []variant{{"no tracing", plain}, {"tracing 1%", traced}}, result.AtLeast(0.97))
	if err != nil {
		return err
	}
	// A tracer that drops its spans would be cheap.
	var requests int64
	for _, en := range entrants {
		if en.stage.Collector == "" {
			continue
		}
		if err := en.finish(ctx); err != nil {
			return err
		}
		requests += en.stage.pods.Requests()
	}
	e.Add(entrants[len(entrants)-1].name, "requests traced", "%", 100*float64(spans.requests.Load())/float64(requests)).Target = result.AtLeast(90 * site.TraceRatio)
	return nil
}
