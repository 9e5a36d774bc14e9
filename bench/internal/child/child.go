// Package child runs the programs of a benchmark: on chosen cores, with their
// CPU time and memory in view, and never outliving the harness.
//
//	p, err := child.Start(child.Spec{Path: "haproxy", Args: args, CPUs: []int{1}, Log: log})
//	defer p.Stop()
//	used, err := p.CPU()
//
// A child leads a process group, and all that is said of it covers the group,
// so that nginx is measured and stopped together with its workers.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Spec says what to run.
type Spec struct {
	Path string
	Args []string
	// Env is added to the harness's variables, less those that would configure a router.
	Env []string
	// CPUs are the cores that it may use. Empty means the harness's own.
	CPUs []int
	// Log is the file that takes all its output.
	Log string
}

// Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Usage is CPU time.
type Usage struct {
	// Total is exact to the nanosecond.
	Total time.Duration
	// User and System are sampled at each tick of the kernel's clock, so only
	// their proportion is of use.
	User, System time.Duration
}

// Since returns the time used after earlier was read, with Total divided
// between User and System as the samples were.
func (u Usage) Since(earlier Usage) Usage {
	total, user := u.Total-earlier.Total, u.User-earlier.User
	if sampled := user + u.System - earlier.System; sampled > 0 {
		user = time.Duration(float64(total) * float64(user) / float64(sampled))
	}
	return Usage{Total: total, User: user, System: total - user}
}

var configuresRouter = regexp.MustCompile(`(?i)^((ZONE)?ROUTER?_|STATS_|DEFAULT_(CERT|DEST)|SSL_M|KUBECONFIG=|KUBERNETES_|NOTIFY_SOCKET=|GOMAXPROCS=|\w*_PROXY=)`)

// Find looks for a program on the path, and in the folders where Debian keeps servers.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return filepath.Abs(path)
	}
	if !strings.Contains(name, "/") {
		for _, dir := range []string{"/usr/local/sbin", "/usr/sbin"} {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", err
}

// Start starts a child. The caller must [Process.Stop] it.
func Start(spec Spec) (*Process, error) {
	log, err := os.Create(spec.Log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), configuresRouter.MatchString), spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := startOn(cmd, spec.CPUs); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: spec.Log, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}()
	return p, nil
}

// Launch starts a child and awaits ready. Unless that fails, the caller must [Process.Stop] it.
func Launch(ctx context.Context, spec Spec, ready func() error) (*Process, error) {
	p, err := Start(spec)
	if err != nil {
		return nil, err
	}
	if err := p.Await(ctx, ready); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Interrupt sends the process what Ctrl-C would.
func (p *Process) Interrupt() {
	_ = p.cmd.Process.Signal(os.Interrupt) // It may have ended.
}

// Stop kills the process and its children, and waits for it.
func (p *Process) Stop() {
	select {
	case <-p.exited: // The ID may be somebody else's by now.
	default:
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may have just ended.
		<-p.exited
	}
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(output)
}

// Explain adds to err whether the process has ended, and its last words.
func (p *Process) Explain(err error) error {
	name := filepath.Base(p.cmd.Path)
	select {
	case <-p.exited:
		err = fmt.Errorf("%s ended (%s): %w", name, p.cmd.ProcessState, err)
	default:
	}
	if output := strings.TrimSpace(p.Output()); output != "" {
		return fmt.Errorf("%w\n%s printed:\n%s", err, name, output[max(0, len(output)-2000):])
	}
	return err
}

// Await calls try until it succeeds, the process ends or ctx does.
func (p *Process) Await(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.Explain(err)
		case <-ctx.Done():
			return p.Explain(fmt.Errorf("%w: %w", ctx.Err(), err))
		case <-time.After(5 * time.Millisecond):
		}
	}
}
