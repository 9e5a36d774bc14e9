package upstream

import (
	"errors"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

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
