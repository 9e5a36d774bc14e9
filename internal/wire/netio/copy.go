package netio

import (
	"io"
	"syscall"
)

// WriteError marks an error of [Copy] as the destination's.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// bulkSize is the size of a read from which the next is spliced. Splicing costs
// more than copying a small message.
const bulkSize = BufferSize / 2

// Copy moves limit bytes from src to dst, or all of them if limit is negative.
// Input that ends before the limit gives io.ErrUnexpectedEOF. While it waits
// for input or for room it holds neither a buffer nor a pipe.
//
// Without a limit, the caller must pass the end of input on at once, since the
// last bytes may be waiting to share its packet.
func Copy(dst, src *Conn, limit int64) (copied int64, err error) {
	bulk, plain := limit > BufferSize, dst.tls == nil && src.tls == nil
	var helper *forwarding
	if plain && limit < 0 {
		helper = &forwarding{dst: dst}
	}
	for copied != limit {
		if helper == nil || bulk {
			err = src.WaitRead()
		} else {
			var moved int64
			var last int
			moved, last, err = helper.await(src)
			copied, bulk = copied+moved, last >= bulkSize
		}
		if err == nil {
			room, failure := dst.AwaitRoom()
			if failure != nil {
				return copied, &WriteError{failure}
			}
			move, want := copyOnce, int64(room)
			if bulk && plain && src.unread == nil {
				move = spliceOnce
			} else if helper != nil && src.state.Load()&unsettled != 0 {
				move = copyLast
			}
			if limit >= 0 {
				want = min(want, limit-copied)
			}
			var n int
			if n, err = move(dst, src, int(want)); n > 0 {
				copied, bulk = copied+int64(n), n >= bulkSize
			}
		}
		switch {
		case err == io.EOF && limit < 0:
			return copied, nil
		case err == io.EOF:
			return copied, io.ErrUnexpectedEOF
		case err != nil:
			return copied, err
		}
	}
	return copied, nil
}

func copyOnce(dst, src *Conn, want int) (int, error) {
	want = min(want, ReadSize())
	buffer := Borrow(want)
	defer Return(buffer)
	n, err := src.TryRead(buffer[:want])
	return writeOut(dst, buffer[:n], err)
}

// copyLast is copyOnce for a source that has probably ended.
func copyLast(dst, src *Conn, _ int) (int, error) {
	buffer := GetBuffer()
	defer buffer.Release()
	n, err := src.TryRead(buffer[:])
	if err == nil {
		var more int
		more, err = src.TryRead(buffer[n:])
		n += more
	}
	if n > 0 && err == io.EOF {
		dst.LastWords()
	}
	return writeOut(dst, buffer[:n], err)
}

// writeOut writes what was read before readErr.
func writeOut(dst *Conn, p []byte, readErr error) (int, error) {
	if len(p) == 0 {
		return 0, readErr
	}
	n, err := dst.Write(p)
	if err != nil {
		return n, &WriteError{err}
	}
	return n, readErr
}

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
