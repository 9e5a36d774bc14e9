package upstream

import (
	"bytes"
	"net/netip"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// mayCauseSurplus reports whether a pod could send more than one response for the
// request: by leaving its body unread and taking that for a request, or by sending
// content with the answer to HEAD.
func (w *Want) mayCauseSurplus() bool {
	r := w.Request
	switch {
	case r == nil:
		return false
	case !r.HasBody:
		return r.Method == "HEAD"
	case !message.ExpectsBody(r.Method):
		return true // many servers read no body of these
	}
	return w.Body == nil || passesForRequest(w.Body)
}

// passesForRequest reports whether body begins as a request line does, or holds the end of one.
func passesForRequest(body []byte) bool {
	const maxMethod = 32
	start := bytes.TrimLeft(body, " \t\r\n")
	if n := bytes.IndexAny(start[:min(len(start), maxMethod)], " \t"); n > 0 && message.IsToken(message.Borrow(start[:n])) {
		return true
	}
	for at := 0; ; at++ {
		i := bytes.Index(body[at:], []byte("/1."))
		if i < 0 {
			return false
		}
		if at += i; bytes.EqualFold(body[max(at-len("HTTP"), 0):at], []byte("HTTP")) {
			return true
		}
	}
}

// closeHTTP1 ends an HTTP/1.1 exchange, and decides who may use its connection next.
func (l *Lease) closeHTTP1() {
	c, w, service := l.conn, &l.want, l.sharing
	if pool.IsSurplus(l.http1.Surplus()) {
		c.Surplus(service)
	}
	l.stream.Close()
	now := l.ended
	if now == 0 {
		now = netio.Now()
	}
	switch {
	// Streams of one HTTP/2 connection cannot take turns on an authenticated one.
	case !l.http1.Reusable() || l.private && (w.Private == nil || l.multiplexed):
		c.Close()
	case l.private:
		w.Private.put(privateConn{l.backend, l.member, c})
	case l.exclusive || c.Owned() || service.Ended():
		c.PutFor(w.Private.owner(), service, now)
	default:
		c.Put(service, now)
	}
}

func (r *Registry) noteSurplus(service *pool.Sharing, from netip.AddrPort, first bool) {
	if r.surpluses.Add(1); first {
		r.config.Log.Warn("an endpoint sent more than the response, so clients no longer share this service's connections",
			zap.String("namespace", service.Namespace), zap.String("service", service.Service), zap.Stringer("address", from))
	}
}
