package http2

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// upstream is a stream to a pod.
type upstream struct {
	stream
	client   *Client
	head     bool // the method is HEAD
	answered bool // a head has come, if only an interim one
	timedOut bool
	interim  []*message.Response
	response message.Response
}

var (
	_ message.Upstream = (*upstream)(nil)
	_ message.Resetter = (*upstream)(nil)

	upstreams = sync.Pool{New: func() any { return new(upstream) }}
)

// maxInterim limits the interim responses that wait to be read.
const maxInterim = 16

func (u *upstream) Watch(timeout time.Duration, w netio.Watcher) { u.timeout, u.watcher = timeout, w }

func (u *upstream) WriteHead(r *message.Request, secure bool) error {
	c := u.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := u.awaitAdmission(); err != nil {
		return err
	}
	var space [5]message.Field
	first := leadingFields(space[:0], r, secure)
	if listSize(first)+listSize(r.Fields)+lengthFieldSize > c.podMaxHead {
		u.answerForPod(431)
		return errBeyondPodLimit
	}
	u.open((c.lastID + 1) | 1)
	if u.id == maxStreamID {
		c.draining, c.refusing = true, true
	}
	u.head = r.Method == "HEAD"
	start := u.beginBlock(r.Fields)
	for _, f := range first {
		c.writeField(f.Name, f.Value)
	}
	u.sendHead(start, &r.Head, r.Length, r.HasBody)
	return nil
}

// leadingFields appends what a request has besides its Fields and its length.
func leadingFields(f message.Fields, r *message.Request, secure bool) message.Fields {
	scheme := "http"
	if secure {
		scheme = "https"
	}
	f = append(f, message.Field{Name: ":method", Value: r.Method}, message.Field{Name: ":scheme", Value: scheme})
	if r.Host != "" {
		f = append(f, message.Field{Name: ":authority", Value: r.Host})
	}
	f = append(f, message.Field{Name: ":path", Value: r.Target})
	if r.AcceptsTrailers {
		f = append(f, message.Field{Name: "te", Value: "trailers"})
	}
	return f
}

// A section beyond the pod's stated limit is never sent. The pod may answer one
// by closing the connection, on which other clients depend.
var errBeyondPodLimit = errors.New("header section larger than the pod allows")

// lengthFieldSize is the most that a content-length adds to a listSize.
const lengthFieldSize = int64(len("content-length") + 18 + entryOverhead)

// listSize counts as SETTINGS_MAX_HEADER_LIST_SIZE does (RFC 9113, 6.5.2).
func listSize(fields message.Fields) (size int64) {
	_, fields = fields.CutNeverIndexed()
	for _, f := range fields {
		size += int64(len(f.Name) + len(f.Value) + entryOverhead)
	}
	return size
}

// answerForPod gives a request that was not sent the response that it would get.
func (u *upstream) answerForPod(status int) {
	u.response = message.Response{Head: message.Head{Version: message.HTTP2}, Status: status}
	u.answered, u.gotHead, u.recvEnded = true, true, true
	u.stopSending(errBeyondPodLimit)
	u.receiver.wake()
}

// awaitAdmission returns once the stream may begin. Until the pod has stated its
// limit only one does, because a refused request may have lost its body by then.
func (u *upstream) awaitAdmission() error {
	c := u.client
	for quiet := (silence{}); u.sendErr == nil; {
		switch {
		case c.err != nil || c.refusing || len(c.streams) >= int(c.peerLimit):
			u.lose(message.ErrRefused)
		case len(c.out) <= headLimit && (c.greeted || c.lastID == 0):
			return nil
		case c.draining: // perhaps because it is stuck
			u.lose(message.ErrRefused)
		default:
			c.stall(&u.stream)
			u.awaitPeer(&quiet)
		}
	}
	return u.sendErr
}

func (u *upstream) onHead(b *headerBlock) error {
	c, r := u.conn, &u.response
	sec, err := c.decode(b, responseSection, r.Fields[:0])
	if err != nil {
		return err
	}
	u.answered, u.progress = true, c.now
	u.charge(sec.Cost(c.cfg.MaxHead))
	fault := sec.response(r, u.head, b.last)
	switch {
	case fault != nil:
		return c.streamError(u.id, fault)
	case !r.Interim() && r.HasBody:
		u.stream.onHead(b, r.Length)
	case !r.Interim():
		u.stream.onHead(b, 0)
	case len(u.interim) == maxInterim:
		return c.streamError(u.id, excess("too many interim responses"))
	default:
		interim := *r
		interim.Fields = slices.Clone(r.Fields)
		u.interim = append(u.interim, &interim)
	}
	u.receiver.wake()
	return nil
}

func (u *upstream) ReadHead() (*message.Response, error) {
	u.conn.mu.Lock()
	defer u.conn.mu.Unlock()
	for quiet := (silence{}); ; {
		switch {
		case u.recvErr != nil:
			return nil, u.recvErr
		case len(u.interim) > 0:
			r := u.interim[0]
			u.interim = u.interim[1:]
			return r, nil
		case u.gotHead:
			return &u.response, nil
		case u.lost != nil:
			return nil, u.lost
		}
		if err := u.await(&u.receiver, &quiet); err != nil {
			u.timedOut = err == os.ErrDeadlineExceeded
			return nil, err
		}
	}
}

func (u *upstream) StopBody() {
	u.conn.mu.Lock()
	defer u.conn.mu.Unlock()
	u.stopSending(message.ErrAborted)
}

func (u *upstream) Abort() { u.Reset(uint32(h2.ErrCodeCancel)) }

func (u *upstream) Reset(code uint32) {
	u.conn.mu.Lock()
	defer u.conn.mu.Unlock()
	reason, err := h2.ErrCode(code), message.ErrAborted
	if reason == h2.ErrCodeNo { // a cut request must not look complete
		reason = h2.ErrCodeCancel
	}
	if !u.answered {
		err = errAbortedEarly
	}
	u.reset(reason, err)
}

func (u *upstream) Close() {
	c := u.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if (u.timedOut || u.sendErr == os.ErrDeadlineExceeded) && c.stuck(u.timeout) {
		c.draining = true
	}
	u.reset(h2.ErrCodeCancel, message.ErrAborted)
	if c.leased--; c.leased == 0 {
		c.idleSince = netio.Now()
		c.closeIfDrained()
	}
	u.recycle()
	fields := u.response.Fields
	clear(fields)
	*u = upstream{stream: u.stream}
	u.response.Fields = fields.Emptied()
	upstreams.Put(u)
}

// stuck reports whether the whole connection, and not one stream, has made no
// headway for that long: the pod has never greeted, or has stopped reading.
func (c *Client) stuck(d time.Duration) bool {
	return !c.greeted || c.writing && netio.Now().Sub(c.wroteAt) >= d/2 && c.lastFrame < c.wroteAt
}
