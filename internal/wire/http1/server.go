package http1

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Server serves one client connection. Between requests, all that there is of
// the connection is this struct: no goroutine and no buffer.
type Server struct {
	conn      *netio.Conn
	config    *message.Config
	handler   message.Handler
	idleUntil netio.Instant // zero during an exchange
	served    bool
	draining  atomic.Bool

	// These are for other goroutines. idleSince is an Instant, negated before the
	// first request, and zero during an exchange.
	idleSince atomic.Int64
	mu        sync.Mutex
	upstream  message.Stream
}

// Outcome is why [Server.Serve] returned.
type Outcome uint8

// The outcomes of [Server.Serve].
const (
	// Closed means that the connection has ended.
	Closed Outcome = iota
	// Parked means that the task will run when there is more to do, perhaps
	// already. The caller must not touch the server again.
	Parked
	// Preface means that a client began HTTP/2 without ALPN. Its bytes are unread.
	Preface
)

// Init prepares s. Only Drain may have been called before.
func (s *Server) Init(conn *netio.Conn, config *message.Config, handler message.Handler) {
	s.conn, s.config, s.handler = conn, config, handler
	now := netio.Now()
	s.idleUntil = now.Add(config.HeadTimeout)
	s.idleSince.Store(-int64(now))
	conn.SetTimeout(config.ClientTimeout)
}

// drainIdleTimeout replaces IdleTimeout in a drain. A client that has just been
// answered is likely to be sending again, and would lose that request to a close.
const drainIdleTimeout = time.Second

// Drain makes the next response the last, and shortens the wait for a request
// from when the connection next wakes. Any goroutine may call it.
func (s *Server) Drain() { s.draining.Store(true) }

// Serve serves requests until the connection ends or falls idle. In the second
// case, resume is what must call Serve again.
func (s *Server) Serve(resume netio.Task) Outcome {
	for {
		if s.conn.Readable() {
			s.conn.Pace()
			x := getStream(s)
			outcome, idle := x.serveArrived()
			x.release() // not after a panic: an upload may still be using it
			if !idle {
				return outcome
			}
		}
		now := netio.Now()
		if s.idleUntil == 0 {
			s.idleUntil = now.Add(s.config.IdleTimeout)
			s.idleSince.Store(int64(now))
		}
		due := s.idleUntil
		if s.served && s.draining.Load() && !s.config.KeepIdleOnDrain {
			due = min(due, due.Add(drainIdleTimeout-s.config.IdleTimeout))
		}
		if now >= due || s.idleSince.Load() == unwanted {
			s.closeIdle()
			return Closed
		}
		if s.conn.Park(resume, now, due) {
			return Parked
		}
	}
}

func (s *Server) closeIdle() {
	if s.served {
		s.conn.SetTimeout(s.config.FinTimeout)
		s.conn.Finish()
		return
	}
	x := getStream(s)
	x.reject(408, ErrEmpty)
	x.release()
}

// serveArrived serves the requests that have begun to arrive.
func (x *stream) serveArrived() (outcome Outcome, idle bool) {
	s := x.server
	for {
		x.skipEmptyLines()
		if x.empty() {
			got, err := x.tryFill()
			switch {
			case err == io.EOF && !s.served:
				x.reject(400, ErrEmpty)
				return Closed, false
			case err != nil:
				s.conn.Close()
				return Closed, false
			case !got:
				return Closed, true
			case s.idleUntil != 0 && len(bytes.TrimLeft(x.unread(), "\r\n")) == 0:
				return Closed, true // blank lines do not stop the clock
			}
			continue
		}
		switch err := x.readHead(); {
		case err == errPreface:
			s.conn.UnreadPlain(x.unread())
			return Preface, false
		case err != nil:
			x.rejectHead(err)
			return Closed, false
		}
		s.idleUntil = 0
		s.idleSince.Store(0)
		cost := x.cost()
		s.conn.Charge(cost)
		s.handler.Serve(x)
		s.conn.Charge(-cost)
		s.served = true
		if !x.finish() {
			return Closed, false
		}
		if x.empty() && !s.conn.Readable() {
			return Closed, true
		}
		x.reset()
	}
}

// cost returns what an exchange is charged, buffers aside.
func (x *stream) cost() int {
	cost := netio.ExchangeCost + cap(x.head) + int(unsafe.Sizeof(message.Field{}))*cap(x.request.Fields)
	if !x.buffered || x.request.Upgrade != "" {
		cost += netio.GoroutineCost
	}
	return cost
}

// skipEmptyLines drops the line breaks that some clients send after a body
// (RFC 9112, 2.2).
func (x *stream) skipEmptyLines() {
	for !x.empty() && (x.unread()[0] == '\r' || x.unread()[0] == '\n') {
		x.take(1)
	}
}

const prefaceHead = "PRI * HTTP/2.0\r\n\r\n"

var errPreface = errors.New("HTTP/2 preface")

// readHead reads and parses a head of which at least one byte is buffered.
func (x *stream) readHead() error {
	s := x.server
	n := x.headLength()
	if n == 0 {
		var err error
		if n, err = x.awaitHead(); err != nil {
			return err
		}
	}
	if n == 0 || n > s.config.MaxHead {
		if bytes.IndexByte(x.unread()[:s.config.MaxHead], '\n') < 0 {
			return errTargetTooLarge
		}
		return errHeadTooLarge
	}
	if !s.served && string(x.unread()[:n]) == prefaceHead {
		return errPreface
	}
	// The head outlives the buffer, which the body needs and an idle wait must not hold.
	x.head = append(x.head[:0], x.take(n)...)
	control, err := parseRequest(&x.request, x.head)
	if err != nil {
		return err
	}
	x.expect(&x.request.Head, control)
	x.persistent = control.persistent(x.request.Version)
	x.buffered = x.body.framing == sized && x.body.remaining <= int64(len(x.unread()))
	if !x.buffered && !s.conn.Readable() {
		s.conn.Acknowledge()
	}
	x.keep()
	return nil
}

// awaitHead waits for the rest of a head, and returns zero if it grows too large.
func (x *stream) awaitHead() (n int, err error) {
	s, began := x.server, netio.Now()
	if err := checkPartialRequest(x.unread()); err != nil {
		return 0, err
	}
	s.conn.Acknowledge()
	s.conn.Charge(netio.GoroutineCost)
	defer s.conn.Charge(-netio.GoroutineCost)
	deadline := s.idleUntil
	if s.served {
		deadline = began.Add(s.config.HeadTimeout)
	}
	s.conn.SetDeadline(deadline)
	s.conn.SetReadTimeout(0)
	for n == 0 && err == nil && len(x.unread()) < s.config.MaxHead {
		err = x.fill()
		n = x.headLength()
	}
	s.conn.SetDeadline(0)
	s.conn.SetReadTimeout(s.config.ClientTimeout)
	x.headTime = netio.Now().Sub(began)
	if err == io.EOF {
		err = errHeadCut
	}
	return n, err
}

func (x *stream) rejectHead(err error) {
	status := 400
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		status = syntax.status
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		status = 408
	}
	x.reject(status, err)
}

// reject has the handler answer a request that cannot be served, and closes.
func (x *stream) reject(status int, cause error) {
	x.persistent, x.request.HasBody = false, false
	x.buffered, x.end = cause == ErrEmpty, nil
	x.server.handler.Reject(x, status, cause)
	x.finish()
}

// finish ends an exchange, and reports whether the connection goes on.
func (x *stream) finish() bool {
	conn, fin := x.server.conn, x.server.config.FinTimeout
	if x.stopped.Load() { // the body may have ended just before
		conn.Resume()
	}
	switch {
	case x.hijacked:
		conn.Close()
		return false
	case !x.ended:
		x.Abort()
		return false
	case x.buffered && x.end == nil:
		x.take(int(x.body.remaining))
		x.end = io.EOF
	}
	switch {
	case x.persistent:
		return true
	case x.complete() && x.empty() && !x.cutShort && !conn.Readable():
		conn.SetTimeout(fin)
		conn.Finish()
	default:
		x.body.release()
		conn.Linger(fin)
	}
	return false
}
