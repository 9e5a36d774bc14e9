package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Tool returns the path of an outside program, and fails the test if it is
// missing. It looks in $KUBEBUILDER_ASSETS, $PATH and the sbin folders.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), "", "/usr/sbin", "/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	t.Fatalf("this test needs %s, which is not installed; .ci/run lists the packages", name)
	return ""
}

// Run runs an outside program to its end and returns all that it printed. The
// test fails unless it succeeds.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	p := Start(t, exec.Command(Tool(t, name), args...))
	if code := p.Wait(); code != 0 {
		t.Fatalf("%s exited with %d", p.cmd, code)
	}
	return p.Output()
}

// Process is a running child.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start starts cmd in a process group of its own, which is killed when the test
// ends. If the test has failed, the end of its output is logged.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Process{t: t, cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			output := p.Output()
			t.Logf("output of %s:\n%s", cmd, output[max(0, len(output)-8<<10):])
		}
	})
	return p
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns all that the process has printed so far.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.log)
	if err != nil {
		p.t.Error(err)
	}
	return string(output)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Await is [Eventually], but gives up as soon as the process has ended.
func (p *Process) Await(try func() error) {
	p.t.Helper()
	Eventually(p.t, func() error {
		exited := p.Exited()
		err := try()
		if err != nil && exited {
			return finalError{fmt.Errorf("%s ended (%s): %w", p.cmd, p.cmd.ProcessState, err)}
		}
		return err
	})
}

// AwaitOutput waits until the process has printed text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	p.Await(func() error {
		if !strings.Contains(p.Output(), text) {
			return fmt.Errorf("%q was not printed", text)
		}
		return nil
	})
}

// Signal sends the process a signal.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// Wait waits for the process to end, and returns its exit code, or -1 if a
// signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process and its children at once.
func (p *Process) Kill() {
	if !p.Exited() { // Afterwards the ID may be somebody else's.
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may have just ended.
	}
	<-p.exited
}
