// Package filter is the form of a policy: a step that sees a request on its way
// to a pod, or the response on its way back, in whatever HTTP version.
//
// Each subpackage is one policy. It has a type of plain data, which an API puts
// into a rule. That type has the methods Describe and Phase, and those of
// [Request], [Response] or [Stateful]. A rule's [Chain] is built when the rule is
// applied, so a request pays nothing for a filter that its rule lacks.
package filter

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Phase is a filter's place in a chain, for requests and for responses alike.
// Within a phase the router's filters come first, and then the rule's in order.
type Phase uint8

// The phases, in order.
const (
	// Admit judges the client. It alone also sees relayed connections, whose Flow has no Request.
	Admit Phase = iota
	// Clean removes what no client may send.
	Clean
	// Login judges the request.
	Login
	// Answer replies in place of a pod.
	Answer
	// Edit changes a head, and Override has the router's last word on a response.
	Edit
	Override
	// Pin ties a client to its pod.
	Pin
	// Stamp adds what no edit may hide.
	Stamp
)

// Outcome is what a filter decides. The zero value lets the exchange go on.
type Outcome struct {
	Cause record.Cause
	// Status is the router's answer; see [Flow.Reply]. With zero it hangs up.
	Status int
}

// Ends reports whether the exchange goes no further.
func (o Outcome) Ends() bool { return o.Cause != record.CauseNone }

// Overflow is the outcome of an edit that makes a head larger than [Flow.MaxHead].
var Overflow = Outcome{record.CauseHeadOverflow, 500}

// Request is a filter of requests.
type Request interface{ Request(*Flow) Outcome }

// Response is a filter of the final responses of pods.
type Response interface {
	Response(*Flow, *message.Response) Outcome
}

// Stateful is a filter that remembers. Start returns what runs in its place.
type Stateful interface{ Start(*State) Request }

// State is what the filters of one route share. What they keep in it outlives
// the route's edits.
type State struct {
	Owner table.ID
	Env   *Env
	// Send is for the version of the route that is being started.
	Send func(backend int, req *message.Request, body []byte, timeout time.Duration)

	kept map[reflect.Type]any
}

// Env is what filters get from the router.
type Env struct {
	// Tenant makes the requests that a tenant's route asks for, and reaches no more
	// than its endpoints may. Operator is for the config file. Neither follows redirects.
	Tenant, Operator *http.Client
	// Limits is nil unless the routers share a store for their rate limits.
	Limits LimitStore
}

// Client returns the client for the operator's route or for a tenant's.
func (e *Env) Client(operator bool) *http.Client {
	if operator {
		return e.Operator
	}
	return e.Tenant
}

// LimitStore counts requests for all routers.
type LimitStore interface {
	// Take admits a request, or says how long until one would be. Requests are due an
	// interval apart, and may be early by slack. It fails quickly while the store is down.
	Take(key string, interval, slack time.Duration) (wait time.Duration, err error)
	// Routers returns how many share the store, as last known.
	Routers() int
}

// Keep returns the route's one value of a type.
func Keep[T any](s *State) *T {
	key := reflect.TypeFor[T]()
	if s.kept == nil {
		s.kept = map[reflect.Type]any{}
	}
	if s.kept[key] == nil {
		s.kept[key] = new(T)
	}
	return s.kept[key].(*T)
}

// Chain is filters in the order in which they run.
type Chain struct {
	Requests  []Request
	Responses []Response
}

// PhaseOf returns a filter's phase.
func PhaseOf(f table.Filter) Phase { return f.(interface{ Phase() Phase }).Phase() }

// NewChain orders the filters of those lists whose phase is wanted.
func NewChain(state *State, wanted func(Phase) bool, lists ...[]table.Filter) (c Chain) {
	all := slices.DeleteFunc(slices.Concat(lists...), func(f table.Filter) bool { return !wanted(PhaseOf(f)) })
	slices.SortStableFunc(all, func(a, b table.Filter) int { return cmp.Compare(PhaseOf(a), PhaseOf(b)) })
	for _, f := range all {
		switch f := f.(type) {
		case Stateful:
			c.Requests = append(c.Requests, f.Start(state))
		case Request:
			c.Requests = append(c.Requests, f)
		}
		if f, ok := f.(Response); ok {
			c.Responses = append(c.Responses, f)
		}
	}
	return Chain{slices.Clone(c.Requests), slices.Clone(c.Responses)} // without room to spare
}

// Request runs the request filters until one ends the exchange.
func (c *Chain) Request(f *Flow) Outcome {
	for _, step := range c.Requests {
		if outcome := step.Request(f); outcome.Ends() {
			return outcome
		}
	}
	return Outcome{}
}

// Response is [Chain.Request] for a response.
func (c *Chain) Response(f *Flow, resp *message.Response) Outcome {
	for _, step := range c.Responses {
		if outcome := step.Response(f, resp); outcome.Ends() {
			return outcome
		}
	}
	return Outcome{}
}
