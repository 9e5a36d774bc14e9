package handoff

import "syscall"

// sibling starts a process as a child of this one's parent. systemd sees only its
// own children end, and this process may outlive its successor by an hour.
func sibling() *syscall.SysProcAttr { return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_PARENT} }
