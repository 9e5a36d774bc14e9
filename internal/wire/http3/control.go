package http3

import (
	"context"
	"errors"
	"io"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/quicvarint"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxSettings limits the frame of that name.
const maxSettings = 1 << 10

var (
	errClosedCritical = &violation{codeClosedCritical, "a critical stream was closed"}
	errBadSettings    = &violation{codeSettingsError, "invalid settings"}
)

// greet opens the control stream. Its settings are empty, so QPACK has no dynamic table.
func (c *Conn) greet() bool {
	control, err := c.quic.OpenUniStream()
	if err != nil || control.TryWriteAll([]byte{streamControl, frameSettings, 0}) != nil {
		return false
	}
	control.SetPriority(0, false)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.control, c.idleSince = control, netio.Now()
	c.tick()
	return true
}

func (c *Conn) acceptUnidirectional() {
	for {
		stream, err := c.quic.AcceptUniStream(context.Background())
		if err != nil {
			return
		}
		c.tasks.Go(func() {
			defer c.contain()
			if v, ok := errors.AsType[*violation](c.readUnidirectional(stream)); ok {
				c.fail(v)
			}
			stream.CancelRead(codeStreamCreation)
			stream.ReleaseStreamCredit()
		})
	}
}

func (c *Conn) readUnidirectional(stream *quic.ReceiveStream) error {
	r := &frameReader{source: stream, buffer: make([]byte, 256)}
	kind, err := quicvarint.Read(r)
	if c.chatter(); err != nil || kind > streamDecoder {
		return nil // a client may end one early, or try a type that is unknown here (RFC 9114, 6.2)
	}
	c.mu.Lock()
	again := c.critical&(1<<kind) != 0
	c.critical |= 1 << kind
	c.mu.Unlock()
	switch {
	case again || kind == streamPush:
		return &violation{codeStreamCreation, "a stream is repeated, or not a client's to open"}
	case kind == streamControl:
		err = readControl(r, c.chatter)
	default:
		// Without a table, QPACK's streams have nothing to say that matters.
		for ; err == nil; err = r.fill() {
			r.unread = nil
		}
	}
	if _, reset := errors.AsType[*quic.StreamError](err); reset || err == io.EOF {
		return errClosedCritical
	}
	return err
}

func (c *Conn) chatter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spend()
}

// readControl checks a client's control stream, of which nothing changes how it is served.
func readControl(r *frameReader, chatter func()) error {
	switch kind, err := r.next(); {
	case err != nil:
		return err
	case kind != frameSettings:
		return &violation{codeMissingSettings, "the control stream does not begin with settings"}
	case r.left > maxSettings:
		return &violation{codeExcessiveLoad, "too many settings"}
	}
	settings, err := r.payload()
	if err == nil {
		err = checkSettings(settings)
	}
	for err == nil {
		var kind uint64
		if kind, err = r.next(); err == nil && (kind == frameData || kind == frameHeaders || kind == frameSettings || kind == framePushPromise || onlyInHTTP2(kind)) {
			return errUnexpectedFrame
		}
		chatter()
	}
	return err
}

func checkSettings(p []byte) error {
	for seen := map[uint64]bool{}; len(p) > 0; {
		id, n, err := quicvarint.Parse(p)
		// These are HTTP/2's (RFC 9114, 7.2.4.1).
		if err != nil || seen[id] || id == 0 || id >= 2 && id <= 5 {
			return errBadSettings
		}
		_, m, err := quicvarint.Parse(p[n:])
		if err != nil {
			return errBadSettings
		}
		seen[id], p = true, p[n+m:]
	}
	return nil
}
