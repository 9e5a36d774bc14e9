package netio

import (
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// Listener accepts connections.
type Listener struct {
	socket *Conn
	addr   netip.AddrPort
	held   atomic.Pointer[Conn] // see admit

	paused   atomic.Pointer[chan struct{}] // closed by Resume
	shared   atomic.Bool
	leaving  atomic.Bool // it is shared, and draining
	distant  atomic.Bool // a client has come from another host
	refusing sync.Once
	next     percpu.Shard // for the next client of TryAccept
}

// Adopt takes over a listening socket, which must be non-blocking.
func Adopt(fd int) (*Listener, error) {
	handshakeTurns() // They take their descriptors before any client can.
	l := &Listener{socket: newConn(fd, netip.AddrPort{}, AnyShard(), reading.ready)}
	l.addr = l.socket.LocalAddr()
	if err := setNoDelay(fd); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// DelayAcks makes the answer to a client's first bytes also acknowledge them,
// which saves a packet. Whoever finds those bytes incomplete must call
// [Conn.Acknowledge], or a client that uses Nagle's algorithm waits for 40 ms.
func (l *Listener) DelayAcks() { l.socket.quickAck(0) }

// Acknowledge acknowledges what has been received, without the usual delay.
func (c *Conn) Acknowledge() { c.quickAck(1) }

// Addr returns the bound address.
func (l *Listener) Addr() netip.AddrPort { return l.addr }

// Control runs f on the socket's descriptor, or returns net.ErrClosed.
func (l *Listener) Control(f func(fd int) error) error { return l.socket.control(f) }

// SetShared says whether another process goes on listening on the same socket.
func (l *Listener) SetShared(shared bool) { l.shared.Store(shared) }

// Pause has Wait report no client until Resume. Nobody may be waiting yet.
func (l *Listener) Pause() { l.paused.Store(new(make(chan struct{}))) }

// Resume ends a pause, and undoes another process's DelayAcks.
func (l *Listener) Resume() {
	l.socket.quickAck(1)
	l.unpause()
}

func (l *Listener) unpause() {
	if resumed := l.paused.Swap(nil); resumed != nil {
		close(*resumed)
	}
}

// Wait returns once a client may be waiting to be accepted, or with net.ErrClosed.
func (l *Listener) Wait() error {
	if resumed := l.paused.Load(); resumed != nil {
		<-*resumed
	}
	if l.leaving.Load() && l.held.Load() == nil {
		l.Close()
	}
	err := l.socket.wait(&l.socket.rd, reading)
	if err == os.ErrDeadlineExceeded { // only Drain sets a timeout
		l.Close()
		return net.ErrClosed
	}
	return err
}

// How long Drain waits for the handshakes that have begun: a round trip.
const (
	localHandshakeTime = 20 * time.Millisecond
	// HandshakeTime is for clients on other hosts, and so bounds how long a
	// drained port stays taken once its queue is empty.
	HandshakeTime = 300 * time.Millisecond
)

// Drain has Wait close the listener once no client is left to accept. Close
// would reset those that the kernel has already told that they are connected.
// A shared socket is left as it is, with its queue, to the other process.
func (l *Listener) Drain() {
	switch {
	case l.paused.Load() != nil:
		l.Close()
	case l.shared.Load():
		l.leaving.Store(true)
		l.socket.SetReadTimeout(time.Nanosecond)
	default:
		_ = l.RefuseDials() // Whoever wants to know has asked before.
		if l.distant.Load() {
			l.socket.SetReadTimeout(HandshakeTime)
		} else {
			l.socket.SetReadTimeout(localHandshakeTime)
		}
	}
}

// RefuseDials lets no further handshake begin, unless the socket is shared. If
// that fails, those who connect just as it closes are reset. Only the first call counts.
func (l *Listener) RefuseDials() (err error) {
	if !l.shared.Load() {
		l.refusing.Do(func() { err = l.socket.control(refuseDials) })
	}
	return err
}

// TryAccept returns the next connection, or nil and no error if there is none.
// Any error but net.ErrClosed is passing, such as a lack of descriptors.
func (l *Listener) TryAccept() (*Conn, error) {
	if l.held.Load() != nil {
		if c := l.held.Swap(nil); c != nil {
			return l.readmit(c)
		}
	}
	s := l.socket
	if ok, err := s.beginRead(); !ok {
		return nil, err
	}
	fd, remote, errno := sysAccept(int(s.fd))
	// An accept makes a socket before it finds that nobody waits, so asking is cheaper.
	if errno != syscall.EAGAIN && (errno != 0 || sysReady(int(s.fd), unix.POLLIN)) {
		s.state.Or(reading.ready)
	}
	s.release()
	switch errno {
	case 0:
		l.next = (l.next + 1) % percpu.Shard(percpu.Shards)
		return l.admit(l.newClient(fd, remote, l.next))
	case syscall.EAGAIN, syscall.EINTR, syscall.ECONNABORTED:
		return nil, nil
	}
	return nil, os.NewSyscallError("accept", errno)
}

// Backlogged reports whether TryAccept has left a client waiting.
func (l *Listener) Backlogged() bool { return l.socket.state.Load()&reading.ready != 0 }

// HelpAccept is TryAccept for further goroutines, while the one that waits cannot keep
// up. It returns nil as soon as there is no client, or anything that is not routine.
func (l *Listener) HelpAccept() *Conn {
	if l.leaving.Load() || ScarceLately() || !l.socket.acquire() {
		return nil
	}
	fd, remote, errno := sysAccept(int(l.socket.fd))
	l.socket.release()
	if errno != 0 {
		return nil // TryAccept meets the same error
	}
	fits(fd, acceptBelow) // If it does not, this was the last.
	return l.newClient(fd, remote, AnyShard())
}

func (l *Listener) newClient(fd int, remote netip.AddrPort, shard percpu.Shard) *Conn {
	if !l.distant.Load() && !remote.Addr().IsLoopback() {
		l.distant.Store(true)
	}
	// The request has often arrived already, so the first read does not ask.
	return newConn(fd, remote, shard, reading.ready)
}

// Close stops listening, and ends a Wait in progress.
func (l *Listener) Close() error {
	defer l.dropHeld()
	defer l.unpause()
	if l.socket.acquire() {
		defer l.socket.release()
		// Closing does this only if no other process has the socket, and this one
		// would be woken by all its clients.
		defer l.socket.unpoll()
	}
	return l.socket.Close()
}
