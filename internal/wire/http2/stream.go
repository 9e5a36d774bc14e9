package http2

import (
	"fmt"
	"io"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// stream is what a downstream and an upstream have in common: content and
// trailers in both directions. The connection's lock guards it.
type stream struct {
	conn   *conn
	id     uint32        // 0 until an upstream has sent its head
	closed bool          // it has left conn.streams
	opened netio.Instant // when the peer's head came
	lost   error         // why the peer, or its connection, cut it short
	usage  message.Usage

	// For a downstream, the stream to abort when this one is lost.
	partner message.Stream
	// For an upstream, itself.
	upstream *upstream

	// What it is charged, in all and for its inbox, and whose it is; see held.go.
	charged, inboxCharged int
	tenant                *budget.Tenant
	blockedAt             netio.Instant // when the sender began to wait

	timeout          time.Duration
	patience         time.Duration // lengthens timeout for the receiving half
	watcher          netio.Watcher
	progress         netio.Instant
	sender, receiver waiter

	gotHead    bool
	recvEnded  bool
	recvErr    error // ends reading at once
	recvLeft   int64 // of the declared length; negative if there is none
	inbox      inbox
	trailers   message.Fields
	window     int // the size that recvWindow is refilled to
	recvWindow int
	unrefilled int
	taken      int64 // content that has been consumed
	drained    bool  // the inbox has run empty since the last refill
	refilled   netio.Instant

	sentHead   bool
	sendEnded  bool
	sendErr    error // errEnded after the end
	sendLeft   int64 // as recvLeft
	sendWindow int64
	inLine     bool
	// Where the stream's last frame is in the output, while that batch is unsent.
	frameAt    int
	frameBatch uint64
}

// open enters the stream in its connection.
func (s *stream) open(id uint32) {
	c := s.conn
	s.id, c.lastID, c.streams[id] = id, id, s
	s.window, s.recvWindow, s.sendWindow = c.windows.initial, c.windows.initial, c.peerWindow
	c.chatter.Earn(chatterPerFrame, maxEarned)
}

func (s *stream) close() {
	if !s.closed {
		s.closed = true
		delete(s.conn.streams, s.id)
		s.conn.wakeStalled()
	}
}

// recycle gives back what the stream holds, and clears it for its next use.
func (s *stream) recycle() {
	s.inbox.discard()
	s.charge(-s.charged)
	if s.id != 0 {
		s.conn.spareWindow += s.window - s.conn.windows.initial
	}
	*s = stream{sender: s.sender, receiver: s.receiver}
}

func (s *stream) stopSending(err error) {
	if s.sendErr == nil {
		s.sendErr = err
		s.sender.wake()
	}
}

func (s *stream) stopReceiving(err error) {
	if s.recvErr == nil {
		s.recvErr = err
		s.receiver.wake()
	}
}

// reset ends the stream from this side.
func (s *stream) reset(code h2.ErrCode, err error) {
	if !s.closed && s.id != 0 {
		s.conn.sendReset(s.id, code)
	}
	s.close()
	s.stopSending(err)
	s.stopReceiving(err)
}

// lose ends the stream because of the peer. What a pod has sent can still be
// read, so that its client gets all there was.
func (s *stream) lose(err error) {
	s.close()
	s.lost = err
	s.stopSending(err)
	if s.conn.client {
		s.receiver.wake()
		return
	}
	s.stopReceiving(err)
	s.abortPartner()
}

func (s *stream) abortPartner() {
	message.Abort(s.partner, s.lost)
	s.partner = nil
}

// connectionError is what the end of the connection means to this stream.
func (s *stream) connectionError() error {
	err := s.conn.err
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	if s.upstream != nil && !s.upstream.answered {
		return fmt.Errorf("%w: %w", message.ErrNoResponse, err)
	}
	return err
}

var errLengthMismatch = protocolError("content-length differs from the content")

// onHead notes the peer's final head, which declares length bytes of content.
func (s *stream) onHead(b *headerBlock, length int64) {
	s.gotHead, s.recvLeft = true, length
	s.opened, s.refilled = s.conn.now, s.conn.now
	s.usage.In += b.wireSize()
	if b.last {
		s.inputEnded()
	}
}

// onData takes the content of a frame whose payload, padding included, had that size.
func (s *stream) onData(content []byte, size int, last bool) *violation {
	switch s.recvWindow -= size; {
	case !s.gotHead:
		return protocolError("DATA before the response's head")
	case s.recvWindow < 0:
		return &violation{h2.ErrCodeFlowControl, "DATA beyond the window"}
	case s.recvLeft >= 0:
		if s.recvLeft -= int64(len(content)); s.recvLeft < 0 {
			return errLengthMismatch
		}
	}
	s.usage.In += int64(frameHeaderSize + size)
	if len(content) > 0 && s.recvErr == nil {
		s.inbox.add(content, s.window)
		s.chargeInbox()
		s.progress = s.conn.now
		s.receiver.wake()
	}
	if last {
		return s.endInput()
	}
	if padding := size - len(content); padding > 0 {
		s.consumed(padding)
	}
	return nil
}

// endInput takes the end of the peer's message, unless content is missing.
func (s *stream) endInput() *violation {
	if s.recvLeft > 0 {
		return errLengthMismatch
	}
	s.inputEnded()
	return nil
}

func (s *stream) inputEnded() {
	s.recvEnded, s.progress = true, s.conn.now
	if s.sendEnded {
		s.close()
	}
	s.receiver.wake()
}

// ReadBody implements [message.BodyReader].
func (s *stream) ReadBody() ([]byte, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.inbox.reclaim()
	s.chargeInbox()
	for quiet := (silence{}); !s.readable(); {
		if err := s.await(&s.receiver, &quiet); err != nil {
			return nil, err
		}
	}
	switch {
	case s.recvErr != nil:
		return nil, s.recvErr
	case s.inbox.empty() && s.recvEnded:
		return nil, io.EOF
	case s.inbox.empty():
		return nil, s.lost
	}
	content := s.inbox.take()
	s.moved()
	s.consumed(len(content))
	if s.inbox.empty() && s.recvEnded {
		return content, io.EOF
	}
	return content, nil
}

func (s *stream) readable() bool {
	return !s.inbox.empty() || s.recvEnded || s.recvErr != nil || s.lost != nil
}

// BodyReady implements [message.BodyReader].
func (s *stream) BodyReady() bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.readable()
}

// Trailers implements [message.BodyReader].
func (s *stream) Trailers() message.Fields { return s.trailers }

// wrote accounts for the frames that the stream has queued from start on.
func (s *stream) wrote(start int) {
	c := s.conn
	size := len(c.out) - start
	s.frameAt, s.frameBatch = start, c.batch
	s.usage.Out += int64(size)
	c.chatter.Earn(chatterPerFrame+size>>9, maxEarned)
	s.moved()
}

// sendHead completes a final head, whose pseudo-headers begin at start.
func (s *stream) sendHead(start int, h *message.Head, length int64, hasBody bool) {
	s.conn.writeFields(h.Fields)
	if length >= 0 {
		s.conn.writeNumber("content-length", length)
	}
	s.endBlock(start)
	s.sentHead, s.sendLeft = true, length
	if !hasBody {
		s.endOutput()
	}
}

// WriteBody implements [message.BodyWriter].
func (s *stream) WriteBody(p []byte) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.sendErr == nil && s.sendLeft >= 0 {
		if s.sendLeft -= int64(len(p)); s.sendLeft < 0 {
			s.reset(h2.ErrCodeInternal, errWrongLength)
		}
	}
	for pinned := cap(p); len(p) > 0; {
		n, err := s.awaitTurn(pinned)
		if err != nil {
			return err
		}
		n = min(n, len(p))
		s.sendData(p[:n])
		p = p[n:]
	}
	return nil
}

func (s *stream) sendData(p []byte) {
	c := s.conn
	c.borrow()
	start := len(c.out)
	c.out = append(appendFrameHeader(c.out, len(p), h2.FrameData, 0, s.id), p...)
	c.sendWindow -= int64(len(p))
	s.sendWindow -= int64(len(p))
	s.wrote(start)
}

// Flush implements [message.BodyWriter].
func (s *stream) Flush() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.flush()
	if s.sendEnded {
		return nil
	}
	return s.sendErr
}

// End implements [message.BodyWriter].
func (s *stream) End(trailers message.Fields) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.flush()
	if s.sendEnded {
		return nil
	}
	if s.sendErr == nil && (s.sendLeft > 0 || !s.sentHead) {
		s.reset(h2.ErrCodeInternal, errWrongLength)
	}
	if s.sendErr == nil && c.client && listSize(trailers) > c.podMaxHead {
		s.reset(h2.ErrCodeCancel, errBeyondPodLimit)
	}
	if s.sendErr != nil {
		return s.sendErr
	}
	if len(trailers) > 0 {
		if err := s.awaitRoom(); err != nil {
			return err
		}
		start := s.beginBlock(trailers)
		c.writeFields(trailers)
		s.endBlock(start)
	} else if s.frameBatch != c.batch {
		s.sendData(nil)
	}
	s.endOutput()
	return nil
}

// endOutput sets END_STREAM on the stream's last frame, which is still queued.
func (s *stream) endOutput() {
	const flagsAt = 4
	s.conn.out[s.frameAt+flagsAt] |= byte(h2.FlagDataEndStream) // the same bit on HEADERS
	s.sendEnded, s.sendErr = true, errEnded
	s.moved()
	if s.recvEnded {
		s.close()
	}
}
