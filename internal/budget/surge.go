package budget

import (
	"sync"
	"time"
)

// A request is cheap to let in, but its pod can then fill a socket's buffer with
// several times its charge before the router has read a byte. Steady traffic shows
// that in time. A burst would not, so while the total is surging, busy routes may
// begin only as many requests at a time as the free room has such buffers for.
const (
	inputBuffer = 128 << 10 // Linux's default
	// A request gives its permit back when it ends, or after this long.
	permitTime = 250 * time.Millisecond
	minPermits = 8
	// busyRoute is the number of requests in flight from which a route needs permits.
	busyRoute = 16
	// surgeTime is how long a surge lasts after the total has last leapt.
	surgeTime = time.Second
)

// Surging reports whether the total has lately grown fast.
func Surging() bool { return process.surging.Load() }

type permits struct {
	mu           sync.Mutex
	taken, limit int64
	period       uint32 // never zero
	renewedAt    time.Time
	wanted       bool // since the last round
}

// Enter reports whether a tenant with so many requests in flight may have one
// more. In a surge it may wait, until abandoned holds at the latest. Leave must follow.
func (g *Governor) Enter(s *Share, t *Tenant, inFlight func() int, abandoned func() bool) bool {
	for g.admits(t) {
		if !Surging() || inFlight() < busyRoute || g.permits.take(s) {
			return true
		}
		round := process.nextRound()
		if round == nil || abandoned() {
			return false
		}
		<-round
	}
	return false
}

// Leave gives back all that a request was granted.
func (g *Governor) Leave(s *Share) {
	if s.Release(); s.period == 0 {
		return
	}
	p := &g.permits
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.period == p.period {
		p.taken--
	}
	s.period = 0
}

func (p *permits) take(s *Share) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken >= p.limit {
		p.wanted = true
		return false
	}
	p.taken, s.period = p.taken+1, p.period
	return true
}

// renew follows a census, and reports whether anybody has had to wait.
func (p *permits) renew(now time.Time, free int64) (wanted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.renewedAt) >= permitTime {
		p.taken, p.period, p.renewedAt = 0, max(1, p.period+1), now
	}
	p.limit = max(free/inputBuffer, minPermits)
	wanted, p.wanted = p.wanted, false
	return wanted
}
