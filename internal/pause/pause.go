// Package pause waits for a time, unless the work is called off.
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
