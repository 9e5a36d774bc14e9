// Package lb chooses an endpoint for a request. It does no I/O and reads no clock.
//
// A choice has three steps: a service by weight, a zone by the [Plan], and an
// endpoint by the [Algorithm]. All the arithmetic happens in [New], which turns
// the endpoints that are usable now into an immutable [Picker]; picking takes no
// lock and allocates nothing. When endpoints, their health or a [Shifter]'s
// advice change, build another Picker and swap it in.
package lb

// Algorithm chooses among the endpoints of a zone.
type Algorithm uint8

// The algorithms.
const (
	// Random draws two endpoints and takes the less loaded.
	Random Algorithm = iota
	// RoundRobin takes them in turn.
	RoundRobin
	// LeastConn takes the least loaded; in a zone of more than 64 endpoints,
	// the least loaded of 64.
	LeastConn
	// Source follows the client's hash, and ignores zones and warming, but not weights, so that
	// all routers agree. Removing an endpoint moves only its own clients.
	Source
)

// Target is the caller's handle on an endpoint.
type Target interface {
	// Load returns the work in flight. It is called while picking.
	Load() int
}

// Endpoint is a usable endpoint.
type Endpoint[T Target] struct {
	Target T
	// ID is the same on every router. Source hashes it.
	ID string
	// Zone may be empty.
	Zone string
	// Weight is its capacity against that of the service's other endpoints. Below 1
	// it counts as 1. Loads are compared only among endpoints of one weight.
	Weight int
	// Withheld is the part of a full share, from 0 to 0.99, that an endpoint
	// does not get yet because it is warming up. Use few distinct values.
	Withheld float64
}

// maxWeight bounds the length of a picker's schedule.
const maxWeight = 256

// Service is a weighted set of endpoints. One without weight or without
// endpoints gets nothing, and its share goes to the others.
type Service[T Target] struct {
	Name string
	// Weight counts as 256 at most.
	Weight int
	Policy Policy
	// Advice corrects the plan of a Balanced service.
	Advice    Advice
	Endpoints []Endpoint[T]
}

// Reason says why a pick was not held to the router's zone.
type Reason uint8

// The reasons for a pick.
const (
	// ReasonLocal marks a pick that was held to the router's zone.
	ReasonLocal Reason = iota
	// ReasonUnzoned means that the policy is Off or the router's zone is unknown.
	ReasonUnzoned
	// ReasonSource means that the client's hash decided.
	ReasonSource
	// ReasonNoLocal means that the router's zone has no usable endpoint.
	ReasonNoLocal
	// ReasonCapacity means that the router's zone has too few endpoints.
	ReasonCapacity
	// ReasonSlow means that the router's zone answers slowly.
	ReasonSlow
	// ReasonYardstick marks the trickle that measures the other zones.
	ReasonYardstick
)
