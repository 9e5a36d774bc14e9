package http1

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// FuzzRequest checks that a request means the same however it is split, that
// what is forwarded is a fixed point, and that net/http ends it where we do.
func FuzzRequest(f *testing.F) {
	for _, c := range goodRequests {
		f.Add(crlf(c.in), uint8(1))
	}
	for _, c := range badRequests {
		f.Add(crlf(c.in), uint8(3))
	}
	f.Fuzz(func(t *testing.T, data string, step uint8) {
		sent, rest, err := relayRequest(data, len(data)+1)
		splitSent, splitRest, splitErr := relayRequest(data, int(step)+1)
		if sent != splitSent || rest != splitRest || err != splitErr {
			t.Fatalf("whole: %q, %q, %v; split: %q, %q, %v", sent, rest, err, splitSent, splitRest, splitErr)
		}
		if err != nil {
			return
		}
		// Rewriting adds lines and blanks, which may take a message over a limit.
		again, rest, err := relayRequest(sent, len(sent))
		if err != errTooManyFields && err != errHeadTooLarge && (again != sent || rest != "") {
			t.Fatalf("%q reads back as %q, %q, %v", sent, again, rest, err)
		}

		reader := bufio.NewReader(strings.NewReader(sent + "NEXT"))
		theirs, err := http.ReadRequest(reader)
		if err != nil {
			return // it is stricter about targets and values, and refusing is safe
		}
		if _, err := io.Copy(io.Discard, theirs.Body); err != nil {
			if !message.IsFieldValue(strings.ReplaceAll(sent, "\r\n", "")) {
				return // and about those of trailers
			}
			t.Fatalf("net/http cannot read the body of %q: %v", sent, err)
		}
		if left, _ := io.ReadAll(reader); string(left) != "NEXT" {
			t.Fatalf("net/http leaves %q of %q", left, sent)
		}
	})
}

// FuzzResponse checks the same of a response, and that no line is invented.
func FuzzResponse(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK|Content-Length: 2|Set-Cookie: a||ok", "HTTP/1.0 200||until close",
		"HTTP/1.1 200 OK|Transfer-Encoding: chunked||1|a|0|X: y||", "HTTP/1.1 101 x|Upgrade: websocket||",
	} {
		f.Add(crlf(seed), uint8(1))
	}
	relay := func(data string, step int) (head, content []byte, fields int, err error) {
		feed := newFeed(data, step)
		if head, err = feed.head(); err != nil {
			return nil, nil, 0, err
		}
		var resp message.Response
		c, err := parseResponse(&resp, head)
		if err != nil {
			return nil, nil, 0, err
		}
		resp.HasBody = resp.Length != 0
		content, err = feed.content(&resp.Head, c)
		var o output
		defer o.release()
		o.appendStatus(&resp)
		return bytes.Clone(o.buf), content, len(resp.Fields), err
	}
	f.Fuzz(func(t *testing.T, data string, step uint8) {
		head, content, fields, err := relay(data, len(data)+1)
		splitHead, splitContent, _, splitErr := relay(data, int(step)+1)
		if !bytes.Equal(head, splitHead) || !bytes.Equal(content, splitContent) || err != splitErr {
			t.Fatalf("whole: %q, %q, %v; split: %q, %q, %v", head, content, err, splitHead, splitContent, splitErr)
		}
		for _, c := range "\r\n" {
			if head != nil && bytes.Count(head, []byte{byte(c)}) != fields+1 {
				t.Fatalf("%d fields became %q", fields, head)
			}
		}
	})
}
