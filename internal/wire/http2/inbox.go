package http2

import "sync"

// chunk is a piece of received content. A small message gets a small one.
type chunk struct {
	content []byte
	next    *chunk
	class   int // an index of chunkSizes
}

// chunkSizes are for a small message, for a small window, and for the rest.
var (
	chunkSizes = [...]int{2 << 10, maxFrameSize, 32 << 10}
	chunks     [len(chunkSizes)]sync.Pool
)

// charge returns what the chunk is charged. A small one is part of an exchange's cost.
func (c *chunk) charge() int {
	if c.class == 0 {
		return 0
	}
	return cap(c.content)
}

// inbox is content that has arrived and has not been read. Frames are packed
// together, so that tiny ones cost no more memory than large ones.
type inbox struct {
	first, last *chunk
	lent        *chunk // what take returned last
	size        int    // what its chunks are charged
}

func (b *inbox) empty() bool { return b.first == nil }

func (b *inbox) add(p []byte, window int) {
	for len(p) > 0 {
		if b.last == nil || len(b.last.content) == cap(b.last.content) {
			b.extend(len(p), window)
		}
		n := min(len(p), cap(b.last.content)-len(b.last.content))
		b.last.content, p = append(b.last.content, p[:n]...), p[n:]
	}
}

func (b *inbox) extend(need, window int) {
	class := 2
	switch {
	case b.empty() && need <= chunkSizes[0]:
		class = 0
	case window <= defaultWindow:
		class = 1
	}
	c, ok := chunks[class].Get().(*chunk)
	if !ok {
		c = &chunk{content: make([]byte, 0, chunkSizes[class]), class: class}
	}
	b.size += c.charge()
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
	if c := b.lent; c != nil {
		b.lent, b.size = nil, b.size-c.charge()
		c.content, c.next = c.content[:0], nil
		chunks[c.class].Put(c)
	}
}

func (b *inbox) discard() {
	for b.reclaim(); !b.empty(); b.reclaim() {
		b.take()
	}
}
