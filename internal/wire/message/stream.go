package message

import (
	"errors"
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Errors that streams return, besides those of their connection. A timeout is
// os.ErrDeadlineExceeded.
var (
	// ErrMalformed is wrapped by every error about a peer's syntax or framing.
	ErrMalformed = errors.New("malformed message")
	// ErrAborted ends the calls on a stream that this side has aborted.
	ErrAborted = errors.New("stream aborted")
	// ErrNoResponse is wrapped when the connection failed, or was aborted,
	// before any byte of a response came. The pod may have seen the request.
	ErrNoResponse = errors.New("connection failed before any response")
	// ErrRefused is wrapped when the pod certainly did not process the request.
	ErrRefused = errors.New("request refused unprocessed")
)

// BodyReader is the receiving half of a stream. It is used only for a head
// with HasBody.
type BodyReader interface {
	// ReadBody returns the next piece of content, which is valid until the next
	// call. The error is io.EOF at the true end only, and may come with data.
	ReadBody() ([]byte, error)
	// BodyReady reports whether ReadBody would return without waiting.
	BodyReady() bool
	// Trailers is valid once ReadBody has returned io.EOF.
	Trailers() Fields
	// Rest ends the validity of what ReadBody returned, and gives up the buffer if
	// that was all there was in it. It reports whether it has.
	Rest() bool
	// LimitReads bounds what is taken from the connection at once.
	LimitReads(n int)
}

// BodyWriter is the sending half of a stream. A head and content may be held
// back until Flush or End, so that a small message costs one write. No argument
// is kept after the call returns.
type BodyWriter interface {
	WriteBody(p []byte) error
	Flush() error
	// AwaitRoom waits until WriteBody can take something without waiting, and returns how much.
	AwaitRoom() (int, error)
	// End completes and flushes the message, with or without a body.
	End(trailers Fields) error
}

// Stream is one exchange with one peer. One goroutine may use the receiving
// half while another uses the sending half.
type Stream interface {
	BodyReader
	BodyWriter
	// Abort fails the stream in a way that the peer sees, and ends the calls in
	// progress. Any goroutine may call it, until the exchange has ended.
	Abort()
	// StopBody gives up on the rest of the request body, because the response
	// is complete. It ends a ReadBody (downstream) or a WriteBody, Flush or End
	// (upstream) in progress, and leaves the response intact. Any goroutine may
	// call it, until the exchange has ended.
	StopBody()
}

// Downstream is a client's request and the way to answer it. If the handler
// returns without a successful End, the stream is aborted.
type Downstream interface {
	Stream
	// Request may be edited in place.
	Request() *Request
	// WriteHead sends an interim response at once, and begins a final one.
	WriteHead(*Response) error
	// BufferedBody returns the whole content without consuming it, if it has
	// all arrived and has no trailers. It stays valid until the exchange ends,
	// provided that ReadBody is not called. A stream may always decline.
	BufferedBody() (content []byte, ok bool)
	// Usage may be read once no other call is in progress.
	Usage() Usage
	// First reports whether this is its connection's first request.
	First() bool
	// Gone reports, without waiting, whether the client has reset the stream or
	// its connection, and whether it has closed its sending side.
	Gone() (reset, closed bool)
	// OnGone names the upstream to abort as soon as the client is known to have
	// gone; nil withdraws it, and no Abort is in progress once that returns.
	// A stream that only learns this by asking Gone ignores it.
	OnGone(Stream)
}

// Upstream is a request to a pod and its response.
type Upstream interface {
	Stream
	// Watch sets how long the pod may be silent, and who is consulted while it
	// is. It comes before WriteHead. Reads and writes are both covered, and
	// progress in either direction counts. The silence of a pod that is waiting
	// for more of the request body does not count: that is the client's.
	// Both halves of the stream may consult w at once, at [netio.WatchInterval].
	Watch(timeout time.Duration, w netio.Watcher)
	// WriteHead begins the request. Secure gives HTTP/2 its :scheme.
	WriteHead(r *Request, secure bool) error
	// ReadHead returns the next response head, interim or final, which may be
	// edited in place. It is valid until the next ReadHead or ReadBody.
	ReadHead() (*Response, error)
	// Close ends the exchange, once no other call is in progress. An unfinished
	// stream is aborted.
	Close()
}

// Config is shared by the connections of all codecs, and must not change once in
// use. A connection to a pod needs only MaxHead and OnPanic.
type Config struct {
	// MaxHead limits a head or trailer section, counted as HTTP/1.1 spells it.
	MaxHead int
	// HeadTimeout limits the total time of each head, and of HTTP/2's preface or QUIC's
	// handshake. The first head of HTTP/1 counts from the start of the connection.
	HeadTimeout time.Duration
	// IdleTimeout limits the time without a request, whatever else is sent.
	IdleTimeout time.Duration
	// ClientTimeout limits a stream's silence while the client should send or read.
	ClientTimeout time.Duration
	// FinTimeout limits silence while a TCP connection is being closed.
	FinTimeout time.Duration
	// KeepIdleOnDrain lets an idle HTTP/1 connection make one more request.
	KeepIdleOnDrain bool
	// OnPanic is told of a panic on a codec's own goroutine, which has ended one
	// connection. It is called before the stack unwinds, so debug.Stack shows the cause.
	OnPanic func(value any)
}

// Usage is what an exchange has cost on the client's connection.
type Usage struct {
	// In and Out count bytes, heads included, before TLS.
	In, Out int64
	// HeadTime is how long the request head took from its first byte.
	HeadTime time.Duration
}

// Handler serves the requests of one client connection. With HTTP/2 it is
// called on several goroutines at once.
type Handler interface {
	Serve(Downstream)
	// Reject answers a request that could not be read, with 400, 408, 414, 431
	// or the like. Its Request holds whatever was understood.
	Reject(d Downstream, status int, cause error)
}

// ResetError is an HTTP/2 stream reset by the peer. The proxy passes its code
// on to the other side where that side is a [Resetter].
type ResetError struct{ Code uint32 }

func (e ResetError) Error() string { return "stream reset by the peer" }

// Resetter is a stream that can say why it is aborted.
type Resetter interface{ Reset(code uint32) }

// Abort fails a stream, which may be nil, and passes on the code with which the
// other side's was reset.
func Abort(s Stream, cause error) {
	reset, wasReset := errors.AsType[ResetError](cause)
	if resetter, ok := s.(Resetter); ok && wasReset {
		resetter.Reset(reset.Code)
	} else if s != nil {
		s.Abort()
	}
}

// Holder is an upstream that can tell what it costs.
type Holder interface {
	// Held returns its memory, for how long the pod has not taken what is sent to
	// it, and its descriptors. Any goroutine may call it, until the exchange has ended.
	Held(now netio.Instant) (bytes int64, stalled time.Duration, descriptors int32)
}

// IncludeHeld adds an upstream, which may be nil, to a line of a census.
func IncludeHeld(h *budget.Holding, upstream Stream, now netio.Instant) {
	if holder, ok := upstream.(Holder); ok {
		bytes, stalled, descriptors := holder.Held(now)
		h.Include(bytes, stalled)
		h.Descriptors += descriptors
	}
}

// Multiplexed is a downstream that is a line of a census by itself. Its request may
// stay open for as long as its response, as that of a bidirectional gRPC call does.
type Multiplexed interface {
	// AllowSilence lets ReadBody wait for that long while nothing moves in either
	// direction, if that is longer than the client's timeout.
	AllowSilence(time.Duration)
	// Claim says whose request it is.
	Claim(*budget.Tenant)
	// WasShed reports whether the router has reset it for lack of resources.
	WasShed() bool
}
