package netio

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// Conn is a TCP connection, with TLS on top once a handshake has been made.
type Conn struct {
	state atomic.Uint32 // the bits of wait.go
	// users counts the system calls in progress, so that the descriptor is not
	// closed, and its number given to another client, under one of them.
	users  atomic.Int32
	fd     int32
	serial int32 // tells this connection's events from a predecessor's
	shard  percpu.Shard
	tls    *tlsLayer
	// lastWords means that only the end of the connection follows what is written.
	lastWords bool
	unread    []byte // comes before anything in the socket

	rd, wr   half
	progress atomic.Int64 // Instant; see noteProgress
	deadline Instant
	watcher  Watcher

	sendRoom
	footprint

	parking    alarm
	forwarding *forwarding

	remote netip.AddrPort
	hook   pollHook //nolint:unused // Only the portable poller has one.
}

const closing = 1 << 30 // in Conn.users

func newConn(fd int, remote netip.AddrPort, shard percpu.Shard, state uint32) *Conn {
	startPollers()
	c := &Conn{fd: int32(fd), serial: rand.Int32(), shard: shard, remote: remote}
	c.meter.Join(shard)
	c.state.Store(state)
	c.room = BufferSize + measureEvery
	c.meter.Add(socketCost)
	return c
}

// acquire keeps the descriptor open until release. It fails once Close has begun.
func (c *Conn) acquire() bool {
	for {
		n := c.users.Load()
		if n&closing != 0 {
			return false
		}
		if c.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (c *Conn) release() {
	if c.users.Add(-1) == closing {
		c.dispose()
	}
}

// control runs f on the descriptor, unless the connection is closed.
func (c *Conn) control(f func(fd int) error) error {
	if !c.acquire() {
		return net.ErrClosed
	}
	defer c.release()
	return f(int(c.fd))
}

// TryRead reads what has arrived, and returns 0 and no error if nothing has.
func (c *Conn) TryRead(p []byte) (int, error) {
	if c.tls != nil {
		return c.tls.tryRead(p)
	}
	return c.tryReadRaw(p)
}

// Read waits until it can read something.
func (c *Conn) Read(p []byte) (int, error) {
	for {
		if n, err := c.TryRead(p); n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		if err := c.wait(&c.rd, reading); err != nil {
			return 0, err
		}
	}
}

// Readable reports whether TryRead may find something. It makes no system call.
func (c *Conn) Readable() bool {
	return c.state.Load()&(reading.ready|reading.stopped) != 0 || c.holdsInput()
}

func (c *Conn) holdsInput() bool { return c.unread != nil || c.tls != nil && c.tls.mayHold }

// WaitRead waits until Readable holds, so that a caller can borrow its buffer late.
func (c *Conn) WaitRead() error {
	if c.holdsInput() {
		return nil
	}
	return c.wait(&c.rd, reading)
}

// Unread puts a copy of p back in front of the socket's input, beneath TLS.
func (c *Conn) Unread(p []byte) {
	if len(p) > 0 {
		c.unread = append(append(make([]byte, 0, len(p)+len(c.unread)), p...), c.unread...)
	}
}

func (c *Conn) tryReadRaw(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if c.unread != nil {
		n := copy(p, c.unread)
		if c.unread = c.unread[n:]; len(c.unread) == 0 {
			c.unread = nil
		}
		return n, nil
	}
	if ok, err := c.beginRead(); !ok {
		return 0, err
	}
	n, errno := sysRecv(int(c.fd), p)
	c.chargeInput(n, len(p))
	return c.endRead(n, errno, n < len(p))
}

// beginRead reports whether a read is worth making. If so, endRead must follow.
func (c *Conn) beginRead() (bool, error) {
	switch state := c.state.Load(); {
	case state&reading.stopped != 0:
		return false, net.ErrClosed
	case state&reading.ready == 0:
		return false, nil
	case !c.acquire():
		return false, net.ErrClosed
	}
	// Cleared before the call, so that what arrives during it is not lost.
	c.state.And(^reading.ready)
	return true, nil
}

// endRead takes a read's result. A short read has emptied the socket, and the
// poller announces whatever comes later, so no second read has to find that out.
func (c *Conn) endRead(n int, errno syscall.Errno, short bool) (int, error) {
	c.release()
	if errno == syscall.EAGAIN {
		return 0, nil
	}
	if n <= 0 || !short || c.state.Load()&unsettled != 0 {
		c.state.Or(reading.ready)
	}
	switch {
	case errno == syscall.EINTR:
		return 0, nil
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0 && c.state.Load()&broken != 0:
		return 0, os.NewSyscallError("read", syscall.ECONNRESET)
	case n == 0:
		return 0, io.EOF
	}
	if c.rd.bytes < proven {
		c.sizeInput(c.rd.bytes, c.rd.bytes+int64(n))
	}
	if short && c.queuedIn.Load() != 0 {
		c.setQueuedIn(0)
	}
	c.noteProgress(&c.rd, n, writing)
	return n, nil
}

// Write sends all of p, or fails.
func (c *Conn) Write(p []byte) (int, error) {
	if c.tls != nil {
		return c.tls.write(p)
	}
	return c.writeRaw(p)
}

func (c *Conn) writeRaw(p []byte) (sent int, err error) {
	for sent < len(p) && err == nil {
		if err = c.beginWrite(); err == nil {
			n, errno := sysSend(int(c.fd), p[sent:], c.lastWords)
			n, err = c.endWrite(n, errno, c.pinnedBy(p))
			sent += n
		}
	}
	return sent, err
}

// pinnedBy returns the memory that a write of p holds while it waits. Under TLS
// the caller has the same in clear.
func (c *Conn) pinnedBy(p []byte) int {
	if c.tls != nil {
		return 2 * cap(p)
	}
	return cap(p)
}

func (c *Conn) beginWrite() error {
	state := c.state.Load()
	if state&writing.stopped != 0 || !c.acquire() {
		return net.ErrClosed
	}
	if state&writing.ready != 0 { // cleared before the call, as for a read
		c.state.And(^writing.ready)
	}
	return nil
}

// endWrite takes a write's result, and waits if there was no room. There nearly
// always is, so writes are tried without looking at the ready bit.
func (c *Conn) endWrite(n int, errno syscall.Errno, held int) (int, error) {
	c.release()
	switch errno {
	case 0:
		c.noteProgress(&c.wr, n, reading)
		c.noteWritten(n)
		if c.deadline != 0 { // the peer owes the answer only from now
			c.awaitedAt.Store(0)
		}
		return n, nil
	case syscall.EINTR:
		return 0, nil
	case syscall.EAGAIN:
		return 0, c.awaitWritable(held)
	case syscall.EPIPE: // the peer's input had ended cleanly first
	default:
		c.state.Or(broken)
	}
	return 0, os.NewSyscallError("write", errno)
}

// StopRead fails the read in progress and all later ones with net.ErrClosed.
// The peer notices nothing.
func (c *Conn) StopRead() { c.notify(reading.stopped) }

// StopWrite is StopRead for writes.
func (c *Conn) StopWrite() { c.notify(writing.stopped) }

// Resume undoes StopRead and StopWrite, but not Close.
func (c *Conn) Resume() {
	stopped := reading.stopped | writing.stopped
	if c.state.And(^stopped); c.users.Load()&closing != 0 {
		c.notify(stopped)
	}
}

// CloseWrite tells the peer that nothing more will be sent.
func (c *Conn) CloseWrite() error {
	if err := c.endOutput(); err != nil {
		return err
	}
	return c.control(func(fd int) error {
		return syscallError("shutdown", sysShutdown(fd))
	})
}

// endOutput sends TLS's close_notify. What was written before is complete, even if that fails.
func (c *Conn) endOutput() error {
	if c.tls == nil {
		return nil
	}
	before := c.blockedAt.Load()
	defer c.blockedAt.Store(before)
	return c.tls.conn.CloseWrite()
}

// Close closes the socket and ends the calls in progress. It sends no TLS
// close_notify, so that a cut message cannot look complete; see [Conn.Finish].
// If a writer was waiting for room, what is unsent is dropped with a reset.
func (c *Conn) Close() error {
	if !c.acquire() {
		return nil
	}
	if c.blockedAt.Load() != 0 {
		c.dropOutput()
	}
	c.users.Or(closing)
	c.notify(reading.stopped | writing.stopped)
	c.parking.stop()
	c.release()
	return nil
}

// Finish closes a connection whose output is complete. It is the writer's call.
func (c *Conn) Finish() {
	// Either fails if the peer has left already.
	if c.lastWords {
		_ = c.CloseWrite() // Close alone would drop them if input is unread
	} else {
		_ = c.endOutput()
	}
	c.Close()
}

// CloseIdle is Finish that never waits: without room, there is no close_notify.
// No other call may be in progress.
func (c *Conn) CloseIdle() {
	c.SetDeadline(Now())
	c.LastWords()
	_ = c.endOutput() // the peer may have left already
	c.Close()
}

// LastWords lets the next writes share a packet with the end of the connection.
// Finish or Linger must follow them at once.
func (c *Conn) LastWords() { c.lastWords = true }

// Reset closes the connection with a TCP reset, dropping what is unsent.
func (c *Conn) Reset() {
	c.dropOutput()
	c.Close()
}

func (c *Conn) dropOutput() {
	c.state.Or(dropsOutput)
	_ = c.control(sysNoLinger) // fails only when closed already
}

// Traffic returns the bytes received and sent on the socket. No read or write
// may be in progress.
func (c *Conn) Traffic() (in, out int64) { return c.rd.bytes, c.wr.bytes }

// RemoteAddr returns the peer's address. IPv4 addresses are never mapped.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// LocalAddr asks the kernel for this end's address. It is zero once closed.
func (c *Conn) LocalAddr() (addr netip.AddrPort) {
	_ = c.control(func(fd int) error {
		sa, err := syscall.Getsockname(fd)
		addr = fromSockaddr(sa)
		return err
	})
	return addr
}
