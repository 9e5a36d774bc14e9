package testkit

import (
	"context"
	"net"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// FreePort reserves a TCP port until the test ends. Connections to it are
// refused until something listens on it, which can be done again and again.
//
// The reservation is a socket that is bound but never listens. The kernel then
// gives the port to nobody who asks for any port, yet lets a server that sets
// SO_REUSEADDR, as nearly all do, bind it by number.
func FreePort(t testing.TB) int {
	t.Helper()
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { syscall.Close(fd) })
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{}); err != nil {
		t.Fatal(err)
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return bound.(*syscall.SockaddrInet4).Port
}

// FreeAddr is [FreePort] as an address on 127.0.0.1.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// ListenSocket returns the descriptor of a socket that listens as net.Listen's does,
// for netio.Adopt. The caller owns it.
func ListenSocket(t testing.TB, network, address string) (fd int) {
	t.Helper()
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	bound, err := config.Listen(context.Background(), network, address)
	Must(t, err)
	defer bound.Close()
	raw, err := bound.(*net.TCPListener).SyscallConn()
	Must(t, err)
	Must(t, raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }))
	Must(t, err)
	return fd
}

// Accept waits for the next connection of a netio.Listener.
func Accept[Conn any](l interface {
	Wait() error
	TryAccept() (*Conn, error)
}) (*Conn, error) {
	for {
		if err := l.Wait(); err != nil {
			return nil, err
		}
		if c, err := l.TryAccept(); c != nil || err != nil {
			return c, err
		}
	}
}
