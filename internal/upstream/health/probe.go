package health

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/internal/wire/proxyproto"
)

// errInconclusive ends a probe that neither passes nor fails.
var errInconclusive = errors.New("inconclusive")

// probeWithin asks for one probe out of turn.
func (e *Endpoint) probeWithin(delay time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.Idled && !e.own.stopped {
		e.own.asked = true
		e.own.planned().Within(delay)
	}
}

// probe is the monitor's task.
func (m *monitor) probe(ctx context.Context) (pause time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e := m.endpoint
	e.mu.Lock()
	m.apply(healthcheck.TimePassed, nil)
	wanted := !m.stopped && (m.asked || m.pause() > 0)
	m.asked, m.cancel = false, cancel
	e.mu.Unlock()

	start, err := netio.Now(), errInconclusive
	if wanted {
		err = m.run(ctx)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	m.cancel = nil
	if wanted {
		e.triedAt = start
	}
	switch {
	case ctx.Err() != nil || errors.Is(err, errInconclusive) || OwnFault(err):
	case err == nil:
		e.tracker.ProbesPassed.Add(1)
		m.lastProbe = netio.Now().Sub(start)
		m.apply(healthcheck.ProbePassed, nil)
	default:
		e.tracker.ProbesFailed.Add(1)
		if m.lastProbe = netio.Now().Sub(start); m.load() < healthcheck.Down {
			m.failures++
		}
		m.apply(healthcheck.ProbeFailed, err)
	}
	return m.pause()
}

// run spares a bare connect, which is most probes, the timer of a [healthcheck.Probe].
// The dial has a shorter limit of its own.
func (m *monitor) run(ctx context.Context) error {
	e := m.endpoint
	if m.custom != nil || e.Trust != nil {
		return m.describeProbe().Run(ctx)
	}
	conn, err := e.dialOwnProbe(ctx, e.Addr)
	if err == nil {
		conn.Close()
	}
	return err
}

func (m *monitor) describeProbe() healthcheck.Probe {
	e := m.endpoint
	p, verify := healthcheck.Probe{Addr: e.Addr, Dial: e.dialOwnProbe}, e.Trust
	if c := m.custom; c != nil {
		p.Addr, p.Dial = netip.AddrPortFrom(e.Addr.Addr(), cmp.Or(c.port, e.Addr.Port())), e.dialCustomProbe
		p.Path, p.Host, verify = c.path, c.host, cmp.Or(c.trust, verify)
	}
	if verify != nil {
		p.TLS = e.tracker.Trust.Config(verify)
		if verify == e.Trust && p.Addr == e.Addr {
			p.TLS.ClientSessionCache = &e.Session
		}
		if verify.SendSNI && p.Host == "" {
			p.Host = verify.Name
		}
	}
	return p
}

// dialOwnProbe treats silence as a matter for judge, and not as a failure.
func (e *Endpoint) dialOwnProbe(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	e.mu.Lock()
	confirming := e.suspectedAt != 0
	e.mu.Unlock()
	limit := time.Second
	// Thousands of lost endpoints must not each hold a socket all the time. The
	// occasional full wait finds one whose round trip has become long.
	if e.own.load() == healthcheck.Unreachable && rand.N(8) != 0 {
		limit = 0
	}
	socket, err := e.dialProbe(ctx, addr, func(start netio.Instant) error {
		if !confirming {
			e.Suspect(ErrSilentDial)
			return errInconclusive
		}
		if e.judge(start); netio.Now().Sub(start) < limit {
			return nil
		}
		return errInconclusive
	})
	switch {
	case NoRoute(err) && confirming:
		e.judge(netio.Now())
		return nil, errInconclusive
	case NoRoute(err):
		e.Suspect(err)
		return nil, errInconclusive
	case !errors.Is(err, errInconclusive) && !OwnFault(err):
		e.answered(err != nil)
	}
	return socket, err
}

func (e *Endpoint) dialCustomProbe(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if e.own.load() == healthcheck.Unreachable {
		return nil, errInconclusive
	}
	noticed := false
	return e.dialProbe(ctx, addr, func(start netio.Instant) error {
		switch {
		case addr == e.Addr:
			e.Suspect(ErrSilentDial)
			return errInconclusive
		case !noticed: // a firewall may hide this port alone
			noticed = true
			e.probeWithin(0)
		}
		if netio.Now().Sub(start) < min(e.tracker.ConnectTimeout, 2*time.Second) {
			return nil
		}
		return os.ErrDeadlineExceeded
	})
}

// dialProbe calls silent once the dial has outlasted the endpoint's AckTimeout,
// and then again and again until the dial ends or silent returns an error.
func (e *Endpoint) dialProbe(ctx context.Context, addr netip.AddrPort, silent func(start netio.Instant) error) (net.Conn, error) {
	socket, err := e.tracker.Connect(addr)
	if err != nil {
		return nil, err
	}
	start := netio.Now()
	// Most dials end at once. Only the others are worth the garbage of watching ctx.
	if err = socket.Connected(start.Add(pool.Tick)); err == netio.ErrPending {
		stop := context.AfterFunc(ctx, func() { socket.Close() })
		for err = socket.Connected(start.Add(e.AckTimeout())); err == netio.ErrPending; {
			if err = silent(start); err == nil {
				err = socket.Connected(netio.Now().Add(WatchInterval))
			}
		}
		stop()
	}
	if ctx.Err() != nil {
		err = errInconclusive
	} else if err != nil && !OwnFault(err) {
		e.tracker.ConnectFailed(e.Addr)
	}
	conn := &probeConn{Conn: socket}
	if err == nil && addr == e.Addr {
		e.Measure(socket, netio.Now().Sub(start))
		if e.SendProxy != 0 {
			var own proxyproto.Header
			if e.SendProxy == 1 { // it has no LOCAL, and its specification warns that some servers refuse UNKNOWN
				own = proxyproto.Header{Source: socket.LocalAddr(), Destination: addr}
			}
			_, err = conn.Write(proxyproto.Append(nil, e.SendProxy, own))
		}
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// probeConn is the net.Conn of a probe, which sets no deadline: it closes the
// connection to end a wait.
type probeConn struct {
	*netio.Conn
	spoke atomic.Bool
}

func (c *probeConn) Write(p []byte) (int, error) {
	c.spoke.Store(true)
	return c.Conn.Write(p)
}

// Close resets a bare connect, as the stock router does. Thousands of probes a
// second would otherwise each leave a socket behind for a minute.
func (c *probeConn) Close() error {
	if c.spoke.Load() {
		return c.Conn.Close()
	}
	c.Reset()
	return nil
}

func (c *probeConn) LocalAddr() net.Addr            { return net.TCPAddrFromAddrPort(c.Conn.LocalAddr()) }
func (c *probeConn) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(c.Conn.RemoteAddr()) }
func (*probeConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*probeConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*probeConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
