package proxy

import (
	"errors"
	"sync"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// exchange is one request with its response, or one relayed connection. It is
// pooled, so whatever it knows of a request is in a part that release clears whole.
type exchange struct {
	filter.Flow
	progress
	lease upstream.Lease // clears itself
	// own is a response that the router makes. It is written whole before each use.
	own message.Response
	// trace is written whole too, if tracing is on.
	trace record.Trace
}

// progress is what the proxy knows of an exchange, and filters do not.
type progress struct {
	server *Server
	client *client
	down   message.Downstream // nil for a relayed connection
	rule   *rule
	target *target
	// responses is the target's chain, which will have left the cache by the time of the response.
	responses filter.Chain
	// gauge counts it as in flight on its route.
	gauge *record.Gauge
	gzip  bool // the client accepts it

	share  budget.Share
	leased bool
	up     message.Upstream
	upload *upload // nil unless the request body is streamed
	// halfClosed means that the client's end of input has been passed on.
	halfClosed bool
	// answeredAt is when the latest attempt of a sampled trace had its outcome.
	answeredAt netio.Instant
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// maxKeptScratch stops one outsized request from enlarging the pool for good.
const maxKeptScratch = 8 << 10

// healthPath is answered on the HTTP port for any host, and not recorded.
const healthPath = "/_______internal_router_healthz"

func (c *client) newExchange(down message.Downstream) *exchange {
	x := exchanges.Get().(*exchange)
	x.server, x.client, x.down = c.server, c, down
	x.Conn, x.Start, x.Cookie = &c.Connection, netio.Now(), [2]byte{'-', '-'}
	x.PeerIP, x.Port, x.Identity, x.ALPNH2 = c.ip, c.port, c.identity, c.alpnH2
	x.MaxHead, x.Spellings = c.server.config.BufferSize, c.server.spellings
	x.Upstream.Queue, x.Upstream.Connect, x.Upstream.Response = record.NotReached, record.NotReached, record.NotReached
	if down != nil {
		x.take(down.Request())
	}
	return x
}

func (x *exchange) take(req *message.Request) {
	x.Request, x.Target, x.Host = req, req.Target, req.Host
	if proxies := x.server.config.TrustedProxies; proxies.Has(x.Conn.Client.Addr()) {
		x.Proxied, x.Behind = true, proxies.Client(req.Fields)
	}
}

func (x *exchange) asksForHealth() bool {
	return !x.client.Secure && !x.client.BySite && x.Target == healthPath
}

// Serve takes a request through its phases.
func (c *client) Serve(down message.Downstream) {
	x := c.newExchange(down)
	if x.asksForHealth() {
		x.send(&healthyPage)
		x.release()
		return
	}
	defer x.end()
	x.server.config.Observer.Requested(&x.Record)
	if tracer := x.server.config.Tracer; tracer != nil {
		x.Trace = &x.trace
		tracer.Begin(x.Request, x.Trace)
	}
	x.gzip = len(x.server.config.CompressTypes) > 0 && acceptsGzip(x.Request)
	if outcome := x.prepare(); outcome.Ends() {
		x.refuse(outcome)
	} else {
		x.forward()
	}
}

// maxSureScratch is how much an exchange may build before its head is measured.
const maxSureScratch = 512

// prepare does all that comes before the choice of a pod, for a real request
// and for a dry run alike.
func (x *exchange) prepare() filter.Outcome {
	if challenges := x.server.config.Challenges; challenges != nil && !x.client.Secure && x.answersChallenge(challenges) {
		return filter.Outcome{Cause: record.CauseFixedResponse, Status: 200}
	}
	if cause := x.match(); cause != record.CauseNone {
		return x.unmatched(cause)
	}
	outcome, req := x.runFilters(), x.Request
	// Only what is built in scratch can make a head grow by much.
	if !outcome.Ends() && len(x.Text) > maxSureScratch && len(req.Target)+len(req.Host)+filter.Size(req.Fields) > x.MaxHead {
		return filter.Overflow
	}
	return outcome
}

// runFilters counts the exchange on its rule's route, and runs the request filters.
func (x *exchange) runFilters() filter.Outcome {
	x.Route, x.target = x.rule.owner, x.rule.pick()
	if x.target.backend != nil && !x.Dry {
		x.RouteCounters = x.rule.counters
		x.gauge = x.RouteCounters.EnterOn(x.Conn.Shard)
	}
	outcome := x.runOtherGuards()
	if !outcome.Ends() {
		outcome = x.target.Request(&x.Flow)
	}
	switch {
	case outcome.Ends():
		return outcome
	case x.target.backend == nil:
		return filter.Outcome{Cause: record.CauseNoEndpoint, Status: 500}
	}
	x.responses = x.target.Chain
	return x.claim(&x.share)
}

// Reject answers a request that could not be read.
func (c *client) Reject(down message.Downstream, status int, err error) {
	cause := record.CauseBadRequest
	switch {
	case errors.Is(err, http1.ErrEmpty):
		if cause, c.Cause = record.CauseEmptyConnection, record.CauseEmptyConnection; c.server.config.IgnoreProbes {
			return
		}
	case status == 408:
		cause = record.CauseClientTimeout
	case status == 414, status == 431:
		cause = record.CauseHeadTooLarge
	}
	x := c.newExchange(down)
	defer x.end()
	x.server.config.Observer.Requested(&x.Record)
	x.Cause, x.Err = cause, err
	x.send(builtinPage(status))
}

// end gives back whatever the exchange holds, and records it. It must be
// deferred: a panic then costs this exchange and nothing else.
func (x *exchange) end() {
	if value := recover(); value != nil {
		x.server.logPanic(value)
		x.Cause = record.CausePanic
		if x.up != nil {
			x.up.Abort()
		}
	}
	x.stopUpload()
	if x.up != nil {
		x.down.OnGone(nil)
	}
	if x.End = netio.Now(); x.leased {
		x.lease.Report(&x.Record)
		x.lease.End()
	}
	for _, finisher := range x.Finishers {
		finisher.Finish(&x.Flow)
	}
	if x.gauge != nil {
		x.gauge.Leave()
	}

	x.unclaim(&x.share)

	c := x.client
	if x.down != nil {
		usage := x.down.Usage()
		x.In, x.Out, x.HeadTime = x.In+usage.In, x.Out+usage.Out, usage.HeadTime
		if !x.Request.Version.Multiplexed() {
			x.Idle, c.lastEnd = max(0, x.Start.Sub(c.lastEnd)-x.HeadTime), x.End
		}
	}
	if x.Cause == record.CauseNone {
		x.Phase = record.PhaseDone
	} else if x.server.clients.cut.Load() {
		x.Cause = record.CauseShutdown
	}
	c.exchanges.Add(1)
	x.server.config.Observer.Done(&x.Record)
	x.release()
}

func (x *exchange) release() {
	if cap(x.Text) <= maxKeptScratch {
		x.Reset()
		x.progress = progress{}
		exchanges.Put(x)
	}
}
