package http2

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Server is the router's end of one client's connection.
type Server struct {
	conn
	handler  message.Handler
	handlers sync.WaitGroup
	done     func()

	// The connection's lock guards these.
	running int // handlers, which outlast their streams
	// arrived holds the requests of this read. They start together, at its end,
	// so that a small body is there already and a reset one costs no handler.
	arrived    []*downstream
	accepted   uint32    // the last stream that was given to a handler
	skipped    [2]uint32 // the client's latest gap in stream numbers
	idleSince  netio.Instant
	halfClosed bool
	drain      drain
}

const (
	// maxHandlers limits the handlers that a client can pile up by resetting streams.
	maxHandlers = 4 * maxStreams
	// A reset this soon after its request, and before any response, is charged.
	// Later ones are what deadlines and hedging cause, and maxStreams limits their rate.
	hastyReset = 5 * time.Millisecond
)

// NewServer takes over a connection whose next input is the [Preface].
func NewServer(socket *netio.Conn, cfg *message.Config, h message.Handler) *Server {
	s := &Server{handler: h}
	s.init(socket, cfg, s, &uploadWindows)
	s.preface, s.idleSince = Preface, s.now
	socket.SetWriteTimeout(cfg.ClientTimeout)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.greet(h2.Setting{ID: h2.SettingMaxConcurrentStreams, Val: maxStreams})
	return s
}

// Start begins to serve, and returns at once, so that an idle connection holds
// no stack. It calls done once the connection is closed and all its handlers
// have returned.
func (s *Server) Start(done func()) {
	s.done = done
	s.socket.Go((*reader)(&s.conn))
}

// ErrEmpty is how a connection ends on which no request was ever begun.
var ErrEmpty = errors.New("the client sent no request")

var errHeadCut = protocolError("the connection ended inside a head")

// EarlyFailure returns why a connection that is done failed before its first
// request, if it did: ErrEmpty, a timeout inside the head, or malformed input.
// A client that greets and then leaves has not failed.
func (s *Server) EarlyFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	timeout, begun := errors.Is(s.err, os.ErrDeadlineExceeded), s.headSince != 0
	switch {
	case s.accepted != 0:
	case errors.Is(s.err, message.ErrMalformed), timeout && begun:
		return s.err
	case s.err == io.EOF && begun:
		return errHeadCut
	case timeout, s.err == io.EOF && !s.greeted:
		return ErrEmpty
	}
	return nil
}

func (s *Server) readerDone(err error) {
	defer s.done()
	defer s.handlers.Wait()
	defer s.socket.Close()
	defer s.contain()
	if err == io.EOF {
		s.finishResponses()
	}
	s.hangUp(err)
}

func (s *Server) onHead(_ *stream, b *headerBlock) error {
	switch {
	case b.id%2 == 0:
		return protocolError("a client's streams have odd numbers")
	case b.id > s.lastID:
	case s.ignores(b.id):
		return s.skipBlock(b)
	case s.skipped[0] < b.id && b.id < s.skipped[1]:
		return protocolError("stream numbers must increase")
	default:
		return errStreamClosed
	}
	if b.id > s.lastID+2 {
		s.skipped = [2]uint32{s.lastID, b.id}
	}
	if len(s.streams) >= maxStreams || s.running+len(s.arrived) >= maxHandlers || s.drain.phase >= Refusing {
		s.lastID = b.id
		if err := s.skipBlock(b); err != nil {
			return err
		}
		s.sendReset(b.id, h2.ErrCodeRefusedStream)
		return s.chargeReset()
	}
	return s.accept(b)
}

func (s *Server) accept(b *headerBlock) error {
	d := downstreams.Get().(*downstream)
	sec, err := s.decode(b, requestSection, d.request.Fields)
	if err != nil {
		return err
	}
	fault := sec.request(&d.request, b.last)
	d.conn, d.server, d.timeout = &s.conn, s, s.cfg.ClientTimeout
	d.first, d.head = s.accepted == 0, d.request.Method == "HEAD"
	if s.headSince != 0 {
		d.usage.HeadTime = s.now.Sub(s.headSince)
	}
	d.open(b.id)
	d.onHead(b, d.request.Length)
	if d.charge(netio.ExchangeCost + sec.Cost(s.cfg.MaxHead)); !b.last {
		d.charge(netio.GoroutineCost)
	}
	s.accepted, s.arrived = b.id, append(s.arrived, d)
	if d.status, d.cause = rejection(&d.request, fault); d.status == 400 {
		// The reset is the answer (RFC 9113, 8.1.1). The handler is told for its log.
		return s.streamError(b.id, fault)
	}
	return nil
}

func (s *Server) onReset(st *stream, code h2.ErrCode) error {
	st.lose(message.ResetError{Code: uint32(code)})
	if st.sentHead || s.now.Sub(st.opened) >= hastyReset {
		return nil
	}
	return s.chargeReset()
}

// onGoAway has nothing to do: the client's streams go on, and it opens no more.
func (s *Server) onGoAway(*h2.GoAwayFrame) {}

func (s *Server) settle() (netio.Instant, error) {
	s.startHandlers()
	headDue := netio.Never
	if !s.greeted {
		headDue = after(s.idleSince, s.cfg.HeadTimeout)
	} else if s.headSince != 0 {
		headDue = after(s.headSince, s.cfg.HeadTimeout)
	}
	// While requests run, this is only when to look again.
	idleDue := after(s.now, s.cfg.IdleTimeout)
	if s.running == 0 {
		idleDue = after(s.idleSince, s.cfg.IdleTimeout)
	}
	if s.now >= min(headDue, idleDue) {
		s.refuseMore()
		return 0, os.ErrDeadlineExceeded
	}
	drainDue, err := s.advanceDrain()
	return min(headDue, idleDue, drainDue), err
}

func (s *Server) startHandlers() {
	for _, d := range s.arrived {
		if d.lost != nil && d.status == 0 {
			d.release()
			continue
		}
		s.running++
		s.handlers.Add(1)
		s.socket.Go(d)
	}
	clear(s.arrived)
	s.arrived = s.arrived[:0]
}

func (s *Server) handlerDone() {
	if s.running--; s.running == 0 {
		s.idleSince = netio.Now()
		if s.drain.phase != Serving {
			s.socket.Wake()
		}
	}
}
