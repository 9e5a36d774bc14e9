package testkit

import "os"

// Sized returns full when TEST_FULL_SIZE=1 is set, and otherwise short.
func Sized[T any](short, full T) T {
	if os.Getenv("TEST_FULL_SIZE") == "1" {
		return full
	}
	return short
}
