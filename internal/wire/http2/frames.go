package http2

import (
	"encoding/binary"
	"errors"

	h2 "golang.org/x/net/http2"
)

// onFrame handles one whole frame. An error ends the connection.
func (c *conn) onFrame(frame []byte) error {
	c.frame.Reset(frame)
	header, err := c.framer.ReadFrameHeader()
	if err != nil {
		return c.framerError(err)
	}
	// The frames of messages are read in place. The Framer would copy each into
	// a buffer that it keeps for good, and allocate for it.
	switch payload := frame[frameHeaderSize:]; header.Type {
	case h2.FrameData:
		return c.onData(header, payload)
	case h2.FrameHeaders:
		return c.onHeaders(header, payload)
	case h2.FrameContinuation:
		return c.onContinuation(header, payload)
	case h2.FramePushPromise:
		return protocolError("PUSH_PROMISE is not allowed")
	}
	if err := c.chargeChatter(); err != nil {
		return err
	}
	if header.Type > h2.FrameContinuation { // an extension (RFC 9113, 5.5)
		return nil
	}
	return c.onControl(header)
}

func (c *conn) onControl(header h2.FrameHeader) error {
	frame, err := c.framer.ReadFrameForHeader(header)
	if err != nil {
		if bad, ok := errors.AsType[h2.StreamError](err); ok {
			return c.streamError(bad.StreamID, &violation{bad.Code, "malformed frame"})
		}
		return c.framerError(err)
	}
	switch f := frame.(type) {
	case *h2.SettingsFrame:
		return c.onSettings(f)
	case *h2.WindowUpdateFrame:
		return c.onWindowUpdate(f)
	case *h2.PingFrame:
		if f.IsAck() {
			c.side.onPingAck(f.Data)
		} else {
			c.queued(c.framer.WritePing(true, f.Data))
		}
	case *h2.RSTStreamFrame:
		if c.idle(f.StreamID) {
			return protocolError("RST_STREAM on an idle stream")
		}
		if s := c.streams[f.StreamID]; s != nil {
			return c.side.onReset(s, f.ErrCode)
		}
	case *h2.PriorityFrame:
		if f.StreamDep == f.StreamID {
			return c.streamError(f.StreamID, errSelfDependent)
		}
	case *h2.GoAwayFrame:
		c.side.onGoAway(f)
	}
	return nil
}

var errSelfDependent = protocolError("a stream depends on itself")

// streamError resets one stream for a violation.
func (c *conn) streamError(id uint32, v *violation) error {
	s := c.streams[id]
	switch {
	case c.idle(id): // which cannot be reset
		return v
	case s == nil && c.ignores(id):
		return nil
	case s != nil:
		s.lose(v)
	}
	c.sendReset(id, v.code)
	return c.chargeReset()
}

// maxSettings limits the entries of one frame, as each may touch every stream.
const maxSettings = 32

func (c *conn) onSettings(f *h2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	if f.NumSettings() > maxSettings {
		return excess("too many settings")
	}
	for i := range f.NumSettings() {
		setting := f.Setting(i)
		if err := setting.Valid(); err != nil {
			return c.framerError(err)
		}
		switch setting.ID {
		case h2.SettingHeaderTableSize:
			c.encoder.resize(setting.Val)
		case h2.SettingMaxConcurrentStreams:
			c.peerLimit = min(setting.Val, maxStreams)
		case h2.SettingInitialWindowSize:
			if err := c.setPeerWindow(int64(setting.Val)); err != nil {
				return err
			}
		}
	}
	c.greeted = true
	c.queued(c.framer.WriteSettingsAck())
	c.wakeStalled()
	return nil
}

// unpad strips the padding of a DATA or HEADERS frame, whose flags are the same.
func unpad(header h2.FrameHeader, payload []byte) ([]byte, error) {
	switch {
	case header.StreamID == 0:
		return nil, protocolError("a message on stream 0")
	case !header.Flags.Has(h2.FlagDataPadded):
		return payload, nil
	case len(payload) == 0:
		return nil, &violation{h2.ErrCodeFrameSize, "no room for the pad length"}
	case int(payload[0]) >= len(payload):
		return nil, protocolError("more padding than payload")
	}
	return payload[1 : len(payload)-int(payload[0])], nil
}

var errStreamClosed = &violation{h2.ErrCodeStreamClosed, "a frame after the end of its stream"}

func (c *conn) onData(header h2.FrameHeader, payload []byte) error {
	content, err := unpad(header, payload)
	if err != nil {
		return err
	}
	c.received(len(payload))
	id, last := header.StreamID, header.Flags.Has(h2.FlagDataEndStream)
	s := c.streams[id]
	if len(content) == 0 && (!last || s == nil) {
		if err := c.chargeChatter(); err != nil {
			return err
		}
	}
	switch {
	case c.idle(id):
		return protocolError("DATA on an idle stream")
	case s == nil || s.recvEnded:
		return c.streamError(id, errStreamClosed)
	}
	if v := s.onData(content, len(payload), last); v != nil {
		return c.streamError(id, v)
	}
	return nil
}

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
	limit := max(minBlockLimit, 2*c.cfg.maxHead())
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
	c.block, c.section, c.headSince = headerBlock{}, section{}, 0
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
