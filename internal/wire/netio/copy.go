package netio

import "io"

// WriteError marks an error of [Copy] as the destination's.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// Copy moves limit bytes from src to dst, or all of them if limit is negative.
// Input that ends before the limit gives io.ErrUnexpectedEOF. While it waits
// for input it holds neither a buffer nor a pipe.
func Copy(dst, src *Conn, limit int64) (copied int64, err error) {
	// Splicing costs more than copying a small message, so it begins only once
	// a read has filled the buffer, and ends when the flow thins out.
	bulk := limit > BufferSize
	for copied != limit {
		want := int64(1 << 30)
		if limit >= 0 {
			want = min(want, limit-copied)
		}
		if err = src.WaitRead(); err != nil {
			return copied, err
		}
		var n int
		if bulk && dst.tls == nil && src.tls == nil && src.unread == nil {
			n, err = spliceOnce(dst, src, int(want))
		} else {
			n, err = copyOnce(dst, src, int(want))
		}
		if n > 0 {
			bulk = n >= BufferSize/2
		}
		copied += int64(n)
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
