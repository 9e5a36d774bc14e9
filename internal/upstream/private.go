package upstream

import (
	"slices"
	"sync"
	"sync/atomic"
)

// maxPrivate limits the connections kept for one client connection.
const maxPrivate = 8

// Private keeps, for one client connection, the connections on which it has
// authenticated by NTLM or Negotiate. Those schemes authenticate the connection,
// so no other client may ever use it. The zero value is ready.
type Private struct {
	inUse  atomic.Bool // spares all other clients the lock
	mu     sync.Mutex
	closed bool
	kept   []privateConn // oldest first
}

type privateConn struct {
	seat *seat
	conn *conn
}

// Close closes the connections, and any that an exchange hands back later.
func (p *Private) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range p.kept {
		k.conn.finish()
	}
	p.kept, p.closed = nil, true
}

func (p *Private) put(s *seat, c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.finish()
		return
	}
	if len(p.kept) == maxPrivate {
		p.kept[0].conn.finish()
		p.kept = slices.Delete(p.kept, 0, 1)
	}
	p.kept = append(p.kept, privateConn{s, c})
	p.inUse.Store(true)
}

// memberOn returns the member of b to which a connection is kept, or nil.
func (p *Private) memberOn(b *Backend) *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range slices.Backward(p.kept) {
		if k.seat.backend == b {
			return k.seat.member.Load()
		}
	}
	return nil
}

// take returns the connection kept to m, or nil.
func (p *Private) take(m *member) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.kept, func(k privateConn) bool { return k.seat == m.seat })
	if i < 0 {
		return nil
	}
	c := p.kept[i].conn
	p.kept = slices.Delete(p.kept, i, i+1)
	c.endpoint.mu.Lock()
	retired := c.retired
	c.endpoint.mu.Unlock()
	c.socket.Recheck()
	if retired || c.endpoint != m.endpoint || !c.socket.Quiet() {
		c.finish()
		return nil
	}
	return c
}
