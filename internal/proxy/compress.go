package proxy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/zonerouter/zonerouter/internal/wire/message"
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

type gzipWriter struct {
	message.BodyWriter
	gzip *gzip.Writer
}

// Write takes the compressed bytes.
func (w *gzipWriter) Write(p []byte) (int, error) { return len(p), w.BodyWriter.WriteBody(p) }

func (w *gzipWriter) WriteBody(p []byte) error {
	_, err := w.gzip.Write(p)
	return err
}

func (w *gzipWriter) End(trailers message.Fields) error {
	if err := w.gzip.Close(); err != nil {
		return err
	}
	return w.BodyWriter.End(trailers)
}
