package http1

import (
	"bytes"
	"io"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// chunkStep is the piece of chunked framing that comes next (RFC 9112, 7.1).
type chunkStep uint8

const (
	chunkSize chunkStep = iota
	chunkEnd
	chunkTrailers
)

// maxChunkLine limits a chunk's size line, extensions included.
const maxChunkLine = 4096

// nextChunk consumes framing up to the next content. It returns nil when it has
// got there or needs more input, and io.EOF after the trailers. Unlike a head,
// chunks must use CRLF: peers that disagree about a bare LF disagree about where
// the body ends.
func (b *body) nextChunk() error {
	if b.step == chunkEnd {
		data := b.unread()
		if n := min(2, len(data)); string(data[:n]) != "\r\n"[:n] {
			return errChunk
		}
		if len(data) < 2 {
			return nil
		}
		b.consume(2)
		b.step = chunkSize
	}
	if b.step == chunkSize {
		data := b.unread()
		end := bytes.IndexByte(data[:min(len(data), maxChunkLine)], '\n')
		if end < 0 && len(data) < maxChunkLine {
			return nil
		}
		if end < 1 || data[end-1] != '\r' {
			return errChunk
		}
		size, ok := parseChunkSize(message.Borrow(data[:end-1]))
		if !ok {
			return errChunk
		}
		b.consume(end + 1)
		if size > 0 {
			b.remaining, b.step = size, chunkEnd
			return nil
		}
		b.step = chunkTrailers
	}
	return b.readTrailers()
}

// parseChunkSize reads a size line, and discards its extensions.
func parseChunkSize(line string) (int64, bool) {
	digits, extensions, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 60)
	return int64(size), err == nil && message.IsFieldValue(extensions)
}

func (b *body) readTrailers() (err error) {
	n := lineBreak(b.unread(), 0)
	if n == 0 {
		n = b.headLength()
	}
	if n > b.maxTrailers || n == 0 && len(b.unread()) >= b.maxTrailers {
		return errHeadTooLarge
	}
	if n == 0 {
		return nil
	}
	section := b.consume(n)
	if bytes.Count(section, []byte("\n")) != bytes.Count(section, []byte("\r\n")) {
		return errChunk
	}
	if b.trailers, err = parseFields(nil, section); err != nil {
		return err
	}
	b.trailers.DeleteFunc(func(f message.Field) bool {
		return f.Name == "host" || message.IsHopByHop(f.Name) || message.HasElement(b.nominated, f.Name)
	})
	return io.EOF
}
