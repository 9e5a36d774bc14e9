package netio

import "syscall"

// forwarding lets the poller pass a tunnel's small messages on by itself, while
// the goroutine of [Copy] sleeps. Waking that for each one made a relayed request
// a tenth dearer, in zonebench's passthrough scenario.
//
// Whoever has cleared the source's waiting bit owns this, the source's reading
// half and the destination's writing half.
type forwarding struct {
	dst    *Conn
	copied int64
	// What the poller cannot finish without waiting is left for the goroutine.
	buffer *Buffer
	unsent []byte
	err    error
}

// forwardInPlace handles an event on a sleeping tunnel, and reports whether it has.
func (c *Conn) forwardInPlace(bits uint32) bool {
	state, need := c.state.Load(), forwards|reading.waiting
	if state&(need|writing.waiting) != need || bits&(reading.ready|unsettled) != reading.ready ||
		!c.state.CompareAndSwap(state, (state|bits)&^reading.waiting) {
		return false
	}
	if !c.forwarding.step(c) {
		c.state.Or(reading.ready)
	}
	if !c.announceWaiter(reading) {
		c.rd.wake <- struct{}{}
	}
	return true
}

// step moves one message, and reports whether the goroutine can sleep on.
func (f *forwarding) step(src *Conn) bool {
	buffer := GetBuffer()
	n, err := src.tryReadRaw(buffer[:])
	if f.err = err; n == 0 {
		buffer.Release()
		return err == nil
	}
	src.rd.since = Now()
	sent := 0
	if n < bulkSize && f.dst.beginWrite() == nil {
		if written, errno := sysSend(int(f.dst.fd), buffer[:n], false); errno == syscall.EAGAIN {
			f.dst.release()
		} else {
			sent, _ = f.dst.endWrite(written, errno, 0) // the goroutine's own write fails too
		}
	}
	if f.copied += int64(sent); sent < n {
		f.buffer, f.unsent = buffer, buffer[sent:n]
		return false
	}
	buffer.Release()
	return true
}

// await is WaitRead with the poller's help. It returns how many bytes were moved
// meanwhile, and how many of those came in the last read, if that was left to it.
func (f *forwarding) await(src *Conn) (copied int64, last int, err error) {
	src.forwarding = f
	src.state.Or(forwards)
	err = src.WaitRead()
	src.state.And(^uint32(forwards))

	if f.buffer != nil {
		var writeErr error
		if last, writeErr = f.dst.Write(f.unsent); writeErr != nil {
			err = &WriteError{writeErr}
		}
		f.buffer.Release()
	}
	if f.err != nil {
		err = f.err
	}
	copied, *f = f.copied+int64(last), forwarding{dst: f.dst}
	return copied, last, err
}
