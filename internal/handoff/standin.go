package handoff

import (
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
)

// Only systemd can be told that another process is now the service. For any other
// supervisor, and for a container, the service ends with the process that was
// started. Where that would come as a surprise, the first process stays as a
// stand-in: it passes signals on, and ends when the router does.

// endsService reports whether this process's end is known to take the others with it.
func endsService() bool {
	if os.Getpid() == 1 || os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) {
		return true
	}
	// A container's init, such as tini, docker-init or catatonit, ends with its one child.
	name, _ := os.ReadFile("/proc/1/comm")
	return os.Getppid() == 1 && strings.Contains(string(name), "ini")
}

// lifeline is an old process's link to the serving one, whichever that is by now.
type lifeline struct {
	*link
	standIn bool
	// ended is closed when the serving process has. Only then may clean be read.
	ended chan struct{}
	clean bool
}

func (l *lifeline) follow(orders chan<- Order) {
	defer close(l.ended)
	for hasFailed := false; ; {
		order, err := l.nextOrder()
		if err != nil {
			return
		}
		hasFailed = hasFailed || order == failed
		l.clean = !hasFailed && (l.clean || order == Stop)
		orders <- order
	}
}

// Relay passes on an order that this process was given by a signal, if it stands
// in for the serving one. It reports whether it has.
func (p *Process) Relay(order Order) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopAsked = p.stopAsked || order == Stop
	if p.successor == nil || !p.successor.standIn {
		return false
	}
	p.successor.order(order)
	return true
}

// Bequeath passes on an order that came too late for this process, which has just handed over.
func (p *Process) Bequeath(order Order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.successor.order(order)
}

// StandIn is called when the router in this process has ended. In a stand-in it
// returns only when the serving process has ended too, and says if that failed.
func (p *Process) StandIn() error {
	p.mu.Lock()
	l := p.successor
	p.mu.Unlock()
	if l == nil || !l.standIn {
		return nil
	}
	l.order(drained)
	p.log.Info("this process stays, to pass signals on to the one that serves")
	debug.FreeOSMemory()
	if <-l.ended; !l.clean {
		return errors.New("the process that served has failed")
	}
	return nil
}

// reap is for process 1, which inherits every successor whose parent has ended.
func reap() {
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	for range children {
		for pid := 1; pid > 0; {
			pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil) // It fails when there is no child.
		}
	}
}
