package http2

import (
	"errors"
	"os"
	"strings"
	"testing"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestSendingFollowsTheWindows(t *testing.T) {
	f := serve(t, Config{}, nil, h2.Setting{ID: h2.SettingInitialWindowSize, Val: 3})
	f.headers(1, true, request("GET")...)
	c := f.accept()
	testkit.Must(t, c.WriteHead(newResponse(200, true)))
	writing := inBackground(func() error { return errors.Join(c.WriteBody(make([]byte, defaultWindow+1)), c.End(nil)) })
	f.wantHeaders(1, false, ":status", "200")
	f.wantContent(1, 3)
	testkit.Must(t, f.WriteSettings(h2.Setting{ID: h2.SettingInitialWindowSize, Val: 1})) // now -2
	testkit.Must(t, f.WriteWindowUpdate(1, 2))
	f.sync()
	testkit.Must(t, f.WriteSettings(h2.Setting{ID: h2.SettingInitialWindowSize, Val: 1 << 20}))
	f.wantContent(1, defaultWindow-3)
	f.sync()
	testkit.Must(t, f.WriteWindowUpdate(0, 1))
	f.wantContent(1, 1)
	testkit.Must(t, testkit.Receive(t, writing))
}

func TestShutWindowStallsNoNeighbour(t *testing.T) {
	f := serve(t, Config{}, handlerFunc(func(d message.Downstream) {
		_ = errors.Join(d.WriteHead(newResponse(200, true)), d.WriteBody([]byte("hi")), d.End(nil))
	}), h2.Setting{ID: h2.SettingInitialWindowSize, Val: 0})
	f.headers(1, true, request("GET")...)
	f.wantHeaders(1, false, ":status", "200")
	f.headers(3, true, request("GET")...)
	testkit.Must(t, f.WriteWindowUpdate(3, 2))
	f.wantHeaders(3, false, ":status", "200")
	f.wantContent(3, 2)
}

func TestStreamsTakeTurns(t *testing.T) {
	const streams, rounds = 4, 8
	f := serve(t, Config{}, handlerFunc(func(d message.Downstream) {
		_ = errors.Join(d.WriteHead(newResponse(200, true)), d.WriteBody(make([]byte, 1<<20)))
	}), h2.Setting{ID: h2.SettingInitialWindowSize, Val: 1 << 20})
	for i := range uint32(streams) {
		f.headers(2*i+1, true, request("GET")...)
		f.wantHeaders(2*i+1, false, ":status", "200")
		if i == 0 {
			f.wantContent(1, defaultWindow)
		}
	}
	testkit.Eventually(t, func() error {
		f.server.mu.Lock()
		defer f.server.mu.Unlock()
		if len(f.server.line) < streams {
			return errors.New("not all streams are waiting")
		}
		return nil
	})
	turns := map[uint32]int{}
	for range streams * rounds {
		testkit.Must(t, f.WriteWindowUpdate(0, maxFrameSize))
		turns[expect[*h2.DataFrame](f.peer).StreamID]++
	}
	for i := range uint32(streams) {
		if turns[2*i+1] != rounds {
			t.Fatalf("the turns were %v", turns)
		}
	}
}

func TestClientThatReadsNothingPassesPressureBack(t *testing.T) {
	f := serve(t, Config{ClientTimeout: 4 * short}, nil, h2.Setting{ID: h2.SettingInitialWindowSize, Val: maxWindow})
	testkit.Must(t, f.WriteWindowUpdate(0, maxWindow-defaultWindow))
	f.headers(1, true, request("GET")...)
	c := f.accept()
	err, piece := c.WriteHead(newResponse(200, true)), make([]byte, 1<<20)
	for taken := 0; err == nil; taken++ {
		if err = c.WriteBody(piece); taken > 64 { // the kernel's buffers hold some
			t.Fatalf("%d MiB were taken", taken)
		}
	}
	wantError(t, err, os.ErrDeadlineExceeded)
}

func TestUnreadStreamHoldsOnlyItsWindow(t *testing.T) {
	f := serve(t, Config{}, nil)
	full := strings.Repeat("a", uploadWindows.initial)
	f.headers(1, false, request("POST")...)
	f.accept()
	f.data(1, false, full)
	f.headers(3, false, request("POST")...)
	f.data(3, true, full)
	wantBody(t, f.accept(), full)
	f.data(1, false, "a")
	f.wantReset(1, h2.ErrCodeFlowControl)
}

func TestSlowClientStallsNoOtherOnAPodConnection(t *testing.T) {
	b := dial(t)
	slow, fast := b.begin("GET"), b.begin("GET")
	full := strings.Repeat("a", downloadWindows.initial)
	for _, id := range []uint32{1, 3} {
		b.headers(id, false, ":status", "200")
		b.data(id, id == 3, full)
	}
	b.sync()
	wantStatus(t, fast, 200, true)
	wantBody(t, fast, full)
	testkit.Must(t, b.WritePing(false, [8]byte{}))
	if frame, _ := b.ReadFrame(); frame.Header().Type != h2.FramePing {
		t.Fatalf("got %v before anything was read", frame)
	}
	wantStatus(t, slow, 200, true)
	_, err := slow.ReadBody()
	testkit.Must(t, err)
	for err == nil && slow.BodyReady() {
		_, err = slow.ReadBody()
	}
	if f := expect[*h2.WindowUpdateFrame](b.peer); f.StreamID != 1 {
		t.Fatalf("got %v", f)
	}
}

func TestUnreadUploadLeavesThePodsWindowToOthers(t *testing.T) {
	b := dial(t)
	stuck, small := b.begin("POST"), b.begin("POST")
	writing := inBackground(func() error { return stuck.WriteBody(make([]byte, 1<<20)) })
	b.wantContent(1, defaultWindow-defaultWindow/8)
	if _, ok := b.client.Open(); ok {
		t.Error("a clogged connection took another stream")
	}
	testkit.Must(t, small.WriteBody([]byte("hi")))
	testkit.Must(t, small.End(nil))
	b.wantContent(3, 2)
	small.Close()
	for {
		frame, err := b.ReadFrame()
		if testkit.Must(t, err); frame.Header().Type == h2.FrameRSTStream {
			break
		}
	}
	b.wantContent(1, defaultWindow/8-2) // alone, it may have the rest
	stuck.Abort()
	wantError(t, testkit.Receive(t, writing), message.ErrAborted)
}

// An upload takes a round trip for each window, so counting windows gives its
// speed on any path.
func TestUploadWindowGrows(t *testing.T) {
	const size, mostTrips = 16 << 20, 10
	f := serve(t, Config{}, nil)
	f.headers(1, false, request("POST")...)
	c := f.accept()
	trips, window := 0, uploadWindows.initial
	for sent := 0; sent < size; trips++ {
		if window > uploadWindows.most {
			t.Fatalf("the window is %d", window)
		}
		for sent += window; window > 0; {
			n := min(window, 64<<10)
			f.data(1, false, strings.Repeat("a", n))
			for window -= n; n > 0; {
				p, err := c.ReadBody()
				testkit.Must(t, err)
				n -= len(p)
			}
		}
		testkit.Must(t, f.WritePing(false, [8]byte{}))
		for {
			frame, err := f.ReadFrame()
			testkit.Must(t, err)
			update, ok := frame.(*h2.WindowUpdateFrame)
			if !ok {
				break
			}
			window += int(update.Increment)
		}
	}
	if trips > mostTrips {
		t.Errorf("%d MiB took %d round trips", size>>20, trips)
	}
	c.finish()
	f.wantReset(1, h2.ErrCodeInternal)
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	if f.server.spareWindow != uploadWindows.spare {
		t.Errorf("%d of the spare window has come back", f.server.spareWindow)
	}
}

func TestConnectionWindowIsRefilled(t *testing.T) {
	b := dial(t)
	b.begin("GET").Close() // even what is discarded counts
	b.wantReset(1, h2.ErrCodeCancel)
	b.client.mu.Lock()
	b.client.unrefilled = connWindow/2 - 1
	b.client.mu.Unlock()
	b.data(1, false, "a")
	if f := expect[*h2.WindowUpdateFrame](b.peer); f.StreamID != 0 || f.Increment != connWindow/2 {
		t.Errorf("got %+v", f)
	}
}

func TestHeadsThatNobodyReadsPassPressureBack(t *testing.T) {
	f := serve(t, Config{ClientTimeout: short}, nil)
	f.headers(1, true, request("GET")...)
	c, hint := f.accept(), newResponse(103, false, field("link", strings.Repeat("a", 16<<10)))
	for taken := 0; ; taken += 16 << 10 {
		if err := c.WriteHead(hint); err != nil || taken > 64<<20 {
			wantError(t, err, os.ErrDeadlineExceeded)
			return
		}
	}
}
