package http1

import (
	"io"
	"strings"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// body reads the content of one message. It is a [message.BodyReader].
type body struct {
	input
	maxTrailers int // also limits a chunk's size line
	fromPod     bool

	framing   framing
	remaining int64 // of the content, or of the current chunk
	step      chunkStep
	consumed  int64 // framing included
	trailers  message.Fields
	nominated string // the sorted list of trailers to drop (RFC 9110, 7.6.1)
	end       error  // io.EOF once it is complete
}

func (b *body) expect(head *message.Head, c control) {
	b.framing, b.remaining, b.step, b.consumed, b.trailers, b.end = sized, 0, chunkSize, 0, nil, nil
	switch {
	case !head.HasBody:
		b.end = io.EOF
	case c.chunked:
		// A response's head is gone by the time of its trailers.
		b.framing, b.nominated = chunked, strings.Clone(strings.Join(c.nominated, ","))
	case head.Length < 0:
		b.framing, b.remaining = untilClose, 1<<63-1
	default:
		b.remaining = head.Length
	}
}

func (b *body) complete() bool { return b.end == io.EOF }

func (b *body) consume(n int) []byte {
	b.consumed += int64(n)
	return b.take(n)
}

// settle consumes the framing that is buffered, and reports whether content or
// the end comes next.
func (b *body) settle() bool {
	if b.end == nil && b.remaining == 0 {
		b.end = b.nextChunk()
	}
	return b.end != nil || b.remaining > 0 && !b.empty()
}

func (b *body) fail(err error) {
	if err == io.EOF && b.framing != untilClose {
		err = io.ErrUnexpectedEOF
	}
	b.end = err
}

// BodyReady reports whether ReadBody would return without waiting.
func (b *body) BodyReady() bool {
	for !b.settle() {
		got, err := b.tryFill()
		if b.fail(err); !got && err == nil {
			return false
		}
	}
	return true
}

// ReadBody returns the next piece of content.
func (b *body) ReadBody() ([]byte, error) {
	for !b.settle() {
		b.fail(b.fill())
	}
	if b.end != nil {
		return nil, b.end
	}
	p := b.consume(int(min(b.remaining, int64(len(b.unread())))))
	if b.remaining -= int64(len(p)); b.remaining == 0 && b.framing == sized {
		b.end = io.EOF
	}
	return p, b.end
}

// Trailers returns the fields that followed the last chunk.
func (b *body) Trailers() message.Fields { return b.trailers }
