package http3

import (
	"bytes"
	"errors"
	"strconv"
	"sync"

	"github.com/quic-go/qpack"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// outputBuffer gathers a head and small pieces, so that they share packets.
const outputBuffer = 4 << 10

var errEnded = errors.New("write after the end of an HTTP/3 message")

// responseWriter is what belongs to a stream's sending half.
type responseWriter struct {
	buffer, out []byte
	sent        int64
	// owed is how much of a declared length has yet to be written, or negative.
	owed int64
	// isHead is of the method as it was sent.
	isHead, begun, bodiless, complete bool
}

type sectionEncoder struct {
	*qpack.Encoder
	encoded bytes.Buffer
}

var encoders = sync.Pool{New: func() any {
	e := new(sectionEncoder)
	e.Encoder = qpack.NewEncoder(&e.encoded)
	return e
}}

func (e *sectionEncoder) add(name, value string) {
	_ = e.WriteField(qpack.HeaderField{Name: name, Value: value}) // a buffer takes everything
}

// appendSection leaves out a status of zero, and a negative length.
func (w *responseWriter) appendSection(status int, fields message.Fields, length int64) {
	e := encoders.Get().(*sectionEncoder)
	defer encoders.Put(e)
	e.encoded.Reset()
	if status != 0 {
		e.add(":status", strconv.Itoa(status))
	}
	for _, f := range fields {
		if !message.IsHopByHop(f.Name) {
			e.add(f.Name, message.TrimBlanks(f.Value))
		}
	}
	if length >= 0 {
		e.add("content-length", strconv.FormatInt(length, 10))
	}
	if e.Close(); w.buffer == nil {
		w.buffer = netio.Borrow(outputBuffer)
		w.out = w.buffer[:0]
	}
	if e.encoded.Len() > 0 {
		w.out = append(appendFrameHeader(w.out, frameHeaders, e.encoded.Len()), e.encoded.Bytes()...)
	}
}

func (d *downstream) WriteHead(r *message.Response) error {
	if d.begun {
		return errEnded
	}
	if r.Status < 200 {
		d.appendSection(r.Status, r.Fields, message.UnknownLength)
		return d.Flush()
	}
	if d.owed = r.Length; r.Status == 204 {
		d.owed = message.UnknownLength
	}
	d.appendSection(r.Status, r.Fields, d.owed)
	d.begun, d.bodiless = true, d.isHead || !message.AllowsBody("", r.Status) || !r.HasBody
	return nil
}

// WriteBody drops content that the response cannot have, such as that of an
// error page for a HEAD request.
func (d *downstream) WriteBody(p []byte) error {
	if d.bodiless || len(p) == 0 {
		return nil
	}
	if d.owed >= 0 {
		if d.owed -= int64(len(p)); d.owed < 0 {
			d.Abort()
			return errWrongLength
		}
	}
	if d.out = appendFrameHeader(d.out, frameData, len(p)); len(d.out)+len(p) <= outputBuffer {
		d.out = append(d.out, p...)
		return nil
	}
	if err := d.Flush(); err != nil {
		return err
	}
	return d.write(p)
}

func (d *downstream) Flush() error {
	p := d.out
	d.out = d.buffer[:0]
	return d.write(p)
}

// write returns once QUIC has taken all of p. The timeout is for silence, so it
// begins anew if any of p has gone.
func (d *downstream) write(p []byte) error {
	defer d.blockedAt.Store(0)
	for len(p) > 0 {
		now := netio.Now()
		d.blockedAt.Store(int64(now))
		d.wroteAt.Store(int64(now))
		_ = d.stream.SetWriteDeadline(now.Add(d.conn.config.ClientTimeout).Time()) // it cannot fail
		n, err := d.stream.Write(p)
		if p, d.sent = p[n:], d.sent+int64(n); err != nil && (n == 0 || !isTimeout(err)) {
			return plain(err)
		}
	}
	return nil
}

// AwaitRoom only keeps small what a stalled response holds, since QUIC does not
// say how much it would take.
func (d *downstream) AwaitRoom() (int, error) { return netio.ReadSize() / 2, nil }

func (d *downstream) End(trailers message.Fields) error {
	switch {
	case d.complete:
		return nil
	case !d.begun || !d.bodiless && d.owed > 0:
		d.Abort()
		return errWrongLength
	case len(trailers) > 0 && !d.bodiless:
		d.appendSection(0, trailers, message.UnknownLength)
	}
	if err := d.Flush(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unwatch != nil && !d.gone() {
		d.unwatch()
	}
	// A client that has all the content may stop reading before the end comes.
	if err := d.stream.Close(); err != nil && (d.aborted || d.shed) {
		return message.ErrAborted
	}
	d.ended, d.complete = true, true
	return nil
}
