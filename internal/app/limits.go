package app

import (
	"math"
	"runtime"
	"runtime/debug"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/settings"
)

// connectionLimit returns how many clients may be connected at once. It always
// leaves descriptors for reaching pods and for answering probes.
func connectionLimit(wanted, descriptors int) int {
	if wanted == settings.Auto {
		return descriptors * 3 / 8 // Every client can have a connection to a pod before they get scarce.
	}
	return min(wanted, descriptors*7/8)
}

func (r *Router) logLimits(connections, descriptors int) {
	fields := []zap.Field{zap.Int("connections", connections), zap.Int("descriptors", descriptors), zap.Int("threads", runtime.GOMAXPROCS(0))}
	if memory := debug.SetMemoryLimit(-1); memory < math.MaxInt64 {
		fields = append(fields, zap.Int64("memoryMiB", memory>>20))
	}
	r.log.Info("limits", fields...)
}
