//go:build e2e

package framing

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// The peers in this file write whatever they are given, and read whatever is
// well framed. Those of net/http would refuse much that both proxies pass on.

// reading is a whole message as its receiver understood it.
type reading struct {
	// start is a request's method and target, or a response's statuses.
	start            string
	fields, trailers []field
	body             string
}

func (r *reading) get(name string) (string, bool) {
	for _, f := range r.fields {
		if f.name == name {
			return f.value, true
		}
	}
	return "", false
}

// String leaves out what each proxy is free to choose: framing, the order of
// different names, and the router's mark against loops.
func (r *reading) String() string {
	list := func(fields []field) []field {
		fields = slices.DeleteFunc(slices.Clone(fields), func(f field) bool {
			return f.name == "connection" || f.name == "transfer-encoding" || f.name == "content-length" ||
				f == field{"cdn-loop", "zonerouter"}
		})
		slices.SortStableFunc(fields, func(a, b field) int { return cmp.Compare(a.name, b.name) })
		return fields
	}
	return fmt.Sprintf("%q %q %q %q", r.start, list(r.fields), r.body, list(r.trailers))
}

type http1Reader struct{ *bufio.Reader }

func (in http1Reader) line() (string, error) {
	line, err := in.ReadString('\n')
	line, found := strings.CutSuffix(line, "\r\n")
	if err == nil && !found {
		err = errors.New("a bare LF")
	}
	return line, err
}

func (in http1Reader) fields() (fields []field, err error) {
	for {
		line, err := in.line()
		if line == "" || err != nil {
			return fields, err
		}
		name, value, _ := strings.Cut(line, ":")
		fields = append(fields, field{strings.ToLower(name), strings.Trim(value, " \t")})
	}
}

// head returns the first two words of the start line, and reads the fields into r.
func (in http1Reader) head(r *reading) (first, second string, err error) {
	line, err := in.line()
	if err != nil {
		return "", "", err
	}
	first, line, _ = strings.Cut(line, " ")
	second, _, _ = strings.Cut(line, " ")
	r.fields, err = in.fields()
	return first, second, err
}

func (in http1Reader) body(r *reading, response bool) (err error) {
	var body strings.Builder
	defer func() { r.body = body.String() }()
	copyN := func(digits string, base int) (int64, error) {
		n, err := strconv.ParseInt(digits, base, 64)
		if err != nil {
			return 0, err
		}
		return io.CopyN(&body, in, n)
	}
	if _, found := r.get("transfer-encoding"); found {
		for {
			size, _ := in.line() // Without one, copyN fails.
			n, err := copyN(size, 16)
			if err != nil {
				return err
			}
			if r.trailers, err = in.fields(); n == 0 || err != nil {
				return err
			}
		}
	}
	if length, found := r.get("content-length"); found {
		_, err = copyN(length, 10)
	} else if response {
		_, err = io.Copy(&body, in)
	}
	return err
}

func (in http1Reader) request() (*reading, error) {
	r := new(reading)
	method, target, err := in.head(r)
	if strings.Count(target, "/") == 2 && strings.Contains(target, "://") && !strings.Contains(target, "?") && method != "OPTIONS" {
		target += "/" // the same URI (RFC 3986, 6.2.3)
	}
	if r.start = method + " " + target; err != nil {
		return nil, err
	}
	return r, in.body(r, false)
}

func (in http1Reader) response(method string) (*reading, error) {
	for r := new(reading); ; r.start += " " {
		_, status, err := in.head(r)
		switch r.start += status; {
		case err != nil:
			return nil, err
		case isInterim(status):
		case method == "HEAD" || status == "101" || status == "204" || status == "304":
			return r, nil
		default:
			return r, in.body(r, true)
		}
	}
}

func isInterim(status string) bool { return len(status) == 3 && status[0] == '1' && status != "101" }

// http2Peer is either end of a connection. Its messages fit the first windows.
type http2Peer struct {
	*http2.Framer
	out     *bufio.Writer
	decoder *hpack.Decoder
	open    map[uint32]*reading
}

func newHTTP2Peer(conn io.ReadWriter) *http2Peer {
	p := &http2Peer{out: bufio.NewWriterSize(conn, 64<<10), decoder: hpack.NewDecoder(4096, nil), open: map[uint32]*reading{}}
	p.Framer = http2.NewFramer(p.out, bufio.NewReader(conn))
	// A failed write shows as a failed read, here and below.
	_ = p.WriteSettings()
	_ = p.WriteWindowUpdate(0, 1<<30)
	return p
}

func (p *http2Peer) writeBlock(id uint32, fields []field, last bool) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range fields {
		_ = encoder.WriteField(hpack.HeaderField{Name: f.name, Value: f.value})
	}
	const frameSize = 16 << 10
	first := block.Next(frameSize)
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: first, EndStream: last, EndHeaders: block.Len() == 0})
	for block.Len() > 0 {
		next := block.Next(frameSize)
		_ = p.WriteContinuation(id, block.Len() == 0, next)
	}
}

func (p *http2Peer) write(id uint32, d *draft) {
	for _, status := range d.interim {
		p.writeBlock(id, []field{{":status", status}}, false)
	}
	p.writeBlock(id, d.http2Head(), d.framing == bodiless)
	if d.framing != bodiless {
		_ = p.WriteData(id, d.trailers == nil, []byte(d.body))
	}
	if d.trailers != nil {
		p.writeBlock(id, d.trailers, true)
	}
}

var errReset = errors.New("the stream was reset")

// read returns the next message to end.
func (p *http2Peer) read() (id uint32, r *reading, err error) {
	var block []byte
	for last := false; ; {
		_ = p.out.Flush()
		frame, err := p.ReadFrame()
		if err != nil {
			return 0, nil, err
		}
		id = frame.Header().StreamID
		if r = p.open[id]; r == nil {
			r = new(reading)
			p.open[id] = r
		}
		switch f := frame.(type) {
		case *http2.SettingsFrame:
			if !f.IsAck() {
				_ = p.WriteSettingsAck()
			}
		case *http2.PingFrame:
			_ = p.WritePing(true, f.Data)
		case *http2.RSTStreamFrame:
			return id, nil, errReset
		case *http2.GoAwayFrame:
			return 0, nil, io.EOF
		case *http2.DataFrame:
			r.body, last = r.body+string(f.Data()), f.StreamEnded()
		case *http2.HeadersFrame:
			last = f.StreamEnded()
		}
		if f, ok := frame.(interface {
			HeaderBlockFragment() []byte
			HeadersEnded() bool
		}); ok {
			if block = append(block, f.HeaderBlockFragment()...); !f.HeadersEnded() {
				continue
			}
			fields, err := p.decoder.DecodeFull(block)
			if err != nil {
				return 0, nil, err
			}
			r.addBlock(fields)
			block = nil
		}
		if last {
			return id, r, nil
		}
	}
}

func (r *reading) addBlock(block []hpack.HeaderField) {
	var fields []field
	pseudo := map[string]string{}
	for _, f := range block {
		if f.IsPseudo() {
			pseudo[f.Name] = f.Value
		} else {
			fields = append(fields, field{f.Name, strings.Trim(f.Value, " \t")})
		}
	}
	switch {
	case len(pseudo) == 0:
		r.trailers = fields
	case pseudo[":status"] != "":
		r.start, r.fields = strings.TrimSpace(r.start+" "+pseudo[":status"]), fields
	default:
		r.start, r.fields = pseudo[":method"]+" "+pseudo[":path"], fields
		if _, found := r.get("host"); !found {
			r.fields = append(r.fields, field{"host", pseudo[":authority"]})
		}
	}
}
