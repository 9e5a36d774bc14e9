package http2

import (
	"errors"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// pair connects a Client to a Server that answers with 1 KiB, and returns a
// function that makes one exchange.
func pair(t testing.TB) (exchange func() error) {
	listener, err := netio.Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
	testkit.Must(t, err)
	defer listener.Close()
	dialled, err := netio.Connect(listener.Addr(), 0)
	testkit.Must(t, err)
	testkit.Must(t, dialled.Connected(netio.Never))
	accepted, err := testkit.Accept(listener)
	testkit.Must(t, err)

	cfg := &Config{MaxHead: maxHead, FinTimeout: time.Second, ClientTimeout: testkit.Patience, IdleTimeout: testkit.Patience, OnPanic: failOnPanic(t)}
	content, response := make([]byte, 1024), newResponse(200, true, field("content-type", "text/plain"))
	response.Length = int64(len(content))
	server := NewServer(accepted, cfg, handlerFunc(func(d message.Downstream) {
		_ = errors.Join(d.WriteHead(response), d.WriteBody(content), d.End(nil)) // the client sees a failure
	}))
	served := make(chan struct{})
	server.Start(func() { close(served) })
	client, err := NewClient(dialled, cfg)
	testkit.Must(t, err)
	t.Cleanup(func() {
		client.Close()
		testkit.Receive(t, served)
	})

	request := newRequest("GET")
	return func() error {
		u, ok := client.Open()
		if !ok {
			return message.ErrRefused
		}
		defer u.Close()
		u.Watch(testkit.Patience, nil)
		err := errors.Join(u.WriteHead(request, true), u.End(nil), headError(u))
		for err == nil {
			_, err = u.ReadBody()
		}
		if err == io.EOF {
			return nil
		}
		return err
	}
}

func BenchmarkExchange(b *testing.B) {
	exchange := pair(b)
	b.ReportAllocs()
	b.SetParallelism(max(1, 16/runtime.GOMAXPROCS(0)))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := exchange(); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
