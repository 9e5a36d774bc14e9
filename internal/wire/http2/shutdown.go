package http2

import (
	"errors"
	"io"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// drain is a Server's progress through a graceful shutdown (RFC 9113, 6.8).
type drain struct {
	phase DrainPhase
	due   netio.Instant // when to stop waiting for the client
}

// DrainPhase is a step of a shutdown. HTTP/3 takes the same, up to Refusing.
type DrainPhase uint8

// The phases, in order.
const (
	Serving DrainPhase = iota
	// Awaiting: the client has sent no request yet. Some fail the one for which
	// they made the connection if a GOAWAY comes first.
	Awaiting
	// Announced: the client has been told to open no more streams, and those
	// that it sent before it knew are still accepted.
	Announced
	// Refusing: the last stream has been named.
	Refusing
	// Confirming: all responses are sent. Closing before the client has read
	// them would answer its next WINDOW_UPDATE with a TCP reset, and lose them.
	Confirming
)

const (
	announceTime = time.Second
	confirmTime  = 5 * time.Second // from the end of the last response
)

var errDrained = errors.New("connection drained")

// Drain begins a graceful shutdown: requests that are under way are served, and
// then the connection is closed. Any goroutine may call it, at any time.
func (s *Server) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.drain.phase != Serving {
		return
	}
	if s.accepted == 0 {
		s.drain = drain{Awaiting, netio.Now().Add(announceTime)}
	} else {
		s.announce()
	}
	s.socket.Wake()
}

func (s *Server) announce() {
	s.queued(s.framer.WriteGoAway(maxStreamID, h2.ErrCodeNo, nil))
	s.ping(Announced, netio.Now().Add(announceTime))
}

func (s *Server) ping(phase DrainPhase, due netio.Instant) {
	s.drain = drain{phase, due}
	s.queued(s.framer.WritePing(false, [8]byte{byte(phase)}))
}

func (s *Server) onPingAck(payload [8]byte) {
	if payload == [8]byte{byte(s.drain.phase)} {
		s.drain.due = 0
	}
}

func (s *Server) refuseMore() {
	if s.drain.phase < Refusing {
		s.drain.phase = Refusing
		s.queued(s.framer.WriteGoAway(s.accepted, h2.ErrCodeNo, nil))
	}
}

// advanceDrain returns when it has to be called again, or errDrained.
func (s *Server) advanceDrain() (netio.Instant, error) {
	if s.drain.phase == Awaiting && (s.accepted != 0 || s.now >= s.drain.due) {
		s.announce()
	}
	if s.drain.phase == Announced && s.now >= s.drain.due {
		s.refuseMore()
	}
	if s.drain.phase == Refusing && s.running == 0 {
		if s.accepted == 0 {
			return 0, errDrained
		}
		s.ping(Confirming, s.idleSince.Add(confirmTime))
	}
	switch {
	case s.drain.phase == Serving || s.drain.phase == Refusing:
		return netio.Never, nil
	case s.now >= s.drain.due:
		return 0, errDrained
	}
	return s.drain.due, nil
}

// halfClosedPoll is how often a client that has closed its half is looked at.
// There is no event to wait for: its socket stays readable.
const halfClosedPoll = 20 * time.Millisecond

// finishResponses serves the complete requests of a client that has closed its
// half. Most such clients have gone altogether, which the GOAWAY brings to light.
func (s *Server) finishResponses() {
	since := netio.Now()
	for s.respondingSince(since) {
		time.Sleep(halfClosedPoll)
		if reset, _ := s.socket.PeerGone(); reset {
			return
		}
	}
}

func (s *Server) respondingSince(closed netio.Instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.halfClosed = true
	for _, st := range s.streams {
		if !st.recvEnded && !st.sendEnded {
			s.sendReset(st.id, h2.ErrCodeCancel)
			st.lose(io.ErrUnexpectedEOF)
		}
	}
	if s.err != nil || len(s.streams) == 0 {
		return false
	}
	s.refuseMore()
	return netio.Now() < max(closed, s.wroteAt).Add(s.cfg.FinTimeout)
}

// hangUp fails the streams that are left, sends what is queued, and closes.
func (s *Server) hangUp(err error) {
	written := make(chan struct{})
	s.endWith(err, func() { close(written) })
	// The write timeout does not bound this if the client keeps reading a trickle.
	giveUp := time.AfterFunc(max(s.cfg.FinTimeout, confirmTime), s.socket.Reset)
	<-written
	giveUp.Stop()
	if err == io.EOF {
		s.socket.Finish()
	} else {
		s.socket.Linger(s.cfg.FinTimeout)
	}
}

func (s *Server) endWith(err error, written func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail(err, s.accepted)
	s.whenWritten(written)
}
