//go:build !linux

package netio

import (
	"errors"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const peerClosed = 0 // poll cannot tell

func sysSocket(family int) (int, error) {
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	return fd, prepareSocket(fd)
}

func sysAccept(listener int) (int, netip.AddrPort, syscall.Errno) {
	fd, sa, err := syscall.Accept(listener)
	if err == nil {
		err = prepareSocket(fd)
	}
	return fd, fromSockaddr(sa), errnoOf(err)
}

func prepareSocket(fd int) error {
	syscall.CloseOnExec(fd)
	err := syscall.SetNonblock(fd, true)
	if err != nil {
		sysClose(fd)
	}
	return err
}

func sysConnect(fd int, addr netip.AddrPort) syscall.Errno {
	if addr.Addr().Is4() {
		return errnoOf(syscall.Connect(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}))
	}
	return errnoOf(syscall.Connect(fd, &syscall.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}))
}

func sysShutdown(fd int) syscall.Errno { return errnoOf(syscall.Shutdown(fd, syscall.SHUT_WR)) }

func sysSetTCP(fd, option int, value int32) error {
	return os.NewSyscallError("setsockopt", syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, option, int(value)))
}

func sysNoLinger(fd int) error {
	return syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
}

func refuseDials(int) error         { return errors.ErrUnsupported }
func sysQueues(int) (queues, error) { return queues{}, errors.ErrUnsupported }
func sysLimitUnsent(_, _ int) error { return errors.ErrUnsupported }
func boundInput(_, _ int) error     { return errors.ErrUnsupported }
func sysUnsent(int) int             { return 0 }

func sysReady(fd int, event int16) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, 0)
	return n != 0 || err != nil
}

func (c *Conn) quickAck(int32) {}

// Delivery is available on Linux only.
func (c *Conn) Delivery() (d Delivery, ok bool) { return d, false }

// ProbePeer is available on Linux only.
func (c *Conn) ProbePeer(_, _ time.Duration) error { return errors.ErrUnsupported }

// HandshakeTTL is known only on Linux.
func (c *Conn) HandshakeTTL() int { return 0 }

// SetTTL is of use only on Linux.
func (c *Conn) SetTTL(int) {}

func spliceOnce(dst, src *Conn, want int) (int, error) { return copyOnce(dst, src, want) }

type idlePipes struct{}
