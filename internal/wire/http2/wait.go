package http2

import (
	"os"
	"time"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// waiter is where one half of a stream sleeps. It outlives the stream, in the
// pool, and may be woken for no reason.
type waiter struct {
	signal  chan struct{}
	timer   *time.Timer
	alarm   netio.Instant // when the timer fires; it is set again only if that is too late
	waiting bool
}

func (w *waiter) channel() chan struct{} {
	if w.signal == nil {
		w.signal = make(chan struct{}, 1)
	}
	return w.signal
}

func (w *waiter) wake() {
	if w.waiting {
		pause.Wake(w.signal)
	}
}

func (w *waiter) setAlarm(now, due netio.Instant) {
	if due == netio.Never || now < w.alarm && w.alarm <= due {
		return
	}
	w.alarm = due
	if w.timer != nil {
		w.timer.Reset(due.Sub(now))
		return
	}
	signal := w.channel()
	w.timer = time.AfterFunc(due.Sub(now), func() { pause.Wake(signal) })
}

// silence is the state of one call's wait. The zero value has not begun.
type silence struct{ since, watched netio.Instant }

// await releases the lock until something may have changed. It returns an error
// if the stream has been silent for too long, or its watcher objects.
func (s *stream) await(w *waiter, quiet *silence) error {
	now := netio.Now()
	if quiet.since == 0 {
		if *quiet = (silence{now, now}); w == &s.sender {
			s.blockedAt = now
		}
	}
	timeout := s.timeout
	if w == &s.receiver && timeout != 0 {
		timeout = max(timeout, s.patience)
	}
	due := after(s.silentSince(w, quiet.since, now), timeout)
	if now >= due {
		return os.ErrDeadlineExceeded
	}
	if s.watcher != nil {
		next := quiet.watched.Add(netio.WatchInterval(now.Sub(quiet.since)))
		if now >= next {
			quiet.watched = now
			return s.consultWatcher()
		}
		due = min(due, next)
	}
	signal := w.channel()
	w.setAlarm(now, due)
	w.waiting = true
	s.conn.mu.Unlock()
	<-signal
	s.conn.mu.Lock()
	w.waiting = false
	return nil
}

func (s *stream) silentSince(w *waiter, began, now netio.Instant) netio.Instant {
	c := s.conn
	switch {
	case w == &s.receiver && c.client && s.sendErr == nil:
		return now // the pod may be waiting for the rest of the request
	case s.inLine:
		began = max(began, c.lineMoved) // the peer is reading, other streams first
	}
	if w == &s.sender && !c.client && c.writing && c.room() <= 0 {
		// The kernel tells of a slow reader's progress only when the socket's own
		// timeout asks for it, so that has to come first.
		began = began.Add(s.timeout)
	}
	return max(began, s.progress)
}

func (s *stream) consultWatcher() error {
	watcher := s.watcher
	s.conn.mu.Unlock()
	defer s.conn.mu.Lock()
	return watcher.Waiting()
}

// moved notes progress by one half. The clock is read only if the other half is
// waiting, which in a simple exchange it never is.
func (s *stream) moved() {
	if s.sender.waiting || s.receiver.waiting {
		s.progress = netio.Now()
	}
}

// after returns when a timeout that began at from expires. Zero means no limit.
func after(from netio.Instant, timeout time.Duration) netio.Instant {
	if timeout == 0 {
		return netio.Never
	}
	return from.Add(timeout)
}
