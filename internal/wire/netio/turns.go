package netio

import (
	"net"
	"os"
	"runtime"
	"sync"
)

// handshakeTurns limits the server handshakes that compete for the CPU. A
// signature takes up to a millisecond, and the scheduler serves goroutines in
// turn, so a burst of thousands would hold up every request and probe for seconds.
//
// Those that have been answered have a line of their own. Behind the new ones
// they would run out of time in a long burst, with their signatures wasted.
var handshakeTurns = sync.OnceValues(func() (fresh, answered chan struct{}) {
	n := handshakesPerThread * runtime.GOMAXPROCS(0)
	return make(chan struct{}, n), make(chan struct{}, n)
})

const handshakesPerThread = 16

func (t *tlsLayer) line() chan struct{} {
	fresh, answered := handshakeTurns()
	if t.answered {
		return answered
	}
	return fresh
}

// takeTurn waits until a server's handshake may compute. It fails if the
// connection has meanwhile been closed or run out of time.
func (t *tlsLayer) takeTurn() error {
	if !t.takesTurns || t.hasTurn {
		return nil
	}
	t.line() <- struct{}{}
	t.hasTurn = true
	// A turn that is used at once is never seen to be taken, and the rest of the
	// burst would stay in the scheduler's queue and not move to this one.
	runtime.Gosched()
	switch c := t.socket; {
	case c.state.Load()&reading.stopped != 0:
		return net.ErrClosed
	case c.deadline != 0 && Now() >= c.deadline:
		return os.ErrDeadlineExceeded
	}
	return nil
}

// endTurn comes before anything that may wait for the peer.
func (t *tlsLayer) endTurn() {
	if t.hasTurn {
		t.hasTurn = false
		<-t.line()
	}
}

// endTurnToAnswer is endTurn before a write.
func (t *tlsLayer) endTurnToAnswer() {
	if t.hasTurn {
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
