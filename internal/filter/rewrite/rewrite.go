// Package rewrite replaces the start of a request's path.
package rewrite

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
)

// Prefix is a compiled rewrite-target. The new path is Parts joined by the rest
// of the path, which is what follows Path. So "/bar" compiles to {"/bar", ""},
// and a target that discards the rest to a single part. No part holds a blank
// or a control byte.
type Prefix struct {
	Path  string
	Parts []string
	// TrimSlash drops one leading slash from the rest.
	TrimSlash bool
}

// Describe implements a filter.
func (p *Prefix) Describe() (name, text string) {
	return "rewrite", "the path becomes " + strings.Join(p.Parts, "{rest}")
}

// Phase implements a filter.
func (*Prefix) Phase() filter.Phase { return filter.Edit }

// Request implements [filter.Request].
func (p *Prefix) Request(f *filter.Flow) filter.Outcome {
	req := f.Request
	path := req.Path()
	if path == "*" {
		return filter.Outcome{}
	}
	rest := strings.TrimPrefix(path, p.Path)
	if p.TrimSlash {
		rest = strings.TrimPrefix(rest, "/")
	}
	start := len(f.Text)
	for i, part := range p.Parts {
		if i > 0 {
			f.Join(rest)
		}
		f.Join(part)
	}
	f.Join(req.Target[len(path):])
	req.Target = f.Since(start)
	return filter.Outcome{}
}
