package proxy

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// This file does for filters what they cannot do from a head alone.

var errBodyTooLarge = errors.New("the body is larger than the route's limit")

// requestBody returns the client's body, as the filters want it read.
func (x *exchange) requestBody() message.BodyReader {
	if x.MaxBody == 0 && x.KeepBody == 0 {
		return x.down
	}
	return &watchedBody{BodyReader: x.down, flow: &x.Flow}
}

// watchedBody counts a body, and keeps a copy of it.
type watchedBody struct {
	message.BodyReader
	flow *filter.Flow
	read int64
}

func (b *watchedBody) ReadBody() ([]byte, error) {
	p, err := b.BodyReader.ReadBody()
	f := b.flow
	if b.read += int64(len(p)); f.MaxBody > 0 && b.read > f.MaxBody {
		return nil, errBodyTooLarge
	}
	if b.read <= int64(f.KeepBody) {
		f.Body, f.BodyKept = append(f.Body, p...), err == io.EOF
	} else {
		f.Body = nil
	}
	return p, err
}

// checkBuffered is watchedBody for a body that came with its head.
func (x *exchange) checkBuffered(content []byte) (fits bool) {
	if len(content) <= x.KeepBody && x.KeepBody > 0 {
		x.Body, x.BodyKept = bytes.Clone(content), true
	}
	return x.MaxBody == 0 || int64(len(content)) <= x.MaxBody
}

// retries reports whether the outcome of a try is dropped, for the request to go to another pod.
func (x *exchange) retries(resp *message.Response, err error, tries int) bool {
	if x.upload != nil || x.halfClosed || x.overdue() || err != nil && !x.podFailed(err) {
		return false
	}
	switch x.Request.Method {
	case "GET", "HEAD", "OPTIONS", "PUT", "DELETE": // RFC 9110, 9.2.2
	default:
		return false
	}
	status := filter.NoStatus
	if err == nil {
		status = resp.Status
	}
	pause, again := x.Retry.Again(status, tries)
	if !again || x.rule.Timeout > 0 && netio.Now().Sub(x.Start)+pause >= x.rule.Timeout {
		return false
	}
	x.down.OnGone(nil)
	if x.up = nil; err == nil {
		x.lease.Discard(status)
	} else {
		x.lease.Abandon()
	}
	time.Sleep(pause)
	return true
}

// podFailed reports whether a pod that had the request broke off or stayed silent. A
// failed connect and a refused stream are the lease's to try again, whatever the rule.
func (x *exchange) podFailed(err error) bool {
	if reset, _ := x.down.Gone(); reset || x.up == nil || errors.Is(err, message.ErrRefused) || errors.Is(err, http2.ErrHTTP1Required) {
		return false
	}
	cause := causeOf(err)
	return cause == record.CausePodClosed || cause == record.CausePodTimeout
}

// maxDiscarded is how much of an unwanted response is read, to keep its connection.
const maxDiscarded = 64 << 10

// send makes a request of one of the route's backends, and discards the outcome.
func (r *route) send(backend int, req *message.Request, body []byte, timeout time.Duration) {
	var lease upstream.Lease
	lease.Begin(r.backends[backend], &upstream.Want{
		Request: req, Body: body, Timeout: timeout, Watcher: giveUpAt(netio.Now().Add(timeout)), Traffic: upstream.Traffic{Shard: netio.AnyShard()},
	})
	defer lease.End()
	up, err := lease.Open()
	if err != nil || up.WriteHead(req, false) != nil || len(body) > 0 && up.WriteBody(body) != nil || up.End(nil) != nil {
		return
	}
	resp, err := up.ReadHead()
	if err != nil || resp.Status < 200 {
		return
	}
	lease.Responded(resp.Status)
	for read, more := 0, resp.HasBody; more && read < maxDiscarded; {
		p, err := up.ReadBody()
		read, more = read+len(p), err == nil
	}
}

// giveUpAt ends a wait however busy the peer seems.
type giveUpAt netio.Instant

func (d giveUpAt) Waiting() error {
	if netio.Now() > netio.Instant(d) {
		return os.ErrDeadlineExceeded
	}
	return nil
}
