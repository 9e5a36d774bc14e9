// Package live is a router as the metrics, the status page and explain read it.
// Reading changes nothing.
package live

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/source/object"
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
	// InCluster says that its routes are a cluster's, and Shard by what it selects them, if it does.
	InCluster bool
	Shard     string
	// Ports returns those that lead to its HTTP and HTTPS ports, its own first. One that is off has none.
	Ports func() (http, https []int)
	// Problems returns what is wrong with its input now.
	Problems func() []object.Problem
	// DefaultCertificate may return nil. SelfSigned says that the router has made it.
	DefaultCertificate func() *table.Certificate
	SelfSigned         bool
	// RequiresClientCertificate says that a handshake fails without one.
	RequiresClientCertificate bool

	// The rest is needed unless the router is Offline.

	// Unready says why it is not ready.
	Unready func() error
	// Stale says how long its watch of the cluster has been broken.
	Stale func() time.Duration
}

// ClosedPorts returns the addresses that a route should listen on, and the router has been unable to open.
func (r *Router) ClosedPorts(route *table.Route) (addresses []string) {
	for _, l := range route.Listeners {
		if !r.Offline && !r.Proxy.Listening(l.Address) {
			addresses = append(addresses, l.Address)
		}
	}
	return addresses
}

// Compiler is a [compile.Engine] or a [compile.Compiler].
type Compiler interface {
	Verdicts() []*compile.Verdict
	Verdict(table.ID) *compile.Verdict
	Outside(host string) []table.ID
	finding.Compiler
}
