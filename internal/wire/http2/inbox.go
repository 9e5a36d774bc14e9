package http2

import "sync"

// chunk is a piece of received content. A small message gets a small one.
type chunk struct {
	content []byte
	next    *chunk
}

const (
	smallChunk = 2 << 10
	largeChunk = 32 << 10
)

var (
	smallChunks = sync.Pool{New: func() any { return &chunk{content: make([]byte, 0, smallChunk)} }}
	largeChunks = sync.Pool{New: func() any { return &chunk{content: make([]byte, 0, largeChunk)} }}
)

func (c *chunk) release() {
	c.content, c.next = c.content[:0], nil
	if cap(c.content) == smallChunk {
		smallChunks.Put(c)
	} else {
		largeChunks.Put(c)
	}
}

// inbox is content that has arrived and has not been read. Frames are packed
// together, so that tiny ones cost no more memory than large ones.
type inbox struct {
	first, last *chunk
	lent        *chunk // what take returned last
}

func (b *inbox) empty() bool { return b.first == nil }

func (b *inbox) add(p []byte) {
	for len(p) > 0 {
		if b.last == nil || len(b.last.content) == cap(b.last.content) {
			b.extend(len(p))
		}
		n := min(len(p), cap(b.last.content)-len(b.last.content))
		b.last.content, p = append(b.last.content, p[:n]...), p[n:]
	}
}

func (b *inbox) extend(need int) {
	pool := &largeChunks
	if b.empty() && need <= smallChunk {
		pool = &smallChunks
	}
	c := pool.Get().(*chunk)
	if b.empty() {
		b.first = c
	} else {
		b.last.next = c
	}
	b.last = c
}

// take removes the first chunk, whose content is valid until reclaim.
func (b *inbox) take() []byte {
	b.lent = b.first
	if b.first = b.first.next; b.first == nil {
		b.last = nil
	}
	return b.lent.content
}

func (b *inbox) reclaim() {
	if b.lent != nil {
		b.lent.release()
		b.lent = nil
	}
}

func (b *inbox) discard() {
	for b.reclaim(); !b.empty(); b.reclaim() {
		b.take()
	}
}
