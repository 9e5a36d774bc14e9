package redirect

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Config is a redirect. What it leaves out stays as the request has it.
type Config struct {
	To     string `json:"to,omitempty" short:"" doc:"A URL, or a path. Without a path of its own it keeps the request's."`
	Status int    `json:"status,omitempty" doc:"From 300 to 399; 302 by default."`
	Scheme string `json:"scheme,omitempty" doc:"Changes only the scheme."`
	Host   string `json:"host,omitempty" doc:"Changes only the host, with a port if need be."`
	Prefix string `json:"prefix,omitempty" doc:"Replaces the route's path, and keeps the rest."`
}

// Build implements [filter.Config].
func (c *Config) Build(site *filter.Site) (table.Filter, error) {
	u, err := url.Parse(c.To)
	if err != nil || u.User != nil || u.Opaque != "" || u.Path != "" && u.Path[0] != '/' {
		return nil, errors.New("to: expected a URL such as https://example.com/a, or a path that starts with /")
	}
	u.Host = cmp.Or(c.Host, u.Host)
	to := &To{Status: cmp.Or(c.Status, 302), Scheme: strings.ToLower(cmp.Or(c.Scheme, u.Scheme)), Host: message.WithoutPort(u.Host), Path: u.EscapedPath(), Query: u.RawQuery}
	if c.Prefix != "" {
		to.Path, to.From = c.Prefix, cmp.Or(site.Path, "/")
	}
	to.Port, _ = strconv.Atoi(u.Port())
	switch {
	case to.Status < 300 || to.Status > 399:
		return nil, errors.New("status: expected 300 to 399")
	case to.Scheme != "" && to.Scheme != "http" && to.Scheme != "https":
		return nil, errors.New("scheme: expected http or https")
	case !httpguts.ValidHostHeader(u.Host) || to.Port > 65535:
		return nil, fmt.Errorf("host: %.80q is no host", u.Host)
	case to.Path != "" && to.Path[0] != '/' || !message.IsTarget("/"+to.Path+to.Query):
		return nil, errors.New("expected a path that starts with / and has no blank")
	case *to == To{Status: to.Status}:
		return nil, errors.New("it would lead to the same URL; give to, scheme, host or prefix")
	}
	// Otherwise it would lead to itself, on a route that serves both ports.
	to.OnlyClear = *to == To{Status: to.Status, Scheme: "https"}
	return to, nil
}
