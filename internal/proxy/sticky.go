package proxy

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// takeStickyCookie moves the router's cookie from the request to x.sticky.
func (x *exchange) takeStickyCookie(name string) {
	x.Cookie = [2]byte{'N', 'N'}
	fields, emptied := x.Request.Fields, false
	for i := range fields {
		if f := &fields[i]; f.Name == "cookie" && strings.Contains(f.Value, name) {
			f.Value = x.withoutCookie(f.Value, name)
			emptied = emptied || f.Value == ""
		}
	}
	if emptied {
		x.Request.Fields.DeleteFunc(func(f message.Field) bool { return f.Name == "cookie" && f.Value == "" })
	}
}

// withoutCookie leaves the other cookies of a line as they were written.
func (x *exchange) withoutCookie(line, name string) string {
	start, first := len(x.text), true
	for pair := range strings.SplitSeq(line, ";") {
		if value, ours := cookieValue(pair, name); ours {
			if x.Cookie[0] == 'N' {
				x.sticky, x.Cookie[0] = value, 'I'
			}
			continue
		}
		if !first {
			x.text = append(x.text, ';')
		}
		x.text, first = append(x.text, pair...), false
	}
	return message.TrimBlanks(x.since(start))
}

func cookieValue(pair, name string) (value string, ours bool) {
	key, value, found := strings.Cut(pair, "=")
	return message.TrimBlanks(value), found && message.TrimBlanks(key) == name
}

// setStickyCookie names the pod to the client, unless the client named it.
func (x *exchange) setStickyCookie(cookie *table.Cookie, resp *message.Response) {
	before := len(resp.Fields)
	resp.Fields.DeleteFunc(func(f message.Field) bool {
		if f.Name != "set-cookie" {
			return false
		}
		_, ours := cookieValue(f.Value, cookie.Name)
		return ours
	})
	if len(resp.Fields) < before {
		x.Cookie[1] = 'D'
	}
	value, pinned := x.lease.Cookie()
	if pinned {
		x.Cookie[0] = 'V'
		return
	}
	x.Cookie[1] = 'I'
	private := cacheable(x.Request.Method, resp)
	resp.Fields.Add("set-cookie", x.join(cookie.Name, "=", value, cookie.Attributes))
	if private { // or a shared cache would send every client to this pod
		resp.Fields.Add("cache-control", "private")
	}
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
					is("no-cache") && (argument == "" || hasPrefixFold(argument, `"set-cookie`)):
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
