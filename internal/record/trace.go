package record

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Tracer gives a request its place in a trace.
type Tracer interface {
	// Begin writes all of t, and edits the request's headers to match.
	Begin(request *message.Request, t *Trace)
}

// Trace is an exchange's part of a distributed trace (W3C Trace Context).
type Trace struct {
	ID [16]byte
	// Parent is zero if the trace begins here.
	Span, Parent SpanID
	Flags        byte
	// State is the tracestate that came with Parent.
	State string
	// Attempts are kept only for a trace that is sampled.
	Attempts []Attempt

	header [len("00--") + 32 + 16 + len("-00")]byte
}

// The flags of a traceparent.
const (
	FlagSampled = 1 << iota
	FlagRandom
)

// SpanID names a span within its trace.
type SpanID [8]byte

// NewSpanID returns one that is not zero.
func NewSpanID() (id SpanID) {
	binary.BigEndian.PutUint64(id[:], max(1, rand.Uint64()))
	return id
}

// Attempt is one try to get a response from a pod.
type Attempt struct {
	Span SpanID
	// End is zero for the attempt that lasts as long as the exchange.
	Start, End netio.Instant
	Endpoint   *table.Endpoint
	Service    string
	Crossing   Crossing
	Reused     bool
	// Status is zero if the pod gave none.
	Status int
	Cause  Cause
}

// Sampled reports whether spans are exported. A nil t has none.
func (t *Trace) Sampled() bool { return t != nil && t.Flags&FlagSampled != 0 }

// Header returns the traceparent for the pod. The string borrows t, and
// [Trace.Attempted] changes it in place.
func (t *Trace) Header() string {
	h := &t.header
	h[0], h[1], h[2], h[35], h[52] = '0', '0', '-', '-', '-'
	hex.Encode(h[3:], t.ID[:])
	hex.Encode(h[36:], t.Span[:])
	h[53], h[54] = '0', '0'+t.Flags&(FlagSampled|FlagRandom)
	return message.Borrow(h[:])
}

// Text returns the ID in hexadecimal, once Header has been called. It borrows t,
// and is empty for nil.
func (t *Trace) Text() string {
	if t == nil {
		return ""
	}
	return message.Borrow(t.header[3:35])
}

// Attempted adds an attempt, and makes it the parent of what the pod does.
func (t *Trace) Attempted(a Attempt) {
	a.Span = NewSpanID()
	hex.Encode(t.header[36:], a.Span[:])
	t.Attempts = append(t.Attempts, a)
}

// Open returns the attempt that has not ended, or nil.
func (t *Trace) Open() *Attempt {
	if n := len(t.Attempts); n > 0 && t.Attempts[n-1].End == 0 {
		return &t.Attempts[n-1]
	}
	return nil
}
