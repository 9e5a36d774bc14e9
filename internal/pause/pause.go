// Package pause is for loops that rest between turns: it lets one wait, and wakes it.
package pause

import (
	"context"
	"time"
)

// For reports whether d has passed before ctx was done.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Wake leaves a signal in a buffered channel, unless one is waiting there already.
func Wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
