package netio

import (
	"sync"
	"sync/atomic"
	"time"
)

// alarm kicks a connection by a given time. Its timer is set only when it would
// otherwise fire too late. When it fires early, the waiter sets it again.
type alarm struct {
	conn  atomic.Pointer[Conn]
	kick  atomic.Uint32
	armed atomic.Int64 // when the timer will fire; 0 if it will not
	timer atomic.Pointer[time.Timer]
}

func (a *alarm) set(c *Conn, d direction, now, due Instant) {
	// These come first, so that a timer which fires after the check finds them.
	if a.kick.Load() != d.kicked {
		a.kick.Store(d.kicked)
	}
	if a.conn.Load() != c {
		a.conn.Store(c)
	}
	if armed := Instant(a.armed.Load()); due == Never || armed != 0 && armed <= due {
		return
	}
	a.armed.Store(int64(due))
	if timer := a.timer.Load(); timer != nil {
		timer.Reset(due.Sub(now))
	} else {
		a.timer.Store(time.AfterFunc(due.Sub(now), a.ring))
	}
}

func (a *alarm) ring() {
	a.armed.Store(0)
	if c := a.conn.Load(); c != nil {
		c.notify(a.kick.Load())
	}
}

func (a *alarm) stop() {
	if timer := a.timer.Load(); timer != nil {
		timer.Stop()
	}
}

// sleeper is what a goroutine needs to wait. It is borrowed for each wait, and
// does not belong to the connection, because the few that are in use stay in the
// processor's cache and their timers fire far less often than a thousand would.
type sleeper struct {
	wake chan struct{}
	alarm
}

var sleepers = sync.Pool{New: func() any { return &sleeper{wake: make(chan struct{}, 1)} }}

func (s *sleeper) release() {
	s.conn.Store(nil)
	sleepers.Put(s)
}
