// Package observe is how the router shows what it does.
//
//	proxy ─ record.Record ─▶ Observer ─┬─▶ accesslog ─▶ file, syslog
//	                                   ├─▶ tracing ─▶ collector
//	                                   └─▶ metrics, record.Counters ─┐
//	routes, verdicts, health ─ live.Router ──────────────────────────┴─▶ /metrics, status page, explain
//
// The upper half runs for every request, and neither waits nor allocates. The
// lower half runs only when somebody asks.
package observe

import (
	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/observe/metrics"
	"github.com/zonerouter/zonerouter/internal/observe/tracing"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Config configures an [Observer].
type Config struct {
	Access  accesslog.Config
	Metrics metrics.Config
}

// Observer is the [record.Observer] that feeds the metrics and the access log.
type Observer struct {
	Metrics *metrics.Metrics
	// Access is nil when there is no access log.
	Access *accesslog.Logger
	// Tracer is set, before any traffic, by whoever gives it to the proxy.
	Tracer *tracing.Tracer
}

// New returns an observer, which must be closed.
func New(c Config) (*Observer, error) {
	m := metrics.New(c.Metrics)
	c.Access.Open = m.Open
	access, err := accesslog.New(c.Access)
	if err != nil {
		return nil, err
	}
	return &Observer{Metrics: m, Access: access}, nil
}

// Close writes the last lines of the access log.
func (o *Observer) Close() { o.Access.Close() }

// Opened implements [record.Observer].
func (o *Observer) Opened(c *record.Connection) { o.Metrics.Opened(c) }

// Secured implements [record.Observer].
func (o *Observer) Secured(c *record.Connection) { o.Metrics.Secured(c) }

// Closed implements [record.Observer].
func (o *Observer) Closed(c *record.Connection) {
	o.Access.Closed(c)
	o.Metrics.Closed(c)
}

// Requested implements [record.Observer].
func (o *Observer) Requested(r *record.Record) { o.Access.Requested(r) }

// Responded implements [record.Observer].
func (o *Observer) Responded(r *record.Record, response *message.Response) {
	o.Access.Responded(r, response)
}

// Done implements [record.Observer].
func (o *Observer) Done(r *record.Record) {
	o.Metrics.Done(r)
	o.Access.Done(r)
	if r.Trace.Sampled() {
		o.Tracer.Done(r)
	}
}
