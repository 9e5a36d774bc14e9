//go:build !linux

package netio

import (
	"errors"
	"net/netip"
	"syscall"
	"time"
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

// Delivery is available on Linux only.
func (c *Conn) Delivery() (d Delivery, ok bool) { return d, false }

// ProbePeer is available on Linux only.
func (c *Conn) ProbePeer(_, _ time.Duration) error { return errors.ErrUnsupported }
