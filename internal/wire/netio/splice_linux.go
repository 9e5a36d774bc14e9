package netio

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pipeSize = 256 << 10
	// maxPipes bounds the descriptors and kernel memory that slow readers can
	// tie up. Beyond it, data is copied.
	maxPipes     = 128
	pipeIdleTime = time.Second
)

type pipe struct{ r, w int }

var openPipes atomic.Int32

// idlePipes are the empty pipes of one shard.
type idlePipes struct {
	mu      sync.Mutex
	idle    []pipe
	sweeper *time.Timer
}

func (ps *idlePipes) get() (p pipe, ok bool) {
	ps.mu.Lock()
	if n := len(ps.idle) - 1; n >= 0 {
		p, ok, ps.idle = ps.idle[n], true, ps.idle[:n]
	}
	ps.mu.Unlock()
	if ok {
		return p, true
	}
	var fds [2]int
	if int(openPipes.Add(1)) > min(maxPipes, descriptorLimit/64) || ScarceLately() || unix.Pipe2(fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		openPipes.Add(-1)
		return p, false
	}
	if p = (pipe{fds[0], fds[1]}); !fits(p.w, scarceFrom) {
		p.close()
		return pipe{}, false
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller pipe works too
	return p, true
}

func (ps *idlePipes) put(p pipe) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.idle = append(ps.idle, p)
	if ps.sweeper == nil {
		ps.sweeper = time.AfterFunc(pipeIdleTime, ps.close)
	}
}

func (ps *idlePipes) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.idle {
		p.close()
	}
	ps.idle, ps.sweeper = nil, nil
}

func (p pipe) close() {
	sysClose(p.r)
	sysClose(p.w)
	openPipes.Add(-1)
}

func sysSplice(from, to, size int) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_SPLICE,
		uintptr(from), 0, uintptr(to), 0, uintptr(size), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return int(n), errno
}

// spliceLimit returns how much one splice may send. gVisor's TCP takes a pipe's
// content 64 KiB at a time, each time from the start, so a larger splice repeats
// its first part. It has neither SO_MEMINFO nor TCP_NOTSENT_LOWAT, so a socket
// that has taken both is Linux's own.
func (c *Conn) spliceLimit() int {
	if c.unsentLimit == 0 {
		return 64 << 10
	}
	return pipeSize
}

// spliceOnce moves what src has, up to want bytes, without copying it.
func spliceOnce(dst, src *Conn, want int) (moved int, err error) {
	pipes := &src.poller().pipes
	p, ok := pipes.get()
	if !ok {
		return copyOnce(dst, src, want)
	}
	var held int
	if ok, err = src.beginRead(); ok {
		n, errno := sysSplice(int(src.fd), p.w, min(want, pipeSize))
		if errno == 0 && n == 0 || errno == syscall.EAGAIN && src.state.Load()&unsettled != 0 {
			// splice cannot get past urgent data, and recv can.
			src.release()
			pipes.put(p)
			src.state.Or(reading.ready)
			return copyOnce(dst, src, want)
		}
		// A pipe fills by pages, not bytes, so a short splice proves nothing.
		held, err = src.endRead(n, errno, false)
	}
	for moved < held {
		var n int
		if err = dst.beginWrite(); err == nil {
			sent, errno := sysSplice(p.r, int(dst.fd), min(held-moved, dst.spliceLimit()))
			n, err = dst.endWrite(sent, errno, held-moved)
		}
		if moved += n; err != nil {
			p.close()
			return moved, &WriteError{err}
		}
	}
	pipes.put(p)
	return moved, err
}
