// Package redirect sends a client elsewhere.
package redirect

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// To answers with the request's own URL, but for the parts that it has.
type To struct {
	Status       int
	Scheme, Host string
	// Port is by default that of a new scheme or host, and else the one in Host.
	// With OwnPort it is the port that the client dialled, and not the one in Host.
	Port    int
	OwnPort bool
	// Path replaces the path. With a From, it replaces only that start of it.
	Path, From string
	// Query replaces the query.
	Query string
	// OnlyClear lets requests that came over TLS go on.
	OnlyClear bool
}

// Describe implements a filter.
func (to *To) Describe() (name, text string) {
	port, rest := "", ""
	if to.Port != 0 {
		port = ":" + strconv.Itoa(to.Port)
	}
	if to.From != "" {
		rest = "{rest}"
	}
	return "redirect", fmt.Sprintf("%d to %s://%s%s%s%s", to.Status, cmp.Or(to.Scheme, "{scheme}"), cmp.Or(to.Host, "{host}"), port, cmp.Or(to.Path, "{path}"), rest)
}

// Phase implements a filter.
func (*To) Phase() filter.Phase { return filter.Answer }

// Request implements [filter.Request].
func (to *To) Request(f *filter.Flow) filter.Outcome {
	if to.OnlyClear && f.Conn.Secure {
		return filter.Outcome{}
	}
	path, query := f.Request.Path(), f.Request.Target[len(f.Request.Path()):]
	switch {
	case to.From != "":
		rest := strings.TrimPrefix(path, strings.TrimSuffix(to.From, "/"))
		if path = to.Path; rest != "" {
			path = f.Join(strings.TrimSuffix(to.Path, "/"), rest)
		}
	case to.Path != "":
		path = to.Path
	}
	if !strings.HasPrefix(path, "/") {
		path = "/"
	}
	if to.Query != "" {
		query = f.Join("?", to.Query)
	}
	if to.Status != 301 && to.Status != 308 {
		f.Reply.Add("cache-control", "no-cache")
	}
	scheme := cmp.Or(to.Scheme, f.Scheme())
	f.Reply.Add("location", f.Join(scheme, "://", cmp.Or(to.Host, message.WithoutPort(f.Request.Host)), to.port(f, scheme), path, query))
	return filter.Outcome{Cause: record.CauseRedirect, Status: to.Status}
}

// port returns it with its colon, or nothing for the scheme's own.
func (to *To) port(f *filter.Flow, scheme string) (port string) {
	switch host := f.Request.Host; {
	case to.Port != 0:
		port = ":" + strconv.Itoa(to.Port)
	case to.Scheme != "":
	case to.OwnPort:
		port = ":" + f.Port
	case to.Host == "":
		port = host[len(message.WithoutPort(host)):]
	}
	if scheme == "http" && port == ":80" || scheme == "https" && port == ":443" {
		return ""
	}
	return port
}
