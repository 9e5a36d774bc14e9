// Package headers sets and deletes headers.
package headers

import (
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Edits are the actions on one side's head. Their values may be credentials.
type Edits struct {
	Actions []Action
	// At is [filter.Edit] for a route's actions.
	At filter.Phase
}

// Phase implements a filter.
func (e *Edits) Phase() filter.Phase { return e.At }

func (e *Edits) String() string {
	steps := make([]string, len(e.Actions))
	for i, action := range e.Actions {
		if steps[i] = "set " + action.Name; action.Delete {
			steps[i] = "delete " + action.Name
		}
	}
	return strings.Join(steps, ", ")
}

// OnRequest edits requests.
type OnRequest struct{ Edits }

// Describe implements a filter.
func (e *OnRequest) Describe() (name, text string) { return "request headers", e.String() }

// Request implements [filter.Request].
func (e *OnRequest) Request(f *filter.Flow) filter.Outcome {
	outcome := e.apply(f, &f.Request.Head, &f.Request.Host)
	// Last, since an action may read a look-alike, or set it too.
	f.Request.Fields.DeleteFunc(func(line message.Field) bool {
		return slices.ContainsFunc(e.Actions, func(a Action) bool { return filter.LooksLike(a.Name, line.Name) }) &&
			!slices.ContainsFunc(e.Actions, func(a Action) bool { return a.Name == line.Name })
	})
	return outcome
}

// OnResponse edits responses.
type OnResponse struct{ Edits }

// Describe implements a filter.
func (e *OnResponse) Describe() (name, text string) { return "response headers", e.String() }

// Response implements [filter.Response].
func (e *OnResponse) Response(f *filter.Flow, resp *message.Response) filter.Outcome {
	return e.apply(f, &resp.Head, nil)
}

// Filters returns those that the actions need, with the phase of each side.
func Filters(request, response Edits) (filters []table.Filter) {
	if len(request.Actions) > 0 {
		filters = append(filters, &OnRequest{request})
	}
	if len(response.Actions) > 0 {
		filters = append(filters, &OnResponse{response})
	}
	return filters
}

// apply runs the actions. Host points at a request's host, and is nil for a response.
func (e *Edits) apply(f *filter.Flow, head *message.Head, host *string) filter.Outcome {
	for _, action := range e.Actions {
		start := len(f.Text)
		for _, part := range action.Value {
			// Checked at each step, since fetches can multiply a head.
			if appendPart(f, part, head, host); len(f.Text)-start > f.MaxHead {
				return filter.Overflow
			}
		}
		switch value := f.FieldValue(f.Since(start)); {
		case action.Name == "host" && host != nil:
			*host, f.Request.Origin = value, ""
		case action.Delete:
			head.Fields.Delete(action.Name)
		default:
			head.Fields.Set(action.Name, value)
		}
	}
	if filter.Size(head.Fields) > f.MaxHead {
		return filter.Overflow
	}
	return filter.Outcome{}
}

// HSTS is the value of Strict-Transport-Security.
type HSTS string

// Describe implements a filter.
func (h HSTS) Describe() (name, text string) { return "HSTS", string(h) }

// Phase implements a filter.
func (HSTS) Phase() filter.Phase { return filter.Edit }

// Response implements [filter.Response].
func (h HSTS) Response(_ *filter.Flow, resp *message.Response) filter.Outcome {
	resp.Fields.Set("strict-transport-security", string(h))
	return filter.Outcome{}
}

// AdjustCase applies the router's spellings of header names to requests too.
type AdjustCase struct{}

// Describe implements a filter.
func (AdjustCase) Describe() (name, text string) { return "header case", "adjusted on requests" }

// Phase implements a filter.
func (AdjustCase) Phase() filter.Phase { return filter.Edit }

// Request implements [filter.Request].
func (AdjustCase) Request(f *filter.Flow) filter.Outcome {
	f.Request.Spellings = f.Spellings
	return filter.Outcome{}
}
