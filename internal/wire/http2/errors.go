package http2

import (
	"errors"
	"fmt"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// violation is a peer's breach of the protocol or of a limit, and the code that
// tells it so. Returned by a frame's handler, it ends the connection.
type violation struct {
	code   h2.ErrCode
	reason string // never holds the peer's bytes
}

func (v *violation) Error() string { return fmt.Sprintf("HTTP/2 %v: %s", v.code, v.reason) }
func (v *violation) Unwrap() error { return message.ErrMalformed }

func protocolError(reason string) *violation { return &violation{h2.ErrCodeProtocol, reason} }

func excess(reason string) *violation { return &violation{h2.ErrCodeEnhanceYourCalm, reason} }

// ErrHTTP1Required is the reset that asks for a request again over HTTP/1.1.
var ErrHTTP1Required error = message.ResetError{Code: uint32(h2.ErrCodeHTTP11Required)}

var (
	errPanic        = errors.New("internal error on an HTTP/2 connection")
	errEnded        = errors.New("write after the end of an HTTP/2 message")
	errWrongLength  = errors.New("content differs from its declared length")
	errAbortedEarly = fmt.Errorf("%w: %w", message.ErrNoResponse, message.ErrAborted)
)

// framerError gives an error of the Framer's the code that it stands for.
func (c *conn) framerError(err error) *violation {
	v := protocolError("malformed frame")
	if code, ok := errors.AsType[h2.ConnectionError](err); ok {
		v.code = h2.ErrCode(code)
	}
	if detail := c.framer.ErrorDetail(); detail != nil {
		v.reason = detail.Error()
	}
	return v
}

// plain returns the violation without HTTP/2's name and code.
func (v *violation) plain() error { return fmt.Errorf("%w: %s", message.ErrMalformed, v.reason) }
