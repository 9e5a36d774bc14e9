package http3

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/quic-go/qpack"
	"github.com/quic-go/quic-go/quicvarint"

	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

var (
	errNoHead         = fmt.Errorf("%w: the stream ends before its head", message.ErrMalformed)
	errHeadTooLarge   = fmt.Errorf("%w: header section too large", message.ErrMalformed)
	errLengthMismatch = fmt.Errorf("%w: content differs from content-length", message.ErrMalformed)
)

func isTimeout(err error) bool { return err != nil && errors.Is(err, os.ErrDeadlineExceeded) }

// requestReader reads the frames of a request stream (RFC 9114, 4.1).
type requestReader struct {
	frameReader
	maxHead int
	section http2.Section
	// expected is how much of a declared length has yet to come, or negative.
	expected int64
	trailers message.Fields
	// inData and pastTrailers say where in the message the reader is.
	inData, pastTrailers bool
}

// nextOfMessage skips the frames that mean nothing here.
func (r *requestReader) nextOfMessage() (uint64, error) {
	for {
		switch kind, err := r.next(); {
		case err != nil, kind == frameData, kind == frameHeaders:
			return kind, err
		case kind == frameCancelPush, kind == frameSettings, kind == framePushPromise, kind == frameGoAway, kind == frameMaxPushID, onlyInHTTP2(kind):
			return 0, errUnexpectedFrame
		}
	}
}

// readHead leaves the head in r.section.
func (r *requestReader) readHead(fields message.Fields) error {
	r.section.Begin(false, r.maxHead, fields)
	switch kind, err := r.nextOfMessage(); {
	case err == io.EOF:
		return errNoHead
	case err != nil:
		return err
	case kind != frameHeaders:
		return errUnexpectedFrame
	}
	return r.readSection()
}

func (r *requestReader) readSection() error {
	// A Huffman code can be longer than its text. The exact limit is the section's.
	if r.left > 2*uint64(r.maxHead) {
		return errHeadTooLarge
	}
	encoded, err := r.payload()
	if err != nil {
		return err
	}
	for next := qpack.NewDecoder().Decode(encoded); ; {
		switch field, err := next(); {
		case err == io.EOF:
			return nil
		case err != nil:
			return &violation{codeDecompression, "invalid header section"}
		case !r.section.Add(field.Name, field.Value):
			return nil
		}
	}
}

// readBody is [message.BodyReader.ReadBody].
func (r *requestReader) readBody() ([]byte, error) {
	for !r.inData || r.left == 0 {
		r.inData = false
		switch kind, err := r.nextOfMessage(); {
		case err == io.EOF && r.expected > 0:
			return nil, errLengthMismatch
		case err != nil:
			return nil, err
		case r.pastTrailers:
			return nil, errUnexpectedFrame
		case kind == frameHeaders:
			if err := r.readTrailers(); err != nil {
				return nil, err
			}
		case r.expected >= 0 && r.left > uint64(r.expected):
			return nil, errLengthMismatch
		default:
			r.inData = true
		}
	}
	p, err := r.piece()
	if r.expected > 0 {
		r.expected -= int64(len(p))
	}
	return p, err
}

func (r *requestReader) readTrailers() (err error) {
	r.section.Begin(true, r.maxHead, nil)
	if r.pastTrailers, err = true, r.readSection(); err == nil {
		r.trailers, err = r.section.Trailers()
	}
	return err
}

// bodyReady errs towards false, which costs only a flush.
func (r *requestReader) bodyReady() bool {
	return r.err != nil || r.inData && r.left > 0 && len(r.unread) > 0
}

// wholeBody returns the content if the rest of the stream is one DATA frame, and has been read.
func (r *requestReader) wholeBody() ([]byte, bool) {
	if r.err != io.EOF || len(r.unread) == 0 || r.unread[0] != frameData {
		return nil, false
	}
	length, n, err := quicvarint.Parse(r.unread[1:])
	if err != nil {
		return nil, false
	}
	content := r.unread[1+n:]
	return content, length == uint64(len(content)) && (r.expected < 0 || r.expected == int64(len(content)))
}
