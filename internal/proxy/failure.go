package proxy

import (
	"errors"
	"os"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// clientError marks an error as coming from the client's side. Every other
// error of an exchange is the pod's.
type clientError struct{ err error }

func (e *clientError) Error() string { return "client: " + e.err.Error() }
func (e *clientError) Unwrap() error { return e.err }

var errClientGone error = &clientError{errors.New("the connection was reset")}

func isClientError(err error) bool {
	_, ok := errors.AsType[*clientError](err)
	return ok
}

// endsExchange reports whether, after this failure to send a request, there is
// no point in waiting for a response.
func endsExchange(err error) bool {
	return isClientError(err) || errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.Is(err, upstream.ErrUnreachable) || errors.Is(err, message.ErrMalformed)
}

// causeOf classifies an error of the forward phase.
func causeOf(err error) record.Cause {
	timeout, malformed := errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, message.ErrMalformed)
	switch client := isClientError(err); {
	case errors.Is(err, errBodyTooLarge):
		return record.CauseBodyTooLarge
	case client && timeout:
		return record.CauseClientTimeout
	case client && malformed:
		return record.CauseBadRequest
	case client:
		return record.CauseClientAbort
	case errors.Is(err, errLoop):
		return record.CauseLoop
	case errors.Is(err, upstream.ErrNoEndpoint):
		return record.CauseNoEndpoint
	case errors.Is(err, upstream.ErrQueueTimeout):
		return record.CauseQueueTimeout
	case errors.Is(err, upstream.ErrUnreachable):
		return record.CausePodUnreachable
	case errors.Is(err, upstream.ErrHandshake):
		return record.CausePodHandshake
	case errors.Is(err, upstream.ErrConnect):
		return record.CauseConnectFailed
	case timeout:
		return record.CausePodTimeout
	case malformed:
		return record.CauseBadResponse
	}
	return record.CausePodClosed
}

// failUpstream ends an exchange whose forwarding failed. The pod's stream is
// often only where a failure of the client's shows, so that is looked for first.
func (x *exchange) failUpstream(err error) {
	if x.upload != nil {
		if failure := x.upload.failure.Load(); failure != nil {
			err = *failure
		}
	}
	if reset, _ := x.down.Gone(); reset && !isClientError(err) {
		err = errClientGone
	}
	if x.up != nil {
		message.Abort(x.up, err)
	}
	cause := causeOf(err)
	if cause == record.CausePodClosed && x.lease.Unreachable() {
		cause = record.CausePodUnreachable
	}
	if cause == record.CausePodClosed && x.lostRace(err) {
		x.Cause, x.Err = cause, err
		return
	}
	x.fail(cause, err)
}

// lostRace reports whether the pod may have closed an idle connection just as
// the request set out. As in the stock router, the client's connection then ends
// the same way, which leaves it to the client whether to send the request again.
func (x *exchange) lostRace(err error) bool {
	return x.lease.SentOnceOnReused() && errors.Is(err, message.ErrNoResponse) &&
		!x.Request.Version.Multiplexed() && !x.down.First()
}
