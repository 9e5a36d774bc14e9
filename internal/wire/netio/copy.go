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
// for input it holds neither a buffer nor a pipe.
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
			move, want := copyOnce, int64(1<<30)
			if bulk && plain && src.unread == nil {
				move = spliceOnce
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
	buffer := GetBuffer()
	defer buffer.Release()
	n, err := src.TryRead(buffer[:min(want, BufferSize)])
	if n == 0 {
		return 0, err
	}
	if n, err = dst.Write(buffer[:n]); err != nil {
		return n, &WriteError{err}
	}
	return n, nil
}
