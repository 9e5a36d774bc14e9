package upstream

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/internal/wire/proxyproto"
)

// A dial is one TCP connect.
type dial struct {
	place
	registry        *Registry
	socket          *netio.Conn
	start, deadline netio.Instant
	// err is netio.ErrPending until there is an outcome.
	err error
	// silent is set once it has outlasted the endpoint's AckTimeout.
	silent bool
}

func (l *Lease) startDial(at place) dial {
	e := at.member.Endpoint
	d := dial{place: at, registry: l.backend.registry}
	if d.socket, d.err = d.registry.connect(e.Addr, l.want.Shard); d.err == nil && d.socket.Scarce() && l.backend.hasItsShare() {
		d.err = errShareTaken
	}
	// Read after the connect, so that a pause of the router is not counted as silence.
	d.start = netio.Now()
	d.deadline = d.start.Add(d.registry.config.ConnectTimeout)
	if d.err != nil {
		d.fail(d.err)
	} else if d.err = netio.ErrPending; e.State() == healthcheck.Unreachable {
		d.deadline = min(d.deadline, d.start.Add(e.AckTimeout()))
	}
	return d
}

// hasItsShare reports whether the route has so many exchanges in flight that it
// must leave the last descriptors to others. Its pods may all hang.
func (b *Backend) hasItsShare() bool {
	left := netio.DescriptorLimit() / 32
	for m := range b.Snapshot().Members {
		left -= b.Load(m)
	}
	return left < 0
}

func (d *dial) pending() bool { return d.err == netio.ErrPending }

// wait waits for an outcome for up to limit, or until the dial turns silent.
func (d *dial) wait(limit time.Duration) {
	if !d.pending() {
		return
	}
	e := d.member.Endpoint
	alarm := min(d.start.Add(e.AckTimeout()), d.deadline)
	due := min(netio.Now().Add(limit), d.deadline)
	if !d.silent {
		due = min(due, alarm)
	}
	switch err := d.socket.Connected(due); {
	case err == nil:
		d.err = nil
		e.Measure(d.socket, netio.Now().Sub(d.start))
	case err != netio.ErrPending:
		d.fail(err)
	default:
		if !d.silent && due >= alarm {
			d.silent = true
			d.registry.connectFailed(e.Addr)
			e.Suspect(health.ErrSilentDial)
		}
		if due >= d.deadline {
			d.fail(os.ErrDeadlineExceeded)
		}
	}
}

// fail ends the dial. A timeout is left to the probe that it has set off, since
// the endpoint may only be busy.
func (d *dial) fail(cause error) {
	e, kind := d.member.Endpoint, ErrConnect
	if e.State() == healthcheck.Unreachable {
		kind = ErrUnreachable
	}
	d.abandon(fmt.Errorf("%w: %s: %w", kind, e.Addr, cause))
	if health.NoRoute(cause) {
		e.Suspect(cause)
	}
	if !health.OwnFault(cause) {
		d.registry.connectFailed(e.Addr)
	}
	if cause != os.ErrDeadlineExceeded && !health.OwnFault(cause) {
		e.Learn(healthcheck.ConnectFailed, d.err)
	}
}

func (d *dial) abandon(err error) {
	if d.err = err; d.socket != nil {
		d.socket.Close()
	}
}

// connect makes a connection to l.member, or to another member that outruns it
// and then takes its place in the lease.
func (l *Lease) connect(isHTTP bool) error {
	if e := l.member.Endpoint; isHTTP && !l.want.HTTP1 && !l.apart && e.SendProxy == 0 && e.Pool.Protocol() == pool.HTTP2 {
		if l.conn, l.stream = e.Pool.Join(l.openedSince, netio.Now().Add(health.WatchInterval)); l.conn != nil {
			l.reused = true
			return nil
		}
		defer e.Pool.Dialled()
	}
	d, rivals := l.startDial(l.place), 0
	for d.wait(health.WatchInterval); d.pending(); d.wait(health.WatchInterval) {
		if err := l.oversee(&d); err != nil {
			d.abandon(err)
			return err
		}
		if !d.silent || l.choice.Bound || rivals == maxRetries {
			continue
		}
		if rival, ok := l.rival(); ok {
			rivals++
			l.backend.registry.secondDials.Add(1)
			if isHTTP && l.reuse(rival.member) {
				d.abandon(nil)
				l.switchTo(rival)
				return nil
			}
			d = l.race(d, l.startDial(rival))
		}
	}
	if d.err != nil {
		return d.err
	}
	return l.establish(d.socket, isHTTP)
}

// oversee returns a reason to abandon a pending dial: the client has gone, or the
// endpoint has and there is somewhere else to go.
func (l *Lease) oversee(d *dial) error {
	if e := d.member.Endpoint; e.State() == healthcheck.Unreachable && l.choice.Other(pick.Down) != nil {
		return fmt.Errorf("%w: %s", ErrUnreachable, e.Addr)
	}
	return l.consult()
}

// rival takes a place on a member for the second dial, if there is one.
func (l *Lease) rival() (place, bool) {
	c := &l.choice
	c.Tried = append(c.Tried, l.member)
	m := c.Other(pick.Terminating)
	if c.Tried = c.Tried[:len(c.Tried)-1]; m == nil {
		return place{}, false
	}
	return l.enter(m)
}

// switchTo gives up the lease's place for another, which it has taken already.
func (l *Lease) switchTo(at place) {
	l.giveUpMember()
	l.take(at)
}

// race returns the dial that connects first. If the second fails, it returns
// the first as it then stands.
func (l *Lease) race(first, second dial) dial {
	const minPoll = 10 * time.Millisecond
	for first.err != nil && second.pending() {
		// A goroutine can sleep on one socket only. The second is the likely winner.
		second.wait(min(max(netio.Now().Sub(second.start)/4, minPoll), health.WatchInterval))
		first.wait(0)
		for _, d := range [...]*dial{&first, &second} {
			if d.pending() {
				if err := l.oversee(d); err != nil {
					d.abandon(err)
				}
			}
		}
	}
	if second.err == nil {
		first.abandon(nil)
		l.switchTo(second.place)
		return second
	}
	if first.err != nil {
		l.choice.Tried = append(l.choice.Tried, second.member)
	}
	second.abandon(nil)
	l.leave(second.place)
	return first
}

// establish prepares a new connection for its first exchange, and gives it to the lease.
func (l *Lease) establish(socket *netio.Conn, isHTTP bool) error {
	e := l.member.Endpoint
	// Where connections must announce their client, none can be shared.
	c := e.Pool.Adopt(socket, e.SendProxy == 0)
	if e.Heard(c.OpenedAt); l.config.ReportLocal {
		c.Local = socket.LocalAddr()
	}
	l.conn = c
	err := l.greet(c, isHTTP)
	switch {
	case err != nil || !isHTTP:
	case !l.want.HTTP1 && negotiated(e, socket) == pool.HTTP2:
		if l.stream, err = c.StartHTTP2(); err != nil {
			err = fmt.Errorf("%w: %s: %w", ErrConnect, e.Addr, err)
		}
	default:
		l.speakHTTP1(c.Socket)
	}
	if err != nil {
		l.conn = nil
		c.Close()
		return err
	}
	e.Learn(healthcheck.Connected, nil)
	return nil
}

// negotiated returns the protocol of a connection on which the endpoint had the
// choice, and remembers it.
func negotiated(e *health.Endpoint, socket *netio.Conn) pool.Protocol {
	chosen := e.AssumedProtocol()
	if chosen == pool.Negotiated {
		chosen = pool.HTTP1
		if state, _ := socket.TLS(); state.NegotiatedProtocol == "h2" {
			chosen = pool.HTTP2
		}
		e.Pool.SetProtocol(chosen)
	}
	return chosen
}

// greet sends the PROXY header and makes the TLS handshake, where they are due.
func (l *Lease) greet(c *pool.Conn, isHTTP bool) error {
	e, r := l.member.Endpoint, l.backend.registry
	if e.SendProxy != 0 {
		header := proxyproto.Append(nil, e.SendProxy, proxyproto.Header{Source: l.want.Client, Destination: l.want.Dialled})
		if _, err := c.Socket.Write(header); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrConnect, e.Addr, err)
		}
	}
	if e.Trust == nil {
		return nil
	}
	config := r.tracker.Trust.Config(e.Trust)
	config.ClientSessionCache = &e.Session
	// A pod that speaks only HTTP/2 refuses an offer that the client has narrowed.
	// No client may eject it that way.
	narrowed := l.want.HTTP1 && e.AssumedProtocol() == pool.Negotiated
	if isHTTP {
		config.NextProtos = []string{"h2", "http/1.1"}
		if l.want.HTTP1 || r.config.DisableHTTP2 {
			config.NextProtos = config.NextProtos[1:]
		}
	}
	watch := &handshakeWatch{lease: l}
	c.Socket.SetWatcher(watch)
	c.Socket.SetDeadline(netio.Now().Add(r.config.ConnectTimeout))
	err := c.Socket.ClientTLS(config)
	c.Socket.SetWatcher(nil)
	c.Socket.SetDeadline(0)
	switch {
	case err == nil:
		c.MarkServed()
		return nil
	case watch.err != nil:
		return watch.err
	}
	slow := errors.Is(err, os.ErrDeadlineExceeded)
	if err = fmt.Errorf("%w: %s: %w", ErrHandshake, e.Addr, err); !slow && !narrowed {
		e.Learn(healthcheck.ConnectFailed, err)
	}
	return err
}

// handshakeWatch remembers why it ended a handshake, which is then not the
// endpoint's failure.
type handshakeWatch struct {
	lease *Lease
	err   error
}

func (w *handshakeWatch) Waiting() error {
	if e := w.lease.member.Endpoint; w.lease.lost() {
		w.err = fmt.Errorf("%w: %s", ErrUnreachable, e.Addr)
	} else {
		w.err = w.lease.consult()
	}
	return w.err
}
