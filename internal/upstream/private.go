package upstream

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
)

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
