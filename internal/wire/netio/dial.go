package netio

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// ErrPending is returned by [Conn.Connected] while the peer has not answered.
var ErrPending = errors.New("still connecting")

// Connect starts to connect, without waiting. Call Connected before anything
// but Close.
//
// The handshake's last ACK is held back until the first write, which carries it,
// or until the first wait for input. That saves a packet, and the peer's program
// never sees a connection that is reset before either.
func Connect(addr netip.AddrPort, shard percpu.Shard) (*Conn, error) {
	addr = netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
	family := syscall.AF_INET6
	if addr.Addr().Is4() {
		family = syscall.AF_INET
	} else if UnixPath(addr) != "" {
		family = syscall.AF_UNIX
	}
	fd, err := sysSocket(family)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if !fits(fd, connectBelow) {
		sysClose(fd)
		return nil, os.NewSyscallError("socket", syscall.EMFILE)
	}
	c := newConn(fd, addr, shard, acksHeld)
	if c.quickAck(0); family == syscall.AF_UNIX {
		err = os.NewSyscallError("connect", syscall.Connect(fd, &syscall.SockaddrUnix{Name: UnixPath(addr)}))
	} else if err = setNoDelay(fd); err == nil {
		if errno := sysConnect(fd, addr); errno != syscall.EINPROGRESS && errno != syscall.EINTR {
			err = syscallError("connect", errno)
		}
	}
	if err == nil {
		err = c.poll(writing)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Connected waits until the connection is made or has failed. At due it returns
// ErrPending, having asked the kernel itself, and may then be called again.
// After any other error the caller closes the connection.
func (c *Conn) Connected(due Instant) error {
	for {
		state := c.state.Load()
		if state&writing.stopped != 0 {
			return net.ErrClosed
		}
		if state&(writing.ready|unsettled) == writing.ready {
			return nil
		}
		now := Now()
		if state&writing.ready != 0 || now >= due {
			c.state.And(^writing.ready)
			if err := c.control(connectResult); err != ErrPending || now >= due {
				return err
			}
		}
		if err := c.sleep(&c.wr, writing, now, due, c.wr.timeout.Load()); err != nil {
			return err
		}
	}
}

func connectResult(fd int) error {
	if _, err := syscall.Getpeername(fd); err == nil {
		return nil
	}
	errno, err := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_ERROR)
	if err == nil && errno == 0 {
		return ErrPending
	}
	if err == nil {
		err = syscall.Errno(errno)
	}
	return os.NewSyscallError("connect", err)
}

// UnixAddr returns the address that stands for a Unix socket wherever a TCP address
// is expected. It is the unspecified one, which cannot be dialled, with the path as its zone.
func UnixAddr(path string) netip.AddrPort {
	return netip.AddrPortFrom(netip.IPv6Unspecified().WithZone(path), 0)
}

// UnixPath undoes [UnixAddr]. It returns nothing for a TCP address.
func UnixPath(addr netip.AddrPort) string {
	if addr.Port() != 0 {
		return ""
	}
	return addr.Addr().Zone()
}
