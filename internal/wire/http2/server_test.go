package http2

import (
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestRequestAndResponse(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.together(func() {
		f.headers(1, false, ":method", "POST", ":scheme", "https", ":authority", "shop.test", ":path", "/a%2Fb?c",
			"cookie", "a=1", "te", "trailers", "x-a", "1", "cookie", "", "cookie", "b=2", "host", "SHOP.test", "content-length", "5")
		testkit.Must(t, f.WriteDataPadded(1, true, []byte("hello"), make([]byte, 7)))
	})
	c := f.accept()
	want := &message.Request{
		Head:   message.Head{Version: message.HTTP2, Length: 5, HasBody: true, Fields: message.Fields{field("cookie", "a=1; b=2"), field("x-a", "1")}},
		Method: "POST", Target: "/a%2Fb?c", Host: "shop.test", AcceptsTrailers: true,
	}
	if !reflect.DeepEqual(c.Request(), want) || !c.First() {
		t.Fatalf("got %+v, first %t", c.Request(), c.First())
	}
	if content, ok := c.BufferedBody(); !ok || string(content) != "hello" {
		t.Fatalf("the buffered body is %q, %t", content, ok)
	}

	testkit.Must(t, c.WriteHead(newResponse(103, false, field("link", "</a>"))))
	f.wantHeaders(1, false, ":status", "103", "link", "</a>")
	r := newResponse(200, true, field("connection", "close"), field("x-b", "2"))
	r.Length = 2
	testkit.Must(t, c.WriteHead(r))
	testkit.Must(t, c.WriteBody([]byte("hi")))
	testkit.Must(t, c.End(message.Fields{field("x-sum", "7")}))
	f.wantHeaders(1, false, ":status", "200", "x-b", "2", "content-length", "2")
	f.wantData(1, false, "hi")
	f.wantHeaders(1, true, "x-sum", "7")
	if usage := c.Usage(); usage.In < 50 || usage.Out < 40 {
		t.Errorf("usage is %+v", usage)
	}
	c.finish()

	f.headers(3, true, request("GET")...)
	if c = f.accept(); c.First() || c.Request().HasBody {
		t.Errorf("the second request is %+v, first %t", c.Request(), c.First())
	}
}

func TestRequestTrailers(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, false, request("POST")...)
	f.data(1, false, "a")
	f.headers(1, true, "x-sum", "7", "content-length", "9", "host", "other.test")
	f.sync()
	c := f.accept()
	if _, ok := c.BufferedBody(); ok {
		t.Error("a buffered body would lose its trailers")
	}
	if wantBody(t, c, "a"); !slices.Equal(c.Trailers(), message.Fields{field("x-sum", "7")}) {
		t.Errorf("got trailers %q", c.Trailers())
	}
}

func TestResponseWithoutBodyIsOneFrame(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, true, request("GET")...)
	c := f.accept()
	testkit.Must(t, c.WriteHead(newResponse(200, false, field("grpc-status", "5"))))
	testkit.Must(t, c.End(nil))
	f.wantHeaders(1, true, ":status", "200", "grpc-status", "5")

	f.headers(3, true, request("HEAD")...)
	c = f.accept()
	r := newResponse(200, true)
	r.Length = 4
	testkit.Must(t, c.WriteHead(r))
	testkit.Must(t, c.WriteBody([]byte("page")))
	testkit.Must(t, c.End(nil))
	f.wantHeaders(3, true, ":status", "200", "content-length", "4")
	f.sync()
}

func TestHeadsMayAliasBuffers(t *testing.T) {
	buffer := make([]byte, 4)
	alias := unsafe.String(&buffer[0], len(buffer))
	f := serve(t, Config{}, nil)
	for i, text := range []string{"aaaa", "bbbb", "aaaa", "cccc", "bbbb"} {
		id := uint32(2*i + 1)
		f.headers(id, true, request("GET")...)
		c := f.accept()
		copy(buffer, text)
		testkit.Must(t, c.WriteHead(newResponse(200, false, field(alias, alias))))
		copy(buffer, "cccc")
		testkit.Must(t, c.End(nil))
		f.wantHeaders(id, true, ":status", "200", text, text)
	}
}

func TestLargeHeadsAreContinued(t *testing.T) {
	f := serve(t, Config{MaxHead: 100 << 10}, nil)
	large := strings.Repeat("~", 90<<10)
	f.headers(1, true, request("GET", "x-large", large)...)
	c := f.accept()
	testkit.Must(t, c.WriteHead(newResponse(200, false, c.Request().Fields...)))
	testkit.Must(t, c.End(nil))
	f.wantHeaders(1, true, ":status", "200", "x-large", large)
}

func TestInputInSingleBytes(t *testing.T) {
	f := connect(t, Config{}, nil)
	var script strings.Builder
	script.WriteString(Preface)
	framer := h2.NewFramer(&script, nil)
	testkit.Must(t, framer.WriteSettings())
	testkit.Must(t, framer.WriteHeaders(h2.HeadersFrameParam{StreamID: 1, BlockFragment: f.encode(request("POST")...), EndHeaders: true, PadLength: 3, Priority: h2.PriorityParam{Weight: 9}}))
	testkit.Must(t, framer.WriteData(1, true, []byte("hello")))
	for _, b := range []byte(script.String()) {
		_, err := f.Write([]byte{b})
		testkit.Must(t, err)
		time.Sleep(100 * time.Microsecond) // so that most reads find one byte
	}
	wantBody(t, f.accept(), "hello")
}

func TestUnfinishedResponseIsReset(t *testing.T) {
	for name, end := range map[string]func(*call){
		"handler returns":         (*call).finish,
		"abort":                   (*call).Abort,
		"short content":           func(c *call) { _ = c.End(nil) },
		"long content":            func(c *call) { _ = c.WriteBody([]byte("too much")) },
		"a pod's NO_ERROR":        func(c *call) { c.Downstream.(message.Resetter).Reset(uint32(h2.ErrCodeNo)) },
		"a pod's too late REFUSE": func(c *call) { c.Downstream.(message.Resetter).Reset(uint32(h2.ErrCodeRefusedStream)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, Config{}, nil)
			f.headers(1, true, request("GET")...)
			c, r := f.accept(), newResponse(200, true)
			r.Length = 5
			testkit.Must(t, c.WriteHead(r))
			testkit.Must(t, c.WriteBody([]byte("hi")))
			end(c)
			f.wantHeaders(1, false, ":status", "200", "content-length", "5")
			f.wantData(1, false, "hi")
			f.wantReset(1, h2.ErrCodeInternal)
		})
	}
}

func TestEarlyResponseStopsTheUpload(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, false, request("POST")...)
	c := f.accept()
	reading := inBackground(func() error { _, err := c.ReadBody(); return err })
	testkit.Must(t, c.WriteHead(newResponse(413, false)))
	testkit.Must(t, c.End(nil))
	c.StopBody()
	wantError(t, testkit.Receive(t, reading), message.ErrAborted)
	c.finish()
	f.wantHeaders(1, true, ":status", "413")
	f.wantReset(1, h2.ErrCodeNo)

	// What was in flight is ignored, but its fields still enter the table.
	f.data(1, false, "late")
	f.headers(1, true, "x-indexed", "in trailers")
	f.headers(3, true, request("GET", "x-indexed", "in trailers")...)
	if got, _ := f.accept().Request().Fields.Last("x-indexed"); got != "in trailers" {
		t.Errorf("got %q", got)
	}
	f.sync()
}

func TestClientResetReachesThePod(t *testing.T) {
	f, b := serve(t, Config{}, nil), dial(t)
	f.headers(1, false, request("POST")...)
	c, u := f.accept(), b.begin("POST")
	c.OnGone(u)
	testkit.Must(t, f.WriteRSTStream(1, h2.ErrCodeEnhanceYourCalm))
	b.wantReset(1, h2.ErrCodeEnhanceYourCalm)
	_, err := c.ReadBody()
	wantError(t, err, message.ResetError{Code: uint32(h2.ErrCodeEnhanceYourCalm)})
	if reset, _ := c.Gone(); !reset {
		t.Error("the client is not known to have gone")
	}

	c.OnGone(b.begin("GET")) // named too late
	b.wantReset(3, h2.ErrCodeEnhanceYourCalm)

	f.headers(3, true, request("GET")...)
	f.accept().OnGone(b.begin("GET"))
	f.socket.Close()
	b.wantReset(5, h2.ErrCodeCancel)
}

func TestHalfClosedClientGetsItsResponses(t *testing.T) {
	f := serve(t, Config{FinTimeout: testkit.Patience}, nil)
	f.headers(1, true, request("GET")...)
	whole := f.accept()
	f.headers(3, false, request("POST")...)
	cut := f.accept()
	testkit.Must(t, f.socket.CloseWrite())
	_, err := cut.ReadBody()
	wantError(t, err, io.ErrUnexpectedEOF)
	f.wantReset(3, h2.ErrCodeCancel)
	f.wantGoAway(3)
	if reset, closed := whole.Gone(); reset || !closed {
		t.Errorf("reset %t, closed %t", reset, closed)
	}
	testkit.Must(t, whole.WriteHead(newResponse(204, false)))
	testkit.Must(t, whole.End(nil))
	f.wantHeaders(1, true, ":status", "204")
	f.wantClosed()
}

func TestStreamLimit(t *testing.T) {
	f := serve(t, Config{}, nil)
	for i := range uint32(maxStreams + 1) {
		f.headers(2*i+1, true, request("GET")...)
	}
	f.wantReset(2*maxStreams+1, h2.ErrCodeRefusedStream)
	testkit.Must(t, f.WriteRSTStream(1, h2.ErrCodeCancel))
	f.headers(2*maxStreams+3, true, request("GET")...)
	f.sync()
}

func TestDrain(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, true, request("GET")...)
	first := f.accept()
	f.server.Drain()
	f.server.mu.Lock()
	f.server.drain.due = netio.Never // only the answer to the PING moves it on
	f.server.mu.Unlock()
	f.server.Drain()
	f.wantGoAway(maxStreamID)
	ping := expect[*h2.PingFrame](f.peer).Data
	f.together(func() {
		f.headers(3, true, request("GET")...) // sent before the client knew
		testkit.Must(t, f.WritePing(true, ping))
	})
	f.wantGoAway(3)
	second := f.accept()
	f.headers(5, true, request("GET")...)
	f.wantReset(5, h2.ErrCodeRefusedStream)
	for i, c := range []*call{first, second} {
		testkit.Must(t, c.WriteHead(newResponse(204, false)))
		testkit.Must(t, c.End(nil))
		c.finish()
		f.wantHeaders(uint32(2*i+1), true, ":status", "204")
	}
	testkit.Must(t, f.WritePing(true, expect[*h2.PingFrame](f.peer).Data))
	f.wantClosed()
}

func TestDrainLetsANewClientMakeItsRequest(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.server.Drain()
	f.server.mu.Lock()
	f.server.drain.due = netio.Never // only a request moves it on
	f.server.mu.Unlock()
	f.sync() // no GOAWAY comes first
	f.headers(1, true, request("GET")...)
	f.wantGoAway(maxStreamID)
	f.accept().finish()
}

func TestDrainDoesNotWaitForASilentClient(t *testing.T) {
	t.Parallel()
	f := connect(t, Config{}, nil)
	f.server.Drain()
	testkit.Receive(t, f.served)
	f.server.Drain()
}

const short = 50 * time.Millisecond

func TestConnectionTimeouts(t *testing.T) {
	t.Run("preface", func(t *testing.T) {
		connect(t, Config{HeadTimeout: short}, nil).wantHangUp(h2.ErrCodeNo)
	})
	t.Run("header block", func(t *testing.T) {
		f := connect(t, Config{HeadTimeout: short}, nil)
		f.together(func() {
			f.batch.WriteString(Preface)
			testkit.Must(t, f.WriteSettings())
			testkit.Must(t, f.WriteHeaders(h2.HeadersFrameParam{StreamID: 1, BlockFragment: methodGet}))
		})
		f.wantHangUp(h2.ErrCodeNo)
	})
	t.Run("idle in spite of pings", func(t *testing.T) {
		f := connect(t, Config{IdleTimeout: short}, nil)
		f.together(func() {
			f.batch.WriteString(Preface)
			testkit.Must(t, f.WriteSettings())
		})
		go func() {
			for framer := h2.NewFramer(f.socket, nil); framer.WritePing(false, [8]byte{}) == nil; {
				time.Sleep(short / 4)
			}
		}()
		f.wantHangUp(h2.ErrCodeNo)
	})
}

func TestSilentStreamsTimeOut(t *testing.T) {
	f := serve(t, Config{ClientTimeout: short}, nil, h2.Setting{ID: h2.SettingInitialWindowSize, Val: 0})
	f.headers(1, false, request("POST")...)
	c := f.accept()
	_, err := c.ReadBody()
	wantError(t, err, os.ErrDeadlineExceeded)
	testkit.Must(t, c.WriteHead(newResponse(408, true)))
	wantError(t, c.WriteBody([]byte("a window held shut")), os.ErrDeadlineExceeded)
	c.finish()
	f.wantHeaders(1, false, ":status", "408")
	f.wantReset(1, h2.ErrCodeInternal)
}

func TestPanicEndsOneConnection(t *testing.T) {
	panics := make(chan any, 1)
	cfg := Config{OnPanic: func(value any) { panics <- value }}
	t.Run("in a handler", func(t *testing.T) {
		f := serve(t, cfg, handlerFunc(func(message.Downstream) { panic("handler") }))
		f.headers(1, true, request("GET")...)
		if value := testkit.Receive(t, panics); value != "handler" {
			t.Errorf("got %v", value)
		}
		testkit.Receive(t, f.served)
	})
	t.Run("in the reader", func(t *testing.T) {
		f := serve(t, cfg, nil)
		f.headers(1, true, request("GET")...)
		c := f.accept()
		c.OnGone(struct{ message.Stream }{}) // its Abort is that of a nil interface
		testkit.Must(t, f.WriteRSTStream(1, h2.ErrCodeCancel))
		testkit.Receive(t, panics)
		c.finish()
		testkit.Receive(t, f.served)
	})
}
