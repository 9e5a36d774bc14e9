package proxy

import (
	"errors"
	"os"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/relay"
)

// forward sends the request to a pod, and its response to the client.
func (x *exchange) forward() {
	req, c := x.Request, x.client
	replayable := !req.HasBody && (req.Method == "GET" || req.Method == "HEAD" || req.Method == "OPTIONS")
	auth := connectionAuth(req.Fields, "authorization")
	if auth == authNTLM && req.Version.Multiplexed() {
		x.requireHTTP1()
		return
	}
	private := auth != authNone
	want := &upstream.Want{
		Cookie: x.Sticky, Client: x.ClientAddr(), Dialled: c.Dialled,
		Replayable: replayable,
		// Such a request cannot be left to the client either; see lostRace.
		Fresh: !replayable && x.down.First(),
		// gRPC cannot do without HTTP/2, and its Kerberos tokens stand for one call each.
		HTTP1:   req.Upgrade != "" || auth == authNTLM || private && !isGRPC(req),
		Timeout: x.rule.serverTimeout, Watcher: x, Start: x.Start,
		Request: req, First: x.down.First(), Private: &c.private, Trace: x.Trace,
		Traffic: x.traffic(),
	}
	if req.HasBody {
		var whole bool
		if want.Body, whole = x.down.BufferedBody(); whole && !x.checkBuffered(want.Body) {
			x.fail(record.CauseBodyTooLarge, errBodyTooLarge)
			return
		}
	}
	x.lease.Begin(x.target.backend, want)
	x.leased = true

	resp, err := x.attempt(private)
	for tries := 1; ; resp, err = x.attempt(private) {
		if x.Retry != nil && x.retries(resp, err, tries) {
			tries++
			continue
		}
		// The lease's own replay does not add to the tries that a rule has had.
		if err == nil || tries > 1 && errors.Is(err, message.ErrNoResponse) && x.Retry.CoversFailures() || !x.mayResend(err) || !x.lease.Retry(err) {
			break
		}
	}
	if err != nil {
		x.failUpstream(err)
		return
	}
	x.respond(resp)
}

func (x *exchange) traffic() upstream.Traffic {
	return upstream.Traffic{Shard: x.Conn.Shard, Alone: x.RouteCounters.Alone(), Hot: x.RouteCounters.Hot()}
}

// roundTrip makes one attempt, up to the final response head.
func (x *exchange) roundTrip(private bool) (*message.Response, error) {
	x.Phase, x.up = record.PhaseConnect, nil
	up, err := x.lease.Open()
	if err != nil {
		return nil, err
	}
	x.Phase, x.up = record.PhaseResponse, up
	x.down.OnGone(up)
	if private {
		x.lease.KeepPrivate()
	}
	// A pod that stopped reading may have answered, and if not, ReadHead says why.
	if err := x.sendRequest(); err != nil && endsExchange(err) {
		return nil, err
	}
	for {
		resp, err := up.ReadHead()
		if err != nil || !resp.Interim() {
			return resp, err
		}
		resp.Spellings = x.Spellings
		if err := x.down.WriteHead(resp); err != nil {
			return nil, &clientError{err}
		}
		if reset, _ := x.down.Gone(); reset { // an HTTP/1.0 client was sent nothing
			return nil, errClientGone
		}
	}
}

func (x *exchange) sendRequest() error {
	if err := x.up.WriteHead(x.Request, x.client.Secure); err != nil {
		return err
	}
	if x.upload != nil {
		return x.upload.resume(x.up)
	}
	if x.Request.HasBody {
		content, whole := x.down.BufferedBody()
		if !whole {
			x.startUpload()
			return nil
		}
		if err := x.up.WriteBody(content); err != nil {
			return err
		}
	}
	return x.up.End(nil)
}

// mayResend reports whether the proxy could send the request again after err.
// Whether it should is the lease's decision.
func (x *exchange) mayResend(err error) bool {
	if x.up == nil || isClientError(err) || x.overdue() {
		return false
	}
	if reset, _ := x.down.Gone(); reset || x.halfClosed {
		return false
	}
	if x.Request.Version.Multiplexed() && errors.Is(err, http2.ErrHTTP1Required) {
		return false // the pod's reason may well apply to the client's connection too
	}
	if x.upload != nil && (!errors.Is(err, message.ErrRefused) || !x.upload.pause()) {
		return false
	}
	x.down.OnGone(nil)
	x.up = nil // the lease is about to close it
	return true
}

// respond relays a final response.
func (x *exchange) respond(resp *message.Response) {
	status, podVersion := resp.Status, resp.Version
	x.lease.Responded(status)
	grpc := isGRPC(x.Request)
	if grpc {
		x.lease.NoteGRPC(resp.Fields)
	}
	if x.upload != nil {
		x.upload.answered.Store(true)
	}
	x.server.config.Observer.Responded(&x.Record, resp)
	if status == 401 && !x.mayRelayChallenge(resp) {
		return
	}
	x.Pod, resp.Spellings = &x.lease, x.Spellings
	if outcome := x.responses.Response(&x.Flow, resp); outcome.Ends() {
		x.refuse(outcome)
		return
	}
	if resp.Fields = append(resp.Fields, x.Always...); x.client.altSvc != "" {
		x.advertise(resp)
	}
	var body message.BodyWriter = x.down
	if x.gzip && compressible(resp, x.server.config.CompressTypes) {
		body = x.compress(resp)
	}

	x.Status, x.Phase = status, record.PhaseData
	var podErr error
	clientErr := x.down.WriteHead(resp)
	switch {
	case clientErr != nil:
	case status == 101:
		x.switchProtocols()
		return
	case resp.HasBody:
		if podErr, clientErr = relay.Body(body, x.up); grpc && podErr == nil && clientErr == nil {
			x.lease.NoteGRPC(x.up.Trailers())
		}
	default:
		clientErr = body.End(nil)
	}
	switch {
	case clientErr != nil:
		x.failUpstream(&clientError{clientErr})
	case podErr != nil:
		_ = body.Flush() // what did arrive is the client's, if it is still there
		x.failUpstream(podErr)
	case x.upload != nil && status < 300 && podVersion != message.HTTP2 && x.Request.Version == message.HTTP11:
		x.upload.wait() // a pod may accept a request first, and read it afterwards
	}
}

// Waiting is consulted while the pod keeps the exchange waiting, so that a client
// that has gone does not hold a long poll open.
func (x *exchange) Waiting() error {
	if x.overdue() {
		return os.ErrDeadlineExceeded
	}
	var reset, closed bool
	if x.down != nil {
		reset, closed = x.down.Gone()
	} else {
		reset, closed = x.client.Socket.PeerGone()
	}
	if reset {
		return errClientGone
	}
	if !closed || !x.server.config.AbortOnClose || x.down == nil || x.Request.Version.Multiplexed() {
		return nil
	}
	return x.passOnClose()
}

// passOnClose cancels a request that has no pod yet, and otherwise lets the pod
// see the client's end of input.
func (x *exchange) passOnClose() error {
	if x.upload != nil && !x.upload.finished.Load() || x.halfClosed {
		return nil
	}
	pod, ok := x.up.(*http1.Client)
	if !ok {
		return errClientGone
	}
	if pod.Sent() {
		x.halfClosed = true
		_ = pod.CloseWrite() // the read that is waiting reports a failure
	}
	return nil
}
