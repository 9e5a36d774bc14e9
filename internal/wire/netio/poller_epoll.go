//go:build linux && !portable

package netio

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pollState is an edge-triggered epoll instance. The runtime's own poller
// watches that, so no thread blocks on our behalf.
type pollState struct {
	epoll int
	err   error // from start
}

type pollHook struct{} //nolint:unused // See Conn.hook.

func (p *poller) start() {
	if p.epoll, p.err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); p.err != nil {
		return
	}
	if p.err = unix.SetNonblock(p.epoll, true); p.err != nil {
		return
	}
	var file syscall.RawConn
	if file, p.err = os.NewFile(uintptr(p.epoll), "epoll").SyscallConn(); p.err == nil {
		go p.run(file)
	}
}

func (p *poller) run(file syscall.RawConn) {
	var events [256]unix.EpollEvent
	err := file.Read(func(uintptr) (done bool) {
		for {
			n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT,
				uintptr(p.epoll), uintptr(unsafe.Pointer(&events)), uintptr(len(events)), 0, 0, 0)
			if errno == syscall.EINTR {
				continue
			}
			if errno != 0 {
				return true
			}
			p.deliverAll(events[:n])
			if int(n) < len(events) {
				return false
			}
		}
	})
	panic(os.NewSyscallError("netio: the poller stopped", err)) // no connection could ever wake
}

// deliverAll lets the goroutines that it wakes go first. Most have a response to relay,
// and are then free for the requests that came with it.
func (p *poller) deliverAll(events []unix.EpollEvent) {
	var offered, woken bool
	for i := range events {
		task, woke := deliver(&events[i])
		if woken = woken || woke; task != nil {
			p.workers.offer(task)
			offered = true
		}
	}
	if offered {
		if woken {
			runtime.Gosched()
		}
		p.workers.dispatch()
	}
}

func deliver(event *unix.EpollEvent) (parked Task, woke bool) {
	c := sockets.slot(event.Fd).Load()
	if c == nil || c.serial != event.Pad {
		return nil, false
	}
	var bits uint32
	if event.Events&unix.EPOLLIN != 0 {
		bits |= reading.ready
	}
	if event.Events&unix.EPOLLOUT != 0 {
		bits |= writing.ready
	}
	if event.Events&(unix.EPOLLRDHUP|unix.EPOLLPRI) != 0 {
		bits |= reading.ready | unsettled
	}
	if event.Events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		bits |= reading.ready | writing.ready | unsettled
	}
	if bits&reading.ready != 0 && !c.AwaitsInput() && c.remote.IsValid() {
		c.MeasureInput()
	}
	if c.forwardInPlace(bits) {
		return nil, false
	}
	return c.wake(bits)
}

// add watches for input, and for room too if d is writing. A writer comes again
// if a reader came first, and may then overtake it.
func (p *poller) add(c *Conn, d direction, again bool) error {
	if p.err != nil {
		return os.NewSyscallError("epoll_create", p.err)
	}
	sockets.grow(c.fd)
	sockets.slot(c.fd).Store(c)
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLET, Fd: c.fd, Pad: c.serial}
	if d == writing {
		event.Events |= unix.EPOLLOUT
	}
	err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, int(c.fd), &event)
	if err == unix.EEXIST {
		if err = nil; again {
			err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_MOD, int(c.fd), &event)
		}
	}
	return os.NewSyscallError("epoll_ctl", err)
}

// unpoll takes the socket out of the epoll set, until it next has to wait.
func (c *Conn) unpoll() {
	if c.state.Load()&polled != 0 {
		c.state.Or(listed)
		c.state.And(^uint32(polled | polledForRoom))
		_ = unix.EpollCtl(c.poller().epoll, unix.EPOLL_CTL_DEL, int(c.fd), nil) // fails only if it was never added
	}
}

// closeSocket closes the descriptor, which also takes it out of the epoll set.
func (p *poller) closeSocket(c *Conn) {
	if c.state.Load()&(polled|listed) != 0 {
		sockets.grow(c.fd)
		sockets.slot(c.fd).CompareAndSwap(c, nil)
	}
	sysClose(int(c.fd))
}

// sockets finds a connection by its descriptor, without a lock.
var sockets socketTable

type socketTable struct {
	mu    sync.Mutex // held to add a page
	pages atomic.Pointer[[]*socketPage]
}

const socketsPerPage = 1024

type socketPage [socketsPerPage]atomic.Pointer[Conn]

func (t *socketTable) slot(fd int32) *atomic.Pointer[Conn] {
	return &(*t.pages.Load())[fd/socketsPerPage][fd%socketsPerPage]
}

func (t *socketTable) grow(fd int32) {
	need := int(fd/socketsPerPage) + 1
	if pages := t.pages.Load(); pages != nil && len(*pages) >= need {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var pages []*socketPage
	if old := t.pages.Load(); old != nil {
		pages = append(pages, *old...)
	}
	for len(pages) < need {
		pages = append(pages, new(socketPage))
	}
	t.pages.Store(&pages)
}

// List makes a new connection known to [Audit], as its first wait would.
func (c *Conn) List() {
	c.state.Or(listed)
	sockets.grow(c.fd)
	sockets.slot(c.fd).Store(c)
}

func eachListed(f func(*Conn)) {
	pages := sockets.pages.Load()
	if pages == nil {
		return
	}
	for _, page := range *pages {
		for i := range page {
			if c := page[i].Load(); c != nil {
				f(c)
			}
		}
	}
}
