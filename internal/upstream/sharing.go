package upstream

import (
	"bytes"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/upstream/pick"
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

// maxPrivate limits the connections kept for one client connection.
const maxPrivate = 8

// Private keeps the connections that only one client connection may use. Those on
// which it has authenticated by NTLM or Negotiate are here, and lead its requests to
// their pod. The others wait in their pools. The zero value is ready.
type Private struct {
	pooled pool.Owner
	inUse  atomic.Bool // spares all other clients the lock
	mu     sync.Mutex
	closed bool
	kept   []privateConn // oldest first
}

type privateConn struct {
	backend *Backend
	member  *pick.Member
	conn    *pool.Conn
}

// Close closes the connections, and any that an exchange hands back later.
func (p *Private) Close() {
	p.pooled.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range p.kept {
		k.conn.Finish()
	}
	p.kept, p.closed = nil, true
}

func (p *Private) owner() *pool.Owner {
	if p == nil {
		return nil
	}
	return &p.pooled
}

func (p *Private) put(k privateConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		k.conn.Finish()
		return
	}
	if len(p.kept) == maxPrivate {
		p.kept[0].conn.Finish()
		p.kept = slices.Delete(p.kept, 0, 1)
	}
	p.kept = append(p.kept, k)
	p.inUse.Store(true)
}

// memberOn returns the member of b to which a connection is kept, or nil.
func (p *Private) memberOn(b *Backend) *pick.Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range slices.Backward(p.kept) {
		if k.backend == b {
			return b.Current(k.member)
		}
	}
	return nil
}

// take returns the connection kept to m, or nil.
func (p *Private) take(b *Backend, m *pick.Member) *pool.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.kept, func(k privateConn) bool { return k.backend == b && m.Is(k.member) })
	if i < 0 {
		return nil
	}
	c := p.kept[i].conn
	p.kept = slices.Delete(p.kept, i, i+1)
	if !c.Reusable(&m.Endpoint.Pool) {
		c.Finish()
		return nil
	}
	return c
}
