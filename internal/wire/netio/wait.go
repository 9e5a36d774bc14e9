package netio

import (
	"net"
	"os"
	"sync/atomic"
	"time"
)

// direction holds the bits of Conn.state that belong to reading or to writing.
type direction struct {
	ready   uint32 // a system call may succeed
	kicked  uint32 // the waiter should look at the clock and its limits again
	stopped uint32 // for good
	waiting uint32 // whoever clears this bit wakes the waiter, exactly once
}

func (d direction) wakers() uint32 { return d.ready | d.kicked | d.stopped }

var (
	reading = direction{1 << 0, 1 << 1, 1 << 2, 1 << 3}
	writing = direction{1 << 4, 1 << 5, 1 << 6, 1 << 7}
)

const (
	// unsettled: an end of input, an error or urgent data has been announced,
	// so a short read no longer proves that nothing is left.
	unsettled = 1 << 8
	polled    = 1 << 9 // the poller knows the socket
	// broken: a write was told of a reset. The kernel says so only once, and
	// reads would take it for a clean end.
	broken   = 1 << 10
	forwards = 1 << 11 // see forwarding
	// polledForRoom: the poller also announces room for writing. Few accepted
	// sockets ever wait for that, and asking for it would cost each an event.
	polledForRoom = 1 << 12
	acksHeld      = 1 << 13 // see Connect
	dropsOutput   = 1 << 14 // closing it sends a reset
	listed        = 1 << 15 // see List
)

// half is the waiting state of one direction.
type half struct {
	wake   chan struct{}
	parked Task // started in place of a wake-up

	bytes   int64
	timeout atomic.Int64
	since   Instant // when this silence began; 0 after progress
	watched Instant // when the watcher was last consulted
	overdue bool    // the timeout has passed, and one last try has been granted
}

// Watcher is consulted while a Conn waits, and ends the wait by returning an error.
type Watcher interface{ Waiting() error }

// The watcher is consulted often at first, when a silent peer has to be noticed
// quickly, and then less often, so that many long polls stay cheap.
const (
	minWatchInterval = 125 * time.Millisecond
	maxWatchInterval = 2 * time.Second
)

// WatchInterval returns how long to wait before consulting a watcher again.
func WatchInterval(waited time.Duration) time.Duration {
	if waited < time.Second {
		return minWatchInterval
	}
	return min(waited/2, maxWatchInterval)
}

// SetWatcher sets the watcher, or none. No other call may be in progress.
func (c *Conn) SetWatcher(w Watcher) { c.watcher, c.rd.watched, c.wr.watched = w, 0, 0 }

// SetDeadline fails waits after that Instant, whatever the progress. Zero
// clears it. No other call may be in progress.
func (c *Conn) SetDeadline(at Instant) {
	if c.deadline = at; c.awaitedAt.Load() != 0 {
		c.awaitedAt.Store(0)
	}
}

// SetTimeout sets both the read and the write timeout.
func (c *Conn) SetTimeout(d time.Duration) {
	c.SetReadTimeout(d)
	c.SetWriteTimeout(d)
}

// SetReadTimeout fails a read with os.ErrDeadlineExceeded once nothing has
// moved, in either direction, for that long. Zero means no limit. A read that
// is waiting counts its silence from now. The connection stays usable.
func (c *Conn) SetReadTimeout(d time.Duration) { c.setTimeout(&c.rd, reading, d) }

// SetWriteTimeout is SetReadTimeout for writes, but a write that timed out has
// ruined the connection.
func (c *Conn) SetWriteTimeout(d time.Duration) { c.setTimeout(&c.wr, writing, d) }

func (c *Conn) setTimeout(h *half, d direction, timeout time.Duration) {
	if h.timeout.Load() == int64(timeout) {
		return
	}
	c.progress.Store(int64(Now()))
	h.timeout.Store(int64(timeout))
	if c.state.Load()&(d.waiting|forwards) != 0 {
		c.notify(d.kicked)
	}
}

// noteProgress ends the silence of one direction. The clock is read only if
// the other one is waiting, which in a simple exchange it never is.
func (c *Conn) noteProgress(h *half, n int, other direction) {
	h.bytes += int64(n)
	h.since, h.overdue = 0, false
	if c.state.Load()&other.waiting != 0 {
		c.progress.Store(int64(Now()))
	}
}

// wait returns once a system call in that direction is worth trying.
func (c *Conn) wait(h *half, d direction) error {
	for {
		state := c.state.Load()
		if state&d.stopped != 0 {
			return net.ErrClosed
		}
		if state&d.ready != 0 {
			if d == reading {
				c.Pace()
			}
			return nil
		}
		now := Now()
		if h.since == 0 {
			h.since = now
		}
		if c.deadline != 0 && c.awaitedAt.Load() == 0 {
			c.awaitedAt.Store(int64(now))
		}
		timeout := h.timeout.Load()
		due := c.expiry(h, time.Duration(timeout))
		if now >= due && d == reading && state&writing.waiting != 0 && c.deadline == 0 {
			h.since = now // the peer may be reading slowly, which only the writer can tell
			continue
		}
		if now >= due {
			return c.expire(h, d)
		}
		if c.watcher != nil {
			if h.watched == 0 { // progress does not put it off, or a drip would escape it
				h.watched = now
			}
			interval := WatchInterval(now.Sub(h.since))
			if d == reading && state&writing.waiting != 0 {
				interval *= 4 // the writer consults it too
			}
			if now >= h.watched.Add(interval) {
				h.watched = now
				if err := c.watcher.Waiting(); err != nil {
					return err
				}
			}
			due = min(due, h.watched.Add(interval))
		}
		if err := c.sleep(h, d, now, due, timeout); err != nil {
			return err
		}
	}
}

func (c *Conn) expiry(h *half, timeout time.Duration) Instant {
	due := Never
	if timeout != 0 {
		due = max(h.since, Instant(c.progress.Load())).Add(timeout)
	}
	if c.deadline != 0 {
		due = min(due, c.deadline)
	}
	return due
}

// expire grants one more system call before it reports a timeout. This process
// may have been paused, and the kernel announces room for writing only when
// there is a lot of it, so the peer may not have been silent at all.
func (c *Conn) expire(h *half, d direction) error {
	if !h.overdue && (c.deadline == 0 || Now() < c.deadline) {
		h.overdue = true
		c.state.Or(d.ready)
		return nil
	}
	h.since, h.overdue = 0, false
	return os.ErrDeadlineExceeded
}

// sleep blocks until an event, or until due at the latest. Timeout is the
// setting from which due was computed.
func (c *Conn) sleep(h *half, d direction, now, due Instant, timeout int64) error {
	if err := c.poll(d); err != nil {
		return err
	}
	s := sleepers.Get().(*sleeper)
	s.set(c, d, now, due)
	h.wake, h.parked = s.wake, nil
	if c.announceWaiter(d) {
		if h.timeout.Load() != timeout { // set just before the waiting bit was
			c.notify(d.kicked)
		}
		<-s.wake
	}
	s.release()
	if c.state.Load()&d.kicked != 0 {
		c.state.And(^d.kicked)
	}
	return nil
}

// poll hands the socket to its poller when it first has to wait. A connection
// that is accepted, read, answered and closed never gets that far.
func (c *Conn) poll(d direction) error {
	state, need := c.state.Load(), uint32(polled)
	if d == writing {
		need |= polledForRoom
	} else if state&acksHeld != 0 {
		c.state.And(^uint32(acksHeld))
		c.Acknowledge()
	}
	if state&need == need {
		return nil
	}
	before := c.state.Or(need)
	if before&need == need {
		return nil
	}
	return c.control(func(int) error { return c.poller().add(c, d, before&polled != 0) })
}

// announceWaiter sets the waiting bit, unless there is already reason to wake.
func (c *Conn) announceWaiter(d direction) bool {
	for {
		state := c.state.Load()
		if state&d.wakers() != 0 {
			return false
		}
		if c.state.CompareAndSwap(state, state|d.waiting) {
			return true
		}
	}
}

// notify sets bits of the state, and wakes whoever waits for one of them.
func (c *Conn) notify(bits uint32) {
	if task, _ := c.wake(bits); task != nil {
		c.Go(task)
	}
}

// wake is notify, but leaves a parked task to the caller. It reports whether it has woken a reader.
func (c *Conn) wake(bits uint32) (parked Task, woke bool) {
	var waiters uint32
	if bits&reading.wakers() != 0 {
		waiters |= reading.waiting
	}
	if bits&writing.wakers() != 0 {
		waiters |= writing.waiting
	}
	state := c.state.Load()
	for !c.state.CompareAndSwap(state, (state|bits)&^waiters) {
		state = c.state.Load()
	}
	if state&waiters&writing.waiting != 0 {
		c.wr.wake <- struct{}{}
	}
	if state&waiters&reading.waiting == 0 {
		return nil, false
	}
	if task := c.rd.parked; task != nil {
		return task, false
	}
	c.rd.wake <- struct{}{}
	return nil, true
}

// Park waits without a goroutine. If it returns true, the caller must let go of
// the connection at once: task runs when there is input, at due, on Wake or on
// Close, and perhaps for no reason. If it returns false, one of those has
// happened already.
func (c *Conn) Park(task Task, now, due Instant) bool {
	if c.holdsInput() {
		return false
	}
	if c.poll(reading) != nil {
		c.StopRead()
		return false
	}
	if c.parking.set(c, reading, now, due); c.users.Load()&closing != 0 {
		c.parking.stop() // too late for Close to do it
	}
	c.rd.parked, c.rd.since = task, 0
	if c.announceWaiter(reading) {
		return true
	}
	c.state.And(^reading.kicked)
	return false
}

// Wake resumes a parked connection, or makes its next Park return false.
func (c *Conn) Wake() { c.notify(reading.kicked) }

// Go runs task on a goroutine of the pool that serves this connection.
func (c *Conn) Go(task Task) { c.poller().workers.run(task) }
