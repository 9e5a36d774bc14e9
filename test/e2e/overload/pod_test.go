//go:build e2e

package overload

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// endless is the length of a body that nobody will see the end of.
const endless = "1000000000000"

// filler does not compress.
var filler = func() []byte {
	p := make([]byte, 16<<10)
	rand.Read(p)
	return p
}()

// pod speaks HTTP/1.1 and HTTP/2 in clear.
type pod struct {
	addr string
	// busy counts the requests being served, and moved the writes to them.
	busy, moved atomic.Int64
	// thaw ends the requests that hang.
	thaw chan struct{}
}

func startPod(t *testing.T) *pod {
	p := &pod{addr: testkit.FreeAddr(t), thaw: make(chan struct{})}
	server := &http.Server{Handler: p, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	listener, err := net.Listen("tcp", p.addr)
	testkit.Must(t, err)
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { server.Close() })
	return p
}

func (p *pod) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.busy.Add(1)
	defer p.busy.Add(-1)
	switch r.URL.Path {
	case "/download":
		w.Header().Set("Content-Length", endless)
		w.Header().Set("Content-Type", "text/plain")
		p.flood(w)
	case "/upload":
		_, _ = io.Copy(io.Discard, r.Body) // It ends when the router gives up.
	case "/tunnel":
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: flood\r\n\r\n") // flood meets any failure.
			p.flood(conn)
		}
	case "/hang":
		select {
		case <-r.Context().Done():
		case <-p.thaw:
		}
	}
}

// flood writes until that fails.
func (p *pod) flood(w io.Writer) {
	for {
		if _, err := w.Write(filler); err != nil {
			return
		}
		p.moved.Add(1)
	}
}

// awaitStandstill returns once every buffer on the way is full.
func (p *pod) awaitStandstill(t *testing.T) {
	testkit.Eventually(t, func() error {
		before := p.moved.Load()
		if time.Sleep(100 * time.Millisecond); p.moved.Load() != before {
			return errors.New("the router keeps taking bytes that it cannot pass on")
		}
		return nil
	})
}
