package netio

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/budget"
)

// A body is read only as fast as its receiver's socket has room, so a transfer
// that stalls holds no buffer and no pipe. What that socket may queue is bounded
// by TCP_NOTSENT_LOWAT. Unlike a small send buffer, this leaves the data in flight
// alone, so a fast receiver on a long path is not slowed.
const (
	maxUnsent    = 256 << 10
	shrunkUnsent = 32 << 10
	// A connection that has carried proven bytes has a receiver that reads. Its
	// queues may be provenFactor times as long, which takes fewer system calls.
	proven       = 2 << 20
	provenFactor = 3
	// measureEvery is how much may be written before the kernel is asked what it
	// holds. A small response is never worth that system call.
	measureEvery = 32 << 10
	minRoom      = 4 << 10
	// unknownRoom is for a kernel that does not say.
	unknownRoom = 1 << 30
)

// sendRoom is what the writer knows of the socket's output.
type sendRoom struct {
	unmeasured int32 // written since the kernel was last asked
	// room is what surely fitted then. If that was little it is zero, and
	// grant is what will fit once the socket is writable.
	room, grant int32
	sending     int32
	unsentLimit int32 // zero until it has been set
}

func (c *Conn) noteWritten(n int) {
	if c.unmeasured += int32(n); c.unmeasured >= max(measureEvery, c.unsentLimit/8) {
		c.measureRoom()
	}
}

func (c *Conn) measureRoom() {
	limit := maxUnsent
	if budget.Reached(budget.Shrinking) {
		limit = shrunkUnsent
	} else if c.wr.bytes >= proven {
		limit *= provenFactor
	}
	var q queues
	c.unmeasured = 0
	if c.room == unknownRoom || c.control(func(fd int) (err error) {
		if q, err = sysQueues(fd); err == nil && limit != int(c.unsentLimit) {
			err = sysLimitUnsent(fd, limit)
		}
		return err
	}) != nil {
		c.room = unknownRoom
		return
	}
	c.chargeQueues(q)
	if !c.wrote.Load() {
		c.wrote.Store(true)
	}
	// A socket is writable with less than half of its limit unsent, and a third
	// of its buffer free. Some of that goes to the kernel's overhead.
	full := min(limit, q.sendLimit/4*3)
	c.room, c.sending, c.unsentLimit = int32(full-q.sending), int32(q.sending), int32(limit)
	c.grant = int32(max(minRoom, min(limit/2, max(q.sendLimit/4, (q.sendLimit-q.sending)/8*7))))
	if int(c.room) < max(full/2, minRoom) {
		c.room = 0
	}
}

// Room returns how much a write will take without waiting, as far as that is
// known without a system call. It is the writer's call, as is AwaitRoom.
func (c *Conn) Room() int {
	if room := int(c.room - c.unmeasured); room >= minRoom {
		return room
	}
	return 0
}

// AwaitRoom waits until Room is some, and returns that. It fails as a write would.
func (c *Conn) AwaitRoom() (int, error) {
	if c.Room() == 0 && c.unmeasured > 0 {
		c.measureRoom()
	}
	for c.Room() == 0 {
		c.state.And(^writing.ready)
		if c.state.Load()&writing.stopped != 0 {
			return 0, net.ErrClosed
		}
		var writable bool
		if err := c.control(func(fd int) error { writable = sysReady(fd, unix.POLLOUT); return nil }); err != nil {
			return 0, err
		}
		if writable {
			c.room = c.grant
			break
		}
		if err := c.awaitWritable(0); err != nil {
			return 0, err
		}
		before := c.sending
		if c.measureRoom(); c.sending < before { // the peer is reading, if slowly
			c.noteProgress(&c.wr, 0, reading)
		}
	}
	c.Pace()
	return c.Room(), nil
}

// awaitWritable is the wait of a writer that holds that many bytes.
func (c *Conn) awaitWritable(held int) error {
	c.blockedAt.Store(int64(Now()))
	c.meter.Add(held)
	err := c.wait(&c.wr, writing)
	c.meter.Add(-held)
	if err == nil { // or else the output is cut short, which Close wants to know
		c.blockedAt.Store(0)
	}
	return err
}

// sizeInput follows a read that has taken the count of bytes from before to after.
func (c *Conn) sizeInput(before, after int64) {
	factor := 1
	if after >= proven {
		factor = provenFactor
	} else if before >= measureEvery || after < measureEvery {
		return
	}
	_ = c.control(func(fd int) error { return boundInput(fd, factor) }) // or else the kernel's own limit holds
}
