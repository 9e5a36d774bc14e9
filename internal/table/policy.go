package table

import (
	"net/netip"
	"time"
)

// Policy is what a route's annotations and header actions ask of each request.
// A feature that the route does not use is zero.
type Policy struct {
	// ServerTimeout limits a pod's silence during an HTTP exchange.
	ServerTimeout time.Duration
	// TunnelTimeout limits silence on upgraded, passthrough and TCP connections.
	TunnelTimeout time.Duration

	Forwarded Forwarded
	// Cookie is nil when the route has no sticky cookie.
	Cookie *Cookie
	// HSTS is the value of Strict-Transport-Security, or empty.
	HSTS string
	// AdjustCase applies the router's header spellings to requests.
	AdjustCase bool
	Rewrite    *Rewrite

	RequestActions, ResponseActions []HeaderAction

	// Allowlist is nil when everyone is admitted.
	Allowlist *Allowlist
	// RateLimits is nil when no limit is in force.
	RateLimits *RateLimits
	// RejectWithStatus answers 403 or 429 where the stock router hangs up.
	RejectWithStatus bool
}

// Forwarded says how the X-Forwarded-* and Forwarded headers are set.
type Forwarded uint8

// The values of set-forwarded-headers.
const (
	ForwardedAppend Forwarded = iota
	ForwardedReplace
	ForwardedIfNone
	ForwardedNever
)

// Cookie describes a route's sticky cookie.
type Cookie struct {
	Name string
	// Attributes follows the value, as in "; path=/; HttpOnly".
	Attributes string
}

// Rewrite is a compiled rewrite-target. The new path is Parts joined by the
// rest of the path, which is what follows the route's own. So "/bar" compiles
// to {"/bar", ""}, and a target that discards the rest to a single part.
// No part holds a blank or a control byte.
type Rewrite struct {
	Parts []string
	// TrimSlash drops one leading slash from the rest.
	TrimSlash bool
}

// HeaderAction sets or deletes a header.
type HeaderAction struct {
	// Name is a token in lower case.
	Name   string
	Delete bool
	Value  []ValuePart
}

// ValuePart is a piece of a header action's value: text, or a fetch.
type ValuePart struct {
	Fetch Fetch
	// Text is the literal text, or the lower-case header name to fetch.
	Text       string
	Converters []Converter
	// Escape puts a backslash before '"', '\' and ']'.
	Escape bool
}

// Fetch is the source of a [ValuePart].
type Fetch uint8

// The sources of a [ValuePart].
const (
	FetchText Fetch = iota
	// FetchHeader reads the message that is being edited.
	FetchHeader
	FetchClientCertificate
)

// Converter transforms a fetched value.
type Converter uint8

// The converters of a [ValuePart].
const (
	ConvertLower Converter = iota
	ConvertBase64
)

// Allowlist admits the clients inside its prefixes. With none, it admits no one.
// IPv4 prefixes are in their unmapped form.
type Allowlist struct{ Prefixes []netip.Prefix }

// RateLimits are the three per-client limits.
type RateLimits struct{ Concurrent, TCPRate, HTTPRate Limit }

// Limit drops a client whose counter has reached N. Zero and negative values
// are meaningful, hence Set.
type Limit struct {
	Set bool
	N   int
}
