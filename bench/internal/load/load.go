// Package load sends requests, checks the responses and times them.
//
// Workers take turns over a list of targets, each with one request in flight.
// Without a rate they go as fast as responses come. With one, every request has
// a time at which it is due, and its latency runs from then: a stall is charged
// to all the requests that it held up, not only to those already sent.
//
//	tally, err := load.Run(ctx, load.Plan{Addr: addr, Targets: targets, Connections: 64, Duration: d})
//
// [Wrk] and [H2load] carry out a plan with those programs instead.
package load

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/pause"
)

// Protocol is what the generator speaks.
type Protocol int

// The protocols. Without TLS, HTTP/2 and gRPC use prior knowledge.
const (
	HTTP1 Protocol = iota
	HTTP2
	GRPC
	HTTP3
)

func (p Protocol) String() string { return [...]string{"HTTP/1.1", "HTTP/2", "gRPC", "HTTP/3"}[p] }

// ALPN returns the protocol's name in a TLS handshake.
func (p Protocol) ALPN() string { return [...]string{"http/1.1", "h2", "h2", "h3"}[p] }

// Target is one request: a GET, or in gRPC a unary call.
type Target struct{ Host, Path string }

// Header is one field of a request.
type Header struct{ Name, Value string }

// Plan says what to send.
type Plan struct {
	// Addr is dialled whatever the host.
	Addr     string
	TLS      *tls.Config
	Protocol Protocol
	Targets  []Target
	Headers  []Header

	Connections int
	// Threads is how many an outside generator runs. Zero means one for each core.
	Threads int
	// Streams is how many requests share an HTTP/2 or HTTP/3 connection.
	Streams int
	// Close makes an HTTP/1.1 connection for each request.
	Close bool
	// Visit, if not zero, has the client close an HTTP/1.1 connection after so many requests.
	Visit int
	// OneHost keeps a connection to the target that its handshake named, as
	// passthrough demands.
	OneHost bool

	// Resumed fails a handshake that resumes no session.
	Resumed bool

	// Rate is in requests a second. Zero means as fast as possible.
	Rate float64
	// Warmup comes before Duration. Only its failures count.
	Warmup, Duration time.Duration
	// Once ends the run when each target has had one request.
	Once bool
	// Timeout limits each request.
	Timeout time.Duration

	// Status and Body are what responses must be. Zero accepts any status below
	// 400, and nil any body.
	Status int
	Body   []byte

	// Progress, if set, is told the totals every second.
	Progress func(succeeded, failed int64)
}

// An exchanger is one worker's way of sending a request and checking its response.
type exchanger interface {
	exchange(Target) error
	close()
}

// Run carries out a plan, and ends early with ctx. It lets requests in flight
// finish, so that stopping is never counted as a failure.
func Run(ctx context.Context, plan Plan) (*Tally, error) {
	clients := NewClients(plan)
	defer clients.Close()
	return clients.Run(ctx)
}

// Clients are a plan's workers. They keep their connections from one run to the next.
type Clients struct {
	plan Plan
	all  []exchanger
}

// NewClients returns clients that have not connected yet.
func NewClients(plan Plan) *Clients {
	c := &Clients{plan: plan}
	c.all = c.plan.clients()
	return c
}

// Close closes their connections.
func (c *Clients) Close() {
	for _, client := range c.all {
		client.close()
	}
}

// Run is as the function [Run].
func (c *Clients) Run(ctx context.Context) (*Tally, error) {
	plan := c.plan
	r := &run{Plan: plan, tally: NewTally()}
	if !plan.Once { // Short runs would otherwise never reach the end of a long list.
		r.next.Store(int64(rand.N(len(plan.Targets))))
	}
	began := time.Now()
	r.from = began.Add(plan.Warmup)
	ctx, cancel := context.WithDeadline(ctx, r.from.Add(plan.Duration))
	defer cancel()
	defer context.AfterFunc(ctx, func() { r.stopped.Store(true) })()

	var workers sync.WaitGroup
	if plan.Rate > 0 {
		r.due = make(chan time.Time)
	}
	for _, client := range c.all {
		workers.Go(func() { r.work(client) })
	}
	var reporter sync.WaitGroup
	if plan.Progress != nil {
		reporter.Go(func() { r.report(ctx) })
	}
	var err error
	if plan.Rate > 0 {
		err = r.pace(ctx, began)
	}
	workers.Wait()
	cancel()
	reporter.Wait()
	r.tally.Elapsed = max(0, min(time.Since(r.from), plan.Duration))
	return r.tally, err
}

type run struct {
	Plan
	from    time.Time // the end of the warm-up
	due     chan time.Time
	next    atomic.Int64
	stopped atomic.Bool
	tally   *Tally
}

func (p *Plan) clients() []exchanger {
	var clients []exchanger
	for range p.Connections {
		if p.Protocol == HTTP1 {
			clients = append(clients, &http1Client{plan: p})
			continue
		}
		overTCP, overQUIC := &http2Dialer{plan: p}, &http3Dialer{plan: p}
		for range p.Streams {
			if p.Protocol == HTTP3 {
				clients = append(clients, &http3Client{dialer: overQUIC})
			} else {
				clients = append(clients, newHTTP2Client(overTCP))
			}
		}
	}
	return clients
}

func (r *run) report(ctx context.Context) {
	for pause.For(ctx, time.Second) {
		r.tally.mu.Lock()
		succeeded, failed := r.tally.Succeeded, r.tally.Failed()
		r.tally.mu.Unlock()
		r.Progress(succeeded, failed)
	}
}

func (r *run) work(client exchanger) {
	for {
		var due time.Time
		if r.due != nil {
			var more bool
			if due, more = <-r.due; !more {
				return
			}
		} else if due = time.Now(); r.stopped.Load() {
			return
		}
		n := int(r.next.Add(1) - 1)
		if r.Once && n >= len(r.Targets) {
			return
		}
		if err := client.exchange(r.Targets[n%len(r.Targets)]); err != nil {
			r.tally.fail(reason(err), 1)
		} else if !due.Before(r.from) {
			r.tally.succeed(time.Since(due))
		}
	}
}

// pace hands out the times at which requests are due. When all workers are busy
// it falls behind, and the times that it then hands out lie in the past.
func (r *run) pace(ctx context.Context, began time.Time) error {
	defer close(r.due)
	alarm, err := newAlarm()
	if err != nil {
		return err
	}
	defer alarm.close()
	end := r.from.Add(r.Duration)
	for n := 0.0; ; n++ {
		due := began.Add(time.Duration(n / r.Rate * float64(time.Second)))
		for wait := time.Until(due); wait > 0 && ctx.Err() == nil; wait = time.Until(due) {
			if err := alarm.sleep(min(wait, 50*time.Millisecond)); err != nil {
				return err
			}
		}
		if ctx.Err() == nil && due.Before(end) {
			select {
			case r.due <- due:
				continue
			case <-ctx.Done():
			}
		}
		r.tally.Unsent = int64(max(0, min(time.Since(due), end.Sub(due)).Seconds()*r.Rate))
		return nil
	}
}

// Dial opens a connection for host, with its TLS handshake done.
func (p *Plan) Dial(host string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: p.Timeout, KeepAlive: -1}
	if p.TLS == nil {
		return dialer.Dial("tcp", p.Addr)
	}
	conn, err := tls.DialWithDialer(dialer, "tcp", p.Addr, p.tlsFor(host))
	if err != nil {
		return nil, err
	}
	if p.Protocol != HTTP1 && conn.ConnectionState().NegotiatedProtocol != "h2" {
		conn.Close()
		return nil, errors.New("the server does not offer HTTP/2")
	}
	if p.Resumed && !conn.ConnectionState().DidResume {
		conn.Close()
		return nil, errors.New("the session was not resumed")
	}
	return conn, nil
}

func (p *Plan) tlsFor(host string) *tls.Config {
	config := p.TLS.Clone()
	config.ServerName = host
	if name, _, err := net.SplitHostPort(host); err == nil {
		config.ServerName = name
	}
	config.NextProtos = []string{p.Protocol.ALPN()}
	return config
}
