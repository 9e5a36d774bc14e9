package http1

import (
	"bytes"
	"math/bits"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// input buffers what has been read from a connection and not yet consumed.
type input struct {
	conn     *netio.Conn
	borrowed *netio.Buffer
	buf      []byte // the borrowed buffer, or one of its own for a slow or large head
	r, w     int
	scanned  int // bytes after r that hold no end of a head
}

func (in *input) unread() []byte { return in.buf[in.r:in.w] }
func (in *input) empty() bool    { return in.r == in.w }

// take consumes n bytes, which stay valid until the next fill or release.
func (in *input) take(n int) []byte {
	in.r += n
	in.scanned = 0
	return in.buf[in.r-n : in.r]
}

// release gives the buffer back, with whatever is unread in it.
func (in *input) release() {
	if in.borrowed != nil {
		in.borrowed.Release()
	}
	in.borrowed, in.buf, in.r, in.w, in.scanned = nil, nil, 0, 0, 0
}

// tryFill reads what has arrived, and reports whether that was anything.
func (in *input) tryFill() (bool, error) {
	if !in.conn.Readable() {
		return false, nil
	}
	in.makeRoom()
	n, err := in.conn.TryRead(in.buf[in.w:])
	in.w += n
	return n > 0, err
}

// fill waits for more input.
func (in *input) fill() error {
	for {
		if got, err := in.tryFill(); got || err != nil {
			return err
		}
		if in.empty() {
			in.release()
		}
		if err := in.conn.WaitRead(); err != nil {
			return err
		}
	}
}

// shrink gives the buffer back and keeps the unread bytes in a smaller one, so
// that a client who sends a head slowly pins little more than it has sent.
func (in *input) shrink() {
	const least = 1 << 10
	size := max(least, 1<<bits.Len(uint(len(in.unread()))))
	if in.borrowed == nil || size >= netio.BufferSize {
		return
	}
	own := make([]byte, size)
	in.buf, in.r, in.w = own, 0, copy(own, in.unread())
	in.borrowed.Release()
	in.borrowed = nil
}

// makeRoom moves the unread bytes to the front. Callers bound how many pile up.
func (in *input) makeRoom() {
	switch {
	case in.borrowed == nil && in.empty():
		in.borrowed = netio.GetBuffer()
		in.buf, in.r, in.w, in.scanned = in.borrowed[:], 0, 0, 0
	case in.r > 0:
		in.r, in.w = 0, copy(in.buf, in.unread())
	case in.w == len(in.buf):
		in.buf = append(in.buf, make([]byte, len(in.buf))...)
	}
}

// headLength returns the length of the unread bytes up to and including the
// first empty line that follows a line, or zero if there is none yet.
func (in *input) headLength() int {
	data := in.unread()
	for at := in.scanned; ; {
		i := bytes.IndexByte(data[at:], '\n')
		if i < 0 {
			in.scanned = max(0, len(data)-2)
			return 0
		}
		at += i + 1
		switch rest := data[at:]; {
		case len(rest) > 0 && rest[0] == '\n':
			return at + 1
		case len(rest) > 1 && rest[0] == '\r' && rest[1] == '\n':
			return at + 2
		}
	}
}

// detach returns a copy of the unread bytes, and releases the buffer.
func (in *input) detach() []byte {
	rest := bytes.Clone(in.unread())
	in.release()
	return rest
}
