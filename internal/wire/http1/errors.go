package http1

import (
	"errors"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// ErrEmpty is the cause with which a connection is rejected that closed or
// timed out without ever sending a byte, as a load balancer's probe does.
var ErrEmpty = errors.New("the connection carried no request")

// ErrStatusLine means that what came from a pod does not begin as a response
// does. On a reused connection, it may be the late tail of an earlier one.
var ErrStatusLine error = &syntaxError{400, "malformed status line"}

// syntaxError is a fault in a message, with the status that a request gets for it.
type syntaxError struct {
	status int
	text   string
}

func (e *syntaxError) Error() string { return e.text }
func (e *syntaxError) Unwrap() error { return message.ErrMalformed }

var (
	errRequestLine    = &syntaxError{400, "malformed request line"}
	errTarget         = &syntaxError{400, "malformed request target"}
	errVersion        = &syntaxError{400, "unsupported HTTP version"}
	errConnect        = &syntaxError{405, "CONNECT is not supported"}
	errFieldName      = &syntaxError{400, "malformed header name"}
	errFieldValue     = &syntaxError{400, "NUL or bare CR in a header value"}
	errTooManyFields  = &syntaxError{431, "too many header lines"}
	errHost           = &syntaxError{400, "malformed Host"}
	errHostConflict   = &syntaxError{400, "the request names two different hosts"}
	errLength         = &syntaxError{400, "malformed or conflicting Content-Length"}
	errCoding         = &syntaxError{400, "Transfer-Encoding does not end in one chunked"}
	errUnknownCoding  = &syntaxError{422, "a transfer coding besides chunked"}
	errHeadCut        = &syntaxError{400, "the connection ended inside a head"}
	errNoEmptyLine    = &syntaxError{400, "no empty line ends the head"}
	errHeadTooLarge   = &syntaxError{431, "the head is too large"}
	errTargetTooLarge = &syntaxError{414, "the request line is too long"}
	errChunk          = &syntaxError{400, "malformed chunk"}
	errSwitch         = &syntaxError{400, "101 to a request for no upgrade, or to HTTP/2"}
	errBodyLength     = &syntaxError{400, "the body does not have its declared length"}
)
