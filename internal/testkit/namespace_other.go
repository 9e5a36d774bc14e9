//go:build !linux

package testkit

import (
	"syscall"
	"testing"
)

// InNamespace fails the test: only Linux has network namespaces.
func InNamespace(t *testing.T, _ func(), _ ...string) {
	t.Helper()
	t.Fatal("this test needs a network namespace, which only Linux has")
}

func dieWithParent(*syscall.SysProcAttr) {}
