package handoff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Upgrade describes one attempt to replace the process.
type Upgrade struct {
	// Timeout is how long the new process has to become ready.
	Timeout time.Duration
	// Legacy is given to it.
	Legacy json.RawMessage
	// Unasked means that nobody expects this process to end.
	Unasked bool
}

// Upgrade starts the binary anew, with the same arguments and variables, and
// hands the sockets over once that is ready. It returns the new process's ID, and
// the caller drains. After an error, this process serves as if nothing had happened.
func (p *Process) Upgrade(ctx context.Context, u Upgrade) (pid int, err error) {
	if !p.Upgradable() {
		return 0, errors.New("this program cannot start itself anew")
	}
	p.notify("RELOADING=1", monotonicTime())
	if pid, err = p.upgrade(ctx, u); err != nil {
		p.notify("READY=1", "STATUS=The last upgrade failed: "+strings.Join(strings.Fields(err.Error()), " "))
	}
	return pid, err
}

func (p *Process) upgrade(ctx context.Context, u Upgrade) (pid int, err error) {
	l, far, err := newLinks()
	if err != nil {
		return 0, err
	}
	next, err := p.start(far)
	if far.Close(); err != nil {
		l.Close()
		return 0, err
	}

	var loan loan
	ctx, cancel := context.WithTimeoutCause(ctx, u.Timeout, fmt.Errorf("the new process was not ready within %s", u.Timeout))
	defer cancel()
	keep := context.AfterFunc(ctx, func() { l.Close() })
	err = p.attend(l, u.Legacy, &loan)
	if !keep() {
		err = context.Cause(ctx)
	}
	if err == nil {
		err = p.handOver(l, next.process.Pid, &loan, p.first && !supervised() && (u.Unasked || endsService()))
	}
	if err == nil {
		return next.process.Pid, nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		err = fmt.Errorf("the new process ended before it was ready%s", next.outcome())
	}
	_ = next.process.Kill() // It may have ended already.
	l.Close()
	for _, s := range loan.overlapped {
		s.allowOverlap(false)
	}
	return 0, err
}

// child is the new process.
type child struct {
	process *os.Process
	ended   chan *os.ProcessState
}

func (p *Process) start(link *os.File) (*child, error) {
	cmd := exec.Command(p.path, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{link}
	cmd.Env = append(os.Environ(), linkVariable+"=3")
	if supervised() {
		cmd.SysProcAttr = sibling()
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the new process: %w", err)
	}
	c := &child{process: cmd.Process, ended: make(chan *os.ProcessState, 1)}
	if cmd.SysProcAttr != nil {
		close(c.ended) // Only its parent can wait for it.
		return c, nil
	}
	go func() {
		_ = cmd.Wait() // The outcome is in the state.
		c.ended <- cmd.ProcessState
	}()
	return c, nil
}

// outcome says how the process has ended, if that can be known.
func (c *child) outcome() string {
	select {
	case state := <-c.ended:
		if state != nil {
			return " (" + state.String() + ")"
		}
	case <-time.After(time.Second):
	}
	return ""
}

// attend serves the new process until it is ready.
func (p *Process) attend(l *link, legacy json.RawMessage, loan *loan) error {
	// If the process has failed already, the reason is still there to be read.
	_ = l.send(message{Type: helloMessage, Version: protocolVersion, Path: p.path, Legacy: legacy})
	for {
		m, fds, err := l.receive()
		switch closeAll(fds); {
		case err != nil:
			return err
		case m.Type == readyMessage:
			return nil
		case m.Type == failedMessage:
			return errors.New("the new process cannot start: " + m.Error)
		case m.Type != wantMessage || m.Port == nil:
			return fmt.Errorf("the new process sent the unknown message %q", m.Type)
		}
		if err := p.lend(l, *m.Port, loan); err != nil {
			return err
		}
	}
}

// handOver is the step after which there is no way back.
func (p *Process) handOver(l *link, pid int, loan *loan, standIn bool) error {
	elders := p.releaseElders()
	infos, fds, err := describe(elders)
	defer closeAll(fds)
	if err == nil {
		// systemd heeds only the main process, so it must know before the new one acts.
		if supervised() {
			p.notify("MAINPID="+strconv.Itoa(pid), "READY=1", "STATUS=")
		} else {
			p.notify("READY=1")
		}
		self := elderInfo{PID: os.Getpid(), StandIn: standIn, Draining: true}
		err = l.send(message{Type: goMessage, Elders: append(infos, self)}, fds...)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		for _, e := range elders {
			p.keep(e.elderInfo, e.link)
		}
		return err
	}
	for _, e := range elders {
		e.link.Close()
	}
	for _, s := range loan.lent {
		s.setShared(true)
	}
	p.successor = &lifeline{link: l, standIn: standIn, ended: make(chan struct{})}
	go p.successor.follow(p.orders)
	if os.Getpid() == 1 {
		go reap()
	}
	if p.stopAsked {
		l.order(Stop)
	}
	return nil
}
