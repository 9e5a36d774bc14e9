package http2

import (
	"bytes"
	"runtime"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// input is the reader's own state.
type input struct {
	in      *netio.Buffer // held only while a frame is incomplete
	have    int
	frame   bytes.Reader // what the Framer reads
	preface string       // the part that is still to come
	block   headerBlock
	// headSince is when the first byte came of a header block that is incomplete.
	headSince    netio.Instant
	inputCharged int
}

// reader is the task that reads a connection until it has to wait, and parks it.
type reader conn

func (r *reader) Run() {
	c := (*conn)(r)
	defer c.contain()
	if err := c.read(); err != nil {
		c.releaseInput()
		c.side.readerDone(err)
	}
}

// read returns nil once it has parked the connection.
func (c *conn) read() (err error) {
	defer func() {
		if value := recover(); value != nil {
			c.panicked(value)
			err = errPanic
		}
	}()
	for {
		if c.socket.Readable() {
			c.socket.Pace()
		}
		if c.in == nil {
			c.in = netio.GetBuffer()
		}
		n, err := c.socket.TryRead(c.in[c.have:])
		if err != nil {
			return err
		}
		c.have += n
		now := netio.Now()
		due, err := c.digest(now)
		if err != nil {
			return err
		}
		if c.have == 0 {
			c.releaseInput()
		}
		c.chargeInput()
		if c.socket.Park((*reader)(c), now, due) {
			return nil
		}
		if n > 0 {
			runtime.Gosched() // a peer that never pauses does not keep the thread
		}
	}
}

// methodGet is a header block of one indexed field.
var methodGet = []byte{0x82}

func (c *conn) releaseInput() {
	if c.in == nil {
		return
	}
	// The decoder points into the last block it was given, which would keep a
	// buffer alive for each idle connection.
	c.decoder.SetEmitEnabled(false)
	_, _ = c.decoder.Write(methodGet) // valid in any state
	_ = c.decoder.Close()
	c.frame.Reset(nil)
	c.in.Release()
	c.in = nil
}

// digest handles the complete frames in the buffer, and keeps the rest.
func (c *conn) digest(now netio.Instant) (due netio.Instant, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.now = now
	rest := c.in[:c.have]
	if n := min(len(c.preface), len(rest)); n > 0 {
		if string(rest[:n]) != c.preface[:n] {
			return 0, protocolError("invalid connection preface")
		}
		c.preface, rest = c.preface[n:], rest[n:]
	}
	for len(rest) >= frameHeaderSize {
		size := frameHeaderSize + (int(rest[0])<<16 | int(rest[1])<<8 | int(rest[2]))
		if !c.greeted && (h2.FrameType(rest[3]) != h2.FrameSettings || h2.Flags(rest[4]).Has(h2.FlagSettingsAck)) {
			return 0, protocolError("the first frame is not SETTINGS")
		}
		if size > frameHeaderSize+maxFrameSize {
			return 0, &violation{h2.ErrCodeFrameSize, "frame too large"}
		}
		if size > len(rest) {
			break
		}
		c.lastFrame = now
		if err := c.onFrame(rest[:size]); err != nil {
			return 0, err
		}
		rest = rest[size:]
	}
	if c.headSince == 0 && (c.block.id != 0 || len(rest) > 3 && h2.FrameType(rest[3]) == h2.FrameHeaders) {
		c.headSince = now
	}
	c.have = copy(c.in[:], rest)
	if c.unsentControl > maxUnsentControl {
		return 0, excess("replies are not being read")
	}
	return c.side.settle()
}
