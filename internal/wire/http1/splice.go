package http1

import (
	"errors"
	"io"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

type (
	rawReader interface{ rawBody() *body }
	rawWriter interface{ rawOutput() *output }
)

func (b *body) rawBody() *body       { return b }
func (o *output) rawOutput() *output { return o }

// Splice moves the rest of a large body straight from one connection to the
// other, if both streams are HTTP/1.1 and need no framing. Otherwise it does
// nothing. Either way the caller goes on with ReadBody, which reports a failure
// of src; the error returned here is that of dst.
func Splice(dst message.BodyWriter, src message.BodyReader) error {
	reader, readerOK := src.(rawReader)
	writer, writerOK := dst.(rawWriter)
	if !readerOK || !writerOK {
		return nil
	}
	b, o := reader.rawBody(), writer.rawOutput()
	if b.framing != sized || b.end != nil || !b.empty() || b.remaining <= netio.BufferSize ||
		o.framing != sized || o.remaining != b.remaining {
		return nil
	}
	if err := o.Flush(); err != nil {
		return err
	}
	b.release()
	limit := b.remaining
	if _, upload := src.(*stream); upload {
		limit-- // ReadBody must see the end before the pod can, and answer
	}
	n, err := netio.Copy(o.conn, b.conn, limit)
	b.remaining, b.consumed = b.remaining-n, b.consumed+n
	o.remaining, o.sent = o.remaining-n, o.sent+n
	if failed, ok := errors.AsType[*netio.WriteError](err); ok {
		o.err = failed.Err
	} else if b.end = err; b.remaining == 0 {
		b.end = io.EOF
	}
	return o.err
}
