// Package relay moves a body from one stream to another, whatever their versions.
package relay

import (
	"io"

	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Body moves a body and its trailers. It flushes whenever src would wait, so
// nothing is held back, and what arrived together leaves together. It reads no
// more than dst has room for, so a transfer that stalls holds no buffer.
func Body(dst message.BodyWriter, src message.BodyReader) (readErr, writeErr error) {
	for {
		if writeErr = http1.Splice(dst, src); writeErr == nil && !src.BodyReady() {
			writeErr = dst.Flush()
		}
		if writeErr != nil {
			return nil, writeErr
		}
		p, err := src.ReadBody()
		if len(p) > 0 {
			if writeErr = dst.WriteBody(p); writeErr != nil {
				return nil, writeErr
			}
		}
		if err == io.EOF {
			return nil, dst.End(src.Trailers())
		}
		if err != nil {
			return err, nil
		}
		if src.Rest() {
			room, err := dst.AwaitRoom()
			if src.LimitReads(room); err != nil {
				return nil, err
			}
		}
	}
}
