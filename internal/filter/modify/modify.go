// Package modify edits heads with fixed values, as Gateway API's filters do.
package modify

import (
	"cmp"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Headers sets, then adds, and then removes header lines. Names are in lower case.
type Headers struct {
	Set, Add message.Fields
	Remove   []string
}

func (h *Headers) apply(f *filter.Flow, fields *message.Fields) filter.Outcome {
	for _, line := range h.Set {
		fields.Set(line.Name, line.Value)
	}
	*fields = append(*fields, h.Add...)
	for _, name := range h.Remove {
		fields.Delete(name)
	}
	if filter.Size(*fields) > f.MaxHead {
		return filter.Overflow
	}
	return filter.Outcome{}
}

// describe leaves out the values, which may be credentials.
func (h *Headers) describe() string {
	var edits []string
	for _, line := range h.Set {
		edits = append(edits, "set "+line.Name)
	}
	for _, line := range h.Add {
		edits = append(edits, "add "+line.Name)
	}
	for _, name := range h.Remove {
		edits = append(edits, "remove "+name)
	}
	return strings.Join(edits, ", ")
}

// Phase implements a filter.
func (*Headers) Phase() filter.Phase { return filter.Edit }

// Request edits the headers of requests.
type Request struct{ Headers }

// Describe implements a filter.
func (r *Request) Describe() (name, text string) { return "request headers", r.describe() }

// Request implements [filter.Request].
func (r *Request) Request(f *filter.Flow) filter.Outcome {
	// To some servers x_user is x-user, so the client's would survive.
	for _, line := range r.Set {
		filter.DropLookAlikes(&f.Request.Fields, line.Name)
	}
	for _, name := range r.Remove {
		filter.DropLookAlikes(&f.Request.Fields, name)
	}
	return r.apply(f, &f.Request.Fields)
}

// Response edits the headers of the pods' responses.
type Response struct{ Headers }

// Describe implements a filter.
func (r *Response) Describe() (name, text string) { return "response headers", r.describe() }

// Response implements [filter.Response].
func (r *Response) Response(f *filter.Flow, resp *message.Response) filter.Outcome {
	return r.apply(f, &resp.Fields)
}

// URL replaces those parts of a request's URL that it has.
type URL struct {
	Host string
	// Path replaces the path. With a From, it replaces only those leading segments.
	Path, From string
}

// Describe implements a filter.
func (u *URL) Describe() (name, text string) {
	if text = "the URL becomes " + cmp.Or(u.Host, "{host}") + cmp.Or(u.Path, "{path}"); u.From != "" {
		text += "{rest}"
	}
	return "rewrite", text
}

// Phase implements a filter.
func (*URL) Phase() filter.Phase { return filter.Edit }

// Request implements [filter.Request].
func (u *URL) Request(f *filter.Flow) filter.Outcome {
	req := f.Request
	if u.Host != "" {
		req.Host, req.Origin = u.Host, ""
	}
	path := req.Path()
	if u.Path == "" || path == "*" {
		return filter.Outcome{}
	}
	query := req.Target[len(path):]
	if rest := strings.TrimPrefix(path, strings.TrimSuffix(u.From, "/")); u.From != "" && rest != "" {
		req.Target = f.Join(strings.TrimSuffix(u.Path, "/"), rest, query)
	} else {
		req.Target = f.Join(u.Path, query)
	}
	return filter.Outcome{}
}
