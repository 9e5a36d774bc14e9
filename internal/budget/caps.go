package budget

import (
	"sync"
	"sync/atomic"
)

// Caps limit a count for each namespace. Zero means no limit.
type Caps struct {
	Default     int
	ByNamespace map[string]int
}

func (c Caps) of(namespace string) int {
	if limit, named := c.ByNamespace[namespace]; named {
		return limit
	}
	return c.Default
}

// A Quota counts what each namespace has of something that is capped.
type Quota struct {
	caps Caps
	// counts holds a *count for each namespace that has had a capped request.
	counts  sync.Map
	refused atomic.Uint64
}

type count struct {
	namespace string
	limit     int64
	inUse     atomic.Int64
}

// A Share is what a connection or a request has been granted. The zero value is nothing.
type Share struct {
	count  atomic.Pointer[count] // in which it has a place
	period uint32                // of its permit, if it has one
}

// Capped reports whether any namespace has a limit.
func (q *Quota) Capped() bool { return q.caps.Default != 0 || q.caps.ByNamespace != nil }

// Take moves the share to a namespace, and reports whether that had room. If not,
// the share stays as it was.
func (q *Quota) Take(s *Share, namespace string) bool {
	if !q.Capped() {
		return true
	}
	if held := s.count.Load(); held != nil && held.namespace == namespace {
		return true
	}
	c := q.countOf(namespace)
	for c != nil {
		n := c.inUse.Load()
		if n >= c.limit {
			q.refused.Add(1)
			return false
		}
		if c.inUse.CompareAndSwap(n, n+1) {
			break
		}
	}
	s.replace(c)
	return true
}

// countOf returns nil for a namespace without a limit.
func (q *Quota) countOf(namespace string) *count {
	limit := q.caps.of(namespace)
	if limit == 0 {
		return nil
	}
	c, found := q.counts.Load(namespace)
	if !found {
		c, _ = q.counts.LoadOrStore(namespace, &count{namespace: namespace, limit: int64(limit)})
	}
	return c.(*count)
}

// Release gives the place back, if there is one.
func (s *Share) Release() {
	if s.count.Load() != nil {
		s.replace(nil)
	}
}

func (s *Share) replace(c *count) {
	if before := s.count.Swap(c); before != nil {
		before.inUse.Add(-1)
	}
}
