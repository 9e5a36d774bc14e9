package http2

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func wantStatus(t testing.TB, u message.Upstream, status int, hasBody bool) *message.Response {
	t.Helper()
	r, err := u.ReadHead()
	if testkit.Must(t, err); r.Status != status || r.HasBody != hasBody && !r.Interim() {
		t.Fatalf("got %+v, want status %d, body %t", r, status, hasBody)
	}
	return r
}

func headError(u message.Upstream) error {
	_, err := u.ReadHead()
	return err
}

func TestExchangeWithAPod(t *testing.T) {
	b := dial(t)
	u, r := b.open(), newRequest("POST")
	r.Length, r.AcceptsTrailers = 5, true
	r.Fields = message.Fields{field("transfer-encoding", "chunked"), field("x-a", "1")}
	testkit.Must(t, u.WriteHead(r, true))
	testkit.Must(t, u.WriteBody([]byte("hello")))
	testkit.Must(t, u.End(message.Fields{field("x-sum", "5")}))
	b.wantHeaders(1, false, request("POST", "te", "trailers", "x-a", "1", "content-length", "5")...)
	b.wantData(1, false, "hello")
	b.wantHeaders(1, true, "x-sum", "5")

	b.headers(1, false, ":status", "103", "link", "</a>")
	b.headers(1, false, ":status", "200", "x-b", "2")
	b.data(1, false, "hi")
	b.headers(1, true, "grpc-message", "ends in a blank ")
	b.sync()
	if r := wantStatus(t, u, 103, false); !slices.Equal(r.Fields, message.Fields{field("link", "</a>")}) {
		t.Errorf("got %+v", r)
	}
	wantStatus(t, u, 200, true)
	if wantBody(t, u, "hi"); !slices.Equal(u.Trailers(), message.Fields{field("grpc-message", "ends in a blank")}) {
		t.Errorf("got trailers %q", u.Trailers())
	}
	if b.client.IdleSince() != 0 {
		t.Error("idle with a stream open")
	}
	u.Close()
	b.sync() // and no reset
	if b.client.IdleSince() == 0 || !b.client.Usable() || b.client.LastFrame() == 0 {
		t.Error("the connection cannot be reused")
	}
	b.client.Close()
	b.wantHangUp(h2.ErrCodeNo)
}

func TestResponsesWithoutBody(t *testing.T) {
	b := dial(t)
	u := b.begin("POST")
	b.headers(1, true, ":status", "200", "grpc-status", "5")
	testkit.Must(t, b.WriteRSTStream(1, h2.ErrCodeNo))
	b.sync()
	wantStatus(t, u, 200, false)

	u = b.begin("HEAD")
	b.headers(3, true, ":status", "200", "content-length", "5000")
	if r := wantStatus(t, u, 200, false); r.Length != 5000 {
		t.Errorf("got %+v", r)
	}
}

func TestSecretsStayOutOfTheSharedTable(t *testing.T) {
	b, r := dial(t), newRequest("GET")
	r.Fields = message.Fields{field("authorization", "Basic YTpi"), field("cookie", "a=1"), field("accept", "*/*")}
	u := b.open()
	testkit.Must(t, u.WriteHead(r, false))
	testkit.Must(t, u.End(nil))
	for _, f := range expect[*h2.MetaHeadersFrame](b.peer).RegularFields() {
		if f.Sensitive != (f.Name != "accept") {
			t.Errorf("got %v", f)
		}
	}
}

func TestPodsStreamLimit(t *testing.T) {
	b := dialSilent(t)
	first, second, third := b.begin("GET"), b.open(), b.open()
	sending := inBackground(func() error { return errors.Join(second.WriteHead(newRequest("GET"), true), second.End(nil)) })
	testkit.Must(t, b.WriteSettings(h2.Setting{ID: h2.SettingMaxConcurrentStreams, Val: 2}))
	testkit.Must(t, testkit.Receive(t, sending))
	b.wantHeaders(3, true, request("GET")...)
	wantError(t, third.WriteHead(newRequest("GET"), true), message.ErrRefused)
	wantError(t, headError(third), message.ErrRefused)
	third.Close()
	if _, ok := b.client.Open(); ok || !b.client.Usable() {
		t.Fatal("a full connection must decline, and stay usable")
	}
	first.Close()
	b.wantReset(1, h2.ErrCodeCancel)
	b.begin("GET")
}

func TestGoAwayFromAPod(t *testing.T) {
	b := dial(t)
	accepted, refused, unsent := b.begin("GET"), b.begin("POST"), b.open()
	testkit.Must(t, b.WriteGoAway(1, h2.ErrCodeNo, nil))
	wantError(t, headError(refused), message.ErrRefused)
	wantError(t, refused.WriteBody([]byte("a")), message.ErrRefused)
	wantError(t, unsent.WriteHead(newRequest("GET"), true), message.ErrRefused)
	if _, ok := b.client.Open(); ok || b.client.Usable() {
		t.Error("still usable")
	}
	refused.Close()
	unsent.Close()
	b.headers(1, true, ":status", "204")
	wantStatus(t, accepted, 204, false)
	accepted.Close()
	b.wantHangUp(h2.ErrCodeNo)
}

func TestStreamNumbersRunOut(t *testing.T) {
	b := dial(t)
	b.client.mu.Lock()
	b.client.lastID = maxStreamID - 2
	b.client.mu.Unlock()
	last, late := b.open(), b.open()
	testkit.Must(t, last.WriteHead(newRequest("GET"), true))
	testkit.Must(t, last.End(nil))
	b.wantHeaders(maxStreamID, true, request("GET")...)
	wantError(t, late.WriteHead(newRequest("GET"), true), message.ErrRefused)
}

// Which error a failure gives decides whether a request is sent twice.
func TestFailuresBeforeTheResponse(t *testing.T) {
	reset := func(code h2.ErrCode) func(*backend, message.Upstream) {
		return func(b *backend, _ message.Upstream) { testkit.Must(b.t, b.WriteRSTStream(1, code)) }
	}
	hangUp := func(b *backend, _ message.Upstream) { b.socket.Close() }
	for name, test := range map[string]struct {
		interim bool
		fail    func(*backend, message.Upstream)
		want    []error
	}{
		"refused":             {false, reset(h2.ErrCodeRefusedStream), []error{message.ErrRefused}},
		"refused too late":    {true, reset(h2.ErrCodeRefusedStream), []error{message.ResetError{Code: 7}}},
		"reset":               {false, reset(h2.ErrCodeInternal), []error{message.ResetError{Code: 2}}},
		"closed":              {false, hangUp, []error{message.ErrNoResponse}},
		"closed after a 1xx":  {true, hangUp, []error{io.ErrUnexpectedEOF}},
		"aborted":             {false, func(_ *backend, u message.Upstream) { u.Abort() }, []error{message.ErrNoResponse, message.ErrAborted}},
		"aborted after a 1xx": {true, func(_ *backend, u message.Upstream) { u.Abort() }, []error{message.ErrAborted}},
		"closed by us":        {false, func(b *backend, _ message.Upstream) { b.client.Close() }, []error{message.ErrNoResponse, net.ErrClosed}},
	} {
		t.Run(name, func(t *testing.T) {
			b := dial(t)
			u := b.begin("GET")
			if test.interim {
				b.headers(1, false, ":status", "100")
				wantStatus(t, u, 100, false)
			}
			test.fail(b, u)
			err := headError(u)
			wantError(t, err, test.want...)
			for _, again := range []error{message.ErrRefused, message.ErrNoResponse} {
				if errors.Is(err, again) && !slices.Contains(test.want, again) {
					t.Errorf("%v invites a second attempt", err)
				}
			}
		})
	}
}

func TestContentBeforeAFailureIsKept(t *testing.T) {
	b := dial(t)
	u := b.begin("GET")
	b.headers(1, false, ":status", "200")
	b.data(1, false, "one chunk")
	b.sync()
	b.client.Close()
	wantStatus(t, u, 200, true)
	if content, err := readAll(u); content != "one chunk" || err == nil {
		t.Errorf("got %q, %v", content, err)
	}
}

// A pod that says its last words and closes makes a write fail, perhaps before
// they have been read.
func TestAFailedWriteLosesNothingThatThePodSent(t *testing.T) {
	b := dial(t)
	served := b.begin("GET")
	testkit.Must(t, b.client.socket.CloseWrite())
	unheard := b.open()
	testkit.Must(t, unheard.WriteHead(newRequest("POST"), true))
	testkit.Must(t, unheard.End(nil))
	testkit.Eventually(t, func() error {
		if b.client.Usable() {
			return errors.New("still usable")
		}
		return nil
	})
	b.together(func() {
		b.headers(1, true, ":status", "204")
		testkit.Must(t, b.WriteGoAway(1, h2.ErrCodeNo, nil))
	})
	b.socket.Close()
	wantStatus(t, served, 204, false)
	wantError(t, headError(unheard), message.ErrRefused)
}

func TestMalformedResponsesCostOneStream(t *testing.T) {
	head := func(last bool, fields ...string) func(*backend) {
		return func(b *backend) { b.headers(1, last, fields...) }
	}
	for name, script := range map[string]func(*backend){
		"no status":         head(true, "x-a", "1"),
		"101":               head(false, ":status", "101"),
		"status in words":   head(true, ":status", "2xx"),
		"final 1xx":         head(true, ":status", "100"),
		"request's fields":  head(true, ":status", "200", ":path", "/"),
		"line break":        head(true, ":status", "200", "x-a", "1\r\n\r\nHTTP/1.1 200 OK"),
		"transfer-encoding": head(false, ":status", "200", "transfer-encoding", "chunked"),
		"missing content":   head(true, ":status", "200", "content-length", "1"),
		"too large":         head(true, ":status", "200", "x-a", strings.Repeat("a", 30<<10)),
		"DATA first":        func(b *backend) { b.data(1, true, "a") },
		"extra content":     func(b *backend) { head(false, ":status", "200", "content-length", "1")(b); b.data(1, true, "ab") },
		"endless 1xx": func(b *backend) {
			for range maxInterim + 1 {
				head(false, ":status", "103")(b)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := dial(t)
			bad, good := b.begin("GET"), b.begin("GET")
			script(b)
			expect[*h2.RSTStreamFrame](b.peer)
			r, err := bad.ReadHead()
			for err == nil && r.Interim() {
				r, err = bad.ReadHead()
			}
			if err == nil {
				_, err = readAll(bad)
			}
			wantError(t, err, message.ErrMalformed)
			b.headers(3, true, ":status", "204")
			wantStatus(t, good, 204, false)
		})
	}
}

type watcherFunc func() error

func (w watcherFunc) Waiting() error { return w() }

func TestSilentPod(t *testing.T) {
	t.Parallel()
	b := dial(t)
	u := b.begin("GET")
	u.Watch(short, nil)
	wantError(t, headError(u), os.ErrDeadlineExceeded)
	if u.Close(); !b.client.Usable() {
		t.Error("one slow answer has cost the connection")
	}
	b.wantReset(1, h2.ErrCodeCancel)

	// While the request is incomplete, only the watcher ends the wait.
	u = b.begin("POST")
	errEnough, calls := errors.New("enough"), 0
	u.Watch(short, watcherFunc(func() error {
		if calls++; calls == 2 && b.client.Usable() { // which takes the lock
			return errEnough
		}
		return nil
	}))
	wantError(t, headError(u), errEnough)
	testkit.Must(t, u.End(nil))
	wantError(t, headError(u), os.ErrDeadlineExceeded)
}

func TestPodThatNeverGreetsIsGivenUp(t *testing.T) {
	b := dialSilent(t)
	u := b.begin("GET")
	u.Watch(short, nil)
	wantError(t, headError(u), os.ErrDeadlineExceeded)
	if u.Close(); b.client.Usable() {
		t.Error("still usable")
	}
}

func TestStopBodyLeavesTheResponse(t *testing.T) {
	b := dial(t, h2.Setting{ID: h2.SettingInitialWindowSize, Val: 1})
	u := b.begin("POST")
	writing := inBackground(func() error { return u.WriteBody([]byte("ab")) })
	b.wantData(1, false, "a")
	b.headers(1, false, ":status", "413")
	b.data(1, true, "too large")
	u.StopBody()
	wantError(t, testkit.Receive(t, writing), message.ErrAborted)
	wantStatus(t, u, 413, true)
	wantBody(t, u, "too large")
	u.Close()
	b.wantReset(1, h2.ErrCodeCancel)
}

func TestSectionsBeyondThePodsLimitAreNotSent(t *testing.T) {
	b := dial(t, h2.Setting{ID: h2.SettingMaxHeaderListSize, Val: 8 << 10})
	large := message.Fields{field("x-a", strings.Repeat("a", 8<<10))}
	u, r := b.open(), newRequest("GET")
	r.Fields = large
	wantError(t, u.WriteHead(r, true), errBeyondPodLimit)
	wantStatus(t, u, 431, false)
	u.Close()
	b.sync()

	u = b.begin("POST")
	wantError(t, u.End(large), errBeyondPodLimit)
	wantError(t, headError(u), errBeyondPodLimit)
	b.wantReset(1, h2.ErrCodeCancel)
}

func TestDrainedClientClosesAfterItsLastStream(t *testing.T) {
	b := dial(t)
	u := b.begin("GET")
	if b.client.Drain(); b.client.Usable() {
		t.Error("still usable")
	}
	b.headers(1, true, ":status", "204")
	wantStatus(t, u, 204, false)
	u.Close()
	b.wantHangUp(h2.ErrCodeNo)
}

func TestDrainLetsLeasedStreamsBeginButNotWait(t *testing.T) {
	b := dialSilent(t)
	first, second := b.open(), b.open()
	b.client.Drain()
	testkit.Must(t, first.WriteHead(newRequest("GET"), true))
	testkit.Must(t, first.End(nil))
	b.wantHeaders(1, true, request("GET")...)
	wantError(t, second.WriteHead(newRequest("GET"), true), message.ErrRefused)
}

func TestResetsDrainTheConnection(t *testing.T) {
	b := dial(t)
	b.client.mu.Lock()
	for range maxResets - 1 { // too long ago to count
		b.client.countReset(netio.Now().Add(-2 * resetWindow))
	}
	b.client.mu.Unlock()
	bystander := b.begin("GET")
	for i := range uint32(maxResets) {
		b.begin("GET").Close()
		b.wantReset(2*i+3, h2.ErrCodeCancel)
	}
	if b.client.Usable() {
		t.Error("still usable")
	}
	b.headers(1, true, ":status", "204")
	wantStatus(t, bystander, 204, false)
	bystander.Close()
	b.wantHangUp(h2.ErrCodeNo)
}

func TestAPodMayEnablePushButNotUseIt(t *testing.T) {
	b := dial(t, h2.Setting{ID: h2.SettingEnablePush, Val: 1})
	u := b.begin("GET")
	testkit.Must(t, b.WritePushPromise(h2.PushPromiseParam{
		StreamID: 1, PromiseID: 2, EndHeaders: true, BlockFragment: b.encode(request("GET")...),
	}))
	b.wantHangUp(h2.ErrCodeProtocol)
	wantError(t, headError(u), message.ErrMalformed)
}
