package proxy

import (
	"errors"
	"os"

	"github.com/zonerouter/zonerouter/internal/filter"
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

// fail ends an exchange with the router's own answer for that cause. Once a
// response has begun, the only honest answer is an abort.
func (x *exchange) fail(cause record.Cause, err error) {
	x.Cause, x.Err = cause, err
	// An HTTP/2 client, of gRPC above all, understands a pod's reset better than a page.
	_, wasReset := errors.AsType[message.ResetError](err)
	passReset := wasReset && x.Request.Version.Multiplexed() && !errors.Is(err, message.ErrRefused)
	if page := x.pageFor(filter.Outcome{Cause: cause, Status: x.statusAfter(cause)}); page != nil && x.Status == 0 && !passReset {
		x.send(page)
	} else {
		message.Abort(x.down, err)
	}
}

// refuse ends an exchange as a filter or the match has decided.
func (x *exchange) refuse(outcome filter.Outcome) {
	x.Cause = outcome.Cause
	if page := x.pageFor(outcome); page != nil {
		x.send(page)
	} else {
		x.down.Abort()
	}
}

// statusFor returns zero where the client gets no response at all.
func statusFor(cause record.Cause) int {
	switch cause {
	case record.CauseClientAbort:
		return 0
	case record.CauseBadRequest:
		return 400
	case record.CauseClientCertificate:
		return 403
	case record.CauseClientTimeout:
		return 408
	case record.CauseBodyTooLarge:
		return 413
	case record.CauseMisdirected:
		return 421
	case record.CausePodClosed, record.CauseBadResponse:
		return 502
	case record.CausePodTimeout:
		return 504
	case record.CauseLoop:
		return 508
	}
	return 503
}

// statusAfter is statusFor, but not 503 once a pod may have got the request.
func (x *exchange) statusAfter(cause record.Cause) int {
	status := statusFor(cause)
	if status == 503 && (x.Phase >= record.PhaseResponse || errors.Is(x.Err, message.ErrNoResponse)) {
		return 502
	}
	return status
}

// pageFor returns nil where the client gets no response at all.
func (x *exchange) pageFor(outcome filter.Outcome) *Page {
	switch custom := x.server.pages.Load(); {
	case outcome.Status == 0:
		return nil
	case x.ReplyBody != nil:
		return &Page{message.Response{Status: outcome.Status}, x.ReplyBody}
	case outcome.Cause == record.CauseNoRoute && custom.notFound != nil:
		return custom.notFound
	case outcome.Status == 503 && custom.unavailable != nil:
		return custom.unavailable
	}
	return builtinPage(outcome.Status)
}

// send answers with a page, and the headers that filters have for it. If that
// fails, the stream is aborted when the handler returns.
func (x *exchange) send(page *Page) {
	resp, fields := &x.own, x.own.Fields[:0]
	*resp = page.head
	resp.Fields = append(append(fields, page.head.Fields...), x.Reply...)
	if resp.Fields = append(resp.Fields, x.Always...); x.client.altSvc != "" {
		x.advertise(resp)
	}
	resp.Length, resp.Spellings = int64(len(page.body)), x.Spellings
	resp.HasBody = resp.Length > 0 && message.AllowsBody(x.Request.Method, resp.Status)
	if x.Status = resp.Status; x.Status == 204 || x.Status == 304 {
		resp.Length = message.UnknownLength
	}
	if x.down.WriteHead(resp) == nil && (!resp.HasBody || x.down.WriteBody(page.body) == nil) {
		_ = x.down.End(nil)
	}
}
