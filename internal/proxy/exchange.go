package proxy

import (
	"errors"
	"sync"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// exchange is one request with its response, or one relayed connection.
type exchange struct {
	record.Record
	scratch
	server *Server
	client *client
	down   message.Downstream // nil for a relayed connection
	route  *route

	visitor *visitor // to be told when the exchange ends
	sticky  string   // the value of the request's sticky cookie
	gzip    bool     // the client accepts it

	lease  upstream.Lease
	leased bool
	up     message.Upstream
	upload *upload // nil unless the request body is streamed
	// halfClosed means that the client's end of input has been passed on.
	halfClosed bool

	own message.Response // one that the router makes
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
	x.Upstream.Queue, x.Upstream.Connect, x.Upstream.Response = record.NotReached, record.NotReached, record.NotReached
	if down != nil {
		x.Request = down.Request()
		x.Target, x.Host = x.Request.Target, x.Request.Host
	}
	return x
}

// Serve takes a request through its phases.
func (c *client) Serve(down message.Downstream) {
	x := c.newExchange(down)
	if !c.Secure && x.Target == healthPath {
		x.send(&healthyPage)
		x.release()
		return
	}
	defer x.end()
	x.server.config.Observer.Requested(&x.Record)
	cause := x.match()
	if cause == record.CauseNone {
		cause = x.admit()
	}
	if cause == record.CauseNone {
		cause = x.editRequest()
	}
	if cause != record.CauseNone {
		x.fail(cause, nil)
		return
	}
	x.forward()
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
	if x.leased {
		x.lease.Report(&x.Record)
		x.lease.End()
	}
	if x.visitor != nil {
		x.route.limiter.leave(x.visitor)
	}
	if x.RouteCounters != nil {
		x.RouteCounters.Leave()
	}

	c := x.client
	x.End = netio.Now()
	if x.down != nil {
		usage := x.down.Usage()
		x.In, x.Out, x.HeadTime = x.In+usage.In, x.Out+usage.Out, usage.HeadTime
		if x.Request.Version != message.HTTP2 {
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
	if cap(x.text) > maxKeptScratch {
		return
	}
	x.Record, x.text = record.Record{Notes: x.Notes[:0]}, x.text[:0]
	x.client, x.down, x.route, x.visitor, x.up, x.upload = nil, nil, nil, nil, nil, nil
	x.sticky, x.gzip, x.leased, x.halfClosed = "", false, false, false
	exchanges.Put(x)
}
