package http3

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Conn is a client's connection, whose handshake is complete.
type Conn struct {
	quic    *quic.Conn
	config  *Config
	handler message.Handler
	*account
	tasks sync.WaitGroup

	// mu guards the rest.
	mu      sync.Mutex
	control *quic.SendStream
	streams map[quic.StreamID]*downstream
	// nextID is the stream after the last that was accepted.
	nextID quic.StreamID
	// critical has a bit for each type of unidirectional stream that may come once.
	critical uint8
	// waste pays for streams that are reset at once, and for frames without content.
	waste     http2.Allowance
	idleSince netio.Instant
	connTimer
}

// Addrs returns the client's address as the handshake proved it, and the one that it dialled.
func (c *Conn) Addrs() (remote, local netip.AddrPort) {
	return c.remote, addrOf(c.quic.LocalAddr())
}

func addrOf(addr net.Addr) netip.AddrPort {
	a := addr.(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// Began returns when the first packet came.
func (c *Conn) Began() netio.Instant { return c.began }

// TLS returns the result of the handshake.
func (c *Conn) TLS() tls.ConnectionState { return c.quic.ConnectionState().TLS }

// Traffic returns the bytes of all packets.
func (c *Conn) Traffic() (in, out int64) {
	stats := c.quic.ConnectionStats()
	return int64(stats.BytesReceived), int64(stats.BytesSent)
}

// Serve returns once the connection and all of its requests have ended.
func (c *Conn) Serve(handler message.Handler) {
	c.handler = handler
	defer c.tasks.Wait()
	if !c.greet() {
		c.fail(&violation{codeStreamCreation, "no room for the control stream"})
		return
	}
	defer c.stopTimer()
	c.tasks.Go(c.acceptUnidirectional)
	for {
		stream, err := c.quic.AcceptStream(context.Background())
		if err != nil {
			return
		}
		if d := c.admit(stream); d != nil {
			shard := netio.AnyShard()
			d.meter.Join(shard)
			netio.Go(shard, d)
			continue
		}
		stream.CancelWrite(codeRejected)
		stream.CancelRead(codeRejected)
		stream.ReleaseStreamCredit()
	}
}

// admit returns nil for a stream that comes after the last of a drain.
func (c *Conn) admit(stream *quic.Stream) *downstream {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase == http2.Refusing {
		c.spend()
		return nil
	}
	d := &downstream{conn: c, stream: stream, opened: netio.Now(), first: c.nextID == 0}
	d.awaitingHead.Store(true)
	d.setReceiving(true)
	c.streams[stream.StreamID()], c.nextID = d, stream.StreamID()+4
	if c.tasks.Add(1); c.resting {
		c.tick()
	}
	return d
}

func (c *Conn) forget(d *downstream) {
	defer c.tasks.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.streams, d.stream.StreamID()); len(c.streams) == 0 {
		c.chargeFlight(0)
	}
	if c.idleSince = netio.Now(); d.complete {
		c.waste.Earn(2, maxEarned)
	} else if c.idleSince.Sub(d.opened) < hastyReset {
		c.spend()
	}
}

const (
	maxEarned  = 1000
	hastyReset = time.Second
)

// spend needs c.mu.
func (c *Conn) spend() {
	if !c.waste.Spend(netio.Now()) {
		c.fail(&violation{codeExcessiveLoad, "too many reset streams or empty frames"})
	}
}

func (c *Conn) fail(v *violation) { c.close(v.code, v.reason) }

// close does not wait, and the first call counts.
func (c *Conn) close(code uint64, reason string) {
	if c.closing.CompareAndSwap(false, true) {
		go c.quic.CloseWithError(quic.ApplicationErrorCode(code), reason) //nolint:errcheck // It cannot fail.
	}
}

// Cut ends the connection now, with whatever is under way. Any goroutine may call it.
func (c *Conn) Cut() { c.close(codeCancelled, "") }

// contain must be deferred. A panic then costs this connection and nothing else.
func (c *Conn) contain() {
	if value := recover(); value != nil {
		c.config.OnPanic(value)
		c.close(codeInternal, "")
	}
}

// Charge adds to what the connection holds.
func (c *Conn) Charge(n int) { c.meter.Add(n) }

// Census appends a line for each stream, and one for the connection, which the
// caller has begun with its holder. Any goroutine may call it.
func (c *Conn) Census(census []budget.Holding, whole budget.Holding, now netio.Instant) []budget.Holding {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Load() {
		whole.State = budget.Leaving
	}
	var flight int64
	if len(c.streams) > 0 {
		flight = int64(c.quic.ConnectionStats().CongestionWindow)
	}
	perReceiver := c.chargeFlight(flight)
	whole.Bytes = max(0, c.meter.Bytes()-flight)

	first := len(census)
	for id, d := range c.streams {
		h := budget.Holding{Tenant: d.tenant.Load(), Age: now.Sub(d.opened), Stream: censusID(id)}
		if h.Bytes = flight / int64(len(c.streams)); d.receiving.Load() {
			h.Bytes, whole.Bytes = h.Bytes+perReceiver, max(0, whole.Bytes-perReceiver)
		}
		d.describe(&h, now)
		census = append(census, h)
	}
	whole.Comprise(census[first:])
	if len(c.streams) > 0 {
		whole.Age = 0 // its streams go first
	} else if whole.State == budget.Busy {
		whole.State, whole.Age = budget.Idle, now.Sub(c.idleSince)
	}
	return append(census, whole)
}

// censusID is never zero, which stands for the connection.
func censusID(id quic.StreamID) uint32 { return uint32(id/4)%(1<<31) + 1 }

func (d *downstream) describe(h *budget.Holding, now netio.Instant) {
	var stalled time.Duration
	if since := d.blockedAt.Load(); since != 0 {
		stalled = now.Sub(netio.Instant(since))
	} else if d.awaitingHead.Load() {
		stalled = now.Sub(d.opened)
	}
	h.Include(d.meter.Bytes(), stalled)
	d.mu.Lock()
	defer d.mu.Unlock()
	if message.IncludeHeld(h, d.partner, now); d.shed {
		h.State = budget.Leaving
	}
}

// Shed resets a stream of the census, if it is still open. Any goroutine may call it.
func (c *Conn) Shed(stream uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, d := range c.streams {
		if censusID(id) == stream {
			d.mu.Lock()
			d.shed = true
			d.mu.Unlock()
			d.cancel(codeExcessiveLoad)
			d.tellPartner()
		}
	}
}

// EndIdle closes the connection if it has no request, and reports whether it has.
// Any goroutine may call it.
func (c *Conn) EndIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) > 0 {
		return false
	}
	c.phase = http2.Refusing
	c.close(codeNoError, "")
	return true
}
