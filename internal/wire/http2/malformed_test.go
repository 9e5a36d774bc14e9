package http2

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// with returns a GET with one pseudo-header changed.
func with(name, value string) []string {
	fields := request("GET")
	fields[slices.Index(fields, name)+1] = value
	return fields
}

// Each of these could become a second request or header in HTTP/1.1, or be
// understood differently by the router and the pod.
func TestMalformedRequestsAreReset(t *testing.T) {
	for name, fields := range map[string][]string{
		"line break in a value":     request("GET", "x-a", "1\r\nx-b: 2"),
		"line feed in a value":      request("GET", "x-a", "1\n"),
		"NUL in a value":            request("GET", "x-a", "1\x002"),
		"line break in a crumb":     request("GET", "cookie", "a=1", "cookie", "b\r\n"),
		"colon in a name":           request("GET", "x-a: 1", "2"),
		"blank in a name":           request("GET", "transfer-encoding ", "chunked"),
		"NUL in a name":             request("GET", "x\x00", "1"),
		"upper case in a name":      request("GET", "Transfer-Encoding", "chunked"),
		"empty name":                request("GET", "", "1"),
		"transfer-encoding":         request("GET", "transfer-encoding", "chunked"),
		"connection":                request("GET", "connection", "x-forwarded-for"),
		"upgrade":                   request("GET", "upgrade", "websocket"),
		"keep-alive":                request("GET", "keep-alive", "1"),
		"proxy-connection":          request("GET", "proxy-connection", "close"),
		"te":                        request("GET", "te", "gzip"),
		"te with a long s":          request("GET", "te", "trailer\u017f"),
		"host with a number added":  request("GET", "host", "shop.test80"),
		"length without content":    request("GET", "content-length", "5"),
		"two lengths":               request("GET", "content-length", "5", "content-length", "0"),
		"signed length":             request("GET", "content-length", "+0"),
		"empty length":              request("GET", "content-length", ""),
		"host against :authority":   request("GET", "host", "other.test"),
		"two hosts":                 {":method", "GET", ":scheme", "https", ":path", "/", "host", "a.test", "host", "b.test"},
		"blank in the method":       with(":method", "GET /admin"),
		"empty method":              with(":method", ""),
		"blank in the path":         with(":path", "/ HTTP/1.1"),
		"line break in the path":    with(":path", "/\r\n"),
		"fragment":                  with(":path", "/#a"),
		"absolute path":             with(":path", "http://other.test/"),
		"empty path":                with(":path", ""),
		"asterisk without OPTIONS":  with(":path", "*"),
		"URL in the scheme":         with(":scheme", "http://other.test/?"),
		"path in the authority":     with(":authority", "shop.test/admin"),
		"user in the authority":     with(":authority", "other.test@shop.test"),
		"two paths":                 request("GET", ":path", "/admin"),
		"pseudo-header after field": {":method", "GET", ":scheme", "https", "x-a", "1", ":path", "/"},
		"no scheme":                 {":method", "GET", ":path", "/"},
		"status":                    request("GET", ":status", "200"),
		"extended CONNECT":          request("CONNECT", ":protocol", "websocket"),
		"CONNECT with a path":       request("CONNECT"),
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, Config{}, nil)
			f.headers(1, true, fields...)
			f.wantReset(1, h2.ErrCodeProtocol)
			c := f.accept()
			if checkRequest(t, c.Request()); c.status != 400 {
				t.Errorf("the handler got status %d", c.status)
			}
			f.headers(3, true, request("GET")...)
			if c := f.accept(); c.status != 0 {
				t.Errorf("the next request got status %d", c.status)
			}
		})
	}
}

func TestHostMaySpellTheAuthorityAnotherWay(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, true, request("GET", "host", "Shop.test:8443")...)
	if c := f.accept(); c.status != 0 || c.Request().Host != "shop.test" {
		t.Errorf("got status %d for %+v", c.status, c.Request())
	}
}

// checkRequest holds for whatever a handler is given, even to reject it.
func checkRequest(t testing.TB, r *message.Request) {
	t.Helper()
	if r.Method != "" && !message.IsToken(r.Method) || r.Target != "" && !message.IsTarget(r.Target) || !message.IsHost(r.Host) {
		t.Errorf("unsafe request line in %+v", r)
	}
	checkFields(t, r.Fields)
}

func checkFields(t testing.TB, fields message.Fields) {
	t.Helper()
	for _, f := range fields {
		if !message.IsToken(f.Name) || f.Name != strings.ToLower(f.Name) || message.IsHopByHop(f.Name) ||
			!message.IsRelayable(f.Value) || f.Value != message.TrimBlanks(f.Value) {
			t.Errorf("unsafe field %q", f)
		}
	}
}

func TestMalformedBodiesNeverEnd(t *testing.T) {
	for name, script := range map[string]func(*frontend){
		"too long":                  func(f *frontend) { f.data(1, true, "abcGET /admin") },
		"too short":                 func(f *frontend) { f.data(1, true, "a") },
		"too short, with trailers":  func(f *frontend) { f.headers(1, true, "x-a", "1") },
		"line break in trailers":    func(f *frontend) { f.data(1, false, "abc"); f.headers(1, true, "x-a", "\r\n\r\nGET") },
		"pseudo-header in trailers": func(f *frontend) { f.data(1, false, "abc"); f.headers(1, true, ":path", "/") },
		"trailers that do not end":  func(f *frontend) { f.data(1, false, "abc"); f.headers(1, false, "x-a", "1") },
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, Config{}, nil)
			f.headers(1, false, request("POST", "content-length", "3")...)
			c := f.accept()
			script(f)
			content, err := readAll(c)
			if wantError(t, err, message.ErrMalformed); len(content) > 3 {
				t.Errorf("got %q", content)
			}
			f.wantReset(1, h2.ErrCodeProtocol)
		})
	}
}

func TestRejectedRequestsCanBeAnswered(t *testing.T) {
	var many, crumbs []string
	for i := range message.MaxFields + 1 {
		many, crumbs = append(many, "x"+strconv.Itoa(i), ""), append(crumbs, "cookie", "a=1")
	}
	// A few bytes on the wire, as each repeat is an index into the table.
	bomb := slices.Repeat([]string{"cookie", strings.Repeat("a", 3000)}, 5000)
	f, id := serve(t, Config{}, nil), uint32(1)
	for _, test := range []struct {
		status int
		fields []string
	}{
		{405, []string{":method", "CONNECT", ":authority", "shop.test:443"}},
		{414, with(":path", "/"+strings.Repeat("a", 30<<10))},
		{431, request("GET", "x-a", strings.Repeat("a", 30<<10))},
		{431, request("GET", many...)},
		{431, request("GET", bomb...)},
		{0, request("GET", crumbs...)},
	} {
		f.headers(id, true, test.fields...)
		c := f.accept()
		if c.status != test.status {
			t.Errorf("stream %d got status %d, want %d", id, c.status, test.status)
		}
		testkit.Must(t, c.WriteHead(newResponse(400, false)))
		testkit.Must(t, c.End(nil))
		f.wantHeaders(id, true, ":status", "400")
		id += 2
	}
}

func TestConnectionErrors(t *testing.T) {
	raw := func(kind h2.FrameType, flags h2.Flags, id uint32, payload ...byte) func(*frontend) {
		return func(f *frontend) { testkit.Must(f.t, f.WriteRawFrame(kind, flags, id, payload)) }
	}
	const whole = h2.FlagHeadersEndHeaders
	for name, test := range map[string]struct {
		code   h2.ErrCode
		script func(*frontend)
	}{
		"even stream":           {h2.ErrCodeProtocol, raw(h2.FrameHeaders, whole, 6)},
		"skipped stream":        {h2.ErrCodeProtocol, raw(h2.FrameHeaders, whole, 3)},
		"HEADERS on stream 0":   {h2.ErrCodeProtocol, raw(h2.FrameHeaders, whole, 0)},
		"truncated priority":    {h2.ErrCodeProtocol, raw(h2.FrameHeaders, whole|h2.FlagHeadersPriority, 7, 0)},
		"bad index":             {h2.ErrCodeCompression, raw(h2.FrameHeaders, whole, 7, 0xff, 0x7f)},
		"truncated block":       {h2.ErrCodeCompression, raw(h2.FrameHeaders, whole, 7, 0x00, 0x05, 'a')},
		"stray CONTINUATION":    {h2.ErrCodeProtocol, raw(h2.FrameContinuation, whole, 5)},
		"DATA on idle":          {h2.ErrCodeProtocol, raw(h2.FrameData, 0, 7, 'a')},
		"too much padding":      {h2.ErrCodeProtocol, raw(h2.FrameData, h2.FlagDataPadded, 5, 1)},
		"no pad length":         {h2.ErrCodeFrameSize, raw(h2.FrameData, h2.FlagDataPadded, 5)},
		"large frame":           {h2.ErrCodeFrameSize, raw(h2.FrameData, 0, 5, make([]byte, maxFrameSize+1)...)},
		"short PING":            {h2.ErrCodeFrameSize, raw(h2.FramePing, 0, 0, 1)},
		"reset of idle":         {h2.ErrCodeProtocol, raw(h2.FrameRSTStream, 0, 7, 0, 0, 0, 0)},
		"window of idle":        {h2.ErrCodeProtocol, raw(h2.FrameWindowUpdate, 0, 7, 0, 0, 0, 1)},
		"window overflow":       {h2.ErrCodeFlowControl, raw(h2.FrameWindowUpdate, 0, 0, 0x7f, 0xff, 0xff, 0xff)},
		"push":                  {h2.ErrCodeProtocol, raw(h2.FramePushPromise, whole, 5, 0, 0, 0, 2)},
		"invalid setting":       {h2.ErrCodeProtocol, raw(h2.FrameSettings, 0, 0, 0, byte(h2.SettingMaxFrameSize), 0, 0, 0, 1)},
		"very many settings":    {h2.ErrCodeEnhanceYourCalm, raw(h2.FrameSettings, 0, 0, make([]byte, 600)...)},
		"interrupted block":     {h2.ErrCodeProtocol, func(f *frontend) { raw(h2.FrameHeaders, 0, 7)(f); f.data(5, false, "a") }},
		"HEADERS after a reset": {h2.ErrCodeStreamClosed, func(f *frontend) { raw(h2.FrameRSTStream, 0, 5, 0, 0, 0, 8)(f); f.headers(5, true) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, Config{}, nil)
			f.headers(5, false, request("POST")...)
			c := f.accept()
			test.script(f)
			f.wantHangUp(test.code)
			if _, err := readAll(c); err == nil {
				t.Error("the open request looks complete")
			}
		})
	}
	for name, input := range map[string]string{
		"HTTP/1.1":    "GET / HTTP/1.1\r\n\r\n",
		"no SETTINGS": Preface + "\x00\x00\x08\x06\x00\x00\x00\x00\x0012345678",
	} {
		t.Run(name, func(t *testing.T) {
			f := connect(t, Config{}, nil)
			_, err := io.WriteString(f, input)
			testkit.Must(t, err)
			f.wantHangUp(h2.ErrCodeProtocol)
		})
	}
}
