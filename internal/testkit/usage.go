package testkit

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// Bytes is an amount of memory, which prints in megabytes.
type Bytes int64

// MB is a million bytes.
const MB Bytes = 1e6

func (b Bytes) String() string { return fmt.Sprintf("%.1f MB", float64(b)/float64(MB)) }

// Usage is what a process takes of the machine, as Linux reports it.
type Usage struct {
	Memory      Bytes // Resident now.
	PeakMemory  Bytes // The most that has ever been resident.
	Descriptors int
	CPU         time.Duration
}

// Usage returns what the process uses now. It needs no answer from the
// process, so it works on one that is stuck or out of descriptors.
func (p *Process) Usage() Usage {
	p.t.Helper()
	proc, err := procfs.NewProc(p.PID())
	Must(p.t, err)
	status, err := proc.NewStatus()
	Must(p.t, err)
	stat, err := proc.Stat()
	Must(p.t, err)
	descriptors, err := proc.FileDescriptorsLen()
	Must(p.t, err)
	return Usage{
		Memory:      Bytes(status.VmRSS),
		PeakMemory:  Bytes(status.VmHWM),
		Descriptors: descriptors,
		CPU:         time.Duration(stat.CPUTime() * float64(time.Second)),
	}
}

// CapMemory kills the process and fails the test once its resident memory has
// exceeded limit. The process is not told of the limit.
func (p *Process) CapMemory(limit Bytes) {
	p.t.Helper()
	proc, err := procfs.NewProc(p.PID())
	Must(p.t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !p.Exited() {
			if status, err := proc.NewStatus(); err == nil && Bytes(status.VmHWM) > limit {
				p.t.Errorf("%s was killed: it took %s, and may take %s", p.cmd, Bytes(status.VmHWM), limit)
				p.Kill()
			}
			select {
			case <-p.exited:
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	p.t.Cleanup(func() {
		p.Kill()
		<-done
	})
}
