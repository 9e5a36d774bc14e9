// Package cors tells browsers which other origins may read a route's responses.
package cors

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Policy answers preflights, and replaces what pods say about CORS. In its lists
// of methods and headers, "*" stands for whatever the browser asks for.
type Policy struct {
	// Origins are in lower case. Each is "*", or may have one * in its host.
	Origins []string
	// OneLabel keeps such a * from standing for several labels.
	OneLabel bool
	// Literal answers "*" for the origin "*", which browsers refuse with credentials.
	Literal bool

	Methods, Headers, Expose []string
	Credentials              bool
	MaxAge                   time.Duration
	// AllOptions takes every OPTIONS request for a preflight.
	AllOptions bool
}

// Describe implements a filter.
func (p *Policy) Describe() (name, text string) {
	if text = strings.Join(p.Origins, ", "); p.Credentials {
		text += "; with credentials"
	}
	return "CORS", text
}

// Phase is before any login, since a preflight has no credentials.
func (*Policy) Phase() filter.Phase { return filter.Clean }

// Request implements [filter.Request].
func (p *Policy) Request(f *filter.Flow) filter.Outcome {
	fields := f.Request.Fields
	origin, _ := fields.Last("origin")
	method, asks := fields.Last("access-control-request-method")
	preflight := f.Request.Method == "OPTIONS" && (p.AllOptions || asks && origin != "")
	add := func(name, value string) {
		if value != "" {
			f.Always.Add("access-control-"+name, value)
		}
	}
	list := func(allowed []string, asked string) string {
		if slices.Contains(allowed, "*") {
			return asked
		}
		return strings.Join(allowed, ", ")
	}
	allowed := p.allowed(origin)
	if allowed != "*" {
		f.Always.Add("vary", "Origin")
	}
	if allowed != "" {
		add("allow-origin", allowed)
		add("expose-headers", strings.Join(p.Expose, ", "))
		if p.Credentials {
			add("allow-credentials", "true")
		}
	}
	if !preflight {
		return filter.Outcome{}
	}
	if allowed != "" {
		headers, _ := fields.Last("access-control-request-headers")
		add("allow-methods", list(p.Methods, method))
		add("allow-headers", list(p.Headers, headers))
		add("max-age", strconv.Itoa(int(p.MaxAge.Seconds())))
	}
	return filter.Outcome{Cause: record.CauseFixedResponse, Status: 204}
}

// allowed returns the value of Access-Control-Allow-Origin, if there is one.
func (p *Policy) allowed(origin string) string {
	lower := message.Lower(origin)
	for _, pattern := range p.Origins {
		if pattern == "*" && p.Literal {
			return "*"
		}
		before, after, wild := strings.Cut(pattern, "*")
		rest, starts := strings.CutPrefix(lower, before)
		labels, ends := strings.CutSuffix(rest, after)
		if pattern == "*" || lower == pattern || wild && starts && ends && labels != "" &&
			strings.Trim(labels, "abcdefghijklmnopqrstuvwxyz0123456789-.") == "" && (!p.OneLabel || !strings.Contains(labels, ".")) {
			return origin
		}
	}
	return ""
}

// Response implements [filter.Response].
func (*Policy) Response(_ *filter.Flow, resp *message.Response) filter.Outcome {
	resp.Fields.DeleteFunc(func(line message.Field) bool { return strings.HasPrefix(line.Name, "access-control-") })
	return filter.Outcome{}
}

// AsSent returns an origin as a browser sends it, with neither a final slash nor the scheme's own port.
func AsSent(origin string) string {
	origin = strings.TrimSuffix(strings.ToLower(origin), "/")
	scheme, _, _ := strings.Cut(origin, ":")
	return message.TrimDefaultPort(scheme, origin)
}

// Config is a CORS policy.
type Config struct {
	Origins     filter.Words    `json:"origins" short:"" required:"" doc:"Origins such as https://app.example.com or https://*.example.com, or * for all."`
	Methods     filter.Words    `json:"methods,omitempty" doc:"The methods that are allowed; by default all."`
	Headers     filter.Words    `json:"headers,omitempty" doc:"The request headers that are allowed; by default all."`
	Expose      filter.Words    `json:"expose,omitempty" doc:"Response headers that scripts may read."`
	Credentials bool            `json:"credentials,omitempty" doc:"Allows cookies. Not with the origin *."`
	MaxAge      filter.Duration `json:"maxAge,omitempty" doc:"How long a browser may keep a preflight's answer; 10m by default."`
}

var originPattern = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d+)?)$`)

// Build implements [filter.Config].
func (c *Config) Build(*filter.Site) (table.Filter, error) {
	orAll := func(list []string) []string {
		if len(list) == 0 {
			return []string{"*"}
		}
		return list
	}
	p := &Policy{
		Literal: true, Methods: orAll(strings.Fields(strings.ToUpper(strings.Join(c.Methods, " ")))), Headers: orAll(c.Headers), Expose: c.Expose,
		Credentials: c.Credentials, MaxAge: cmp.Or(time.Duration(c.MaxAge), 10*time.Minute),
	}
	for _, origin := range c.Origins {
		if origin = AsSent(origin); !originPattern.MatchString(origin) {
			return nil, fmt.Errorf("origins: %.80q is not SCHEME://HOST[:PORT]", origin)
		}
		p.Origins = append(p.Origins, origin)
	}
	switch {
	case p.Origins == nil:
		return nil, errors.New("origins: required")
	case p.Credentials && slices.Contains(p.Origins, "*"):
		return nil, errors.New("credentials: with the origin *, every site could act as the user; list the origins")
	case slices.ContainsFunc(slices.Concat(p.Methods, p.Headers, p.Expose), func(name string) bool { return !message.IsToken(name) }):
		return nil, errors.New("methods, headers and expose take names, without signs such as : or /")
	}
	return p, nil
}
