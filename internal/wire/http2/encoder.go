package http2

import (
	"slices"
	"strconv"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// encoder compresses fields whose strings may alias a buffer. The hpack.Encoder
// keeps the strings that it indexes, so it is given copies, and recent copies
// are reused, so that a repeated field allocates nothing.
type encoder struct {
	*hpack.Encoder
	recent []message.Field
	next   int // where the next field is likeliest to be
	oldest int
}

const (
	maxRecent = 24
	// maxIndexed keeps one large field from emptying the table.
	maxIndexed = 1024
	// minSecret is the length below which a cookie could be guessed.
	minSecret = 32
)

// resize follows the peer's SETTINGS_HEADER_TABLE_SIZE. The table never grows
// again, so a block starts with at most one update, which every decoder accepts.
func (e *encoder) resize(size uint32) {
	if size < e.MaxDynamicTableSize() {
		e.SetMaxDynamicTableSize(size)
	}
}

func (e *encoder) write(name, value string) {
	f := hpack.HeaderField{Name: name, Value: value}
	if len(name)+len(value) > maxIndexed || isSecret(name, value) {
		f.Sensitive = true
	} else {
		f.Name, f.Value = e.keep(name, value)
	}
	_ = e.WriteField(f) // appending to the output cannot fail
}

// isSecret holds for fields that stay out of the table, where another client of
// the same connection could test guesses against them (RFC 7541, 7.1).
func isSecret(name, value string) bool {
	switch name {
	case "authorization", "proxy-authorization", "cookie":
		return true
	case "set-cookie":
		return len(value) < minSecret
	}
	return false
}

// keep returns equal strings that will never change.
func (e *encoder) keep(name, value string) (keptName, keptValue string) {
	for i, left := e.next, len(e.recent); left > 0; i, left = i+1, left-1 {
		if i >= len(e.recent) {
			i = 0
		}
		if f := &e.recent[i]; f.Value == value && f.Name == name {
			e.next = i + 1
			return f.Name, f.Value
		}
	}
	var scratch [maxIndexed]byte
	both := string(append(append(scratch[:0], name...), value...))
	f := message.Field{Name: both[:len(name)], Value: both[len(name):]}
	if len(e.recent) < maxRecent {
		e.recent = append(e.recent, f)
	} else {
		e.recent[e.oldest] = f
		e.oldest = (e.oldest + 1) % maxRecent
	}
	return f.Name, f.Value
}

func (e *encoder) writeNumber(name string, n int64) {
	var digits [20]byte
	f := hpack.HeaderField{}
	f.Name, f.Value = e.keep(name, string(strconv.AppendInt(digits[:0], n, 10)))
	_ = e.WriteField(f) // as in write
}

func (e *encoder) writeFields(fields message.Fields) {
	for _, f := range fields {
		if !message.IsHopByHop(f.Name) {
			e.write(f.Name, message.TrimBlanks(f.Value))
		}
	}
}

// beginBlock starts a HEADERS frame, whose fields the encoder then appends.
func (s *stream) beginBlock() (start int) {
	c := s.conn
	c.borrow()
	start = len(c.out)
	c.out = appendFrameHeader(c.out, 0, h2.FrameHeaders, 0, s.id)
	return start
}

// endBlock completes the frame, and splits it if it has grown too large.
func (s *stream) endBlock(start int) {
	c := s.conn
	block := c.out[start+frameHeaderSize:]
	if len(block) <= maxFrameSize {
		appendFrameHeader(c.out[:start], len(block), h2.FrameHeaders, h2.FlagHeadersEndHeaders, s.id)
		s.wrote(start)
		return
	}
	block, c.out = slices.Clone(block), c.out[:start]
	for kind := h2.FrameHeaders; len(block) > 0; kind = h2.FrameContinuation {
		n, flags := min(len(block), maxFrameSize), h2.Flags(0)
		if n == len(block) {
			flags = h2.FlagHeadersEndHeaders
		}
		c.out = append(appendFrameHeader(c.out, n, kind, flags, s.id), block[:n]...)
		block = block[n:]
	}
	s.wrote(start)
}
