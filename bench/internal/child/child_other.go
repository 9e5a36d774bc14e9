//go:build !linux

package child

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
)

var errNotLinux = errors.New("comparing proxies needs Linux")

func startOn(*exec.Cmd, []int) error { return errNotLinux }

// Isolate fails: only Linux has network namespaces.
func Isolate(context.Context, func() error) error { return errNotLinux }

// Cores fails outside Linux.
func Cores() ([]int, error) { return nil, errNotLinux }

// Confine fails outside Linux.
func Confine([]int) error { return errNotLinux }

// Machine names the system.
func Machine() string { return runtime.GOOS + "/" + runtime.GOARCH }

// CPU fails outside Linux.
func (*Process) CPU() (Usage, error) { return Usage{}, errNotLinux }

// Memory fails outside Linux.
func (*Process) Memory() (int64, error) { return 0, errNotLinux }

// PeakMemory fails outside Linux.
func (*Process) PeakMemory() (int64, error) { return 0, errNotLinux }
