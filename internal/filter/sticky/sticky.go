// Package sticky keeps a client on its pod, by a cookie that pods neither see nor set.
package sticky

import (
	"strings"
	"unique"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Cookie describes a route's sticky cookie.
type Cookie struct {
	Name string
	// Attributes follows the value, as in "; path=/; HttpOnly".
	Attributes string
}

// New returns a cookie that takes one cache line, where its name is as short as the stock one.
func New(name, attributes string) *Cookie {
	c := &struct {
		Cookie
		name [32]byte
	}{Cookie: Cookie{name, unique.Make(attributes).Value()}}
	if len(name) <= len(c.name) {
		c.Name = message.Borrow(c.name[:copy(c.name[:], name)])
	}
	return &c.Cookie
}

// Describe implements a filter.
func (c *Cookie) Describe() (name, text string) {
	return "sticky cookie", "keeps a client on its pod, in any zone; named " + c.Name
}

// Phase implements a filter.
func (*Cookie) Phase() filter.Phase { return filter.Pin }

// Request moves the cookie from the request to [filter.Flow.Sticky].
func (c *Cookie) Request(f *filter.Flow) filter.Outcome {
	f.Cookie = [2]byte{'N', 'N'}
	fields, emptied := f.Request.Fields, false
	for i := range fields {
		if line := &fields[i]; line.Name == "cookie" && strings.Contains(line.Value, c.Name) {
			line.Value = withoutCookie(f, line.Value, c.Name)
			emptied = emptied || line.Value == ""
		}
	}
	if emptied {
		f.Request.Fields.DeleteFunc(func(f message.Field) bool { return f.Name == "cookie" && f.Value == "" })
	}
	return filter.Outcome{}
}

// withoutCookie leaves the other cookies of a line as they were written.
func withoutCookie(f *filter.Flow, line, name string) string {
	start, first := len(f.Text), true
	for pair := range strings.SplitSeq(line, ";") {
		if value, ours := cookieValue(pair, name); ours {
			if f.Cookie[0] == 'N' {
				f.Sticky, f.Cookie[0] = value, 'I'
			}
			continue
		}
		if !first {
			f.Text = append(f.Text, ';')
		}
		f.Text, first = append(f.Text, pair...), false
	}
	return message.TrimBlanks(f.Since(start))
}

func cookieValue(pair, name string) (value string, ours bool) {
	key, value, found := strings.Cut(pair, "=")
	return message.TrimBlanks(value), found && message.TrimBlanks(key) == name
}

// Response names the pod to the client, unless the client named it.
func (c *Cookie) Response(f *filter.Flow, resp *message.Response) filter.Outcome {
	before := len(resp.Fields)
	resp.Fields.DeleteFunc(func(f message.Field) bool {
		if f.Name != "set-cookie" {
			return false
		}
		_, ours := cookieValue(f.Value, c.Name)
		return ours
	})
	if len(resp.Fields) < before {
		f.Cookie[1] = 'D'
	}
	value, pinned := f.Pod.Cookie()
	if pinned {
		f.Cookie[0] = 'V'
		return filter.Outcome{}
	}
	f.Cookie[1] = 'I'
	private := cacheable(f.Request.Method, resp)
	resp.Fields.Add("set-cookie", f.Join(c.Name, "=", value, c.Attributes))
	if private { // or a shared cache would send every client to this pod
		resp.Fields.Add("cache-control", "private")
	}
	return filter.Outcome{}
}

// cacheable is the stock router's test of whether a shared cache may store resp.
func cacheable(method string, resp *message.Response) bool {
	var fresh, public, sharedAge, zeroAge bool
	for _, f := range resp.Fields {
		switch f.Name {
		case "expires", "etag", "last-modified":
			fresh = true
		case "pragma":
			if message.HasElement(f.Value, "no-cache") {
				return false
			}
		case "cache-control":
			for list, directive := f.Value, ""; list != ""; {
				directive, list = message.NextElement(list)
				name, argument, _ := strings.Cut(directive, "=")
				switch is := func(s string) bool { return message.EqualFold(name, s) }; {
				case is("private"), is("no-store"), is("s-maxage") && argument == "0",
					is("no-cache") && (argument == "" || message.HasPrefixFold(argument, `"set-cookie`)):
					return false
				case is("public"):
					public = true
				case is("s-maxage"):
					fresh, sharedAge = true, true
				case is("max-age"):
					fresh, zeroAge = true, argument == "0"
				}
			}
		}
	}
	return fresh && (sharedAge || !zeroAge) && (public || cacheableByDefault(method, resp.Status))
}

func cacheableByDefault(method string, status int) bool {
	switch status {
	case 200, 203, 204, 206, 300, 301, 404, 405, 410, 414, 501:
		return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "TRACE"
	}
	return false
}
