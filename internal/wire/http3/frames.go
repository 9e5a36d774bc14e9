package http3

import (
	"errors"
	"fmt"
	"io"

	"github.com/quic-go/quic-go/quicvarint"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// The types of frames and of unidirectional streams (RFC 9114, 11.2).
const (
	frameData        = 0x0
	frameHeaders     = 0x1
	frameCancelPush  = 0x3
	frameSettings    = 0x4
	framePushPromise = 0x5
	frameGoAway      = 0x7
	frameMaxPushID   = 0xd
	frameReserved    = 0x21

	streamControl = 0x0
	streamPush    = 0x1
	streamDecoder = 0x3 // QPACK's, as is 0x2
)

// onlyInHTTP2 reports whether a type of frame is one that HTTP/3 forbids.
func onlyInHTTP2(kind uint64) bool { return kind == 0x2 || kind == 0x6 || kind == 0x8 || kind == 0x9 }

// The error codes (RFC 9114, 8.1, and RFC 9204, 6).
const (
	codeNoError         = 0x100
	codeInternal        = 0x102
	codeStreamCreation  = 0x103
	codeClosedCritical  = 0x104
	codeFrameUnexpected = 0x105
	codeFrameError      = 0x106
	codeExcessiveLoad   = 0x107
	codeSettingsError   = 0x109
	codeMissingSettings = 0x10a
	codeRejected        = 0x10b
	codeCancelled       = 0x10c
	codeIncomplete      = 0x10d
	codeMessageError    = 0x10e
	codeVersionFallback = 0x110
	codeDecompression   = 0x200
)

// violation is a client's breach of the protocol that ends its connection.
type violation struct {
	code   uint64
	reason string // never holds the client's bytes
}

func (v *violation) Error() string { return fmt.Sprintf("HTTP/3 error %#x: %s", v.code, v.reason) }
func (v *violation) Unwrap() error { return message.ErrMalformed }

var (
	errUnexpectedFrame = &violation{codeFrameUnexpected, "a frame is out of place"}
	errTruncatedFrame  = &violation{codeFrameError, "a stream ends within a frame"}
	errWrongLength     = errors.New("content differs from its declared length")
)

func appendFrameHeader(p []byte, kind uint64, length int) []byte {
	return quicvarint.Append(quicvarint.Append(p, kind), uint64(length))
}

// frameReader splits a stream into frames.
type frameReader struct {
	source io.Reader
	buffer []byte
	// unread is part of buffer, and err is what the source has said follows it.
	unread []byte
	err    error
	// left is what remains of the current frame.
	left  uint64
	total int64
}

// fill waits until something is unread. Only the source's timeout may pass.
func (r *frameReader) fill() error {
	for len(r.unread) == 0 {
		if r.err != nil {
			return r.err
		}
		n, err := r.source.Read(r.buffer)
		if n == 0 && isTimeout(err) {
			return err
		}
		if r.unread, r.total = r.buffer[:n], r.total+int64(n); !isTimeout(err) {
			r.err = err
		}
	}
	return nil
}

// ended reports whether all of the stream is known to have been read.
func (r *frameReader) ended() bool { return len(r.unread) == 0 && r.err == io.EOF }

// ReadByte is for within a frame or its header.
func (r *frameReader) ReadByte() (byte, error) {
	if err := r.fill(); err != nil {
		return 0, truncated(err)
	}
	b := r.unread[0]
	r.unread = r.unread[1:]
	return b, nil
}

func truncated(err error) error {
	if err == io.EOF {
		return errTruncatedFrame
	}
	return err
}

// next skips what is left of a frame, and begins another. It returns io.EOF only between frames.
func (r *frameReader) next() (kind uint64, err error) {
	for r.left > 0 && err == nil {
		_, err = r.piece()
	}
	if err == nil {
		err = r.fill()
	}
	if err == nil {
		kind, err = quicvarint.Read(r)
	}
	if err == nil {
		r.left, err = quicvarint.Read(r)
	}
	return kind, err
}

// piece returns more of the current frame, valid until the next call of any method.
func (r *frameReader) piece() ([]byte, error) {
	if err := r.fill(); err != nil {
		return nil, truncated(err)
	}
	p := r.unread[:min(uint64(len(r.unread)), r.left)]
	r.unread, r.left = r.unread[len(p):], r.left-uint64(len(p))
	return p, nil
}

// payload is piece for all of a frame, whose length the caller has checked.
func (r *frameReader) payload() (whole []byte, _ error) {
	for r.left > 0 {
		p, err := r.piece()
		if err != nil || whole == nil && r.left == 0 {
			return p, err
		}
		whole = append(whole, p...)
	}
	return whole, nil
}
