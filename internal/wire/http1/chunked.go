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
		data = data[:min(len(data), b.maxTrailers)]
		end := bytes.IndexByte(data[b.scanned:], '\n')
		if end < 0 && len(data) < b.maxTrailers {
			b.scanned = len(data)
			return nil
		}
		if end >= 0 {
			end += b.scanned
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
	return int64(size), err == nil && message.IsFieldValue(extensions) && quotesClose(extensions)
}

// quotesClose reports whether every quoted string ends. A hop that follows one
// past the end of the line finds the chunk somewhere else.
func quotesClose(extensions string) bool {
	quoted := false
	for i := 0; i < len(extensions); i++ {
		if extensions[i] == '"' {
			quoted = !quoted
		} else if quoted && extensions[i] == '\\' {
			i++
		}
	}
	return !quoted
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
	// No hop before the router can have ended a pod's message somewhere else.
	if !b.fromPod && bytes.Count(section, []byte("\n")) != bytes.Count(section, []byte("\r\n")) {
		return errChunk
	}
	if b.trailers, err = parseFields(nil, section); err != nil {
		return err
	}
	b.trailers.DeleteFunc(func(f message.Field) bool { return f.Name == "host" || message.IsHopByHop(f.Name) })
	if b.nominated != "" {
		dropNominated(&b.trailers, strings.Split(b.nominated, ","))
	}
	return io.EOF
}
