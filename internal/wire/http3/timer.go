package http3

import (
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go/quicvarint"

	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// connTimer is what a connection does by the clock: it keeps itself alive while it has
// requests, ends when it has long had none, and drains (RFC 9114, 5.2).
type connTimer struct {
	timer *time.Timer
	// resting means that the timer is set for the idle timeout, and stopped that it is set no more.
	resting, stopped bool
	phase            http2.DrainPhase
	phaseDue         netio.Instant
	beatAt           netio.Instant
	// sentAt is when the count of packets was last seen to have grown.
	packets uint64
	sentAt  netio.Instant
	closing atomic.Bool
}

const (
	// heartbeat is well within the idle timeout of 30 s that most clients ask for.
	heartbeat    = 5 * time.Second
	announceTime = time.Second
	drainTick    = 100 * time.Millisecond
	// confirmTime is how long a client has to read its last response. QUIC drops
	// what is unread or unacknowledged with the connection.
	confirmTime = 5 * time.Second
	// anyStream is the highest ID that a request can have.
	anyStream = 1<<62 - 4
)

// Drain begins a graceful shutdown: requests that are under way are served, and
// then the connection is closed. Any goroutine may call it, at any time.
func (c *Conn) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase == http2.Serving {
		c.phase, c.phaseDue = http2.Awaiting, netio.Now().Add(announceTime)
		c.tick()
	}
}

// tick does what is due, and sets the timer. It needs c.mu.
func (c *Conn) tick() {
	if c.control == nil || c.stopped {
		return
	}
	now, wait := netio.Now(), heartbeat
	switch c.resting = false; {
	case len(c.streams) == 0 && c.phase == http2.Serving:
		if wait = c.idleSince.Add(c.config.IdleTimeout).Sub(now); wait <= 0 {
			c.phase = http2.Awaiting
		}
		c.resting = wait > heartbeat
	case len(c.streams) > 0 && now.Sub(max(c.beatAt, c.idleSince)) >= heartbeat:
		// QUIC's own keep-alive would also keep idle connections, and wake their phones.
		_ = c.control.TryWriteAll([]byte{frameReserved, 0}) // a client that takes nothing times out
		c.beatAt = now
	}
	if c.phase != http2.Serving {
		wait = drainTick
		c.advanceDrain(now)
	}
	if c.timer != nil {
		c.timer.Reset(wait)
		return
	}
	c.timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tick()
	})
}

func (c *Conn) advanceDrain(now netio.Instant) {
	if packets := c.quic.ConnectionStats().PacketsSent; packets != c.packets {
		c.packets, c.sentAt = packets, now
	}
	switch due := now >= c.phaseDue; {
	case c.phase == http2.Awaiting && (due || c.nextID != 0):
		c.phase, c.phaseDue = http2.Announced, now.Add(announceTime)
		c.goAway(anyStream)
	case c.phase == http2.Announced && due:
		c.phase = http2.Refusing
		c.goAway(uint64(c.nextID))
	case c.phase == http2.Refusing && len(c.streams) == 0:
		// Packets that still leave may be retransmissions. A client can also bring them about.
		if idle := now.Sub(c.idleSince); c.nextID == 0 || idle >= confirmTime && now.Sub(c.sentAt) >= announceTime || idle >= confirmTime+c.config.ClientTimeout {
			c.close(codeNoError, "")
		}
	}
}

func (c *Conn) goAway(id uint64) {
	// If there is no room, the client learns of it from a refused stream.
	_ = c.control.TryWriteAll(quicvarint.Append(appendFrameHeader(nil, frameGoAway, quicvarint.Len(id)), id))
}

func (c *Conn) stopTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
}
