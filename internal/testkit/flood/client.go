package flood

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// Streams is how many a connection may have open.
const Streams = 128

// Clients connect to a proxy. They ignore failed writes, since it may hang up at
// any time, and their users count what has arrived.
type Clients struct {
	HTTP, HTTPS string
	Pod         *Pod
	// Dialled counts the connections that were made.
	Dialled atomic.Int64

	mu   sync.Mutex
	open []net.Conn
}

const patience = time.Minute

// Dial connects to addr. If that fails, so does every use of the result.
func (c *Clients) Dial(addr string) net.Conn {
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		conn, _ = net.Pipe()
		conn.Close()
		return conn
	}
	limitOutput(conn)
	c.Dialled.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = append(c.open, conn)
	return conn
}

// Leave resets all the connections.
func (c *Clients) Leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.open {
		Reset(conn)
	}
	c.open = nil
}

// Reset closes a connection with a TCP reset.
func Reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(*net.TCPConn); ok {
		_ = socket.SetLinger(0) // It fails only when closed already.
	}
	conn.Close()
}

// Plain connects to the HTTP port.
func (c *Clients) Plain() net.Conn { return c.Dial(c.HTTP) }

// Secure connects to the HTTPS port, with TLS.
func (c *Clients) Secure() net.Conn { return c.secure() }

func (c *Clients) secure(protocols ...string) net.Conn {
	return tls.Client(c.Dial(c.HTTPS), &tls.Config{
		InsecureSkipVerify: true, ServerName: "busy.test", NextProtos: protocols, CurvePreferences: []tls.CurveID{tls.X25519},
	})
}

// Say sends text.
func Say(conn net.Conn, text string) net.Conn {
	_, _ = io.WriteString(conn, text)
	return conn
}

// Request sends an HTTP/1.1 head to busy.test.
func Request(conn net.Conn, line string, fields ...string) net.Conn {
	return Say(conn, strings.Join(append([]string{line + " HTTP/1.1", "Host: busy.test"}, fields...), "\r\n")+"\r\n\r\n")
}

// LargeField nearly fills a head.
var LargeField = "Cookie: " + strings.Repeat("x", 24000)

// ClientHello returns the first flight of a handshake. Sending it again costs the
// client nothing, and the proxy a signature.
var ClientHello = sync.OnceValue(func() string {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go tls.Client(ours, &tls.Config{ServerName: "busy.test"}).Handshake() //nolint:errcheck // It gets no answer.
	hello := make([]byte, 16<<10)
	n, _ := theirs.Read(hello) // A pipe fails only when closed.
	return string(hello[:n])
})

// HugeHello sends most of the largest ClientHello.
func (c *Clients) HugeHello() net.Conn {
	const record = "\x16\x03\x01\x3f\x00" // 16,128 bytes of a handshake follow.
	content := string(Filler[:0x3f00])
	return Say(c.Dial(c.HTTPS), record+"\x01\x00\xff\xff"+content[4:]+strings.Repeat(record+content, 3))
}

// Multiplex opens n HTTP/2 streams with the widest windows, and reads nothing.
func (c *Clients) Multiplex(n int, method, host, path string, more ...[2]string) (net.Conn, *http2.Framer) {
	conn := Say(c.secure("h2"), http2.ClientPreface)
	framer := http2.NewFramer(conn, conn)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = framer.WriteWindowUpdate(0, 1<<30)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := range n {
		block.Reset()
		for _, f := range append([][2]string{{":method", method}, {":scheme", "https"}, {":authority", host}, {":path", path}}, more...) {
			_ = encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndHeaders: true, EndStream: method == "GET",
		})
	}
	return conn, framer
}

// AllStreams returns a client that makes that request on every stream.
func AllStreams(method, host, path string, more ...[2]string) func(*Clients) net.Conn {
	return func(c *Clients) net.Conn {
		conn, _ := c.Multiplex(Streams, method, host, path, more...)
		return conn
	}
}

// HugeBlock sends most of the largest HTTP/2 header block.
func (c *Clients) HugeBlock() net.Conn {
	conn, framer := c.Multiplex(0, "", "", "")
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: Filler})
	for range 7 {
		_ = framer.WriteContinuation(1, false, Filler)
	}
	return Say(conn, "\x00") // The start of another frame.
}

// Upload sends a body to a pod that reads nothing, until it is answered.
func (c *Clients) Upload(conn net.Conn) net.Conn {
	Request(conn, "POST /hang", "Content-Length: "+Endless)
	go c.Pod.Pour(conn)
	go func() {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetWriteDeadline(time.Now())
	}()
	return conn
}

// Tunnel opens a tunnel that both sides write to, and neither reads.
func (c *Clients) Tunnel(conn net.Conn) net.Conn {
	go c.Pod.Pour(Request(conn, "GET /tunnel", "Connection: upgrade", "Upgrade: flood"))
	return conn
}

// UploadOnAllStreams is UploadOnStreams for as many as there can be.
func (c *Clients) UploadOnAllStreams() net.Conn { return c.UploadOnStreams(Streams) }

// UploadOnStreams sends whatever the windows allow, to a pod that reads nothing.
func (c *Clients) UploadOnStreams(streams int) net.Conn {
	const firstWindow = 1<<16 - 1
	conn, framer := c.Multiplex(streams, "POST", "busy.test", "/hang")
	go func() {
		// By stream, and the connection's first.
		windows, initial := map[uint32]int{0: firstWindow}, firstWindow
		for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
			switch f := frame.(type) {
			case *http2.SettingsFrame:
				if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
					initial = int(size)
				}
			case *http2.WindowUpdateFrame:
				windows[f.StreamID] += int(f.Increment)
			case *http2.RSTStreamFrame:
				windows[f.StreamID] = -1 << 30
			}
			for id := uint32(1); int(id) < 2*streams; id += 2 {
				for {
					n := min(windows[0], windows[id]+initial, len(Filler))
					if n <= 0 || framer.WriteData(id, false, Filler[:n]) != nil {
						break
					}
					windows[0], windows[id] = windows[0]-n, windows[id]-n
					c.Pod.Moved.Add(1)
				}
			}
		}
	}()
	return conn
}
