// Package redirect sends a client elsewhere.
package redirect

import (
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// ToHTTPS answers 302, with the same host and target on the default HTTPS port.
type ToHTTPS struct{}

// Describe implements a filter.
func (ToHTTPS) Describe() (name, text string) { return "", "" }

// Phase implements a filter.
func (ToHTTPS) Phase() filter.Phase { return filter.Answer }

// Request implements [filter.Request].
func (ToHTTPS) Request(f *filter.Flow) filter.Outcome {
	target := f.Request.Target
	if target == "*" {
		target = "/"
	}
	f.Reply.Add("cache-control", "no-cache")
	f.Reply.Add("location", f.Join("https://", message.WithoutPort(f.Request.Host), target))
	return filter.Outcome{Cause: record.CauseRedirect, Status: 302}
}
