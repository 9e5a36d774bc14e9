package handoff

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"
)

// Order is what one process of a router asks of another.
type Order byte

// The orders. One that a process does not know is ignored.
const (
	Reload       Order = 'h' // as on SIGHUP
	ReopenLogs   Order = 'l' // as on SIGUSR1
	UpgradeAgain Order = 'u' // as on SIGUSR2
	Stop         Order = 's' // as on the first SIGTERM
	// Cut tells an old process to close its connections, to make room for a younger one.
	Cut Order = 'c'
	// Quit is never sent. It means that the stand-in has been killed, and so
	// whoever started the router takes it for dead.
	Quit Order = 'q'

	drained Order = 'd' // from a stand-in
	failed  Order = 'f' // to a stand-in
)

// Orders returns the orders of the router's other processes, which must be read.
func (p *Process) Orders() <-chan Order { return p.orders }

type elderInfo struct {
	PID     int  `json:"pid"`
	StandIn bool `json:"standIn,omitempty"`
	// Draining means that it may hold connections, and counts towards the limit.
	Draining bool `json:"draining,omitempty"`
}

// elder is an old process, as the serving one sees it. Process.mu guards it.
type elder struct {
	elderInfo
	link *link
	// idle is closed once it drains no more, and released once its link is not read.
	idle, released chan struct{}
}

func (e *elder) setIdle() {
	if e.Draining {
		e.Draining = false
		close(e.idle)
	}
}

// adoptElders takes the lifelines of the older processes, the last of which is
// own. It needs p.mu.
func (p *Process) adoptElders(infos []elderInfo, fds []int, own *link, maxOld int) {
	for i, fd := range fds {
		if l, err := newLink(fd); err == nil {
			p.keep(infos[i], l)
		} else {
			p.log.Warn("an old process is out of reach, and ends at its own time", zap.Int("pid", infos[i].PID), zap.Error(err))
		}
	}
	p.keep(infos[len(fds)], own)
	for _, e := range slices.Backward(p.elders) {
		if !e.Draining {
			continue
		}
		if maxOld--; maxOld < 0 {
			p.log.Warn("too many old processes are draining, so the oldest closes its connections; see --max-old-processes", zap.Int("pid", e.PID))
			e.link.order(Cut)
			e.setIdle()
		}
	}
}

// keep starts to hear from an old process. It needs p.mu.
func (p *Process) keep(info elderInfo, l *link) {
	e := &elder{elderInfo: info, link: l, idle: make(chan struct{}), released: make(chan struct{})}
	if !e.Draining {
		close(e.idle)
	}
	_ = l.SetReadDeadline(time.Time{}) // A closed link fails the first read.
	p.elders = append(p.elders, e)
	go p.hear(e)
}

func (p *Process) hear(e *elder) {
	defer close(e.released)
	for {
		order, err := e.link.nextOrder()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return
		case err != nil:
			p.mu.Lock()
			e.setIdle()
			p.elders = slices.DeleteFunc(p.elders, func(other *elder) bool { return other == e })
			p.mu.Unlock()
			if e.link.Close(); e.StandIn {
				p.orders <- Quit
			}
			return
		case order == drained:
			p.mu.Lock()
			e.setIdle()
			p.mu.Unlock()
		default:
			p.orders <- order
		}
	}
}

func (p *Process) currentElders() []*elder {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.elders)
}

// releaseElders stops hearing from the old processes, and returns those that are left.
func (p *Process) releaseElders() []*elder {
	for _, e := range p.currentElders() {
		_ = e.link.SetReadDeadline(time.Now()) // A closed link has no reader left.
		<-e.released
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	elders := p.elders
	p.elders = nil
	return elders
}

// describe returns what passes elders on. The caller closes the descriptors.
func describe(elders []*elder) (infos []elderInfo, fds []int, err error) {
	for _, e := range elders {
		fd, err := duplicate(e.link)
		if err != nil {
			return nil, fds, err
		}
		infos, fds = append(infos, e.elderInfo), append(fds, fd)
	}
	return infos, fds, nil
}

// OldProcesses counts those that still drain.
func (p *Process) OldProcesses() (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.elders {
		if e.Draining {
			n++
		}
	}
	return n
}

// Stopping tells systemd that the service is stopping.
func (p *Process) Stopping() { p.notify("STOPPING=1") }

// StopElders tells the old processes that the router is stopping, and whether
// for a failure. What it returns waits for them: a supervisor takes the end of
// this process for the moment to kill the rest.
func (p *Process) StopElders(failure error) (wait func(context.Context)) {
	elders := p.currentElders()
	for _, e := range elders {
		if failure != nil {
			e.link.order(failed)
		}
		e.link.order(Stop)
	}
	return func(ctx context.Context) {
		for _, e := range elders {
			select {
			case <-e.idle:
			case <-ctx.Done():
			}
		}
	}
}
