// Package message is the form of an HTTP message that all versions
// share, and the streams through which the proxy moves one.
//
// Strings in a head may alias a connection's buffer. They are valid until the
// exchange ends; whoever keeps one longer must strings.Clone it.
package message

import "unsafe"

// Version is the protocol in which a message arrived.
type Version uint8

// The protocol versions.
const (
	HTTP11 Version = iota
	HTTP10
	HTTP2
	HTTP3
)

// String returns the version as a request line spells it.
func (v Version) String() string {
	return [...]string{"HTTP/1.1", "HTTP/1.0", "HTTP/2.0", "HTTP/3.0"}[v]
}

// Multiplexed reports whether requests share their connection.
func (v Version) Multiplexed() bool { return v >= HTTP2 }

// UnknownLength is the Length of a message that declares none.
const UnknownLength = -1

// MaxFields limits the header lines of a head, and of a trailer section. Real
// heads meet the limit on bytes first. This one bounds the memory for a head of
// tiny lines, each of which costs a [Field].
const MaxFields = 2048

// Head is what requests and responses have in common.
type Head struct {
	Version Version
	// Fields are the end-to-end headers. Readers leave out every name for which
	// [IsHopByHop] holds, and writers skip such names, so that no policy can
	// change how a message is framed.
	Fields Fields
	// Length is the declared Content-Length, or UnknownLength. A response to
	// HEAD has a Length and no body.
	Length int64
	// HasBody is false when neither content nor trailers can follow.
	HasBody bool
	// Upgrade is the protocol that a request asks for, a 101 switches to, or a 426 requires.
	Upgrade string
	// Spellings maps header names to the case in which HTTP/1 should write them.
	Spellings map[string]string
}

// Request is the head of a request.
type Request struct {
	Head
	Method string
	// Origin is "scheme://authority" when the target came in absolute form.
	Origin string
	// Target is the path and query as sent, or "*".
	Target string
	// Host is the Host header or :authority. It is not among the Fields.
	Host string
	// AcceptsTrailers records "TE: trailers", which gRPC needs passed on.
	AcceptsTrailers bool
}

// Response is the head of a response.
type Response struct {
	Head
	Status int
	// Reason is empty when the response came over HTTP/2.
	Reason string
	// Close makes this the last response on an HTTP/1 connection. It is never
	// set on a pod's response.
	Close bool
}

// Path returns the target up to its query.
func (r *Request) Path() string {
	for i := range len(r.Target) {
		if r.Target[i] == '?' {
			return r.Target[:i]
		}
	}
	return r.Target
}

// Interim reports whether a final response is still to come.
func (r *Response) Interim() bool { return r.Status < 200 && r.Status != 101 }

// Borrow returns b as a string without copying it. The string is valid only for
// as long as b stays unchanged.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// AllowsBody reports whether a response with this status, to a request with
// this method, can have content (RFC 9110, 6.4.1).
func AllowsBody(method string, status int) bool {
	return status >= 200 && status != 204 && status != 304 && method != "HEAD"
}

// ExpectsBody reports whether requests with this method usually have content, so
// that servers want a length even if it is empty (RFC 9110, 8.6).
func ExpectsBody(method string) bool { return method == "POST" || method == "PUT" || method == "PATCH" }

// WithoutPort returns a Host header without its port.
func WithoutPort(host string) string {
	i := len(host) - 1
	for i >= 0 && host[i]-'0' <= 9 {
		i--
	}
	if i >= 0 && i < len(host)-1 && host[i] == ':' {
		return host[:i]
	}
	return host
}

// HasPrefixFold is strings.HasPrefix in any case.
func HasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && EqualFold(s[:len(prefix)], prefix)
}
