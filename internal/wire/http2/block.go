package http2

import (
	"encoding/binary"
	"slices"
	"strconv"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// headerBlock is a HEADERS frame together with its CONTINUATIONs.
type headerBlock struct {
	id            uint32 // 0 between blocks
	encoded       []byte
	frames        int
	last          bool // it ends the stream
	selfDependent bool
}

func (b *headerBlock) wireSize() int64 { return int64(len(b.encoded) + b.frames*frameHeaderSize) }

func (c *conn) onHeaders(header h2.FrameHeader, payload []byte) error {
	fragment, err := unpad(header, payload)
	if err != nil {
		return err
	}
	c.block = headerBlock{id: header.StreamID, frames: 1, last: header.Flags.Has(h2.FlagHeadersEndStream)}
	if header.Flags.Has(h2.FlagHeadersPriority) {
		const prioritySize = 5
		if len(fragment) < prioritySize {
			return protocolError("no room for the priority")
		}
		c.block.selfDependent = binary.BigEndian.Uint32(fragment)&maxStreamID == header.StreamID
		fragment = fragment[prioritySize:]
	}
	if header.Flags.Has(h2.FlagHeadersEndHeaders) {
		c.block.encoded = fragment
		return c.onBlock()
	}
	c.block.encoded = append(c.block.encoded, fragment...)
	return nil
}

// A block is decoded even if it is too large to be used, to keep the table in
// step. Beyond these limits the connection is given up instead.
const (
	maxBlockFrames = 64
	minBlockLimit  = 128 << 10 // or twice MaxHead
)

// onContinuation relies on the Framer to have checked the order of frames.
func (c *conn) onContinuation(header h2.FrameHeader, fragment []byte) error {
	b := &c.block
	b.frames++
	limit := max(minBlockLimit, 2*c.cfg.MaxHead)
	if len(b.encoded)+len(fragment) > limit || b.frames > maxBlockFrames+limit/maxFrameSize {
		return excess("header block too large")
	}
	b.encoded = append(b.encoded, fragment...)
	if header.Flags.Has(h2.FlagContinuationEndHeaders) {
		return c.onBlock()
	}
	return nil
}

func (c *conn) onBlock() (err error) {
	if s := c.streams[c.block.id]; s != nil && s.gotHead {
		err = c.onTrailers(s, &c.block)
	} else {
		err = c.side.onHead(s, &c.block)
	}
	c.block, c.section, c.headSince = headerBlock{}, Section{}, 0
	return err
}

func (c *conn) onTrailers(s *stream, b *headerBlock) error {
	sec, err := c.decode(b, trailerSection, nil)
	switch {
	case err != nil:
		return err
	case s.recvEnded:
		return c.streamError(b.id, errStreamClosed)
	case sec.fault != nil:
		return c.streamError(b.id, sec.fault)
	case !b.last:
		return c.streamError(b.id, protocolError("trailers do not end the stream"))
	}
	s.trailers = sec.fields
	s.usage.In += b.wireSize()
	if v := s.endInput(); v != nil {
		return c.streamError(b.id, v)
	}
	return nil
}

// skipBlock decodes a block that nobody wants.
func (c *conn) skipBlock(b *headerBlock) error {
	if _, err := c.decode(b, unwantedSection, nil); err != nil {
		return err
	}
	return c.chargeChatter()
}

// beginBlock starts a HEADERS frame, to which these fields and others are then written.
func (s *stream) beginBlock(fields message.Fields) (start int) {
	c := s.conn
	c.encoder.secrets, _ = fields.CutNeverIndexed()
	c.borrow()
	start = len(c.out)
	c.out = c.encoder.begin(appendFrameHeader(c.out, 0, h2.FrameHeaders, 0, s.id))
	return start
}

func (c *conn) writeField(name, value string) { c.out = c.encoder.append(c.out, name, value) }

func (c *conn) writeNumber(name string, n int64) {
	var digits [20]byte
	c.writeField(name, string(strconv.AppendInt(digits[:0], n, 10)))
}

func (c *conn) writeFields(fields message.Fields) {
	for _, f := range fields {
		if !message.IsHopByHop(f.Name) {
			c.writeField(f.Name, message.TrimBlanks(f.Value))
		}
	}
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
