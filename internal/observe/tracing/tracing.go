// Package tracing joins requests to distributed traces, and exports their spans by OTLP.
//
//	Begin ─ traceparent, sampling     Done ─▶ bounded queue ─▶ batch ─▶ collector
//
// Every request gets a trace ID, which allocates nothing. A sampled one is copied
// into the queue at its end, or dropped and counted if that is full. One goroutine
// does all the rest, so a collector that is slow or down delays no request.
package tracing

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Config says what is sampled, and where it goes.
type Config struct {
	Collector Collector
	Sampler   Sampler
	// Resource describes the router. Of two with one key, the later counts.
	Resource [][2]string
	// Zone returns the router's own, or nothing.
	Zone func() string

	// Queue and Batch count requests, and Delay is the longest that one waits for its batch.
	Queue, Batch int
	Delay        time.Duration
	Log          *zap.Logger
}

// Sampler decides which requests are exported.
type Sampler struct {
	// Ratio is the share of them, from 0 to 1.
	Ratio float64
	// FollowsParent leaves out a request whose client has, and takes one whose
	// client has, up to ParentRate a second. Beyond that, Ratio decides.
	FollowsParent bool
	ParentRate    int
}

// Tracer is a [record.Tracer] that exports.
type Tracer struct {
	config   Config
	exporter *exporter
	queue    chan *exchange
	stop     context.CancelFunc
	done     chan struct{}

	_ [64]byte // what is read for every request ends here
	// parentsPaid is the [netio.Instant] up to which the parents' allowance is spent.
	parentsPaid               atomic.Int64
	exported, dropped, failed atomic.Uint64
}

// New starts a tracer, which must be closed.
func New(c Config) (*Tracer, error) {
	exporter, err := newExporter(c.Collector)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &Tracer{config: c, exporter: exporter, queue: make(chan *exchange, c.Queue), stop: stop, done: make(chan struct{})}
	go t.run(ctx)
	return t, nil
}

// Close exports what is queued, for a short while at most.
func (t *Tracer) Close() {
	t.stop()
	<-t.done
}

// Begin implements [record.Tracer].
func (t *Tracer) Begin(request *message.Request, trace *record.Trace) {
	*trace = record.Trace{Span: record.NewSpanID()}
	continued := takeContext(&request.Fields, trace)
	if !continued {
		binary.BigEndian.PutUint64(trace.ID[:8], max(1, rand.Uint64()))
		binary.BigEndian.PutUint64(trace.ID[8:], rand.Uint64())
	}
	asked := trace.Sampled()
	if trace.Flags &^= record.FlagSampled; t.samples(continued, asked) {
		trace.Flags |= record.FlagSampled
	}
	request.Fields.Add(parentHeader, trace.Header())
}

// samples throws its own dice, since a client can choose its trace ID.
func (t *Tracer) samples(continued, asked bool) bool {
	s := &t.config.Sampler
	follows := continued && s.FollowsParent
	if follows && !asked {
		return false
	}
	return rand.Float64() < s.Ratio || follows && t.allowsParent(netio.Now())
}

// allowsParent takes from an allowance that holds one second's worth.
func (t *Tracer) allowsParent(now netio.Instant) bool {
	rate := t.config.Sampler.ParentRate
	for rate > 0 {
		paid := t.parentsPaid.Load()
		next := max(netio.Instant(paid), now).Add(time.Second / time.Duration(rate))
		if next.Sub(now) > time.Second {
			break
		}
		if t.parentsPaid.CompareAndSwap(paid, int64(next)) {
			return true
		}
	}
	return false
}

// Done queues the spans of an exchange whose trace is sampled.
func (t *Tracer) Done(r *record.Record) {
	if len(t.queue) < cap(t.queue) {
		select {
		case t.queue <- copyOf(r):
			return
		default:
		}
	}
	t.dropped.Add(uint64(1 + len(r.Trace.Attempts)))
}

var spansMetric = prometheus.NewDesc("zonerouter_trace_spans_total",
	"Spans that were exported, dropped from a full queue, or not taken by the collector.", []string{"outcome"}, nil)

// Describe implements [prometheus.Collector].
func (t *Tracer) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- spansMetric }

// Collect implements [prometheus.Collector].
func (t *Tracer) Collect(metrics chan<- prometheus.Metric) {
	for outcome, n := range map[string]*atomic.Uint64{"exported": &t.exported, "dropped": &t.dropped, "failed": &t.failed} {
		metrics <- prometheus.MustNewConstMetric(spansMetric, prometheus.CounterValue, float64(n.Load()), outcome)
	}
}
