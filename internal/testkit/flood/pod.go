package flood

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// Endless is the length of a body that nobody will see the end of.
const Endless = "1000000000000"

// Filler does not compress.
var Filler = func() []byte {
	p := make([]byte, 16<<10)
	rand.Read(p)
	return p
}()

// Pod is the handler of the routes that take the flood.
type Pod struct {
	// Busy counts the requests being served, and Moved the writes to them.
	Busy, Moved atomic.Int64
	// Thaw ends the requests that hang, when it is closed.
	Thaw chan struct{}
}

// NewPod returns a pod. Close its Thaw when done.
func NewPod() *Pod { return &Pod{Thaw: make(chan struct{})} }

// Tune gives a server's sockets small buffers, which spares the machine's memory.
func (p *Pod) Tune(server *http.Server) {
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			limitOutput(conn)
		}
	}
}

func limitOutput(conn net.Conn) {
	if socket, ok := conn.(interface{ SetWriteBuffer(int) error }); ok {
		_ = socket.SetWriteBuffer(32 << 10) // It fails only when closed already.
	}
}

func (p *Pod) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.Busy.Add(1)
	defer p.Busy.Add(-1)
	switch r.URL.Path {
	case "/download":
		w.Header().Set("Content-Length", Endless)
		w.Header().Set("Content-Type", "text/plain")
		p.Pour(w)
	case "/page": // Small enough for the sockets to take it all.
		for range 14 {
			_, _ = w.Write(Filler) // Nobody is left to tell.
		}
	case "/upload":
		_, _ = io.Copy(io.Discard, r.Body) // It ends when the proxy gives up.
	case "/tunnel":
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: flood\r\n\r\n") // Pour meets any failure.
			p.Pour(conn)
		}
	case "/hang":
		select {
		case <-r.Context().Done():
		case <-p.Thaw:
		}
	}
}

// Pour writes until that fails.
func (p *Pod) Pour(w io.Writer) {
	for {
		if _, err := w.Write(Filler); err != nil {
			return
		}
		p.Moved.Add(1)
	}
}

// AwaitStandstill returns once every buffer on the way is full, or ctx has ended.
func (p *Pod) AwaitStandstill(ctx context.Context) error {
	for before := int64(-1); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		moved := p.Moved.Load()
		if moved == before {
			break
		}
		before = moved
	}
	return ctx.Err()
}
