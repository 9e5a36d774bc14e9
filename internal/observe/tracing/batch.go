package tracing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"go.uber.org/zap"
)

const (
	// lastWords is how long a router that stops waits for the collector.
	lastWords = 2 * time.Second
	// complaintInterval spaces the warnings about a collector that keeps failing.
	complaintInterval = time.Minute
)

// run exports until stopping ends, and then what is left.
func (t *Tracer) run(stopping context.Context) {
	defer close(t.done)
	defer t.exporter.client.CloseIdleConnections()
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	context.AfterFunc(stopping, func() { time.AfterFunc(lastWords, giveUp) })

	var complained time.Time
	for stopping.Err() == nil || len(t.queue) > 0 && ctx.Err() == nil {
		batch := t.gather(stopping)
		if len(batch) == 0 {
			continue
		}
		if err := t.export(ctx, batch); err != nil && time.Since(complained) >= complaintInterval {
			complained = time.Now()
			t.config.Log.Warn("cannot export spans, so they are lost", zap.Error(err))
		}
	}
}

// gather waits for a batch to be full, or for its first request to have waited enough.
func (t *Tracer) gather(stopping context.Context) (batch []*exchange) {
	var due <-chan time.Time
	for len(batch) < t.config.Batch {
		select {
		case x := <-t.queue:
			if batch = append(batch, x); due == nil {
				due = time.After(t.config.Delay)
			}
		case <-due:
			return batch
		case <-stopping.Done():
			if len(t.queue) == 0 {
				return batch
			}
		}
	}
	return batch
}

func (t *Tracer) export(ctx context.Context, batch []*exchange) error {
	var spans []*tracepb.Span
	for _, x := range batch {
		spans = x.appendSpans(spans)
	}
	rejected, err := t.exporter.export(ctx, &collectorpb.ExportTraceServiceRequest{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource:   t.resource(),
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: "zonerouter"}, Spans: spans}},
	}}})
	lost := min(uint64(max(rejected, 0)), uint64(len(spans)))
	if err != nil {
		lost = uint64(len(spans))
	} else if lost > 0 {
		err = fmt.Errorf("the collector rejected %d of %d", lost, len(spans))
	}
	t.failed.Add(lost)
	t.exported.Add(uint64(len(spans)) - lost)
	return err
}

// resource is made for each batch, since a router may learn its zone late.
func (t *Tracer) resource() *resourcepb.Resource {
	values := map[string]string{"cloud.availability_zone": t.config.Zone()}
	for _, pair := range t.config.Resource {
		values[valid(pair[0])] = pair[1]
	}
	var list attributes
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list.text(key, values[key])
	}
	return &resourcepb.Resource{Attributes: list}
}
