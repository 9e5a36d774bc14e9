package http2

import (
	"runtime"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// output is the frames that wait for the writer.
type output struct {
	out    []byte
	buffer *netio.Buffer // out begins here, and moves to the heap if it outgrows it
	// batch counts the times that the writer has taken out, so that a stream
	// knows whether its last frame is still there.
	batch         uint64
	unsentControl int
	flushWanted   bool
	writing       bool          // the writer is running, or about to
	wroteAt       netio.Instant // when it last began a write
	// written is called, with the lock held, when the writer next stops.
	written func()
}

const (
	// contentLimit is where DATA stops filling the output: what goes out in one
	// system call under TLS. Heads may go on to headLimit, so that they never
	// queue behind downloads.
	contentLimit = netio.BufferSize - 3<<10
	headLimit    = netio.BufferSize - 2<<10
	// maxUnsentControl limits the replies to a peer that does not read them.
	maxUnsentControl = 64 << 10
	// maxYields limits how often the writer waits for more frames.
	maxYields = 3
)

func (o *output) borrow() {
	if o.buffer == nil {
		o.buffer = netio.GetBuffer()
		o.out = o.buffer[:0]
	}
}

// room returns how much content one more frame may have.
func (o *output) room() int { return contentLimit - len(o.out) - frameHeaderSize }

// controlQueue is where the Framer writes.
type controlQueue conn

func (q *controlQueue) Write(p []byte) (int, error) {
	q.borrow()
	q.unsentControl += len(p)
	q.out = append(q.out, p...)
	return len(p), nil
}

// queued flushes after a write by the Framer, which refuses only illegal frames.
func (c *conn) queued(err error) {
	if err != nil {
		panic(err)
	}
	c.flush()
}

func appendFrameHeader(p []byte, length int, kind h2.FrameType, flags h2.Flags, id uint32) []byte {
	return append(p, byte(length>>16), byte(length>>8), byte(length), byte(kind), byte(flags),
		byte(id>>24), byte(id>>16), byte(id>>8), byte(id))
}

// flush has the output sent. Streams never write to the socket themselves: one
// that was blocked there could be neither aborted nor watched.
func (c *conn) flush() {
	if len(c.out) == 0 {
		return
	}
	c.flushWanted = true
	if !c.writing {
		c.writing = true
		c.socket.Go((*writer)(c))
	}
}

// whenWritten calls f, with the lock held, once the output is sent or has failed.
func (c *conn) whenWritten(f func()) {
	if c.flush(); c.writing {
		c.written = f
	} else {
		f()
	}
}

// writer is the task that writes a connection until its output runs dry.
type writer conn

func (w *writer) Run() {
	c := (*conn)(w)
	defer c.contain()
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.writerStopped()
	for c.flushWanted {
		c.gather()
		out, buffer := c.out, c.buffer
		c.output = output{batch: c.batch + 1, writing: true, wroteAt: netio.Now(), written: c.written}
		c.wakeLine()
		c.wakeStalled()
		err := c.send(out)
		buffer.Release()
		if err != nil {
			c.side.onWriteError(err)
		}
	}
}

// gather lets other streams add to the output. The scheduler runs a goroutine
// that was just woken next, so without this each response would get a write of
// its own, although its neighbours are ready to run.
func (c *conn) gather() {
	for range maxYields {
		before := len(c.out)
		if before >= contentLimit/2 {
			return
		}
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
		if len(c.out) == before {
			return
		}
	}
}

func (c *conn) send(p []byte) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	_, err := c.socket.Write(p)
	return err
}

func (c *conn) writerStopped() {
	c.writing = false
	if f := c.written; f != nil {
		c.written = nil
		f()
	}
}
