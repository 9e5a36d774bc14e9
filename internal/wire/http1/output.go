package http1

import (
	"strconv"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// framing is how the end of a body is marked.
type framing uint8

const (
	sized framing = iota
	chunked
	untilClose
)

// output writes one message at a time. It is a [message.BodyWriter].
type output struct {
	conn      *netio.Conn
	borrowed  *netio.Buffer
	buf       []byte // not yet sent
	spellings map[string]string

	framing   framing
	remaining int64 // of a sized body
	sent      int64
	ended     bool
	err       error // a failed write ruins the message
}

// directWrite is the size from which content is not worth copying to save a
// system call.
const directWrite = 16 << 10

func (o *output) begin(head *message.Head) {
	o.borrow()
	o.spellings, o.framing, o.remaining = head.Spellings, sized, 0
}

func (o *output) borrow() {
	if o.borrowed == nil {
		o.borrowed = netio.GetBuffer()
		o.buf = o.borrowed[:0]
	}
}

// release gives the buffer back, with whatever is unsent in it.
func (o *output) release() {
	if o.borrowed != nil {
		o.borrowed.Release()
		o.borrowed, o.buf = nil, nil
	}
}

func (o *output) appendField(name, value string) {
	o.buf = appendLine(o.buf, o.spell(name), value)
}

func appendLine(buf []byte, name, value string) []byte {
	buf = append(append(buf, name...), ':', ' ')
	return append(append(buf, value...), '\r', '\n')
}

func (o *output) spell(name string) string {
	if o.spellings != nil {
		if spelled, found := o.spellings[name]; found {
			return spelled
		}
	}
	return name
}

func (o *output) appendFields(fields message.Fields) {
	buf := o.buf
	for _, f := range fields {
		if !message.IsHopByHop(f.Name) {
			buf = appendLine(buf, o.spell(f.Name), f.Value)
		}
	}
	o.buf = buf
}

func (o *output) appendLength(n int64) {
	o.buf = append(append(o.buf, o.spell("content-length")...), ':', ' ')
	o.buf = append(strconv.AppendInt(o.buf, n, 10), '\r', '\n')
}

func (o *output) appendUpgrade(protocol string) {
	if protocol != "" {
		// Some WebSocket peers compare this value case-sensitively.
		o.appendField("connection", "Upgrade")
		o.appendField("upgrade", protocol)
	}
}

// appendFraming chooses how the body of a message that has one will end.
func (o *output) appendFraming(head *message.Head, canChunk bool) {
	// HTTP/2 and HTTP/3 can have both a length and trailers, and HTTP/1.1 only one of them.
	needsChunks := head.Length < 0 || head.Version.Multiplexed() && head.Fields.Has("trailer")
	switch {
	case needsChunks && canChunk:
		o.framing = chunked
		o.appendField("transfer-encoding", "chunked")
	case head.Length < 0:
		o.framing = untilClose
	default:
		o.remaining = head.Length
		o.appendLength(head.Length)
	}
}

func (o *output) endHead() { o.buf = append(o.buf, '\r', '\n') }

// WriteBody frames p. Content beyond a declared length is refused whole.
func (o *output) WriteBody(p []byte) error {
	if o.err != nil || len(p) == 0 {
		return o.err
	}
	switch o.framing {
	case sized:
		if o.remaining -= int64(len(p)); o.remaining < 0 {
			o.err = errBodyLength
			return o.err
		}
	case chunked:
		o.borrow()
		o.buf = append(strconv.AppendInt(o.buf, int64(len(p)), 16), '\r', '\n')
	}
	const reserve = 32 // for the framing around the next piece
	if room := netio.BufferSize - reserve - len(o.buf); len(p) > room && len(o.buf) > 0 {
		n := max(0, room)
		o.buf, p = append(o.buf, p[:n]...), p[n:]
		if o.Flush() != nil {
			return o.err
		}
	}
	if len(o.buf) == 0 && len(p) >= directWrite {
		o.write(p)
		p = nil
	}
	if len(p) > 0 || o.framing == chunked {
		o.borrow()
		o.buf = append(o.buf, p...)
	}
	if o.framing == chunked {
		o.buf = append(o.buf, '\r', '\n')
	}
	return o.err
}

// Flush sends what has been held back.
func (o *output) Flush() error {
	if len(o.buf) > 0 {
		o.write(o.buf)
	}
	o.release()
	return o.err
}

func (o *output) write(p []byte) {
	if o.err == nil {
		var n int
		n, o.err = o.conn.Write(p)
		o.sent += int64(n)
	}
}

// End completes the message. Only a chunked body can carry trailers.
func (o *output) End(trailers message.Fields) error {
	switch {
	case o.err != nil:
	case o.framing == sized && o.remaining > 0:
		o.err = errBodyLength
	case o.framing == chunked:
		o.borrow()
		o.buf = append(o.buf, "0\r\n"...)
		o.appendFields(trailers)
		o.endHead()
	}
	o.ended = o.Flush() == nil
	return o.err
}
