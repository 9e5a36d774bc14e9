// Package live is a router as the metrics, the status page and explain read it.
// Reading changes nothing.
package live

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
)

// Router names the parts of a router.
type Router struct {
	Proxy    *proxy.Server
	Registry *upstream.Registry
	Compiler Compiler

	// Offline marks a router that was put together only to be asked about, and
	// so knows nothing of health or traffic.
	Offline bool
	// NoHTTP and NoHTTPS say that a port is off.
	NoHTTP, NoHTTPS bool
	// RequiresClientCertificate says that a handshake fails without one.
	RequiresClientCertificate bool

	// The rest is needed unless the router is Offline.

	// Unready says why it is not ready.
	Unready func() error
	// Stale says how long its watch of the cluster has been broken.
	Stale func() time.Duration
	// DefaultCertificate may return nil.
	DefaultCertificate func() *table.Certificate
}

// ClosedPorts returns the addresses that a Gateway should listen on, and the router has been unable to open.
func (r *Router) ClosedPorts(route *table.Route) (addresses []string) {
	for _, l := range route.Listeners {
		if l.BySite && !r.Offline && !r.Proxy.Listening(l.Address) {
			addresses = append(addresses, l.Address)
		}
	}
	return addresses
}

// Compiler is a [compile.Engine] or a [compile.Compiler].
type Compiler interface {
	Verdicts() []*compile.Verdict
	Verdict(table.ID) *compile.Verdict
	Served(table.ID) (*table.Route, []*table.Backend)
}
