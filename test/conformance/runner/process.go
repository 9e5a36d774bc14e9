//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// process is a child that leads a process group of its own.
type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	stop    func()
}

var started struct {
	sync.Mutex
	processes []*process
}

func startProcess(logPath string, env []string, command ...string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	started.Lock()
	defer started.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	p.stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		select {
		case <-p.exited:
		case <-time.After(500 * time.Millisecond):
		}
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	})
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	started.processes = append(started.processes, p)
	return p, nil
}

// await polls ready for as long as the process lives, up to startLimit.
func (p *process) await(ready func() error) error {
	err := poll(time.Now().Add(startLimit), func() error {
		select {
		case <-p.exited:
			return finalError{fmt.Errorf("%v", p.cmd.ProcessState)}
		default:
			return ready()
		}
	})
	if err != nil {
		output, _ := os.ReadFile(p.logPath)
		text := strings.TrimSpace(string(output))
		return fmt.Errorf("%w (its output ends %q)", err, text[max(0, len(text)-300):])
	}
	return nil
}

// stopAllProcesses keeps the lock, so that nothing can be started afterwards.
func stopAllProcesses() {
	started.Lock()
	_ = forEach(started.processes, len(started.processes)+1, func(p *process) error { p.stop(); return nil })
}
