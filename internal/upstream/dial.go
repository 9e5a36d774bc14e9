package upstream

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/internal/wire/proxyproto"
)

// A dial is one TCP connect.
type dial struct {
	member          *member
	socket          *netio.Conn
	start, deadline netio.Instant
	// err is netio.ErrPending until there is an outcome.
	err error
	// silent is set once it has outlasted the endpoint's patience.
	silent bool
}

func startDial(m *member) dial {
	e := m.endpoint
	d := dial{member: m}
	if d.socket, d.err = e.registry.connect(e.addr); d.err == nil && d.socket.Scarce() && m.seat.backend.hasItsShare() {
		d.err = errShareTaken
	}
	// Read after the connect, so that a pause of the router is not counted as silence.
	d.start = netio.Now()
	d.deadline = d.start.Add(e.registry.config.ConnectTimeout)
	if d.err != nil {
		d.fail(d.err)
	} else if d.err = netio.ErrPending; e.health.load() == healthcheck.Unreachable {
		d.deadline = min(d.deadline, d.start.Add(e.patience()))
	}
	return d
}

// hasItsShare reports whether the route has so many exchanges in flight that it
// must leave the last descriptors to others. Its pods may all hang.
func (b *Backend) hasItsShare() bool {
	members, left := b.view.Load().members, netio.DescriptorLimit()/32
	for i := 0; i < len(members) && left >= 0; i++ {
		left -= members[i].Load()
	}
	return left < 0
}

func (d *dial) pending() bool { return d.err == netio.ErrPending }

// wait waits for an outcome for up to limit, or until the dial turns silent.
func (d *dial) wait(limit time.Duration) {
	if !d.pending() {
		return
	}
	e := d.member.endpoint
	alarm := min(d.start.Add(e.patience()), d.deadline)
	due := min(netio.Now().Add(limit), d.deadline)
	if !d.silent {
		due = min(due, alarm)
	}
	switch err := d.socket.Connected(due); {
	case err == nil:
		d.err = nil
		e.measure(d.socket, netio.Now().Sub(d.start))
	case err != netio.ErrPending:
		d.fail(err)
	default:
		if !d.silent && due >= alarm {
			d.silent = true
			e.suspect(errSilentDial)
		}
		if due >= d.deadline {
			d.fail(os.ErrDeadlineExceeded)
		}
	}
}

// fail ends the dial. A timeout is left to the probe that it has set off, since
// the endpoint may only be busy.
func (d *dial) fail(cause error) {
	e, kind := d.member.endpoint, ErrConnect
	if e.health.load() == healthcheck.Unreachable {
		kind = ErrUnreachable
	}
	d.abandon(fmt.Errorf("%w: %s: %w", kind, e.addr, cause))
	if noRoute(cause) {
		e.suspect(cause)
	}
	if notify := e.registry.config.OnConnectFailed; notify != nil && !ownFault(cause) {
		notify(e.addr)
	}
	if cause != os.ErrDeadlineExceeded && !ownFault(cause) {
		e.learn(healthcheck.ConnectFailed, d.err)
	}
}

func (d *dial) abandon(err error) {
	if d.err = err; d.socket != nil {
		d.socket.Close()
	}
}

func (e *endpoint) learn(event healthcheck.Event, cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.triedAt = netio.Now()
	e.health.apply(event, cause)
}

// connect makes a connection to l.member, or to another member that outruns it
// and then takes its place in the lease.
func (l *Lease) connect(isHTTP bool) error {
	if e := l.member.endpoint; isHTTP && !l.want.HTTP1 && e.sendProxy == 0 && e.prefersHTTP2() {
		done := l.joinOrDial()
		if done == nil {
			return nil
		}
		defer done()
	}
	d, rivals := startDial(l.member), 0
	for d.wait(watchInterval); d.pending(); d.wait(watchInterval) {
		if err := l.oversee(&d); err != nil {
			d.abandon(err)
			return err
		}
		if !d.silent || l.bound || rivals == maxRetries {
			continue
		}
		if rival := l.rival(); rival != nil {
			rivals++
			l.backend.registry.counts.secondDials.Add(1)
			if isHTTP && l.reuse(rival) {
				d.abandon(nil)
				l.switchTo(rival)
				return nil
			}
			d = l.race(d, startDial(rival))
		}
	}
	if d.err != nil {
		return d.err
	}
	return l.establish(d.member.endpoint.adopt(d.socket), isHTTP)
}

// oversee returns a reason to abandon a pending dial: the client has gone, or the
// endpoint has and there is somewhere else to go.
func (l *Lease) oversee(d *dial) error {
	if e := d.member.endpoint; e.health.load() == healthcheck.Unreachable && l.other(rankDown) != nil {
		return fmt.Errorf("%w: %s", ErrUnreachable, e.addr)
	}
	return l.consult()
}

// rival takes a place on a member for the second dial, or returns nil.
func (l *Lease) rival() *member {
	t := l.troubled()
	t.tried = append(t.tried, l.member)
	m := l.other(rankTerminating)
	t.tried = t.tried[:len(t.tried)-1]
	if m == nil || !l.enter(m) {
		return nil
	}
	return m
}

// switchTo gives up l.member for m, on which the lease has a place already.
func (l *Lease) switchTo(m *member) {
	l.giveUpMember()
	l.member, l.held = m, true
}

// race returns the dial that connects first. If the second fails, it returns
// the first as it then stands.
func (l *Lease) race(first, second dial) dial {
	const minPoll = 10 * time.Millisecond
	for first.err != nil && second.pending() {
		// A goroutine can sleep on one socket only. The second is the likely winner.
		second.wait(min(max(netio.Now().Sub(second.start)/4, minPoll), watchInterval))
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
		l.switchTo(second.member)
		return second
	}
	if first.err != nil {
		l.trouble.tried = append(l.trouble.tried, second.member)
	}
	second.abandon(nil)
	l.leave(second.member)
	return first
}

// establish prepares a new connection for its first exchange, and gives it to the lease.
func (l *Lease) establish(c *conn, isHTTP bool) error {
	e := c.endpoint
	l.conn = c
	err := l.greet(c, isHTTP)
	switch {
	case err != nil || !isHTTP:
	case !l.want.HTTP1 && c.negotiate() == protocolHTTP2:
		l.stream, err = c.share()
	default:
		l.speakHTTP1(c.socket)
	}
	if err != nil {
		l.conn = nil
		c.close()
		return err
	}
	e.learn(healthcheck.Connected, nil)
	return nil
}

// negotiate returns the protocol of a connection on which the endpoint had the
// choice, and remembers it.
func (c *conn) negotiate() protocol {
	e := c.endpoint
	chosen := e.assumedProtocol()
	if chosen != protocolUnknown {
		return chosen
	}
	if state, _ := c.socket.TLS(); state.NegotiatedProtocol == "h2" {
		chosen = protocolHTTP2
	} else {
		chosen = protocolHTTP1
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.protocol = chosen
	return chosen
}

// greet sends the PROXY header and makes the TLS handshake, where they are due.
func (l *Lease) greet(c *conn, isHTTP bool) error {
	e := c.endpoint
	if e.sendProxy != 0 {
		header := proxyproto.Append(nil, e.sendProxy, proxyproto.Header{Source: l.want.Client, Destination: l.want.Dialled})
		if _, err := c.socket.Write(header); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrConnect, e.addr, err)
		}
	}
	if e.trust == nil {
		return nil
	}
	config := e.registry.tlsConfig(e.trust)
	config.ClientSessionCache = &e.session
	// A pod that speaks only HTTP/2 refuses an offer that the client has narrowed.
	// No client may eject it that way.
	narrowed := l.want.HTTP1 && e.assumedProtocol() == protocolUnknown
	if isHTTP {
		config.NextProtos = []string{"h2", "http/1.1"}
		if l.want.HTTP1 || e.registry.config.DisableHTTP2 {
			config.NextProtos = config.NextProtos[1:]
		}
	}
	watch := &handshakeWatch{lease: l}
	c.socket.SetWatcher(watch)
	c.socket.SetDeadline(netio.Now().Add(e.registry.config.ConnectTimeout))
	err := c.socket.ClientTLS(config)
	c.socket.SetWatcher(nil)
	c.socket.SetDeadline(0)
	switch {
	case err == nil:
		c.served.Store(true)
		return nil
	case watch.err != nil:
		return watch.err
	}
	slow := errors.Is(err, os.ErrDeadlineExceeded)
	if err = fmt.Errorf("%w: %s: %w", ErrHandshake, e.addr, err); !slow && !narrowed {
		e.learn(healthcheck.ConnectFailed, err)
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
	if w.lease.conn.lost() {
		w.err = fmt.Errorf("%w: %s", ErrUnreachable, w.lease.conn.endpoint.addr)
	} else {
		w.err = w.lease.consult()
	}
	return w.err
}
