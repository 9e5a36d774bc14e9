package proxy

import (
	"errors"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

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
