package step

import (
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Header is a line to set. One whose value comes out empty is removed.
type Header struct {
	// Name is in lower case.
	Name  string
	Value Template
	// Add leaves the other lines of that name, and Successes leaves errors alone.
	Add, Successes bool
}

func names(headers []Header) string {
	all := make([]string, len(headers))
	for i, h := range headers {
		all[i] = h.Name
	}
	return strings.Join(all, ", ")
}

// RequestHeaders edits what the pod gets, Host included.
type RequestHeaders struct{ Headers []Header }

// Describe implements a filter.
func (r *RequestHeaders) Describe() (name, text string) { return "request headers", names(r.Headers) }

// Phase implements a filter.
func (*RequestHeaders) Phase() filter.Phase { return filter.Edit }

// Request implements [filter.Request].
func (r *RequestHeaders) Request(f *filter.Flow) filter.Outcome {
	for _, h := range r.Headers {
		switch value := h.Value.expand(f, nil, nil); {
		case h.Name == "host" && message.IsHost(value) && value != "":
			f.Request.Host, f.Request.Origin = value, ""
		case h.Name == "host":
		case value == "":
			f.SetOwn(h.Name)
		default:
			f.SetOwn(h.Name, value)
		}
		if filter.Size(f.Request.Fields) > f.MaxHead {
			return filter.Overflow
		}
	}
	return filter.Outcome{}
}

// ResponseHeaders edits what the client gets from a pod.
type ResponseHeaders struct{ Headers []Header }

// Describe implements a filter.
func (r *ResponseHeaders) Describe() (name, text string) { return "response headers", names(r.Headers) }

// Phase implements a filter.
func (*ResponseHeaders) Phase() filter.Phase { return filter.Edit }

// successes are the statuses to which add_header adds unless it says always.
var successes = []int{200, 201, 204, 206, 301, 302, 303, 304, 307, 308}

// Response implements [filter.Response].
func (r *ResponseHeaders) Response(f *filter.Flow, resp *message.Response) filter.Outcome {
	for _, h := range r.Headers {
		if h.Successes && !slices.Contains(successes, resp.Status) {
			continue
		}
		if !h.Add {
			resp.Fields.Delete(h.Name)
		}
		if value := h.Value.expand(f, nil, nil); value != "" {
			resp.Fields.Add(h.Name, f.FieldValue(value))
		}
		if filter.Size(resp.Fields) > f.MaxHead {
			return filter.Overflow
		}
	}
	return filter.Outcome{}
}

// Replace changes the start of one part of a pod's responses.
type Replace struct {
	// Attribute is "domain" or "path" of a cookie. Without one it is the Location.
	Attribute string
	From      string
	To        Template
}

// Describe implements a filter.
func (r *Replace) Describe() (name, text string) {
	if name = "cookie " + r.Attribute; r.Attribute == "" {
		name = "location"
	}
	return name, r.From + " becomes " + r.To.String()
}

// Phase implements a filter.
func (*Replace) Phase() filter.Phase { return filter.Edit }

// Response implements [filter.Response].
func (r *Replace) Response(f *filter.Flow, resp *message.Response) filter.Outcome {
	for i := range resp.Fields {
		switch line := &resp.Fields[i]; {
		case r.Attribute == "" && line.Name == "location" && strings.HasPrefix(line.Value, r.From):
			line.Value = f.FieldValue(f.Join(r.To.expand(f, nil, nil), line.Value[len(r.From):]))
		case r.Attribute != "" && line.Name == "set-cookie":
			line.Value = r.inCookie(f, line.Value)
		}
	}
	return filter.Outcome{}
}

func (r *Replace) inCookie(f *filter.Flow, cookie string) string {
	parts := strings.Split(cookie, ";")
	for i, part := range parts[1:] {
		name, value, _ := strings.Cut(part, "=")
		rest, found := strings.CutPrefix(value, r.From)
		if r.Attribute == "domain" {
			rest, found = "", strings.EqualFold(strings.TrimPrefix(value, "."), strings.TrimPrefix(r.From, "."))
		}
		if found && message.EqualFold(message.TrimBlanks(name), r.Attribute) {
			parts[i+1] = name + "=" + r.To.expand(f, nil, nil) + rest
		}
	}
	return f.FieldValue(strings.Join(parts, ";"))
}
