package upstream

import (
	"cmp"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxRetries limits an exchange's failed connects, and likewise its refused streams.
const maxRetries = 3

// trouble is the part of a lease that a smooth exchange does without.
type trouble struct {
	// failure is the latest failed connect, which began at dialled.
	failure error
	dialled netio.Instant

	retries, refusals int
	replayed          bool
	queuedBehind      int
	queued            time.Duration
}

func (l *Lease) troubled() *trouble {
	if l.trouble == nil {
		l.trouble = new(trouble)
	}
	return l.trouble
}

// acquire sets l.conn, and for HTTP also l.stream.
func (l *Lease) acquire(isHTTP bool) error {
	l.sent = 0
	for {
		if !l.held {
			if err := l.choose(); err != nil {
				return err
			}
		}
		now := l.began
		if l.trouble != nil {
			now = netio.Now()
			l.settled.Store(false)
		}
		if isHTTP {
			l.sample.Begin(&l.choice, l.member, now)
		}
		if isHTTP && l.reuse(l.member) {
			if l.sent = now; l.want.Trace.Sampled() {
				l.noteAttempt(now, nil)
			}
			return nil
		}
		l.phase = record.PhaseConnect
		dialled := netio.Now()
		err := l.connect(isHTTP)
		if l.want.Trace.Sampled() {
			l.noteAttempt(dialled, err)
		}
		if err == nil {
			l.sent = netio.Now()
			return nil
		}
		if !errors.Is(err, ErrConnect) && !errors.Is(err, ErrHandshake) && !errors.Is(err, ErrUnreachable) {
			return err
		}
		if l.apart && !errors.Is(err, ErrUnreachable) {
			continue // The dial was only for speed, and the open connection still serves.
		}
		t := l.troubled()
		t.failure, t.dialled = err, dialled
		l.giveUpMember()
		// A client that waits for descriptors holds one itself.
		if t.retries >= maxRetries || errors.Is(err, errShareTaken) {
			return err
		}
	}
}

func (l *Lease) giveUpMember() {
	l.choice.Tried = append(l.choice.Tried, l.member)
	l.sample.Drop()
	l.release()
}

func (l *Lease) first(peek bool) *pick.Member {
	var authenticated *pick.Member
	if p := l.want.Private; p != nil && p.inUse.Load() {
		authenticated = p.memberOn(l.backend)
	}
	return l.choice.First(l.want.Cookie, authenticated, peek)
}

// choose finds the next member to try, and takes a place on it.
func (l *Lease) choose() error {
	if len(l.choice.Tried) == 0 {
		m := l.first(false)
		if m == nil {
			return ErrNoEndpoint
		}
		return l.admit(m)
	}

	t := l.troubled()
	m := l.choice.Other(pick.Down)
	if m == nil && t.failure != nil && l.again() != nil {
		if err := l.pause(t.dialled.Add(min(time.Second, l.config.ConnectTimeout))); err != nil {
			return err
		}
		m = l.choice.Other(pick.Down)
	}
	if l.choice.Bound = m == nil; m == nil {
		if m = l.again(); m == nil {
			t.failure = cmp.Or(t.failure, ErrNoEndpoint)
			return t.failure
		}
	}
	if t.failure != nil {
		t.retries++
		l.backend.registry.retries.Add(1)
	}
	return l.admit(m)
}

// again returns a member that has been tried and is worth another try, or nil.
func (l *Lease) again() (best *pick.Member) {
	for _, tried := range l.choice.Tried {
		m := l.backend.Current(tried)
		if m == nil {
			continue
		}
		// Where there are regular probes, the stock router would not even have
		// tried once. Elsewhere, its retries bridge a pod's restart.
		state := m.State()
		if state != healthcheck.Unreachable && (state != healthcheck.Down || !l.choice.Snapshot.Probed) && (best == nil || state < best.State()) {
			best = m
		}
	}
	return best
}

func (l *Lease) pause(until netio.Instant) error {
	for now := netio.Now(); now < until; now = netio.Now() {
		time.Sleep(min(until.Sub(now), health.WatchInterval))
		if err := l.consult(); err != nil {
			return err
		}
	}
	return nil
}

// Retry closes the stream, which has failed with err, and reports whether to
// call Open and send the request again. The caller must be able to.
func (l *Lease) Retry(err error) bool {
	if l.conn == nil || l.answered {
		l.closeStream()
		return false
	}
	// The late tail of an earlier response shows as the head of this one.
	if l.reused && errors.Is(err, http1.ErrStatusLine) {
		l.conn.Surplus(l.member.Sharing())
	}
	aborted := errors.Is(err, message.ErrAborted) || l.conn.HTTP2 == nil && errors.Is(err, net.ErrClosed)
	l.closeStream()
	if aborted && !l.vanished || l.consult() != nil {
		return false // the client's doing
	}
	t, counts := l.troubled(), l.backend.registry
	inUse := l.backend.Current(l.member) != nil && l.member.Rank(true) <= l.choice.Snapshot.Rank && !l.vanished
	if errors.Is(err, message.ErrRefused) && t.refusals < maxRetries {
		// One refusal is a connection on its way out. A second is the endpoint's.
		if t.refusals++; t.refusals > 1 || !inUse {
			l.giveUpMember()
		}
		t.failure, l.vanished = nil, false
		counts.retries.Add(1)
		return true
	}

	if errors.Is(err, http2.ErrHTTP1Required) && l.want.Replayable && !l.want.HTTP1 {
		l.want.HTTP1, t.failure = true, nil
		counts.retries.Add(1)
		return true
	}

	// An endpoint may close an idle connection just as a request sets out.
	raced := l.reused && inUse && errors.Is(err, message.ErrNoResponse)
	if raced || l.vanished {
		l.sample.Drop()
	} else {
		l.sample.Fail(netio.Now())
	}
	switch {
	case !l.want.Replayable || !errors.Is(err, message.ErrNoResponse):
		return false
	case t.replayed:
		l.backend.replays.spend()
		return false
	case !l.vanished && l.backend.replays.exhausted():
		counts.replaysDenied.Add(1)
		return false
	}
	if !raced {
		l.giveUpMember()
	}
	// The one replay must not be spent on another stale connection. A lost zone's
	// requests come all at once, though, and should not each make a handshake.
	if l.want.Fresh = !l.vanished; l.want.Fresh {
		// The streams of one closed connection share the first that replaces it.
		l.openedSince = max(l.sent, netio.Now().Add(-health.WatchInterval))
	}
	t.replayed, t.failure, l.vanished = true, nil, false
	counts.replays.Add(1)
	return true
}

// replayBudget stops replays where they do not help, as when a request crashes
// every pod that gets it. Only a replay that fails too is charged, so however
// many requests a lost zone takes with it, there is room for all of them.
type replayBudget struct {
	mu sync.Mutex
	// paidOff is when the charges so far will have been forgiven.
	paidOff netio.Instant
}

const (
	replayCost   = 100 * time.Millisecond
	replayCredit = 100 * replayCost
)

func (b *replayBudget) spend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := netio.Now()
	b.paidOff = min(max(b.paidOff, now).Add(replayCost), now.Add(2*replayCredit))
}

func (b *replayBudget) exhausted() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.paidOff.Sub(netio.Now()) > replayCredit
}

// Discard drops a final response unread, so that the next Open tries another
// endpoint if there is one.
func (l *Lease) Discard(status int) {
	l.Responded(status)
	l.moveOn()
}

// Abandon is Discard for a stream that has failed, or timed out, before its final response.
func (l *Lease) Abandon() {
	if !l.vanished {
		l.sample.Fail(netio.Now())
		l.want.Fresh, l.openedSince = true, l.sent // the endpoint's other connections may be as stale
	}
	l.vanished = false
	l.moveOn()
}

func (l *Lease) moveOn() {
	l.closeStream()
	l.giveUpMember()
	l.answered, l.responded = false, 0
	t := l.troubled()
	t.retries, t.failure = t.retries+1, nil
	l.backend.registry.retries.Add(1)
}

// noteAttempt tells a sampled trace of a connection that was sought from start on.
func (l *Lease) noteAttempt(start netio.Instant, err error) {
	a := record.Attempt{Start: start, Endpoint: l.member.Spec, Service: l.member.Service(), Crossing: l.crossing(), Reused: l.reused}
	switch {
	case errors.Is(err, ErrUnreachable):
		a.Cause = record.CausePodUnreachable
	case errors.Is(err, ErrHandshake):
		a.Cause = record.CausePodHandshake
	case errors.Is(err, ErrConnect):
		a.Cause = record.CauseConnectFailed
	}
	if a.Cause != record.CauseNone {
		a.End = netio.Now()
	}
	l.want.Trace.Attempted(a)
}
