package http2

import (
	"errors"

	h2 "golang.org/x/net/http2"
)

// Preface is what a client sends first (RFC 9113, 3.4).
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// Sizes that RFC 9113 fixes or starts with.
const (
	frameHeaderSize = 9
	// maxFrameSize is also the most that is sent, whatever the peer allows:
	// larger frames would save little and make other streams wait.
	maxFrameSize  = 16 << 10
	defaultWindow = 1<<16 - 1
	maxWindow     = 1<<31 - 1
	maxStreamID   = 1<<31 - 1
	hpackTable    = 4096
)

// maxStreams limits the open streams of a connection, on either side.
const maxStreams = 128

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
		case h2.SettingMaxHeaderListSize:
			c.podMaxHead = int64(setting.Val)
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
