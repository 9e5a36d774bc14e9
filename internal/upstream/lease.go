package upstream

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// The errors of [Lease.Open] and [Lease.Dial] wrap one of these, unless they
// come from the caller's own watcher.
var (
	ErrNoEndpoint = errors.New("the route has no endpoint")
	// ErrQueueTimeout is also wrapped when the queue is full.
	ErrQueueTimeout = errors.New("every endpoint stayed at its connection limit")
	ErrConnect      = errors.New("cannot connect")
	ErrHandshake    = errors.New("TLS handshake with the endpoint failed")
	ErrUnreachable  = errors.New("the endpoint is unreachable")
)

var errShareTaken = fmt.Errorf("%w, and this route has its share of them", syscall.EMFILE)

// Want describes an exchange.
type Want struct {
	// Cookie is the value of the sticky cookie, in either form. It is borrowed until End.
	Cookie string
	// Client and Dialled are for source hashing and the PROXY header.
	Client, Dialled netip.AddrPort
	// Request is nil for a relayed connection. Body is its whole content, or nil
	// if that is streamed. Only Begin reads them.
	Request *message.Request
	Body    []byte
	// First marks the first request of the client's connection.
	First bool
	// Replayable marks a GET, HEAD or OPTIONS without a body.
	Replayable bool
	// Fresh asks for an unused connection, where that would be HTTP/1.1.
	Fresh bool
	// HTTP1 rules out HTTP/2, as an upgrade or NTLM does.
	HTTP1 bool
	// Private may be nil.
	Private *Private
	// Timeout is how long the endpoint may be silent.
	Timeout time.Duration
	// Watcher, if not nil, is consulted during every wait.
	Watcher netio.Watcher
	// Start is the time now, if the caller has just read the clock.
	Start netio.Instant
	// Trace may be nil. If it is sampled, it is told of each attempt.
	Trace *record.Trace
	Traffic
}

// Lease is one exchange's use of an endpoint. It can be used again after End.
// Only Waiting may be called from several goroutines.
type Lease struct {
	exchange
	// http1 is the stream, if that is HTTP/1.1. Here it is in the processor's
	// cache, as one of a thousand connections' would not be.
	http1 http1.Client
}

// A place is a member, with the stats that count a lease as its load.
type place struct {
	member *pick.Member
	stats  *pick.Stats
}

// facts are what the end of an exchange needs of its member. By then that has left the
// processor's cache, so they are noted as it is chosen.
type facts struct {
	endpoint      *health.Endpoint
	spec          *table.Endpoint
	sharing       *pool.Sharing
	service, zone string
	cookie        string
	crossed       record.Crossing
}

func (l *Lease) take(at place) {
	m := at.member
	l.place, l.held = at, true
	l.facts = facts{m.Endpoint, m.Spec, m.Sharing(), m.Service(), m.Zone(), at.stats.Cookie(l.config.HashedCookies), l.crossing()}
}

// exchange is the part of a lease that End clears.
type exchange struct {
	backend *Backend
	config  *Config
	choice  pick.Choice
	// place is the latest chosen. It counts the lease while held is set.
	place
	facts
	conn   *pool.Conn
	stream message.Upstream
	want   Want
	phase  record.Phase

	held, limited              bool
	reused, private, givenAway bool
	answered, vanished         bool
	// apart says that the pool wants a further HTTP/2 connection.
	apart bool
	// exclusive says that no other client may use the connection afterwards.
	exclusive, hasBody, multiplexed bool
	// settled says that the kernel last had nothing outstanding on the connection.
	settled atomic.Bool
	sample  pick.Sample

	// sent is when the request could first be written, and responded when its
	// final head came. Ended is known from Report or End.
	began, sent, responded, ended netio.Instant
	// openedSince rules out the HTTP/2 connections that are older.
	openedSince netio.Instant
	// trouble is nil for an exchange that has neither queued nor failed.
	trouble *trouble
}

// Begin starts an exchange on b. End must follow.
func (l *Lease) Begin(b *Backend, want *Want) {
	l.backend, l.config, l.want, l.began = b, &b.registry.config, *want, want.Start
	l.choice.Route, l.choice.Client, l.choice.Traffic = &b.Route, want.Client.Addr(), want.Traffic
	if l.began == 0 {
		l.began = netio.Now()
	}
	l.choice.Now, l.exclusive = l.began, want.mayCauseSurplus()
	if r := want.Request; r != nil {
		l.hasBody, l.multiplexed = r.HasBody, r.Version.Multiplexed()
	}
}

// Open returns a stream to an endpoint, on which Watch has been called.
func (l *Lease) Open() (message.Upstream, error) {
	if err := l.acquire(true); err != nil {
		if l.trouble != nil && l.trouble.replayed && l.trouble.failure == err {
			err = fmt.Errorf("%w, and then: %w", message.ErrNoResponse, err)
		}
		return nil, err
	}
	l.stream.Watch(l.want.Timeout, l)
	return l.stream, nil
}

// Dial returns a new connection to an endpoint. The caller closes it.
func (l *Lease) Dial() (*netio.Conn, error) {
	if err := l.acquire(false); err != nil {
		return nil, err
	}
	l.givenAway, l.answered = true, true
	l.timed(l.sent, l.sent.Sub(l.began))
	return l.conn.Socket, nil
}

// reuse takes an open connection to m, if there is one that will do.
func (l *Lease) reuse(m *pick.Member) bool {
	if p := l.want.Private; p != nil && p.inUse.Load() {
		if c := p.take(l.backend, m); c != nil {
			l.conn, l.reused, l.private = c, true, true
			l.speakHTTP1(c.Socket)
			return true
		}
	}
	need := pool.Need{
		HTTP1: l.want.HTTP1, Fresh: l.want.Fresh, Replayable: l.want.Replayable, First: l.want.First, Now: l.began, OpenedSince: l.openedSince,
		Owner: l.want.Private.owner(), OwnOnly: m.Sharing().Ended(), Shard: l.want.Shard,
	}
	if l.conn, l.stream = m.Endpoint.Pool.Take(&need); l.conn != nil && l.stream == nil {
		l.speakHTTP1(l.conn.Socket)
	}
	l.reused, l.private, l.apart = l.conn != nil, false, need.Apart
	return l.reused
}

func (l *Lease) speakHTTP1(socket *netio.Conn) {
	l.http1.Init(socket, l.config.MaxHead)
	l.stream = &l.http1
}

// Waiting implements [netio.Watcher] for the lease's own connection.
func (l *Lease) Waiting() error {
	// A replayable request has no body, so no second goroutine gets to these fields.
	if c := l.conn; l.lost() && l.want.Replayable && !l.answered {
		if l.vanished = true; c.HTTP2 != nil {
			l.stream.Abort()
		} else {
			c.Socket.Reset()
		}
	}
	return l.consult()
}

// lost looks at a connection that keeps the exchange waiting, and reports whether it is beyond hope.
func (l *Lease) lost() bool {
	now := netio.Now()
	l.sample.Waiting(now)
	return l.member.Endpoint.Lost(l.conn, now, &l.settled)
}

func (l *Lease) consult() error {
	if l.want.Watcher == nil {
		return nil
	}
	return l.want.Watcher.Waiting()
}

// Responded notes the arrival of the final head.
func (l *Lease) Responded(status int) {
	l.answered, l.responded = true, netio.Now()
	if status >= 500 {
		l.sample.Fail(l.responded)
	} else {
		l.sample.Answered(l.responded)
		l.timed(l.responded, l.responded.Sub(l.sent))
	}
	// A pod that turns a request down has often not read its body.
	l.exclusive = l.exclusive || l.hasBody && status >= 300
	if e := l.endpoint; e.State() != healthcheck.Up {
		e.Heard(l.responded)
	}
}

// timed tells the comparison of zones, which all cores write. Of a hot endpoint's
// responses a few tell as much.
func (l *Lease) timed(now netio.Instant, latency time.Duration) {
	const hotSampling = 16
	if !l.stats.Counters.Hot() {
		l.sample.Timed(l.member, now, latency, 1)
	} else if rand.N(hotSampling) == 0 {
		l.sample.Timed(l.member, now, latency, hotSampling)
	}
}

// NoteGRPC takes the head's fields, and then the trailers, of the response to a gRPC call.
func (l *Lease) NoteGRPC(fields message.Fields) {
	switch status, _ := fields.Last("grpc-status"); status {
	// UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, INTERNAL, UNAVAILABLE and DATA_LOSS.
	case "2", "4", "8", "13", "14", "15":
		l.sample.Fail(netio.Now())
	}
}

// KeepPrivate reserves the connection for this client, because it has carried
// NTLM or Negotiate authentication.
func (l *Lease) KeepPrivate() { l.private = true }

// Hijack takes over the connection after a 101, with the bytes that followed
// the head. The caller closes it. The exchange counts as in flight until End.
func (l *Lease) Hijack() (*netio.Conn, []byte) {
	l.givenAway = true
	l.sample.End(l.responded)
	l.conn.MarkServed()
	return l.http1.Hijack()
}

// Cookie returns the endpoint's cookie value, and whether the request's own
// cookie chose that endpoint.
func (l *Lease) Cookie() (value string, pinned bool) {
	if l.member == nil {
		return "", false
	}
	if named := l.choice.Named; named != nil && l.choice.Steered { // it was only borrowed for a comparison
		return l.backend.Stats(named).Cookie(l.config.HashedCookies), true
	}
	return l.cookie, l.pinned()
}

func (l *Lease) pinned() bool { return l.choice.Named != nil && l.member.Is(l.choice.Named) }

// Unreachable reports whether the latest endpoint has been found unreachable,
// which is then the cause of a failed stream.
func (l *Lease) Unreachable() bool {
	return l.vanished || l.member != nil && l.member.State() == healthcheck.Unreachable
}

// SentOnceOnReused reports whether the request went out on a connection that
// was already open, and has not been replayed.
func (l *Lease) SentOnceOnReused() bool { return l.reused && (l.trouble == nil || !l.trouble.replayed) }

// End closes the stream, pools its connection if that can be used again, and
// gives back the lease's place on the endpoint.
func (l *Lease) End() {
	if l.ended == 0 {
		l.ended = netio.Now()
	}
	l.sample.End(l.ended)
	l.closeStream()
	l.release()
	l.exchange = exchange{}
}

func (l *Lease) closeStream() {
	c := l.conn
	switch {
	case c == nil:
		return
	case l.givenAway:
		c.Forget()
	case l.stream == nil: // a panic has cut a handshake short
		c.Close()
	case c.HTTP2 != nil:
		l.stream.Close()
	default:
		l.closeHTTP1()
	}
	l.conn, l.stream = nil, nil
}

// Report fills in r.Upstream and, if no connection was made, r.Phase. It learns
// from r.Cause whether the pod failed the exchange.
func (l *Lease) Report(r *record.Record) {
	l.ended = r.End
	switch r.Cause {
	case record.CausePodClosed, record.CausePodTimeout, record.CauseBadResponse:
		l.sample.Fail(netio.Now())
	}
	u := &r.Upstream
	*u = record.Upstream{Reused: l.reused, Connect: record.NotReached, Response: record.NotReached}
	if t := l.trouble; t != nil {
		u.Retries, u.Replayed, u.QueuedBehind, u.Queue = t.retries, t.replayed, t.queuedBehind, t.queued
		u.Moved = len(l.choice.Tried) > 0 && l.member != nil && !l.member.Is(l.choice.Tried[0])
	}
	if l.sent != 0 {
		u.Connect = l.sent.Sub(l.began) - u.Queue
	} else if l.phase != record.PhaseRequest {
		r.Phase = l.phase
	}
	if l.config.ReportLocal && l.conn != nil {
		u.Local = l.conn.Local
	}
	if l.responded != 0 {
		u.Response = l.responded.Sub(l.sent)
	}
	if l.member != nil {
		u.Endpoint, u.Service, u.Zone, u.Counters, u.Crossing = l.spec, l.service, l.zone, &l.stats.Counters, l.crossed
	} else {
		u.Queue = record.NotReached
	}
}

var crossings = [...]record.Crossing{
	// A local pick ends elsewhere only when its endpoint is at its limit.
	lb.ReasonLocal:     record.CrossingCapacity,
	lb.ReasonUnzoned:   record.CrossingOff,
	lb.ReasonSource:    record.CrossingSource,
	lb.ReasonNoLocal:   record.CrossingNoLocal,
	lb.ReasonCapacity:  record.CrossingCapacity,
	lb.ReasonSlow:      record.CrossingSlow,
	lb.ReasonYardstick: record.CrossingYardstick,
}

func (l *Lease) crossing() record.Crossing {
	switch home, _ := l.backend.registry.Locality(); {
	case home == "" || l.member.Zone() == "":
		return record.CrossingUnknown
	case l.member.Zone() == home:
		return record.CrossingNone
	case l.pinned():
		return record.CrossingCookie
	case len(l.choice.Tried) > 0 || l.choice.Steered:
		return record.CrossingFailover
	}
	return crossings[l.choice.Reason]
}
