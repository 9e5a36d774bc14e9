package proxy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func acceptsGzip(req *message.Request) bool {
	if req.Version == message.HTTP10 {
		return false
	}
	anything := false
	for _, f := range req.Fields {
		if f.Name != "accept-encoding" {
			continue
		}
		for element := range strings.SplitSeq(f.Value, ",") {
			coding, parameter, _ := strings.Cut(element, ";")
			_, weight, _ := strings.Cut(parameter, "=")
			q, err := strconv.ParseFloat(message.TrimBlanks(weight), 64)
			switch wanted, coding := err != nil || q > 0, message.TrimBlanks(coding); {
			case message.EqualFold(coding, "gzip"):
				return wanted
			case coding == "*":
				anything = wanted
			}
		}
	}
	return anything
}

func compressible(resp *message.Response, types []string) bool {
	if !resp.HasBody || resp.Status > 203 || resp.Version == message.HTTP10 {
		return false
	}
	etags := 0
	for _, f := range resp.Fields {
		switch {
		case f.Name == "content-encoding",
			f.Name == "cache-control" && message.HasElement(f.Value, "no-transform"):
			return false
		case f.Name == "etag":
			tag := strings.TrimPrefix(f.Value, "W/")
			if etags++; etags > 1 || len(tag) < 2 || tag[0] != '"' || tag[len(tag)-1] != '"' {
				return false
			}
		}
	}
	contentType, _ := resp.Fields.Last("content-type")
	return !message.HasPrefixFold(contentType, "multipart") &&
		slices.ContainsFunc(types, func(prefix string) bool { return message.HasPrefixFold(contentType, prefix) })
}

// compress edits the head for gzip, and returns the writer for the body.
func (x *exchange) compress(resp *message.Response) message.BodyWriter {
	resp.Length = message.UnknownLength
	if tag, found := resp.Fields.Last("etag"); found && tag[0] == '"' {
		resp.Fields.Set("etag", x.Join("W/", tag)) // the bytes are no longer the same
	}
	resp.Fields.Add("content-encoding", "gzip")
	resp.Fields.Add("vary", "Accept-Encoding")
	w := &gzipWriter{BodyWriter: x.down}
	// Stateless, as in the stock router: a slow client holds no window of ours,
	// and nothing is held back from a stream of events.
	w.gzip, _ = gzip.NewWriterLevel(w, gzip.StatelessCompression) // only a bad level fails
	return w
}

// gzipWriter compresses each piece whole before it writes. The encoder's tables
// are large, and would otherwise be held for as long as the client does not read.
type gzipWriter struct {
	message.BodyWriter
	gzip       *gzip.Writer
	compressed []byte
}

// Write takes the compressed bytes.
func (w *gzipWriter) Write(p []byte) (int, error) {
	w.compressed = append(w.compressed, p...)
	return len(p), nil
}

func (w *gzipWriter) WriteBody(p []byte) error {
	// What does not compress grows a little, and should still fit a buffer.
	const piece, growth = netio.BufferSize / 2, 256
	for part := range slices.Chunk(p, piece-growth) {
		if err := w.pass(len(part)+growth, func() error { _, err := w.gzip.Write(part); return err }); err != nil {
			return err
		}
	}
	return nil
}

// pass sends what compress writes, which should be no more than size.
func (w *gzipWriter) pass(size int, compress func() error) error {
	buffer := netio.Borrow(size)
	defer netio.Return(buffer)
	w.compressed = buffer[:0]
	err := compress()
	if err == nil {
		err = w.BodyWriter.WriteBody(w.compressed)
	}
	w.compressed = nil
	return err
}

func (w *gzipWriter) End(trailers message.Fields) error {
	if err := w.pass(0, w.gzip.Close); err != nil {
		return err
	}
	return w.BodyWriter.End(trailers)
}
