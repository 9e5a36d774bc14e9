package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/netns"
)

const insideVariable = "ZONEBENCH_ISOLATED"

// Isolate calls body in a copy of this process that has a network namespace of
// its own, where loopback is up and nothing leads outside. The copy is started
// with the same arguments, and so arrives at the same call. In the original, a
// failure of the copy, which has had its say, is an [os/exec.ExitError].
func Isolate(ctx context.Context, body func() error) error {
	if os.Getenv(insideVariable) != "" {
		if err := netns.Prepare(); err != nil {
			return fmt.Errorf("preparing the network, as %s is set: %w", insideVariable, err)
		}
		return body()
	}
	cmd := netns.Command(ctx, syscall.SIGTERM, os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make a network namespace, which takes root or unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}

// startOn forks from a thread that is confined to cpus, so that the child is
// confined from its first instruction and sizes its thread pool to match.
func startOn(cmd *exec.Cmd, cpus []int) error {
	// SIGTERM, because nginx's workers would survive their master's SIGKILL.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if len(cpus) == 0 {
		return cmd.Start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own unix.CPUSet
	if err := unix.SchedGetaffinity(0, &own); err != nil {
		return err
	}
	if err := unix.SchedSetaffinity(0, cpuSet(cpus)); err != nil {
		return fmt.Errorf("pinning to cores %v: %w", cpus, err)
	}
	return errors.Join(cmd.Start(), unix.SchedSetaffinity(0, &own))
}

func cpuSet(cpus []int) *unix.CPUSet {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return &set
}

// Cores returns the cores that the harness may use.
func Cores() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, err
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// Confine moves every thread of the harness to cpus.
func Confine(cpus []int) error {
	runtime.GOMAXPROCS(len(cpus))
	// The second pass catches a thread that was born during the first.
	for range 2 {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinity(id, cpuSet(cpus)); err != nil && err != unix.ESRCH {
				return fmt.Errorf("pinning to cores %v: %w", cpus, err)
			}
		}
	}
	return nil
}

// Machine describes the processor and the kernel.
func Machine() string {
	model := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if info, err := fs.CPUInfo(); err == nil && len(info) > 0 && info[0].ModelName != "" {
			model = info[0].ModelName
		}
	}
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only for a bad pointer.
	return fmt.Sprintf("%s, %d cores, Linux %s", model, runtime.NumCPU(), unix.ByteSliceToString(name.Release[:]))
}

func (p *Process) group() (procfs.Procs, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	var group procfs.Procs
	for _, proc := range all {
		if leader, err := unix.Getpgid(proc.PID); err == nil && leader == p.PID() {
			group = append(group, proc)
		}
	}
	if len(group) == 0 {
		return nil, p.Explain(os.ErrProcessDone)
	}
	return group, nil
}

// The kinds of a process's CPU clock, from the kernel's posix-timers.h.
const (
	clockSampled = iota
	clockSampledUser
	clockExact
)

// CPU returns the time that the process and its children have used so far.
func (p *Process) CPU() (Usage, error) {
	group, err := p.group()
	var clocks [3]time.Duration
	for _, proc := range group {
		for kind := range clocks {
			var t unix.Timespec
			err = errors.Join(err, unix.ClockGettime(int32(^proc.PID<<3|kind), &t))
			clocks[kind] += time.Duration(t.Nano())
		}
	}
	user := clocks[clockSampledUser]
	return Usage{Total: clocks[clockExact], User: user, System: clocks[clockSampled] - user}, err
}

// PeakMemory returns the most bytes that the process itself has had resident.
func (p *Process) PeakMemory() (int64, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return int64(status.VmHWM), err
}

// Memory returns the resident bytes of the process and its children.
func (p *Process) Memory() (int64, error) {
	group, err := p.group()
	if err != nil {
		return 0, err
	}
	var total int64
	for _, proc := range group {
		rollup, err := proc.ProcSMapsRollup()
		if err != nil {
			return 0, err
		}
		total += int64(rollup.Rss)
	}
	return total, nil
}
