// Package relay moves a body from one stream to another, whatever their versions.
package relay

import (
	"io"

	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Sink is a writer that can tell how much it will take without waiting.
type Sink interface {
	// AwaitRoom waits until that is some, and returns it.
	AwaitRoom() (int, error)
}

// Source is a reader that can be held back.
type Source interface {
	// Rest ends the validity of what ReadBody returned, and gives up the buffer if
	// that was all there was in it. It reports whether it has.
	Rest() bool
	// LimitReads bounds what is taken from the connection at once.
	LimitReads(n int)
}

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
		if writeErr = pace(dst, src); writeErr != nil {
			return nil, writeErr
		}
	}
}

func pace(dst message.BodyWriter, src message.BodyReader) error {
	sink, paces := dst.(Sink)
	source, rests := src.(Source)
	if !paces || !rests || !source.Rest() {
		return nil
	}
	room, err := sink.AwaitRoom()
	source.LimitReads(room)
	return err
}
