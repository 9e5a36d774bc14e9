// Package step has the filters that only Ingresses need, in order to behave as
// they did under ingress-nginx.
//
// nginx redirects before it asks for a login, so the redirects here are in the
// phase Clean.
package step

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/bodylimit"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Defaults is what ingress-nginx does to every exchange. The body limit is here,
// and not in the phase Admit, where it would make a guarded rule of every rule.
type Defaults struct {
	// MaxBody is zero for no limit.
	MaxBody bodylimit.Limit
	// HSTS is for a host that some Ingress lists for TLS.
	HSTS bool
}

// Describe implements a filter.
func (d Defaults) Describe() (name, text string) {
	if d.MaxBody == 0 {
		return "", ""
	}
	return d.MaxBody.Describe()
}

// Phase implements a filter.
func (Defaults) Phase() filter.Phase { return filter.Clean }

// Request implements [filter.Request].
func (d Defaults) Request(f *filter.Flow) filter.Outcome {
	fields := &f.Request.Fields
	var hasID bool
	var forwardedFor string
	fields.DeleteFunc(func(line message.Field) bool {
		switch line.Name {
		case "x-request-id":
			hasID = true
		case "x-forwarded-for":
			forwardedFor = line.Value
		case "x-real-ip", "x-scheme", "x-forwarded-scheme", "x-original-forwarded-for", "proxy":
			return true
		}
		return strings.IndexByte(line.Name, '_') >= 0
	})
	if !hasID {
		var id [16]byte
		binary.LittleEndian.PutUint64(id[:], rand.Uint64())
		binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
		start := len(f.Text)
		f.Text = hex.AppendEncode(f.Text, id[:])
		fields.Add("x-request-id", f.Since(start))
	}
	if forwardedFor != "" {
		fields.Add("x-original-forwarded-for", forwardedFor)
	}
	if d.MaxBody == 0 {
		return filter.Outcome{}
	}
	return d.MaxBody.Request(f)
}

// Response implements [filter.Response].
func (d Defaults) Response(f *filter.Flow, resp *message.Response) filter.Outcome {
	if d.HSTS && f.Conn.Secure {
		resp.Fields.Set("strict-transport-security", "max-age=31536000; includeSubDomains")
	}
	if !resp.Fields.Has("server") {
		resp.Fields.Add("server", "zonerouter")
	}
	return filter.Outcome{}
}

// Origin adds ingress-nginx's own headers about the client. It comes after the
// filter of X-Forwarded-*, which would take them for the client's.
type Origin struct{}

// Describe implements a filter.
func (Origin) Describe() (name, text string) { return "", "" }

// Phase implements a filter.
func (Origin) Phase() filter.Phase { return filter.Edit }

// Request implements [filter.Request].
func (Origin) Request(f *filter.Flow) filter.Outcome {
	fields, scheme := &f.Request.Fields, schemeOf(f)
	fields.Add("x-real-ip", f.ClientIP())
	fields.Add("x-forwarded-scheme", scheme)
	fields.Add("x-scheme", scheme)
	return filter.Outcome{}
}

// schemeOf believes a trusted proxy that has ended the client's TLS.
func schemeOf(f *filter.Flow) string {
	if f.Proxied && headers.LastElement(f.Request.Fields, "x-forwarded-proto") == "https" {
		return "https"
	}
	return f.Scheme()
}

// ToHTTPS answers clear requests with 308.
type ToHTTPS struct {
	// KeepSlash keeps a slash at the end of the target.
	KeepSlash bool
}

// Describe implements a filter.
func (ToHTTPS) Describe() (name, text string) { return "redirect", "308 from HTTP to HTTPS" }

// Phase implements a filter.
func (ToHTTPS) Phase() filter.Phase { return filter.Clean }

// Request implements [filter.Request].
func (t ToHTTPS) Request(f *filter.Flow) filter.Outcome {
	if schemeOf(f) == "https" {
		return filter.Outcome{}
	}
	target := f.Target
	if target == "*" {
		target = "/"
	}
	if !t.KeepSlash {
		target = strings.TrimSuffix(target, "/")
	}
	f.Reply.Add("location", f.Join("https://", message.WithoutPort(f.Request.Host), target))
	return filter.Outcome{Cause: record.CauseRedirect, Status: 308}
}

// Return is nginx's directive of that name.
type Return struct {
	Status int
	// Text is the location of a redirect, and else the body. It may be empty.
	Text Template
}

// IsRedirect reports whether nginx takes the text of a status for a location.
func IsRedirect(status int) bool {
	return status == 301 || status == 302 || status == 303 || status == 307 || status == 308
}

// Describe implements a filter.
func (r *Return) Describe() (name, text string) {
	if IsRedirect(r.Status) {
		return "redirect", strconv.Itoa(r.Status) + " to " + r.Text.String()
	}
	return "fixed response", strconv.Itoa(r.Status)
}

// Phase implements a filter.
func (*Return) Phase() filter.Phase { return filter.Clean }

// Request implements [filter.Request].
func (r *Return) Request(f *filter.Flow) filter.Outcome {
	text := r.Text.expand(f, nil, nil)
	if IsRedirect(r.Status) {
		f.Reply.Add("location", f.FieldValue(text))
		return filter.Outcome{Cause: record.CauseRedirect, Status: r.Status}
	}
	if r.Status == 444 { // nginx's way to hang up
		return filter.Outcome{Cause: record.CauseFixedResponse}
	}
	if text != "" {
		f.Reply.Add("content-type", "text/plain; charset=utf-8")
		f.ReplyBody = []byte(text)
	}
	return filter.Outcome{Cause: record.CauseFixedResponse, Status: r.Status}
}

// NotFound answers a request that no Ingress matches.
type NotFound struct{}

// Describe implements a filter.
func (NotFound) Describe() (name, text string) {
	return "not found", "no Ingress has this host and path"
}

// Phase implements a filter.
func (NotFound) Phase() filter.Phase { return filter.Answer }

// Request implements [filter.Request].
func (NotFound) Request(f *filter.Flow) filter.Outcome {
	f.Route = nil // It is no route's traffic.
	return filter.Outcome{Cause: record.CauseNoRoute, Status: 404}
}
