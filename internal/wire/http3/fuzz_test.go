package http3

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/zonerouter/zonerouter/internal/testkit/h3test"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

type parsed struct {
	request  message.Request
	content  string
	trailers message.Fields
	err      string
}

func parse(t *testing.T, source io.Reader, buffer int) (p parsed) {
	r := &requestReader{frameReader: frameReader{source: source, buffer: make([]byte, buffer)}, maxHead: 512}
	err := r.readHead(nil)
	if err == nil {
		_, err = r.section.Request(&p.request, false)
	}
	r.expected = p.request.Length
	whole, isWhole := r.wholeBody()
	buffered := string(whole)
	for isWhole = isWhole && err == nil; err == nil; {
		var piece []byte
		piece, err = r.readBody()
		p.content += string(piece)
	}
	if isWhole && (err != io.EOF || buffered != p.content) {
		t.Errorf("the whole body is %q, but reading gives %q and %v", buffered, p.content, err)
	}
	p.trailers, p.err = r.trailers, err.Error()
	return p
}

// However a stream is cut into packets, it is the same request, and one that HTTP/1.1 can carry.
func FuzzRequest(f *testing.F) {
	post := h3test.Head("POST", "a.test", "/", "content-length", "3", "cookie", "a", "cookie", "b")
	for _, seed := range []string{
		post + h3test.Frame(0, "abc"), post + h3test.Frame(0, "abcd"), post + h3test.Frame(0, "a"), post[:9], "",
		post + h3test.Frame(0, "a") + h3test.Frame(0x21, "x") + h3test.Frame(0, "bc") + h3test.Headers("sum", "1"),
		h3test.Head("GET", "a.test", "/", "a", "b\r\n"),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		p := parse(t, iotest.DataErrReader(strings.NewReader(stream)), 4096)
		if slowly := parse(t, iotest.OneByteReader(strings.NewReader(stream)), 3); !reflect.DeepEqual(p, slowly) {
			t.Fatalf("at once it is %+v, and byte by byte %+v", p, slowly)
		}
		if length := p.request.Length; length >= 0 && (int64(len(p.content)) > length || p.err == "EOF" && int64(len(p.content)) != length) {
			t.Errorf("%d bytes of a declared %d, and then %s", len(p.content), length, p.err)
		}
		for _, field := range append(p.request.Fields, p.trailers...) {
			if !message.IsToken(field.Name) || !message.IsRelayable(field.Value) || message.IsHopByHop(field.Name) {
				t.Errorf("%q got through", field)
			}
		}
	})
}

func FuzzControlStream(f *testing.F) {
	f.Add(h3test.Frame(4, "\x01\x00\x06\x44\x00") + h3test.Frame(7, "\x00"))
	f.Add(h3test.Frame(4, "\x01\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, stream string) {
		err := readControl(&frameReader{source: strings.NewReader(stream), buffer: make([]byte, 16)}, func() {})
		if _, refused := errors.AsType[*violation](err); !refused && err != io.EOF {
			t.Errorf("it ends with %v", err)
		}
	})
}
