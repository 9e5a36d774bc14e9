package respond

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// maxBody limits what each copy of a route holds.
const maxBody = 256 << 10

// Config is a fixed response.
type Config struct {
	Status  int               `json:"status,omitempty" short:"" doc:"From 200, the default, to 599."`
	Body    string            `json:"body,omitempty" doc:"At most 256 KiB, sent as plain text unless headers has a Content-Type."`
	Headers map[string]string `json:"headers,omitempty" doc:"Headers of the response."`
}

// Build implements [filter.Config].
func (c *Config) Build(*filter.Site) (table.Filter, error) {
	r := &Fixed{Status: cmp.Or(c.Status, 200), Body: append([]byte{}, c.Body...)}
	switch {
	case r.Status < 200 || r.Status > 599:
		return nil, errors.New("status: expected 200 to 599")
	case len(c.Body) > maxBody:
		return nil, errors.New("body: it is longer than 256 KiB")
	case c.Body != "" && !message.AllowsBody("GET", r.Status):
		return nil, fmt.Errorf("body: a %d has none", r.Status)
	}
	for _, given := range slices.Sorted(maps.Keys(c.Headers)) {
		name, err := filter.HeaderName(given)
		if err != nil || !httpguts.ValidHeaderFieldValue(c.Headers[given]) {
			return nil, fmt.Errorf("headers: %.60q cannot be set, or its value is not one line", given)
		}
		r.Fields.Add(name, message.TrimBlanks(c.Headers[given]))
	}
	if c.Body != "" && !r.Fields.Has("content-type") {
		r.Fields.Add("content-type", "text/plain; charset=utf-8")
	}
	return r, nil
}

// Maintenance is a page that says so, with 503.
type Maintenance struct {
	Message    string          `json:"message,omitempty" short:"" doc:"The page's text. With false there is no maintenance, and with true a general sentence."`
	RetryAfter filter.Duration `json:"retryAfter,omitempty" doc:"When clients should try again."`
	Except     filter.Words    `json:"except,omitempty" doc:"Addresses and ranges that still reach the pods."`
}

const page = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Down for maintenance</title>
<style>:root{color-scheme:light dark}body{font:1rem/1.5 system-ui,sans-serif;max-width:36rem;margin:15vh auto;padding:0 1rem}</style>
<h1>Down for maintenance</h1>
<p>%s</p>
`

// Build implements [filter.Config].
func (m *Maintenance) Build(site *filter.Site) (table.Filter, error) {
	text := m.Message
	if on, err := strconv.ParseBool(cmp.Or(text, "true")); err == nil && !on {
		return nil, nil
	} else if err == nil {
		text = "Please try again later."
	}
	c := Config{503, fmt.Sprintf(page, html.EscapeString(text)), map[string]string{"content-type": "text/html; charset=utf-8", "cache-control": "no-store"}}
	if m.RetryAfter > 0 {
		c.Headers["retry-after"] = strconv.Itoa(int(math.Ceil(time.Duration(m.RetryAfter).Seconds())))
	}
	built, err := c.Build(site)
	if err != nil {
		return nil, err
	}
	if list, skipped := grammar.Allowlist(strings.Join(m.Except, " ")); len(skipped) > 0 {
		return nil, fmt.Errorf("except: %.60q is no address or range", skipped[0])
	} else if list != nil {
		built.(*Fixed).Except = list.Prefixes
	}
	return built, nil
}
