//go:build e2e

package overload

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// These clients ignore failed writes: a router with short timeouts may hang up
// at any time, and the tests count what has arrived.

// streams is how many a connection may have open.
const streams = 128

func (s *scene) dial(addr string) net.Conn {
	conn, err := net.DialTimeout("tcp", addr, testkit.Patience)
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func (s *scene) plain() net.Conn { return s.dial(s.HTTP) }

func (s *scene) secure(protocols ...string) net.Conn {
	return tls.Client(s.dial(s.HTTPS), &tls.Config{InsecureSkipVerify: true, ServerName: "busy.test", NextProtos: protocols})
}

func reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // It fails only when closed already.
	conn.Close()
}

func say(conn net.Conn, text string) net.Conn {
	_, _ = io.WriteString(conn, text)
	return conn
}

// request sends an HTTP/1.1 head to the busy route.
func request(conn net.Conn, line string, fields ...string) net.Conn {
	return say(conn, strings.Join(append([]string{line + " HTTP/1.1", "Host: busy.test"}, fields...), "\r\n")+"\r\n\r\n")
}

// clientHello is the first flight of a handshake. Sending it again costs the
// client nothing, and the router a signature.
var clientHello = sync.OnceValue(func() string {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go tls.Client(ours, &tls.Config{ServerName: "busy.test"}).Handshake() //nolint:errcheck // It gets no answer.
	hello := make([]byte, 16<<10)
	n, _ := theirs.Read(hello) // A pipe fails only when closed.
	return string(hello[:n])
})

// multiplex opens n HTTP/2 streams with the widest windows, and reads nothing.
func (s *scene) multiplex(n int, method, host, path string) (net.Conn, *http2.Framer) {
	conn := say(s.secure("h2"), http2.ClientPreface)
	framer := http2.NewFramer(conn, conn)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = framer.WriteWindowUpdate(0, 1<<30)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := range n {
		block.Reset()
		for _, f := range [][2]string{{":method", method}, {":scheme", "https"}, {":authority", host}, {":path", path}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndHeaders: true, EndStream: method == "GET",
		})
	}
	return conn, framer
}

// allStreams returns a client that makes that request on every stream.
func allStreams(method, host, path string) func(*scene) net.Conn {
	return func(s *scene) net.Conn {
		conn, _ := s.multiplex(streams, method, host, path)
		return conn
	}
}

// uploadOnAllStreams sends whatever the windows allow, to a pod that reads nothing.
func uploadOnAllStreams(s *scene) net.Conn {
	conn, framer := s.multiplex(streams, "POST", "busy.test", "/hang")
	send := func(stream uint32, n int) {
		for ; n > 0 && framer.WriteData(stream, false, filler[:min(n, len(filler))]) == nil; n -= len(filler) {
			s.pod.moved.Add(1)
		}
	}
	go func() {
		for i := range streams {
			send(uint32(2*i+1), 1<<16-1)
		}
		for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
			if update, ok := frame.(*http2.WindowUpdateFrame); ok && update.StreamID != 0 {
				send(update.StreamID, int(update.Increment))
			}
		}
	}()
	return conn
}
