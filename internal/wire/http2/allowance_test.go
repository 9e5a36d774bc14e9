package http2

import (
	"sync/atomic"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestFloodsEndTheConnection(t *testing.T) {
	// Stream 1 is open, and id is a new one each time.
	for name, step := range map[string]func(f *frontend, id uint32) error{
		"PING":           func(f *frontend, _ uint32) error { return f.WritePing(false, [8]byte{}) },
		"SETTINGS":       func(f *frontend, _ uint32) error { return f.WriteSettings() },
		"empty DATA":     func(f *frontend, _ uint32) error { return f.WriteData(1, false, nil) },
		"padding":        func(f *frontend, _ uint32) error { return f.WriteDataPadded(1, false, nil, []byte{0}) },
		"PRIORITY":       func(f *frontend, id uint32) error { return f.WritePriority(id, h2.PriorityParam{}) },
		"WINDOW_UPDATE":  func(f *frontend, _ uint32) error { return f.WriteWindowUpdate(1, 1) },
		"unknown frames": func(f *frontend, _ uint32) error { return f.WriteRawFrame(0xee, 0, 0, nil) },
		"CONTINUATION": func(f *frontend, id uint32) error {
			if id == 3 {
				return f.WriteHeaders(h2.HeadersFrameParam{StreamID: 3})
			}
			return f.WriteContinuation(3, false, nil)
		},
		"resets": func(f *frontend, id uint32) error {
			f.headers(id, true, request("GET")...)
			return f.WriteRSTStream(id, h2.ErrCodeCancel)
		},
		"provoked resets": func(f *frontend, id uint32) error {
			f.headers(id, true, request("GET")...)
			return f.WriteWindowUpdate(id, 0)
		},
		"malformed requests": func(f *frontend, id uint32) error { f.headers(id, true); return nil },
		"refused streams":    func(f *frontend, id uint32) error { f.headers(id, true, request("GET")...); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			var handlers atomic.Int32
			over := make(chan struct{})
			defer close(over)
			f := serve(t, Config{}, handlerFunc(func(message.Downstream) {
				handlers.Add(1)
				<-over
			}))
			f.headers(1, false, request("POST")...)
			f.together(func() {
				for i := range uint32(5 * allowanceBurst) {
					testkit.Must(t, step(f, 2*i+3))
				}
			})
			f.wantHangUp(h2.ErrCodeEnhanceYourCalm)
			if n := handlers.Load(); n > maxHandlers {
				t.Errorf("%d handlers were started", n)
			}
		})
	}
}

func TestEndlessHeaderBlock(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.together(func() {
		testkit.Must(t, f.WriteHeaders(h2.HeadersFrameParam{StreamID: 1}))
		for range minBlockLimit/maxFrameSize + 1 {
			testkit.Must(t, f.WriteContinuation(1, false, make([]byte, maxFrameSize)))
		}
	})
	f.wantHangUp(h2.ErrCodeEnhanceYourCalm)
}

// gRPC clients ping, refill windows and cancel in step with what they receive.
func TestBusyClientIsNoFlood(t *testing.T) {
	f := serve(t, Config{}, handlerFunc(func(d message.Downstream) {
		if d.WriteHead(newResponse(200, true)) == nil && d.Flush() == nil {
			_, _ = d.ReadBody() // until the reset
		}
	}))
	for i := range uint32(2 * allowanceBurst) {
		id := 2*i + 1
		f.headers(id, false, request("POST")...)
		f.wantHeaders(id, false, ":status", "200")
		f.together(func() {
			testkit.Must(t, f.WriteWindowUpdate(id, 1))
			testkit.Must(t, f.WriteWindowUpdate(0, 1))
			testkit.Must(t, f.WritePing(true, [8]byte{1}))
			testkit.Must(t, f.WriteRSTStream(id, h2.ErrCodeCancel))
		})
	}
	f.sync()
}

func TestShortDeadlinesAreNoFlood(t *testing.T) {
	const deadline, calls = 10 * time.Millisecond, 100
	f := serve(t, Config{}, handlerFunc(func(d message.Downstream) { _, _ = d.ReadBody() }))
	for round := range uint32(2 * allowanceBurst / calls) {
		for i := range uint32(calls) {
			f.headers(2*(round*calls+i)+1, false, request("POST")...)
		}
		f.sync()
		time.Sleep(deadline)
		for i := range uint32(calls) {
			testkit.Must(t, f.WriteRSTStream(2*(round*calls+i)+1, h2.ErrCodeCancel))
		}
	}
	f.sync()
}

func TestBudget(t *testing.T) {
	var b Allowance
	now := netio.Now()
	exhaust := func(want int) {
		t.Helper()
		got := 0
		for b.Spend(now) {
			got++
		}
		if b.spent--; got != want {
			t.Fatalf("the allowance had %d, want %d", got, want)
		}
	}
	exhaust(allowanceBurst)
	now = now.Add(time.Second)
	exhaust(100)
	now = now.Add(time.Hour)
	exhaust(allowanceBurst)
	b.Earn(5000, maxEarned)
	exhaust(5000)
	b.Earn(1<<30, maxEarned)
	exhaust(allowanceBurst + maxEarned)
}
