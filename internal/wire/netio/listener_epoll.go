//go:build linux && !portable

package netio

import "golang.org/x/sys/unix"

// unpoll takes the socket out of the epoll set. Closing does that only if no
// other process has the socket, and this one would be woken by all its clients.
func (l *Listener) unpoll() {
	// It fails if the socket was never polled, or is closed.
	_ = l.socket.control(func(fd int) error { return unix.EpollCtl(l.socket.poller.epoll, unix.EPOLL_CTL_DEL, fd, nil) })
}
