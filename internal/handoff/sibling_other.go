//go:build !linux

package handoff

import "syscall"

func sibling() *syscall.SysProcAttr { return nil }
