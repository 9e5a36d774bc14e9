package http1

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// feed is a body whose input arrives a few bytes at a time, from memory.
type feed struct {
	body
	step int
}

func newFeed(data string, step int) *feed {
	f := &feed{step: step}
	f.buf, f.maxTrailers = []byte(data), 1000
	return f
}

func (f *feed) more() bool {
	before := f.w
	f.w = min(len(f.buf), f.w+f.step)
	return f.w > before
}

func (f *feed) head() ([]byte, error) {
	for {
		if n := f.headLength(); n > 0 {
			return f.take(n), nil
		}
		if !f.more() {
			return nil, io.ErrUnexpectedEOF
		}
	}
}

func (f *feed) content(head *message.Head, c control) (content []byte, err error) {
	for f.expect(head, c); err == nil; {
		for !f.settle() {
			if !f.more() {
				f.fail(io.EOF)
			}
		}
		var p []byte
		p, err = f.ReadBody()
		content = append(content, p...)
	}
	if err == io.EOF {
		err = nil
	}
	return content, err
}

// relayRequest returns the bytes that a pod would get for the first request in
// data, with its content in one piece, and what is left of data.
func relayRequest(data string, step int) (sent, rest string, err error) {
	f := newFeed(data, step)
	head, err := f.head()
	if err != nil {
		return "", "", err
	}
	var req message.Request
	c, err := parseRequest(&req, head)
	if err != nil {
		return "", "", err
	}
	content, err := f.content(&req.Head, c)
	if err != nil {
		return "", "", err
	}
	var o output
	defer o.release()
	o.appendRequest(&req)
	if o.framing == chunked {
		if len(content) > 0 {
			o.buf = fmt.Appendf(o.buf, "%x\r\n%s\r\n", len(content), content)
		}
		o.buf = append(o.buf, "0\r\n"...)
		o.appendFields(f.trailers)
		o.endHead()
	} else {
		o.buf = append(o.buf, content...)
	}
	return string(o.buf), data[f.r:], nil
}

func crlf(s string) string { return strings.ReplaceAll(s, "|", "\r\n") }

var goodRequests = []struct{ name, in, out string }{
	{"names are lowered and values trimmed", "GET /a?b HTTP/1.1|X-A: \t1 \t|HOST:h|X-E:||", "GET /a?b HTTP/1.1|host: h|x-a: 1|x-e: ||"},
	{"bare LF", "GET / HTTP/1.1\nHost: h\n\n", "GET / HTTP/1.1|host: h||"},
	{"a folded line", "GET / HTTP/1.1|Host: h|X: a|\tb||", "GET / HTTP/1.1|host: h|x: a  \tb||"},
	{"a folded line starts no header", "GET / HTTP/1.1|Host: h|X: a| Content-Length: 5||", "GET / HTTP/1.1|host: h|x: a   Content-Length: 5||"},
	{"HTTP/1.0", "GET / HTTP/1.0|Host: h|Connection: Keep-Alive|Keep-Alive: 5||", "GET / HTTP/1.1|host: h||"},
	{"a later minor version", "GET / HTTP/1.2|Host: h||", "GET / HTTP/1.1|host: h||"},
	{"a later major version", "GET / HTTP/2.0|Host: h||", "GET / HTTP/1.1|host: h||"},
	{"runs of blanks", "GET \t /a\t HTTP/1.1|Host: h||", "GET /a HTTP/1.1|host: h||"},
	{"control bytes that end no line", "GET / HTTP/1.1|Host: h|X: \x01\x0b345678\x7f||", "GET / HTTP/1.1|host: h|x: \x01\x0b345678\x7f||"},
	{"chunks in HTTP/1.0", "PUT / HTTP/1.0|Host: h|Transfer-Encoding: chunked||0||", "PUT / HTTP/1.1|host: h|transfer-encoding: chunked||0||"},
	{"a padded length", "PUT / HTTP/1.1|Host: h|Content-Length: 00000000000000000001||a", "PUT / HTTP/1.1|host: h|content-length: 1||a"},
	{"one length repeated", "PUT / HTTP/1.1|Host: h|Content-Length: 2, 2|Content-Length: 02||ab", "PUT / HTTP/1.1|host: h|content-length: 2||ab"},
	{"an empty body keeps its length", "POST / HTTP/1.1|Host: h|Content-Length: 0||", "POST / HTTP/1.1|host: h|content-length: 0||"},
	{"chunks, extensions and trailers", "POST / HTTP/1.1|Host: h|Transfer-Encoding: Chunked||1;a=\"b\"|x|02 |yz|0|A: 1|Content-Length: 9|Host: i||",
		"POST / HTTP/1.1|host: h|transfer-encoding: chunked||3|xyz|0|a: 1||"},
	{"chunked beats a length", "POST / HTTP/1.1|Host: h|Content-Length: 3|Transfer-Encoding: chunked||0||", "POST / HTTP/1.1|host: h|transfer-encoding: chunked||0||"},
	{"Connection removes what it names", "GET / HTTP/1.1|Host: h|Connection: X-Hop, close|X-Hop: 1|X-End: 2||", "GET / HTTP/1.1|host: h|x-end: 2||"},
	{"Connection removes trailers too", "PUT / HTTP/1.1|Host: h|Connection: Z, X-Hop, A|Transfer-Encoding: chunked||0|Z: 0|X-Hop: 1|X-End: 2||",
		"PUT / HTTP/1.1|host: h|transfer-encoding: chunked||0|x-end: 2||"},
	{"Connection folds only ASCII", "GET / HTTP/1.1|Host: h|Connection: Coo\u212Aie|Cookie: a||", "GET / HTTP/1.1|host: h|cookie: a||"},
	{"Connection removes neither host nor framing", "PUT / HTTP/1.1|Host: h|Connection: host, content-length|Content-Length: 1||x", "PUT / HTTP/1.1|host: h|content-length: 1||x"},
	{"an upgrade", "GET / HTTP/1.1|Host: h|Connection: keep-alive, Upgrade|Upgrade: websocket||", "GET / HTTP/1.1|host: h|connection: Upgrade|upgrade: websocket||"},
	{"upgrades on two lines", "GET / HTTP/1.1|Host: h|Connection: Upgrade|Upgrade: a|Upgrade: b||", "GET / HTTP/1.1|host: h|connection: Upgrade|upgrade: a, b||"},
	{"an empty line among upgrades", "GET / HTTP/1.1|Host: h|Connection: Upgrade|Upgrade:|Upgrade: a|Upgrade:||", "GET / HTTP/1.1|host: h|connection: Upgrade|upgrade: a||"},
	{"an upgrade needs Connection", "GET / HTTP/1.1|Host: h|Upgrade: websocket||", "GET / HTTP/1.1|host: h||"},
	{"no upgrade to h2c", "GET / HTTP/1.1|Host: h|Connection: Upgrade, HTTP2-Settings|Upgrade: websocket, H2C|HTTP2-Settings: AA||", "GET / HTTP/1.1|host: h|connection: Upgrade|upgrade: websocket||"},
	{"no upgrade to HTTP/2.0", "GET / HTTP/1.1|Host: h|Connection: Upgrade|Upgrade: HTTP/2.0||", "GET / HTTP/1.1|host: h||"},
	{"no upgrade in HTTP/1.0", "GET / HTTP/1.0|Host: h|Connection: Upgrade|Upgrade: websocket||", "GET / HTTP/1.1|host: h||"},
	{"TE keeps only trailers", "GET / HTTP/1.1|Host: h|TE: gzip, trailers||", "GET / HTTP/1.1|host: h|te: trailers||"},
	{"absolute form", "GET http://H:80?q HTTP/1.1|Host: h||", "GET http://H/?q HTTP/1.1|host: h||"},
	{"absolute form with another port", "GET https://h:80/ HTTP/1.1|Host: h:80||", "GET https://h:80/ HTTP/1.1|host: h:80||"},
	{"absolute form without Host", "GET http://h/a HTTP/1.0||", "GET http://h/a HTTP/1.1|host: h||"},
	{"another scheme", "GET git+ssh://h/a HTTP/1.1|Host: h||", "GET git+ssh://h/a HTTP/1.1|host: h||"},
	{"OPTIONS for a whole server", "OPTIONS http://h HTTP/1.1|Host: h||", "OPTIONS http://h HTTP/1.1|host: h||"},
	{"OPTIONS for its root", "OPTIONS http://h/ HTTP/1.1|Host: h||", "OPTIONS http://h/ HTTP/1.1|host: h||"},
	{"the asterisk", "OPTIONS * HTTP/1.1|Host: h||", "OPTIONS * HTTP/1.1|host: h||"},
}

func TestRequestsAreRewrittenCanonically(t *testing.T) {
	for _, c := range goodRequests {
		for _, step := range []int{1, 2, 1000} {
			sent, rest, err := relayRequest(crlf(c.in)+"NEXT", step)
			if err != nil || sent != crlf(c.out) || rest != "NEXT" {
				t.Errorf("%s, %d bytes at a time: sent %q, left %q, error %v", c.name, step, sent, rest, err)
			}
		}
	}
}

const chunkedHead = "POST / HTTP/1.1|Host: h|Transfer-Encoding: chunked||"

var badRequests = []struct {
	in   string
	want error
}{
	{"GET /||", errRequestLine},
	{"G@T / HTTP/1.1||", errRequestLine},
	{"GET  HTTP/1.1||", errRequestLine},
	{" GET / HTTP/1.1||", errRequestLine},
	{"GET/ / HTTP/1.1||", errRequestLine},
	{"GET /a b HTTP/1.1||", errTarget},
	{"GET a/b://h/ HTTP/1.1|Host: h||", errTarget},
	{"GET / HTTP/1.1 ||", errVersion},
	{"GET / HTTP/2||", errVersion},
	{"GET / HTTP/1.1\r|Host: h||", errVersion},
	{"GET /a#b HTTP/1.1||", errTarget},
	{"GET /a\tb HTTP/1.1||", errTarget},
	{"GET a HTTP/1.1||", errTarget},
	{"GET * HTTP/1.1||", errTarget},
	{"GET http://u@h/ HTTP/1.1|Host: h||", errTarget},
	{"GET http://:80/ HTTP/1.1|Host: h||", errTarget},
	{"GET http:///a HTTP/1.1|Host: h||", errTarget},
	{"CONNECT h:443 HTTP/1.1|Host: h||", errConnect},
	{"GET / HTTP/1.1| Host: h||", errFieldName},
	{"GET / HTTP/1.1|Host : h||", errFieldName},
	{"GET / HTTP/1.1|: h||", errFieldName},
	{"GET / HTTP/1.1|Host||", errFieldName},
	{"GET / HTTP/1.1|X: a\rb: c||", errFieldValue},
	{"GET / HTTP/1.1|X: 12345678\x00||", errFieldValue},
	{"GET / HTTP/1.1|" + strings.Repeat("A: b|", message.MaxFields+1) + "|", errTooManyFields},
	{"GET / HTTP/1.1|Host: a|Host: b||", errHostConflict},
	{"GET http://a/ HTTP/1.1|Host: b||", errHostConflict},
	{"GET / HTTP/1.1|Host: a/b||", errHost},
	{"GET / HTTP/1.1|Host: a;for=b.c||", errHost},
	{"PUT / HTTP/1.1|Content-Length: 1,||", errLength},
	{"PUT / HTTP/1.1|Content-Length: -1||", errLength},
	{"PUT / HTTP/1.1|Content-Length: 0x1||", errLength},
	{"PUT / HTTP/1.1|Content-Length: 18446744073709551617||", errLength},
	{"PUT / HTTP/1.1|Transfer-Encoding: gzip, chunked||", errUnknownCoding},
	{"PUT / HTTP/1.1|Transfer-Encoding: gzip|Transfer-Encoding: chunked||", errUnknownCoding},
	{"PUT / HTTP/1.1|Transfer-Encoding: chunked, gzip||", errCoding},
	{"PUT / HTTP/1.1|Transfer-Encoding:||", errCoding},
	{"PUT / HTTP/1.1|Transfer-Encoding: \x0bchunked||", errCoding},
	{"PUT / HTTP/1.1|Content-Length: 1\x0c||", errLength},
	{"PUT / HTTP/1.1|Transfer-Encoding: identity||", errCoding},
	{"PUT / HTTP/1.1|Transfer-Encoding: chun\u212Aed||", errCoding}, // the Kelvin sign folds to k
	{"PUT / HTTP/1.1|Transfer-Encoding: chunked|Transfer-Encoding: chunked||", errCoding},
	{chunkedHead + "1;a=\"b\\\"|x|0||", errChunk},
	{chunkedHead + "1\nx|0||", errChunk},
	{chunkedHead + "1|x\n0||", errChunk},
	{chunkedHead + "1|xy|0||", errChunk},
	{chunkedHead + "+1|x|0||", errChunk},
	{chunkedHead + "0x1|x|0||", errChunk},
	{chunkedHead + "|", errChunk},
	{chunkedHead + "1;a\rb|x|0||", errChunk},
	{chunkedHead + "10000000000000001|x|0||", errChunk},
	{chunkedHead + "1;" + strings.Repeat("e", 1000) + "|x|0||", errChunk},
	{chunkedHead + "0|\n", errChunk},
	{chunkedHead + "0|GET / HTTP/1.1||", errFieldName},
	{chunkedHead + "0|A: " + strings.Repeat("b", 1000) + "||", errHeadTooLarge},
	{chunkedHead + "2|x", io.ErrUnexpectedEOF},
	{chunkedHead + "0|", io.ErrUnexpectedEOF},
}

func TestMalformedRequests(t *testing.T) {
	for _, c := range badRequests {
		for _, step := range []int{1, 10000} {
			if sent, _, err := relayRequest(crlf(c.in), step); !errors.Is(err, c.want) {
				t.Errorf("%.80q: sent %q, error %v, want %v", c.in, sent, err, c.want)
			}
		}
	}
}

// A hop that knows only HTTP/1.0 takes the chunks for the next message.
func TestFramingOfMultiplexedRequests(t *testing.T) {
	for _, version := range []message.Version{message.HTTP2, message.HTTP3} {
		for want, head := range map[string]message.Head{
			"content-length: 0":                          {Length: message.UnknownLength},
			"trailer: digest|transfer-encoding: chunked": {Length: 5, HasBody: true, Fields: message.Fields{{Name: "trailer", Value: "digest"}}},
		} {
			var o output
			head.Version = version
			o.appendRequest(&message.Request{Head: head, Method: "POST", Target: "/", Host: "h"})
			if want := crlf("POST / HTTP/1.1|host: h|" + want + "||"); string(o.buf) != want {
				t.Errorf("from %v: got %q, want %q", version, o.buf, want)
			}
			o.release()
		}
	}
}

func TestChunksInHTTP10EndTheConnection(t *testing.T) {
	var req message.Request
	c, err := parseRequest(&req, []byte(crlf("PUT / HTTP/1.0|Connection: keep-alive|Transfer-Encoding: chunked||")))
	if err != nil || c.persistent(req.Version) {
		t.Errorf("got %+v, error %v", c, err)
	}
}

func TestWhatAPodMaySwitchTo(t *testing.T) {
	for _, c := range []struct{ offer, head, want string }{
		{"websocket", "Upgrade: WebSocket|", "WebSocket"},
		{"SPDY/3.1", "Connection: upgrade|Upgrade: tcp|", "tcp"},
		{"a, b", "Connection: upgrade|", "a"},
		{"websocket", "", ""},
		{"websocket", "Connection: upgrade|Upgrade: h2c|", ""},
		{"", "Connection: upgrade|Upgrade: websocket|", ""},
	} {
		var resp message.Response
		control, err := parseResponse(&resp, []byte(crlf("HTTP/1.1 101 OK|"+c.head+"|")))
		if err == nil {
			err = settleUpgrade(&resp, control, c.offer)
		}
		if (err == nil) != (c.want != "") || err == nil && resp.Upgrade != c.want {
			t.Errorf("%q for %q: got %q, error %v", c.head, c.offer, resp.Upgrade, err)
		}
	}
}

func TestStatusLines(t *testing.T) {
	for line, want := range map[string]int{
		"HTTP/1.1 200 OK": 200, "HTTP/1.0 404": 404, "HTTP/1.1 599 ": 599, "HTTP/1.1 200 très bien": 200,
		"HTTP/1.1 \t 201\t OK": 201, "HTTP/2.0 200 OK": 200, "HTTP/1.1 200 a\x00b": 200,
		"HTTP/1.1 20 OK": 0, "HTTP/1.1 2000": 0, "HTTP/1.1 099 x": 0, "HTTP/2 200 OK": 0, "HTTP/1.1     ": 0, "HTTP/1.1 200 a\rb": 0, "": 0,
	} {
		var resp message.Response
		if _, err := parseResponse(&resp, []byte(line+"\r\n\r\n")); resp.Status != want || (err == nil) != (want != 0) {
			t.Errorf("%q: status %d, error %v", line, resp.Status, err)
		}
	}
}

func TestNextControlFindsEveryByteInEveryPlace(t *testing.T) {
	for c := range 256 {
		for at := range 19 {
			data := []byte(strings.Repeat(" ~\x80\xff", 5)[:19])
			data[at] = byte(c)
			want := len(data)
			if c < ' ' || c == 0x7f {
				want = at
			}
			if got := nextControl(data, 0); got != want {
				t.Fatalf("byte %#x at %d: got %d", c, at, got)
			}
		}
	}
}

func BenchmarkParseRequest(b *testing.B) {
	head := []byte(crlf("GET /shop/items?page=2 HTTP/1.1|Host: shop.apps.example.com|Connection: keep-alive|" +
		"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0|" +
		"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8|Accept-Encoding: gzip, br|" +
		"Accept-Language: en-GB,en;q=0.9|Cookie: session=4376cfb81fc9447e2fc4f7b5ba62dff0||"))
	var req message.Request
	b.SetBytes(int64(len(head)))
	for b.Loop() {
		if _, err := parseRequest(&req, head); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkCrowdedHeads shows that the time for a byte does not grow with the
// number of lines, even where each is also named by Connection.
func BenchmarkCrowdedHeads(b *testing.B) {
	for _, lines := range []int{100, 1000} {
		var text strings.Builder
		for i := range lines {
			fmt.Fprintf(&text, "Connection: a%04d,upgrade|b%04[1]d:|", i)
		}
		head := []byte(crlf("GET / HTTP/1.1|" + text.String() + "|"))
		b.Run(fmt.Sprint(2*lines), func(b *testing.B) {
			var req message.Request
			b.SetBytes(int64(len(head)))
			for b.Loop() {
				if _, err := parseRequest(&req, head); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
