package step

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/spelling"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Template is text with nginx's variables. Those at the odd places are their names.
type Template []string

var variable = regexp.MustCompile(`\$(?:([1-9])|([A-Za-z_]\w*)|\{(\w+)\})`)

// variables add to those of [filter.Flow.Expand].
var variables = map[string]func(*filter.Flow) string{
	"uri":                func(f *filter.Flow) string { return escape(normalise(f.Path()), inPath) },
	"args":               query,
	"query_string":       query,
	"server_name":        hostName,
	"host":               hostName,
	"best_http_host":     func(f *filter.Flow) string { return f.Host },
	"http_host":          func(f *filter.Flow) string { return f.Host },
	"scheme":             schemeOf,
	"pass_access_scheme": schemeOf,
	"remote_addr":        (*filter.Flow).ClientIP,
	"req_id":             requestID,
	"request_id":         requestID,
	"proxy_add_x_forwarded_for": func(f *filter.Flow) string {
		if sent, ok := f.Request.Fields.Last("x-original-forwarded-for"); ok {
			return sent + ", " + f.PeerIP
		}
		return f.PeerIP
	},
	"is_args": func(f *filter.Flow) string { return "?"[:min(1, len(query(f)))] },
}

// hostName is the one that the client sent, even after upstream-vhost.
func hostName(f *filter.Flow) string { return strings.TrimSuffix(message.WithoutPort(f.Host), ".") }

func query(f *filter.Flow) string {
	_, query, _ := strings.Cut(f.Target, "?")
	return query
}

func requestID(f *filter.Flow) string {
	id, _ := f.Request.Fields.Last("x-request-id")
	return id
}

func isCapture(name string) bool { return len(name) == 1 && name[0]-'1' < 9 }

// ParseTemplate allows $1 to $9 only with captures.
func ParseTemplate(text string, captures bool) (t Template, err error) {
	at := 0
	for _, place := range variable.FindAllStringIndex(text, -1) {
		name := strings.Trim(text[place[0]:place[1]], "${}")
		known := captures && isCapture(name) || variables[name] != nil || strings.HasPrefix(name, "http_")
		if !known && (isCapture(name) || filter.CheckTemplate("${"+name+"}") != nil) {
			return nil, fmt.Errorf("the variable $%.40s is not known here", name)
		}
		t, at = append(t, text[at:place[0]], name), place[1]
	}
	return append(t, text[at:]), nil
}

// String returns the text again.
func (t Template) String() string {
	var b strings.Builder
	for i, part := range t {
		b.WriteString("$"[:i%2] + part)
	}
	return b.String()
}

// expand writes captures escaped by unsafe.
func (t Template) expand(f *filter.Flow, captures []string, unsafe func(byte) bool) string {
	if len(t) == 1 {
		return t[0]
	}
	var b strings.Builder
	for i, part := range t {
		switch header, isHeader := strings.CutPrefix(part, "http_"); {
		case i%2 == 0:
		case isCapture(part):
			n := int(part[0] - '0')
			if part = ""; n < len(captures) {
				part = escape(captures[n], unsafe)
			}
		case variables[part] != nil:
			part = variables[part](f)
		case isHeader:
			part, _ = f.Request.Fields.Last(strings.ReplaceAll(strings.ToLower(header), "_", "-"))
		default:
			part = f.Expand("${" + part + "}")
		}
		if b.WriteString(part); b.Len() > f.MaxHead {
			break // The caller's head is too large by now.
		}
	}
	return b.String()
}

// normalise returns a path as nginx matches it.
func normalise(path string) string {
	if spelling.Plain(path) {
		return path
	}
	return spelling.Clean(path)
}

// These say which bytes nginx escapes in each part of a URL, and which no target may have.
func inPath(c byte) bool   { return inTarget(c) || strings.IndexByte("\"%<>?\\^`{|}", c) >= 0 }
func inQuery(c byte) bool  { return inPath(c) || c == '&' || c == '+' || c == ';' }
func inTarget(c byte) bool { return c <= ' ' || c >= 0x7f || c == '#' }

func escape(text string, unsafe func(byte) bool) string {
	for i := range len(text) {
		if !unsafe(text[i]) {
			continue
		}
		out := []byte(text[:i])
		for _, c := range []byte(text[i:]) {
			if unsafe(c) {
				out = fmt.Appendf(out, "%%%02X", c)
			} else {
				out = append(out, c)
			}
		}
		return string(out)
	}
	return text
}
