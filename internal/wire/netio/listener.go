package netio

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Listener accepts connections.
type Listener struct {
	socket *Conn
	addr   netip.AddrPort
	held   atomic.Pointer[Conn] // see admit
}

// Listen opens a listener as net.Listen does: "tcp6" takes IPv6 only, and "tcp"
// both families.
func Listen(network, address string) (*Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	bound, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	defer bound.Close()
	raw, err := bound.(*net.TCPListener).SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if err := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	l := &Listener{socket: newConn(fd, netip.AddrPort{}, reading.ready)}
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

// Wait returns once a client may be waiting to be accepted, or with net.ErrClosed.
func (l *Listener) Wait() error {
	err := l.socket.wait(&l.socket.rd, reading)
	if err == os.ErrDeadlineExceeded { // only Drain sets a timeout
		l.Close()
		return net.ErrClosed
	}
	return err
}

// handshakeTime is how long Drain waits for the handshakes that have begun.
const handshakeTime = 50 * time.Millisecond

// Drain has Wait close the listener once no client is left to accept. Close
// would reset those that the kernel has already told that they are connected.
// Newer ones are ignored meanwhile, and so are refused when they try again.
func (l *Listener) Drain() {
	// Without the filter, only those that come in the last moment are reset.
	_ = l.socket.control(ignoreDials)
	l.socket.SetReadTimeout(handshakeTime)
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
	s.release()
	if errno == syscall.EAGAIN {
		return nil, nil
	}
	s.state.Or(reading.ready)
	switch errno {
	case 0:
		// The request has often arrived already, so the first read does not ask.
		return l.admit(newConn(fd, remote, reading.ready))
	case syscall.EINTR, syscall.ECONNABORTED:
		return nil, nil
	}
	return nil, os.NewSyscallError("accept", errno)
}

// Accept waits for the next connection.
func (l *Listener) Accept() (*Conn, error) {
	for {
		if err := l.Wait(); err != nil {
			return nil, err
		}
		if c, err := l.TryAccept(); c != nil || err != nil {
			return c, err
		}
	}
}

// Close stops listening, and ends a Wait in progress.
func (l *Listener) Close() error {
	defer l.dropHeld()
	return l.socket.Close()
}
