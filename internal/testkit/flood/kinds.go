package flood

import (
	"io"
	"net"
)

// Kind is one way to make a proxy hold memory.
type Kind struct {
	Name string
	// Each is a low estimate of what a connection makes a proxy hold if that gives
	// nothing up, the kernel's queues included.
	Each int64
	Join func(*Clients) net.Conn
}

// Connections returns how many it takes to fill that much memory.
func (k Kind) Connections(memory int64) int { return int((memory + k.Each - 1) / k.Each) }

const (
	transfer = 400 << 10
	head     = 40 << 10
)

var gzip = [2]string{"accept-encoding", "gzip"}

// Kinds are all the floods.
var Kinds = []Kind{
	{"downloads", transfer, func(c *Clients) net.Conn { return Request(c.Plain(), "GET /download") }},
	{"downloads over TLS", transfer, func(c *Clients) net.Conn { return Request(c.Secure(), "GET /download") }},
	{"downloads over HTTP2", Streams * transfer / 2, AllStreams("GET", "busy.test", "/download")},
	{"downloads from HTTP2 pods", Streams * transfer / 3, AllStreams("GET", "h2c.test", "/download")},
	{"unread last responses", transfer / 3, func(c *Clients) net.Conn { return Request(c.Plain(), "GET /page", "Connection: close") }},
	{"uploads", transfer, func(c *Clients) net.Conn { return c.Upload(c.Plain()) }},
	{"uploads over TLS", transfer, func(c *Clients) net.Conn { return c.Upload(c.Secure()) }},
	{"uploads over HTTP2", Streams * transfer / 2, (*Clients).UploadOnAllStreams},
	{"heads", head, func(c *Clients) net.Conn { return untilClosed(Say(c.Plain(), "GET / HTTP/1.1\r\n"+LargeField)) }},
	{"heads over TLS", 2 * head, func(c *Clients) net.Conn { return untilClosed(Say(c.Secure(), "GET / HTTP/1.1\r\n"+LargeField)) }},
	{"heads over HTTP2", 5 * head, func(c *Clients) net.Conn { return untilClosed(c.HugeBlock()) }},
	{"handshakes", head, func(c *Clients) net.Conn { return untilClosed(Say(c.Dial(c.HTTPS), ClientHello())) }},
	{"huge ClientHellos", 3 * head, func(c *Clients) net.Conn { return untilClosed(c.HugeHello()) }},
	{"requests to a hung pod", Streams * head / 2, AllStreams("GET", "busy.test", "/hang")},
	{"tunnels", 2 * transfer, func(c *Clients) net.Conn { return c.Tunnel(c.Plain()) }},
	{"tunnels over TLS", 2 * transfer, func(c *Clients) net.Conn { return c.Tunnel(c.Secure()) }},
	{"compression", transfer, func(c *Clients) net.Conn { return Request(c.Plain(), "GET /download", "Accept-Encoding: gzip") }},
	{"compression over TLS", transfer, func(c *Clients) net.Conn { return Request(c.Secure(), "GET /download", "Accept-Encoding: gzip") }},
	{"compression over HTTP2", Streams * transfer / 2, AllStreams("GET", "busy.test", "/download", gzip)},
}

// untilClosed frees the descriptor once the proxy has hung up. These floods need
// more connections than a process may have at once.
func untilClosed(conn net.Conn) net.Conn {
	go func() {
		_, _ = io.Copy(io.Discard, conn) // However it ends.
		Reset(conn)
	}()
	return conn
}
