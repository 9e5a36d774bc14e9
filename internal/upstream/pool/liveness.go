package pool

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	// Tick covers the coarseness of the kernel's timestamps.
	Tick = 12 * time.Millisecond
	// KeepAlive is the shortest interval that the kernel offers.
	KeepAlive = time.Second
)

// Liveness is what the kernel knows of a connection's peer.
type Liveness struct {
	Now, HeardAt netio.Instant
	// Outstanding says that data awaits acknowledgement, and Unacknowledged for how
	// long it has with nothing heard.
	Outstanding    bool
	Unacknowledged time.Duration
	// Accepted says that the peer has completed its side of the handshake. A full
	// accept queue can drop the last step, and then ignores data as well.
	Accepted bool
	// Blocked says that data waits for the peer's window, and probed that the
	// kernel's latest probe has had no answer yet.
	Blocked, probed bool
}

// ReadTCPInfo reports false for a closed connection, and where the kernel does not tell.
func (c *Conn) ReadTCPInfo() (l Liveness, ok bool) {
	d, ok := c.Socket.Delivery()
	if !ok {
		return l, false
	}
	l.Now = netio.Now()
	quiet := min(d.SinceAck, d.SinceData)
	l.HeardAt = l.Now.Add(-quiet)
	l.Accepted = c.served.Load() || l.Now.Add(-d.SinceData) > c.OpenedAt.Add(2*Tick)

	// Kernels before 5.4 report every window as zero, so that alone says nothing.
	windowClosed := d.SendWindow == 0 && d.Unsent > 0
	var age time.Duration
	switch {
	case d.Unacked > 0 && !windowClosed:
		age = min(d.SinceSent, quiet)
	case d.Unsent > 0 && d.Unsent <= d.SendWindow:
		// It cannot even leave this host, for want of a route or through a firewall.
	default:
		c.silentSince.Store(0)
		l.Blocked, l.probed = d.Unsent > 0, d.Probes > 0
		return l, true
	}
	// A retransmission resets SinceSent, so the earliest reading is kept.
	since := netio.Instant(c.silentSince.Load())
	if since == 0 || since.Add(Tick) < l.HeardAt {
		since = l.Now.Add(-age)
		c.silentSince.Store(int64(since))
	}
	l.Outstanding, l.Unacknowledged = true, min(l.Now.Sub(since), quiet)
	return l, true
}

// Alarm reports whether data has gone unacknowledged for timeout, and then again
// each time that the silence has doubled.
func (c *Conn) Alarm(l Liveness, timeout time.Duration) bool {
	if l.Unacknowledged < timeout-Tick || int64(l.Now) < c.nextAlarm.Load() {
		return false
	}
	c.nextAlarm.Store(int64(l.Now.Add(l.Unacknowledged)))
	return true
}

// SendKeepAlive has the kernel send keep-alives, and reports whether one has gone unanswered.
func (c *Conn) SendKeepAlive(l Liveness, timeout time.Duration) (unanswered bool) {
	if c.keepAliveAt.CompareAndSwap(0, int64(l.Now)) {
		_ = c.Socket.ProbePeer(KeepAlive, 0) // fails only when it has just been closed
	}
	// The kernel's timer for a second may fire an eighth late.
	sent := max(netio.Instant(c.keepAliveAt.Load()), l.HeardAt.Add(KeepAlive+KeepAlive/8))
	return l.Now.Sub(sent) >= timeout
}

// WindowProbeLost reports whether a probe of a closed window has gone unanswered.
// These come ever more rarely, so silence between them means nothing.
func (c *Conn) WindowProbeLost(l Liveness, timeout time.Duration) bool {
	// Linux ignores a probe within half a second of the last, and answers the next.
	const nextProbe = time.Second
	if !l.probed {
		return false
	}
	since := netio.Instant(c.windowProbeAt.Load())
	if since == 0 || since.Add(Tick) < l.HeardAt {
		since = l.Now
		c.windowProbeAt.Store(int64(since))
	}
	return l.Now.Sub(since) >= nextProbe+timeout
}

// FailIfSilent has the kernel end each connection that answers no keep-alive within limit.
func (p *Pool) FailIfSilent(now netio.Instant, limit time.Duration) {
	for _, c := range p.Conns() {
		c.keepAliveAt.CompareAndSwap(0, int64(now))
		_ = c.Socket.ProbePeer(KeepAlive, limit) // fails only when it has just been closed
	}
}

// StopKeepAlives undoes SendKeepAlive and FailIfSilent, whose limit would also
// end an upload to a slow reader.
func (p *Pool) StopKeepAlives() {
	for _, c := range p.Conns() {
		if c.keepAliveAt.Swap(0) != 0 {
			_ = c.Socket.ProbePeer(time.Minute, 0) // fails only when it has just been closed
		}
	}
}
