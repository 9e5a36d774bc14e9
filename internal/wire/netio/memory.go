package netio

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/budget"
)

// What is charged to the budget for things of a fixed size.
const (
	// socketCost covers the kernel's records of a socket, and the router's.
	socketCost = 6 << 10
	// tlsCost is what crypto/tls keeps for a connection, besides its input.
	tlsCost = 8 << 10
	// ExchangeCost covers a request's goroutine and records.
	ExchangeCost = 16 << 10
	// GoroutineCost covers a further goroutine that copies.
	GoroutineCost = 8 << 10
)

// footprint is what a connection is charged, and the signs that it is stuck.
type footprint struct {
	// What every read touches comes first, and belongs to the reader.
	opening  bool
	tlsInput int32 // the largest buffer that crypto/tls has read into

	meter budget.Meter
	// These are the parts of the charge that are for the kernel's queues.
	queuedIn, queuedOut atomic.Int32
	// wrote tells the next audit that output has moved.
	wrote atomic.Bool

	// These are Instants, or zero. Since blockedAt a writer has waited for room.
	// Since awaitedAt the peer has owed something that has a deadline. Since
	// stuckAt output that nobody waits for has stayed in the kernel.
	blockedAt, awaitedAt, stuckAt atomic.Int64

	// The lock of audits guards these.
	auditedAt, changedAt Instant
}

// Charge adds to what the connection holds, or with a negative n takes from it.
// Closing it gives all back.
func (c *Conn) Charge(n int) { c.meter.Add(n) }

// Opening runs f, which reads what precedes HTTP. What the peer sends meanwhile is
// charged, since a ClientHello is kept in several copies.
func (c *Conn) Opening(f func()) {
	c.opening = true
	f()
	c.opening = false
	// crypto/tls keeps the room that its largest message took.
	const usual = 8 << 10
	if received := int(c.rd.bytes); received > usual && c.tls != nil {
		c.meter.Add(-received)
	} else {
		c.meter.Add(-openingCopies * received)
	}
}

const openingCopies = 3

// chargeInput follows a read of n bytes into a buffer of that size.
func (c *Conn) chargeInput(n, size int) {
	switch {
	case c.opening:
		c.meter.Add(openingCopies * max(n, 0))
	case c.tls != nil && size > int(c.tlsInput):
		if c.tlsInput == 0 {
			c.meter.Add(tlsCost)
		}
		c.meter.Add(size - int(c.tlsInput))
		c.tlsInput = int32(size)
	}
}

// Pace waits while memory is exhausted. It comes before a buffer is borrowed.
func (c *Conn) Pace() {
	if budget.Reached(budget.Exhausted) {
		budget.Await(budget.Exhausted, c.closed)
	}
}

func (c *Conn) closed() bool { return c.users.Load()&closing != 0 }

// AwaitsInput reports whether the reader is parked or waiting.
func (c *Conn) AwaitsInput() bool { return c.state.Load()&reading.waiting != 0 }

// Silent is AwaitsInput, but also asks the kernel. On a busy router the poller
// may be behind, which is not the peer's fault.
func (c *Conn) Silent() (silent bool) {
	return c.AwaitsInput() && c.control(func(fd int) error { silent = !sysReady(fd, unix.POLLIN); return nil }) == nil && silent
}

// Held returns what the connection is charged, and for how long its peer has kept
// it from moving, if it has. Any goroutine may call it.
func (c *Conn) Held(now Instant) (bytes int64, stalled time.Duration) {
	since := c.blockedAt.Load()
	if since == 0 && !c.wrote.Load() {
		since = c.stuckAt.Load()
	}
	if awaited := c.awaitedAt.Load(); since == 0 && awaited != 0 && c.Silent() {
		since = awaited
	}
	if since != 0 {
		stalled = now.Sub(Instant(since))
	}
	return c.meter.Bytes(), stalled
}

// queues is the memory of a socket's queues, overhead included.
type queues struct{ received, sending, sendLimit int }

func (c *Conn) chargeQueues(q queues) (changed bool) {
	in, out := q.received-int(c.queuedIn.Swap(int32(q.received))), q.sending-int(c.queuedOut.Swap(int32(q.sending)))
	c.meter.Add(in + out)
	return in != 0 || out != 0
}

func (c *Conn) queues() (q queues, err error) {
	err = c.control(func(fd int) (err error) { q, err = sysQueues(fd); return err })
	return q, err
}

// MeasureInput charges what waits in the socket to be read. The poller does so
// whenever input comes that nobody is waiting for.
func (c *Conn) MeasureInput() {
	if q, err := c.queues(); err == nil {
		c.setQueuedIn(q.received)
	}
}

func (c *Conn) setQueuedIn(n int) { c.meter.Add(n - int(c.queuedIn.Swap(int32(n)))) }

var audits sync.Mutex

// Audit brings the charges for the kernel's queues up to date. Those fill and
// drain without the router's doing.
func Audit() {
	audits.Lock()
	defer audits.Unlock()
	now, surging := Now(), budget.Surging()
	eachListed(func(c *Conn) { c.audit(now, surging) })
}

// audit asks only about a socket that may hold something, and ever more rarely
// while the answer stays the same. In a surge the poller may be behind, and any may.
func (c *Conn) audit(now Instant, surging bool) {
	const maxInterval = 8 * time.Second
	if !surging && c.queuedIn.Load()+c.queuedOut.Load() == 0 && c.state.Load()&(polled|reading.ready) == polled {
		return
	}
	wrote := c.wrote.Swap(false)
	if !surging && !wrote && now.Sub(c.auditedAt) < min(c.auditedAt.Sub(c.changedAt), maxInterval) {
		return
	}
	q, err := c.queues()
	if err != nil {
		return
	}
	c.auditedAt = now
	if c.chargeQueues(q) || wrote || c.changedAt == 0 {
		c.changedAt = now
		c.stuckAt.Store(0)
	} else if q.sending > 0 {
		c.stuckAt.Store(int64(c.changedAt))
	}
}
