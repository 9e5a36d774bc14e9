package netio

import (
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Delivery is the part of TCP_INFO that tells a silent peer from a slow one.
type Delivery struct {
	Unacked    int // segments in flight
	Probes     int // window probes or keep-alives sent since the last ACK
	Unsent     int // bytes still queued here
	SendWindow int // bytes that the peer last offered to take
	// SinceSent counts retransmissions as sending.
	SinceAck, SinceData, SinceSent time.Duration
	RTT                            time.Duration
}

// Quiet reports whether an idle connection is still open and has received
// nothing. If it has not, the connection must be closed: the check may have
// consumed input. It usually makes no system call, so it misses what has come
// since the poller last ran; see [Conn.Recheck].
func (c *Conn) Quiet() bool {
	if c.state.Load()&polled == 0 {
		c.Recheck()
	}
	if c.Readable() {
		var probe [1]byte
		if n, err := c.TryRead(probe[:]); n > 0 || err != nil {
			return false
		}
	}
	return c.tls == nil || c.tls.input.seen == 0 // or crypto/tls holds part of a record
}

// Recheck makes the next read, or Quiet, ask the kernel.
func (c *Conn) Recheck() { c.state.Or(reading.ready) }

// PeerGone reports whether the connection has failed, and whether the peer has
// closed its sending side. It reads nothing, and any goroutine may call it.
func (c *Conn) PeerGone() (reset, closed bool) {
	if state := c.state.Load(); state&(polled|unsettled) == polled && c.users.Load()&closing == 0 {
		return false, false
	}
	var events int16
	if c.control(func(fd int) error {
		fds := []unix.PollFd{{Fd: int32(fd), Events: peerClosed}}
		_, _ = unix.Poll(fds, 0) // an interrupted call reports no event
		events = fds[0].Revents
		return nil
	}) != nil {
		return true, true
	}
	return events&(unix.POLLERR|unix.POLLHUP) != 0, events != 0
}

// maxLinger bounds Linger, however busily the peer sends.
const maxLinger = 10 * time.Second

// Linger is Finish for a peer that may still be sending. Closing at once would
// reset the connection, and the peer could lose what it was sent (RFC 9112,
// 9.6). So its input is discarded until it closes too, or is silent that long.
// No other call may be in progress.
func (c *Conn) Linger(silence time.Duration) {
	defer c.Close()
	c.Charge(GoroutineCost)
	c.SetTimeout(silence)
	c.SetDeadline(Now().Add(max(maxLinger, silence)))
	if c.CloseWrite() != nil {
		return
	}
	c.Resume()
	c.tlsInput = BufferSize // the buffer below is not to be charged as that of crypto/tls
	for err := error(nil); err == nil && Now() < c.deadline; {
		buffer := GetBuffer()
		_, err = c.tryReadRaw(buffer[:])
		buffer.Release()
		if err == nil {
			err = c.wait(&c.rd, reading)
		}
	}
}

func fromSockaddr(sa syscall.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *syscall.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *syscall.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port))
	}
	return netip.AddrPort{}
}

func setNoDelay(fd int) error { return sysSetTCP(fd, syscall.TCP_NODELAY, 1) }

func syscallError(call string, errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError(call, errno)
}
