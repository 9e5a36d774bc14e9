package app

import (
	"runtime"
	"runtime/debug"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// connectionLimit returns how many clients may be connected at once. It always
// leaves descriptors for reaching pods and for answering probes.
func connectionLimit(wanted, descriptors int) int {
	if wanted == settings.Auto {
		return descriptors * 3 / 8 // Every client can have a connection to a pod before they get scarce.
	}
	return min(wanted, descriptors*7/8)
}

// memoryLimit returns what the heap and the sockets keep within. GOMEMLIMIT can
// only lower the limit of a container or a flag, but replaces the machine's share.
func memoryLimit(setting int64, ownsRuntime bool) int64 {
	limit, stated := budget.HeapLimit(setting)
	if given, ok := budget.RuntimeLimit(); ok && !ownsRuntime && (!stated || given < limit) {
		return given
	}
	return limit
}

// openBudget follows the proxy's creation.
func (r *Router) openBudget() {
	m := r.settings.Memory
	limit := func() int64 {
		owns := ownsMemoryLimit.Load()
		limit := memoryLimit(m.Limit, owns)
		if owns {
			debug.SetMemoryLimit(limit)
		}
		return limit
	}
	r.observer.Metrics.Register(r.proxy.Govern(budget.Config{
		Limit: limit, NamespaceConnections: m.NamespaceConnections, NamespaceRequests: m.NamespaceRequests,
	}))
	_, connections := r.proxy.Connections()
	r.log.Info("limits", zap.Int("connections", connections), zap.Int("descriptors", netio.DescriptorLimit()),
		zap.Int("threads", runtime.GOMAXPROCS(0)), zap.Int64("memoryMiB", limit()>>20))
}
