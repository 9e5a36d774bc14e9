//go:build !linux

package testkit

import (
	"os/exec"
	"testing"
)

// WithoutRoot changes nothing here, where tests are not run as root.
func WithoutRoot(testing.TB, *exec.Cmd) {}
