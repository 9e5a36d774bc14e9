package filter

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/tls/clientauth"
)

// Flow is one exchange as filters see it. It is used again, so a filter keeps
// neither it nor its strings past the exchange.
type Flow struct {
	record.Record
	Scratch
	// PeerIP and Port are the client's address and the port that it dialled, as text.
	PeerIP, Port string
	// Proxied means that the peer is a trusted proxy.
	Proxied bool
	// Hops is how many of our routers the request has passed.
	Hops int
	// Identity is nil unless client certificates are in use.
	Identity *clientauth.Identity
	// ALPNH2 means that the TLS handshake agreed on HTTP/2.
	ALPNH2 bool
	// Dry marks a made-up request, which must count nowhere and reach nobody.
	Dry bool
	// MaxHead limits a head after its edits.
	MaxHead int
	// Spellings are the router's for header names in HTTP/1.
	Spellings map[string]string

	// Sticky names the pod that the client wants, as its cookie does.
	Sticky string
	// Pod is set once a pod has answered.
	Pod Pod
	// Reply holds headers for the router's own answer. With a ReplyBody, that
	// stands in place of the router's page.
	Reply     message.Fields
	ReplyBody []byte
	// Always holds headers for whatever response the client gets.
	Always message.Fields

	// MaxBody, unless it is zero, ends a request whose body turns out longer.
	MaxBody int64
	// KeepBody asks for the request's body if it is no longer than that. Finishers
	// find it in Body, provided that BodyKept is set.
	KeepBody int
	Body     []byte
	BodyKept bool
	// Retry, if set, is asked about each final status of a request that can be repeated.
	Retry Retrier
	// Finishers are called when the exchange ends, however it does.
	Finishers []Finisher
}

// Pod is the pod that an exchange went to.
type Pod interface {
	// Cookie returns the value that names it, and whether [Flow.Sticky] did.
	Cookie() (value string, pinned bool)
}

// Retrier decides whether a request goes to another pod, after that many tries.
// The status is [NoStatus] if the pod has failed, or timed out, before it answered.
type Retrier interface {
	Again(status, tries int) (pause time.Duration, again bool)
	CoversFailures() bool
}

// NoStatus stands for a response that never came.
const NoStatus = 0

// Finisher gives back what a filter took for an exchange.
type Finisher interface{ Finish(*Flow) }

// Reset clears all of the flow, and keeps only the room in its lists.
func (f *Flow) Reset() {
	clear(f.Finishers)
	*f = Flow{
		Record: record.Record{Notes: f.Notes[:0]}, Scratch: Scratch{f.Text[:0]},
		Reply: f.Reply[:0], Always: f.Always[:0], Finishers: f.Finishers[:0],
	}
}

// Size returns how many bytes header lines take in HTTP/1.
func Size(fields message.Fields) (n int) {
	for _, f := range fields {
		n += len(f.Name) + len(": \r\n") + len(f.Value)
	}
	return n
}

// LooksLike reports whether CGI and its heirs take two header names for one. They
// turn every sign into an underscore.
func LooksLike(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	isSign := func(c byte) bool { return c-'a' >= 26 && c-'0' >= 10 }
	for i := range len(a) {
		if a[i] != b[i] && (!isSign(a[i]) || !isSign(b[i])) {
			return false
		}
	}
	return true
}

// DropLookAlikes removes the lines that could pass for the header of that name, but not its own.
func DropLookAlikes(fields *message.Fields, name string) {
	fields.DeleteFunc(func(f message.Field) bool { return LooksLike(f.Name, name) && f.Name != name })
}

// SetOwn sets a header that the pod will believe, so that no client can send it.
// Without a value it only removes what the client sent.
func (f *Flow) SetOwn(name string, values ...string) {
	f.Request.Fields.DeleteFunc(func(line message.Field) bool { return LooksLike(line.Name, name) })
	for _, value := range values {
		f.Request.Fields.Add(name, f.FieldValue(value))
	}
}

// ClientIP returns the client's address as text, that behind a trusted proxy if there is one.
func (f *Flow) ClientIP() string {
	if !f.Behind.IsValid() {
		return f.PeerIP
	}
	start := len(f.Text)
	f.Text = f.Behind.AppendTo(f.Text)
	return f.Since(start)
}

// Scheme returns the one that the client used.
func (f *Flow) Scheme() string {
	if f.Conn.Secure {
		return "https"
	}
	return "http"
}

// Refuse ends the exchange, with the details for the access log.
func (f *Flow) Refuse(cause record.Cause, status int, why error) Outcome {
	f.Err = why
	return Outcome{cause, status}
}
