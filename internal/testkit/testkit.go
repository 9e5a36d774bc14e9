// Package testkit holds what tests in many packages need: waiting, files,
// ports, outside programs, network namespaces, and the router as a process.
// It imports nothing of the router, so any package's tests may use it.
//
// Whatever a helper starts or reserves ends with the test that asked for it.
package testkit

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen at once.
// It is long because only a failing test waits it out.
const Patience = time.Minute

// Eventually calls try until it returns nil, and fails the test with the last
// error once [Patience] has run out.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if errors.As(err, &finalError{}) || time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(pause)
	}
}

// Must fails the test at once unless err is nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Receive returns the next value from c, and fails the test if [Patience] runs out first.
func Receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		t.Fatal("nothing came")
	}
	return value
}

// finalError tells Eventually that trying again is pointless.
type finalError struct{ error }

// WriteFile replaces the file at path in one step, as a rename does, creates
// its folder if need be, and returns path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	dir, name := filepath.Split(path)
	draft := filepath.Join(dir, "."+name+".tmp")
	err := errors.Join(os.MkdirAll(filepath.Clean(dir), 0o755), os.WriteFile(draft, []byte(content), 0o600), os.Rename(draft, path))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the working directory is outside the module")
	return ""
}
