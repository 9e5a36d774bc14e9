package netio

import "io"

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
