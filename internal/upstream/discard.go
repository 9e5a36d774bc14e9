package upstream

import "github.com/zonerouter/zonerouter/internal/wire/netio"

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
