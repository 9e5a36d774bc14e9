package http3

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	headBuffer = 4 << 10
	// finTime is how long a head that is unlikely to have a body waits for its stream's
	// end. Unlike in HTTP/2, nothing in the head says that it is the last frame.
	finTime = time.Second
)

// downstream is a client's stream, and the task that serves it.
type downstream struct {
	conn    *Conn
	stream  *quic.Stream
	opened  netio.Instant
	first   bool
	request message.Request
	head    time.Duration
	meter   budget.Meter

	// These belong to the receiving half.
	in       requestReader
	whole    []byte
	isWhole  bool
	patience time.Duration
	// readDue, unless it is zero, limits all reads together.
	readDue netio.Instant

	responseWriter

	// blockedAt is when the write in progress last moved, and wroteAt when any did.
	blockedAt, wroteAt atomic.Int64
	// awaitingHead and receiving say what the client still has to send.
	awaitingHead, receiving atomic.Bool
	tenant                  atomic.Pointer[budget.Tenant]

	// mu guards the rest.
	mu                   sync.Mutex
	partner              message.Stream
	unwatch              func() bool
	ended, aborted, shed bool
}

var (
	_ message.Downstream  = (*downstream)(nil)
	_ message.Resetter    = (*downstream)(nil)
	_ message.Multiplexed = (*downstream)(nil)
)

// Run serves the request.
func (d *downstream) Run() {
	defer d.conn.forget(d)
	defer d.conn.contain()
	defer d.finish()
	d.meter.Add(streamCost)
	d.in.source, d.in.buffer, d.in.maxHead = (*source)(d), netio.Borrow(headBuffer), d.conn.config.MaxHead
	switch status, err := d.readHead(); {
	case status != 0:
		d.conn.handler.Reject(d, status, err)
	case err == nil:
		d.conn.handler.Serve(d)
	}
	// After a panic, a goroutine of the handler's may still use them.
	netio.Return(d.in.buffer)
	if d.buffer != nil {
		netio.Return(d.buffer)
	}
}

// readHead returns a status with its error unless the client has given the request up.
func (d *downstream) readHead() (status int, err error) {
	d.readDue = d.opened.Add(d.conn.config.HeadTimeout)
	failure := d.in.readHead(nil)
	d.awaitingHead.Store(false)
	d.head = netio.Now().Sub(d.opened)

	r := &d.request
	status, err = d.in.section.Request(r, d.in.ended())
	if failure == nil && err == nil && r.HasBody && r.Length <= 0 && (r.Length == 0 || !message.ExpectsBody(r.Method)) {
		d.readDue = netio.Now().Add(finTime)
		r.HasBody = d.in.fill() != io.EOF // any other error comes again with the body
	}
	r.Version, d.in.expected, d.readDue, d.isHead = message.HTTP3, r.Length, 0, r.Method == "HEAD"
	d.meter.Add(d.in.section.Cost(d.in.maxHead))

	switch {
	case failure == errHeadTooLarge:
		return 431, failure
	case isTimeout(failure):
		return 408, failure
	case errors.Is(failure, message.ErrMalformed):
		status, err = 400, failure
	case failure != nil:
		return 0, failure
	}
	if status == 400 { // The reset is the answer (RFC 9114, 4.1.2). The handler is told for its log.
		d.refuse(err)
	}
	if d.whole, d.isWhole = d.in.wholeBody(); r.HasBody && !d.isWhole {
		d.meter.Add(netio.GoroutineCost)
	} else {
		d.setReceiving(false)
	}
	return status, err
}

// refuse answers a breach of the protocol.
func (d *downstream) refuse(err error) {
	if v, ok := errors.AsType[*violation](err); ok {
		d.conn.fail(v)
		<-d.conn.quic.Context().Done() // or a response could overtake that
	} else if err == errNoHead {
		d.cancel(codeIncomplete)
	} else {
		d.cancel(codeMessageError)
	}
}

func (d *downstream) setReceiving(on bool) {
	if d.receiving.Swap(on) != on {
		d.conn.countReceiving(on)
	}
}

func (d *downstream) finish() {
	d.OnGone(nil)
	d.Abort()
	d.StopBody() // the rest of the request is not needed (RFC 9114, 4.1)
	d.setReceiving(false)
	d.meter.Close()
	// Only now may the client open another, however early it reset this one.
	d.stream.ReleaseStreamCredit()
}

// source reads a stream within its timeouts.
type source downstream

func (s *source) Read(p []byte) (int, error) {
	for quiet := netio.Now(); ; {
		due := s.readDue
		if due == 0 {
			due = quiet.Add(max(s.conn.config.ClientTimeout, s.patience))
		}
		_ = s.stream.SetReadDeadline(due.Time()) // it cannot fail
		n, err := s.stream.Read(p)
		// A response that moves shows that the client is there.
		if wrote := netio.Instant(s.wroteAt.Load()); n == 0 && isTimeout(err) && s.readDue == 0 && wrote > quiet {
			quiet = wrote
			continue
		}
		return n, plain(err)
	}
}

// plain words the end of a stream as the proxy knows it. A connection's idle
// timeout is a client that has gone, and no deadline of the stream's.
func plain(err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	if reset, ok := errors.AsType[*quic.StreamError](err); ok && reset.Remote {
		return message.ResetError{Code: uint32(h2.ErrCodeCancel)}
	} else if ok {
		return message.ErrAborted
	}
	return err
}

func (d *downstream) Request() *message.Request    { return &d.request }
func (d *downstream) First() bool                  { return d.first }
func (d *downstream) BodyReady() bool              { return d.in.bodyReady() }
func (d *downstream) Trailers() message.Fields     { return d.in.trailers }
func (d *downstream) BufferedBody() ([]byte, bool) { return d.whole, d.isWhole }
func (d *downstream) StopBody()                    { d.stream.CancelRead(codeNoError) }
func (d *downstream) Claim(t *budget.Tenant)       { d.tenant.Store(t) }

// Rest declines, since QUIC's own window holds the client back.
func (d *downstream) Rest() bool     { return false }
func (d *downstream) LimitReads(int) {}

func (d *downstream) Usage() message.Usage {
	return message.Usage{In: d.in.total, Out: d.sent, HeadTime: d.head}
}

func (d *downstream) ReadBody() ([]byte, error) {
	// Most bodies are small. One that is not gets a larger buffer.
	if in := &d.in; len(in.unread) == 0 && in.total > 4*headBuffer && len(in.buffer) == headBuffer {
		netio.Return(in.buffer)
		in.buffer = netio.Borrow(netio.ReadSize() / 2)
		d.meter.Add(len(in.buffer) - headBuffer)
	}
	p, err := d.in.readBody()
	if err != nil {
		if d.setReceiving(false); errors.Is(err, message.ErrMalformed) {
			d.refuse(err)
		}
	}
	return p, err
}

// AllowSilence leaves a request that declares its length to the client timeout:
// it is an upload, and not one side of a conversation.
func (d *downstream) AllowSilence(timeout time.Duration) {
	if d.in.expected < 0 {
		d.patience = timeout
	}
}

func (d *downstream) Gone() (reset, closed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	gone := d.gone()
	return gone, gone
}

// gone needs d.mu. The context also ends with this side's own end of the stream.
func (d *downstream) gone() bool {
	return d.shed || !d.aborted && d.stream.Context().Err() != nil && (!d.ended || d.conn.quic.Context().Err() != nil)
}

func (d *downstream) OnGone(partner message.Stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.partner = partner; partner != nil && d.gone() {
		partner.Abort()
	} else if partner != nil && d.unwatch == nil {
		d.unwatch = context.AfterFunc(d.stream.Context(), d.tellPartner)
	}
}

func (d *downstream) tellPartner() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.partner != nil && d.gone() {
		d.partner.Abort()
	}
}

func (d *downstream) Abort() { d.cancel(codeInternal) }

// Reset takes a code of HTTP/2, as a pod gives it (RFC 9114, A.4).
func (d *downstream) Reset(code uint32) {
	switch h2.ErrCode(code) {
	case h2.ErrCodeCancel:
		d.cancel(codeCancelled)
	case h2.ErrCodeEnhanceYourCalm:
		d.cancel(codeExcessiveLoad)
	case h2.ErrCodeHTTP11Required:
		d.cancel(codeVersionFallback)
	default:
		d.Abort()
	}
}

// cancel leaves a complete response on its way.
func (d *downstream) cancel(code quic.StreamErrorCode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ended {
		d.StopBody()
		return
	}
	d.aborted = !d.gone()
	d.stream.CancelWrite(code)
	d.stream.CancelRead(code)
}

func (d *downstream) WasShed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shed
}
