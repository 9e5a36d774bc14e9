//go:build linux && !race && !portable

package netio

import (
	"syscall"
	"unsafe"
)

// These calls never block, so they bypass the scheduler, which would otherwise
// hand the thread's work to another thread whenever the kernel takes a while.
// recvfrom and sendto also skip the file layer that read and write go through.

func sysRecv(fd int, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM,
		uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

// With hold, the kernel may keep the end of p back for what follows.
func sysSend(fd int, p []byte, hold bool) (int, syscall.Errno) {
	flags := uintptr(syscall.MSG_NOSIGNAL)
	if hold {
		flags |= syscall.MSG_MORE
	}
	n, _, errno := syscall.RawSyscall6(syscall.SYS_SENDTO,
		uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

// sysClose ignores the result: the descriptor is gone whatever it says.
func sysClose(fd int) { _, _, _ = syscall.RawSyscall(syscall.SYS_CLOSE, uintptr(fd), 0, 0) }
