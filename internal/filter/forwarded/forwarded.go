// Package forwarded tells a pod about the client, in Forwarded and X-Forwarded-*.
package forwarded

import (
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Mode says what becomes of the headers that the client sent.
type Mode uint8

// The values of set-forwarded-headers.
const (
	Append Mode = iota
	Replace
	IfNone
	Never
	// ByTrust keeps what a trusted proxy says, and replaces what anybody else does.
	ByTrust
)

// Filters returns the mode's two filters. The second comes after a route's
// header actions, which therefore cannot hide the client's address.
func (m Mode) Filters() []table.Filter { return []table.Filter{m, address(m)} }

// Describe implements a filter.
func (m Mode) Describe() (name, text string) {
	return "forwarded headers", [...]string{"append", "replace", "if-none", "never", "replace, unless a trusted proxy sent them"}[m]
}

// Phase implements a filter.
func (Mode) Phase() filter.Phase { return filter.Edit }

// Request implements [filter.Request].
func (m Mode) Request(f *filter.Flow) filter.Outcome {
	if m == Never {
		return filter.Outcome{}
	}
	req := f.Request
	ip, is6 := f.PeerIP, f.Conn.Client.Addr().Is6()
	if m == ByTrust && f.Proxied {
		m = IfNone
	} else if m == ByTrust || m == Replace {
		req.Fields.DeleteFunc(func(line message.Field) bool { return isOurs(line.Name) || m == ByTrust && isSynonym(line.Name) })
		if f.Behind.IsValid() {
			ip, is6 = f.ClientIP(), f.Behind.Is6()
		}
		req.Fields.Add("x-forwarded-for", ip)
	}
	add := func(name, value string) {
		if m != IfNone || !req.Fields.Has(name) {
			req.Fields.Add(name, value)
		}
	}
	proto := f.Scheme()
	add("x-forwarded-host", req.Host)
	add("x-forwarded-port", f.Port)
	add("x-forwarded-proto", proto)
	if f.ALPNH2 {
		add("x-forwarded-proto-version", "h2")
	} else if req.Version == message.HTTP3 {
		add("x-forwarded-proto-version", "h3")
	}
	if m == IfNone {
		proto = headers.LastElement(req.Fields, "x-forwarded-proto")
	}
	if is6 {
		add("forwarded", f.Join(`for="[`, ip, `]";host=`, req.Host, ";proto=", proto))
	} else {
		add("forwarded", f.Join("for=", ip, ";host=", req.Host, ";proto=", proto))
	}
	return filter.Outcome{}
}

// address adds X-Forwarded-For.
type address Mode

func (address) Describe() (name, text string) { return "", "" }
func (address) Phase() filter.Phase           { return filter.Stamp }

func (a address) Request(f *filter.Flow) filter.Outcome {
	if m, fields := Mode(a), &f.Request.Fields; m == Append || m == ByTrust && f.Proxied || m == IfNone && !fields.Has("x-forwarded-for") {
		fields.Add("x-forwarded-for", f.PeerIP)
	}
	return filter.Outcome{}
}
