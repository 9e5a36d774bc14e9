// Package live is a running router as the metrics, the status page and explain
// read it. Reading changes nothing, and holds up no request.
package live

import (
	"iter"
	"time"

	"github.com/zonerouter/zonerouter/internal/control/compile"
	"github.com/zonerouter/zonerouter/internal/observe/record"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Router is what can be read of a router.
type Router interface {
	// Routes yields the routes in service, in any order.
	Routes() iter.Seq[Route]
	Route(table.ID) (Route, bool)
	// Verdicts covers the refused routes too. It is sorted by route.
	Verdicts() []*compile.Verdict
	Verdict(table.ID) *compile.Verdict
	// Transitions returns the latest changes of endpoints' health, newest first.
	Transitions() []Transition
	State() State
}

// State is what concerns the router as a whole.
type State struct {
	// Zone is empty when it is not known.
	Zone        string
	RouterZones []string
	// CutOff means that most endpoints tried lately were unreachable.
	CutOff bool
	// Unready says why the router is not ready, or is nil.
	Unready error
	// Stale is how long the watch of the cluster has been broken.
	Stale time.Duration
	// DefaultCertificate may be nil.
	DefaultCertificate *table.Certificate
	MaxConnections     int
}

// Route is a route in service.
type Route struct {
	*table.Route
	Backend  *table.Backend
	Counters *record.Counters
	// Endpoints appends the route's endpoints to dst, and also returns how many
	// requests are queued for them.
	Endpoints func(dst []Endpoint) (all []Endpoint, queued int)
}

// Endpoint is one endpoint on one route.
type Endpoint struct {
	*table.Endpoint
	Service  string
	Counters *record.Counters
	// Health is a word such as "up" or "unreachable".
	Health string
	// Up is false while health keeps new requests away.
	Up bool
	// Share is the part of the route's new clients that it is planned to get.
	Share float64

	Queued                  int
	CheckFailures           uint64
	Downtime, CheckDuration time.Duration
}

// Transition is a change of one endpoint's health.
type Transition struct {
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace"`
	Pod       string    `json:"pod"`
	Address   string    `json:"address"`
	Zone      string    `json:"zone"`
	From      string    `json:"from"`
	To        string    `json:"to"`
	Why       string    `json:"why"`
}
