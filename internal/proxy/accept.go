package proxy

import (
	"errors"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/budget"
)

// One goroutine waits for a port's clients, and deals them to the shards. While they
// come faster than it accepts them, it starts helpers, which end when the queue is empty.
// A socket for each shard (SO_REUSEPORT) would reset its queue whenever one closed.

const (
	// acceptPause follows an error, such as a lack of descriptors.
	acceptPause = 20 * time.Millisecond
	// helpAfter is how many clients in a row must have had another behind them.
	helpAfter = 16
)

func (s *Server) accept(l *listener) {
	for streak := 0; ; {
		switch err := s.acceptOne(l); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.rareLog.Warn("cannot accept connections for now", zap.Stringer("address", l.Addr()), zap.Error(err))
			time.Sleep(acceptPause)
		case !l.Backlogged():
			streak = 0
		default:
			if streak++; streak%helpAfter == 0 && l.helpers.Load() < s.maxHelpers {
				l.helpers.Add(1)
				s.running.Go(func() { s.helpAccept(l) })
			}
		}
	}
}

func (s *Server) acceptOne(l *listener) error {
	// The slot is taken only once a client waits, so that a quiet listener holds none.
	if err := l.Wait(); err != nil {
		return err
	}
	if budget.Reached(budget.Pausing) {
		budget.Await(budget.Pausing, s.draining.Load)
	}
	if !s.slots.tryTake() {
		s.rareLog.Warn("at the connection limit, so further clients wait", zap.Int("limit", s.config.MaxConnections))
		if !s.slots.take(s.stopped) {
			return net.ErrClosed
		}
	}
	socket, err := l.TryAccept()
	if socket == nil {
		s.slots.giveBack()
		return err
	}
	s.open(l, socket)
	return nil
}

// helpAccept does not hasten a flood: it stops when memory or slots run short.
func (s *Server) helpAccept(l *listener) {
	defer l.helpers.Add(-1)
	for !budget.Reached(budget.Shrinking) && s.slots.tryTake() {
		socket := l.HelpAccept()
		if socket == nil {
			s.slots.giveBack()
			return
		}
		s.open(l, socket)
	}
}
