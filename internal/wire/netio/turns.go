package netio

import (
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Handshakes yield to established traffic. A signature costs as much as tens of
// requests, and the scheduler looks at the network only when it has nothing to
// run, or every 10 ms. So a server's handshake computes only while it holds a
// turn, there is one turn for each thread, and between handshakes a turn waits
// until the network has been looked at and all that was ready has run.
var handshakeTurns = sync.OnceValue(func() *turns { return newTurns(runtime.GOMAXPROCS(0)) })

// turns hands out turns in the order of asking, but first to handshakes that
// have been answered. Behind the new ones they would run out of time in a long
// burst, with their signatures wasted.
type turns struct {
	free chan *turn
	// answered has no buffer, so it takes a turn only for one who is waiting.
	answered chan *turn
}

func newTurns(n int) *turns {
	all := &turns{make(chan *turn, n), make(chan *turn)}
	for range n {
		t := new(turn)
		t.bell.open()
		all.free <- t
	}
	return all
}

func (ts *turns) take(answered bool) (t *turn) {
	if !answered {
		return <-ts.free
	}
	select {
	case t = <-ts.answered:
	case t = <-ts.free:
	}
	return t
}

func (ts *turns) giveBack(t *turn) {
	select {
	case ts.answered <- t:
	default:
		ts.free <- t
	}
}

// turn is one thread's worth of handshakes.
type turn struct {
	// credit is how much longer handshakes may compute before they yield.
	credit time.Duration
	began  Instant
	bell   bell
}

const (
	// baseCredit spares the cheap steps of a handshake a yield each.
	baseCredit = 500 * time.Microsecond
	// maxCredit bounds the wait of established traffic after a pause of the process.
	maxCredit = 50 * time.Millisecond
)

// begin yields if that is due. Handshakes then get half as long as the others
// took, so that on a saturated router they keep a third of the time.
func (t *turn) begin() {
	if t.began = Now(); t.credit > 0 {
		return
	}
	t.bell.awaitPoll()
	runtime.Gosched() // Those that the same poll woke go first.
	now := Now()
	t.credit, t.began = min(baseCredit+now.Sub(t.began)/2, maxCredit), now
}

func (t *turn) end() { t.credit -= Now().Sub(t.began) }

// bell is a pipe to oneself, by which a goroutine waits for the scheduler's next
// look at the network. Neither Gosched nor a timer brings that about.
type bell struct {
	in  syscall.RawConn
	out *os.File
}

// open may fail for lack of descriptors. The next awaitPoll tries again.
func (b *bell) open() {
	if in, out, err := os.Pipe(); err == nil {
		b.in, _ = in.SyscallConn() // It fails only for a nil file.
		b.out = out
	}
}

func (b *bell) awaitPoll() {
	if b.in == nil {
		b.open()
		return
	}
	var token [1]byte
	rung := false
	// An error only cuts the wait short.
	_ = b.in.Read(func(fd uintptr) (done bool) {
		if rung {
			_, _ = syscall.Read(int(fd), token[:])
			return true
		}
		_, err := b.out.Write(token[:])
		rung = true
		return err != nil
	})
}

// takeTurn waits until a server's handshake may compute. It fails if the
// connection has meanwhile been closed or run out of time.
func (t *tlsLayer) takeTurn() error {
	if t.turns == nil {
		return nil
	}
	if t.turn == nil {
		t.turn = t.turns.take(t.answered)
		t.turn.begin()
	}
	c := t.socket
	switch {
	case c.state.Load()&reading.stopped != 0:
		return net.ErrClosed
	case c.deadline != 0 && Now() >= c.deadline:
		return os.ErrDeadlineExceeded
	}
	// A client that has closed its side before our answer can never finish, so it
	// gets no signature. Later, a request may precede the close.
	if !t.answered && c.unread == nil {
		if reset, closed := c.PeerGone(); reset || closed {
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}

// endTurn comes before anything that may wait for the peer.
func (t *tlsLayer) endTurn() {
	if t.turn != nil {
		t.turn.end()
		t.turns.giveBack(t.turn)
		t.turn = nil
	}
}

// endTurnToAnswer is endTurn before a write.
func (t *tlsLayer) endTurnToAnswer() {
	if t.turn != nil {
		t.endTurn()
		t.answered = true
	}
}

// readInTurn is a handshake's read. What it returns may be costly to process.
func (t *tlsLayer) readInTurn(p []byte) (int, error) {
	n, err := t.socket.tryReadRaw(p)
	if n == 0 && err == nil {
		t.endTurn()
		n, err = t.socket.Read(p)
	}
	if err != nil {
		return n, err
	}
	if err := t.takeTurn(); err != nil {
		return 0, err
	}
	return n, nil
}
