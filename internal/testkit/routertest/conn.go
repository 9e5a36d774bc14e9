package routertest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// Conn is one connection to an HTTP port. Unlike a client, it never hides a
// failure by connecting again.
type Conn struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

// Connect connects to the router's HTTP port.
func (r *Router) Connect() *Conn {
	r.t.Helper()
	return Connect(r.t, r.HTTP)
}

// Connect opens a connection, which the test's end closes.
func Connect(t testing.TB, addr string) *Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		t.Cleanup(func() { conn.Close() })
		err = conn.SetDeadline(time.Now().Add(testkit.Patience))
	}
	if err != nil {
		t.Fatal(err)
	}
	return &Conn{Conn: conn, t: t, reader: bufio.NewReader(conn)}
}

// Get makes a request on the connection.
func (c *Conn) Get(host, path string) *Response {
	return Fetch(c.t, &http.Client{Transport: c}, "http://"+host+path)
}

// RoundTrip implements [http.RoundTripper].
func (c *Conn) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Write(c); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.reader, request)
}

// WantClosed waits for the router to close the connection without a further byte.
func (c *Conn) WantClosed() {
	c.t.Helper()
	if b, err := c.reader.ReadByte(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %q and %v; want the connection closed", b, err)
	}
}

// Socket is an open WebSocket to a pod.
type Socket struct {
	*websocket.Conn
	sent int
}

// Dial opens a WebSocket, which the test's end closes.
func (r *Router) Dial(url string) *Socket {
	r.t.Helper()
	conn, _, err := websocket.Dial(r.t.Context(), url, &websocket.DialOptions{HTTPClient: r.Client}) //nolint:bodyclose // The library owns it.
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.CloseNow() }) // It may be closed already.
	return &Socket{Conn: conn}
}

// Echo sends a message unlike those before, and checks that it comes back next.
func (s *Socket) Echo() error {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	s.sent++
	want := fmt.Sprint("message ", s.sent)
	if err := s.Write(ctx, websocket.MessageText, []byte(want)); err != nil {
		return err
	}
	_, got, err := s.Read(ctx)
	if err == nil && string(got) != want {
		err = fmt.Errorf("got %q back; want %q", got, want)
	}
	return err
}
