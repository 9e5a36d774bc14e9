package proxy

import (
	"errors"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// fail ends an exchange with the router's own answer for that cause. Once a
// response has begun, the only honest answer is an abort.
func (x *exchange) fail(cause record.Cause, err error) {
	x.Cause, x.Err = cause, err
	// An HTTP/2 client, of gRPC above all, understands a pod's reset better than a page.
	_, wasReset := errors.AsType[message.ResetError](err)
	passReset := wasReset && x.Request.Version == message.HTTP2 && !errors.Is(err, message.ErrRefused)
	if page := x.pageFor(cause); page != nil && x.Status == 0 && !passReset {
		x.send(page)
	} else {
		abort(x.down, err)
	}
}

// pageFor returns nil where the client gets no response at all.
func (x *exchange) pageFor(cause record.Cause) *Page {
	status := 503
	switch cause {
	case record.CauseClientAbort:
		return nil
	case record.CauseAllowlist, record.CauseRateLimit:
		if !x.route.Policy.RejectWithStatus {
			return nil
		}
		if status = 403; cause == record.CauseRateLimit {
			status = 429
		}
	case record.CauseRedirect:
		return &redirectPage
	case record.CauseNoRoute:
		if page := x.server.pages.Load().notFound; page != nil {
			return page
		}
	case record.CauseBadRequest:
		status = 400
	case record.CauseClientCertificate:
		status = 403
	case record.CauseClientTimeout:
		status = 408
	case record.CauseMisdirected:
		status = 421
	case record.CauseHeadOverflow:
		status = 500
	case record.CausePodClosed, record.CauseBadResponse:
		status = 502
	case record.CausePodTimeout:
		status = 504
	}
	if status == 503 && (x.Phase >= record.PhaseResponse || errors.Is(x.Err, message.ErrNoResponse)) {
		status = 502 // a pod may have got the request
	}
	if page := x.server.pages.Load().unavailable; page != nil && status == 503 {
		return page
	}
	return builtinPage(status)
}

// location is where a redirect leads.
func (x *exchange) location() string {
	target := x.Request.Target
	if target == "*" {
		target = "/"
	}
	return x.join("https://", withoutPort(x.Request.Host), target)
}

// send answers with a page. If that fails, the stream is aborted when the
// handler returns.
func (x *exchange) send(page *Page) {
	resp, fields := &x.own, x.own.Fields[:0]
	fields = append(fields, page.head.Fields...)
	*resp = page.head
	if resp.Fields = fields; page == &redirectPage {
		resp.Fields.Add("location", x.location())
	}
	resp.Length, resp.Spellings = int64(len(page.body)), x.server.spellings
	resp.HasBody = resp.Length > 0 && message.AllowsBody(x.Request.Method, resp.Status)
	x.Status = resp.Status
	if x.down.WriteHead(resp) == nil && (!resp.HasBody || x.down.WriteBody(page.body) == nil) {
		_ = x.down.End(nil)
	}
}
