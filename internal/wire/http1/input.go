package http1

import (
	"bytes"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// input buffers what has been read from a connection and not yet consumed.
type input struct {
	conn    *netio.Conn
	buf     []byte // borrowed
	r, w    int
	scanned int // bytes after r that hold no end of a head
	limit   int // on one read, unless it is zero
	charged int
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
	if in.buf != nil {
		netio.Return(in.buf)
		in.conn.Charge(-in.charged)
	}
	in.buf, in.r, in.w, in.scanned, in.charged = nil, 0, 0, 0, 0
}

// tryFill reads what has arrived, and reports whether that was anything.
func (in *input) tryFill() (bool, error) {
	if !in.conn.Readable() {
		return false, nil
	}
	want := netio.ReadSize()
	if in.limit > 0 {
		want = min(want, in.limit)
	}
	in.makeRoom(want)
	n, err := in.conn.TryRead(in.buf[in.w:min(len(in.buf), in.w+want)])
	in.w += n
	return n > 0, err
}

// fill waits for more input.
func (in *input) fill() error {
	for {
		if got, err := in.tryFill(); got || err != nil {
			return err
		}
		in.keep()
		if err := in.conn.WaitRead(); err != nil {
			return err
		}
	}
}

// keep comes before the unread bytes are held for long. It moves them to a buffer
// of their size, so that a peer pins little more than it has sent, and charges that.
func (in *input) keep() {
	if in.empty() {
		in.release()
		return
	}
	if size := len(in.unread()) + 1; 2*max(size, smallestKept) <= len(in.buf) {
		in.move(max(size, smallestKept))
	}
	in.conn.Charge(len(in.buf) - in.charged)
	in.charged = len(in.buf)
}

const smallestKept = 1 << 10

// move puts the unread bytes into another buffer, of at least that size.
func (in *input) move(size int) {
	old := in.buf
	in.buf = netio.Borrow(size)
	in.r, in.w = 0, copy(in.buf, old[in.r:in.w])
	if old != nil {
		netio.Return(old)
	}
}

// makeRoom moves the unread bytes to the front. Callers bound how many pile up.
func (in *input) makeRoom(want int) {
	switch {
	case in.empty() && len(in.buf) < want:
		in.move(want)
	case in.r > 0:
		in.r, in.w = 0, copy(in.buf, in.unread())
	case in.w == len(in.buf):
		in.move(2 * len(in.buf))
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
