package netio

import (
	"math"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel gives out the lowest descriptor that is free, so the number of a
// new one tells that all below it are taken, and nothing has to be counted. The
// highest numbers are kept from ever more uses, the least needed first.
var (
	descriptorLimit = readDescriptorLimit()
	// From scarceFrom on there are no pipes, and callers economise; see [Conn.Scarce].
	scarceFrom = descriptorLimit - descriptorLimit/8
	// From acceptBelow on clients wait, so that those who are in can reach a pod.
	acceptBelow = descriptorLimit - descriptorLimit/16
	// What lies beyond connectBelow is for the rest of the process: its probes,
	// its files and the API server.
	connectBelow = descriptorLimit - descriptorLimit/32

	lastScarce atomic.Int64 // Instant
)

func readDescriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// DescriptorLimit returns how many files the process could have open when it started.
func DescriptorLimit() int { return descriptorLimit }

// Scarce reports whether seven eighths of the descriptors were taken when the
// connection was made.
func (c *Conn) Scarce() bool { return int(c.fd) >= scarceFrom }

// ScarceLately reports whether that has held for any connection of the last seconds.
func ScarceLately() bool {
	const lately = 3 * time.Second
	last := Instant(lastScarce.Load())
	return last != 0 && Now().Sub(last) < lately
}

// fits reports whether a new descriptor lies below a ceiling.
func fits(fd, ceiling int) bool {
	if fd >= scarceFrom {
		lastScarce.Store(int64(Now()))
	}
	return fd < ceiling
}

// admit returns a client's connection, unless its descriptor is too high. An
// accept cannot be undone, so the listener then holds it, and accepts no other.
func (l *Listener) admit(c *Conn) (*Conn, error) {
	if fits(int(c.fd), acceptBelow) {
		return c, nil
	}
	l.socket.state.Or(reading.ready) // Wait returns for it too.
	if l.held.Store(c); l.socket.users.Load()&closing != 0 {
		l.dropHeld() // too late for Close to do it
	}
	return nil, os.NewSyscallError("accept", syscall.EMFILE)
}

// readmit tries again for a connection that was held, with the lowest descriptor there is.
func (l *Listener) readmit(c *Conn) (*Conn, error) {
	if fd, err := unix.FcntlInt(uintptr(c.fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		sysClose(max(fd, int(c.fd)))
		c.fd = min(int32(fd), c.fd)
	}
	return l.admit(c)
}

func (l *Listener) dropHeld() {
	if c := l.held.Swap(nil); c != nil {
		c.Close()
	}
}
