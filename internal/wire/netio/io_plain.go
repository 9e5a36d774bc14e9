//go:build !linux || race || portable

package netio

import (
	"errors"
	"syscall"
)

// The race detector sees what these calls do to memory, unlike raw ones.

func sysRecv(fd int, p []byte) (int, syscall.Errno) {
	n, err := syscall.Read(fd, p)
	return n, errnoOf(err)
}

func sysSend(fd int, p []byte, _ bool) (int, syscall.Errno) {
	n, err := syscall.Write(fd, p)
	return n, errnoOf(err)
}

func errnoOf(err error) syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno
}

// sysClose ignores the result: the descriptor is gone whatever it says.
func sysClose(fd int) { _ = syscall.Close(fd) }
