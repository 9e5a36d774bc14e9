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
	n, err := netio.Copy(o.conn, b.conn, b.remaining)
	b.remaining, b.consumed = b.remaining-n, b.consumed+n
	o.remaining, o.sent = o.remaining-n, o.sent+n
	if b.end = err; err == nil {
		b.end = io.EOF
	} else if failed, ok := errors.AsType[*netio.WriteError](err); ok {
		o.err = failed.Err
	}
	return o.err
}
