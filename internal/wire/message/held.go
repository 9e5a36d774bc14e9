package message

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Holder is an upstream that can tell what it costs.
type Holder interface {
	// Held returns its memory, for how long the pod has not taken what is sent to
	// it, and its descriptors. Any goroutine may call it, until the exchange has ended.
	Held(now netio.Instant) (bytes int64, stalled time.Duration, descriptors int32)
}

// IncludeHeld adds an upstream, which may be nil, to a line of a census.
func IncludeHeld(h *budget.Holding, upstream Stream, now netio.Instant) {
	if holder, ok := upstream.(Holder); ok {
		bytes, stalled, descriptors := holder.Held(now)
		h.Include(bytes, stalled)
		h.Descriptors += descriptors
	}
}

// Multiplexed is a downstream that is a line of a census by itself.
type Multiplexed interface {
	// Claim says whose request it is.
	Claim(*budget.Tenant)
	// WasShed reports whether the router has reset it for lack of resources.
	WasShed() bool
}
