package healthcheck

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

// maxResponseHead limits the head of the answer to an HTTP probe.
const maxResponseHead = 16 << 10

// Probe tests an endpoint: by connecting, then by a handshake if TLS is set,
// then by a GET if Path is set.
type Probe struct {
	Addr netip.AddrPort
	// Dial replaces a plain TCP dial to Addr.
	Dial func(context.Context, netip.AddrPort) (net.Conn, error)
	TLS  *tls.Config
	// Path is sent as it is, and a status from 200 to 399 passes. Redirects are
	// not followed. It starts with a slash, and has no blank or control byte.
	Path string
	// Host is the Host header. The default is Addr.
	Host string
	// Timeout limits the dial, and then again all that follows. The default is 5 s.
	Timeout time.Duration
}

// Run returns nil if the endpoint passes.
func (p Probe) Run(ctx context.Context) error {
	if p.Path != "" && (p.Path[0] != '/' || strings.ContainsFunc(p.Path+p.Host, breaksLine)) {
		return fmt.Errorf("path %q must start with a slash, and neither it nor host %q may hold a blank or control byte", p.Path, p.Host)
	}
	timeout := cmp.Or(p.Timeout, 5*time.Second)
	conn, err := p.dial(ctx, timeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if p.TLS == nil && p.Path == "" {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = p.converse(conn); err != nil && ctx.Err() != nil {
		return fmt.Errorf("waiting for an answer: %w", ctx.Err())
	}
	return err
}

func breaksLine(r rune) bool { return r <= ' ' || r == 0x7f }

func (p Probe) dial(ctx context.Context, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if p.Dial != nil {
		return p.Dial(ctx, p.Addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", p.Addr.String())
}

func (p Probe) converse(conn net.Conn) error {
	if p.TLS != nil {
		secure := tls.Client(conn, p.TLS)
		if err := secure.Handshake(); err != nil {
			return fmt.Errorf("TLS handshake: %w", err)
		}
		defer secure.Close()
		conn = secure
	}
	if p.Path == "" {
		return nil
	}
	return p.get(conn)
}

// get uses bare headers and not a client, which would parse the path as a URL
// and could take "//host/" for an address.
func (p Probe) get(conn net.Conn) error {
	var request fasthttp.RequestHeader
	request.SetRequestURI(p.Path)
	request.SetHost(cmp.Or(p.Host, p.Addr.String()))
	request.SetUserAgent("zonerouter-healthcheck")
	request.SetConnectionClose()
	if _, err := request.WriteTo(conn); err != nil {
		return fmt.Errorf("sending GET: %w", err)
	}

	reader := bufio.NewReaderSize(conn, maxResponseHead)
	for {
		var response fasthttp.ResponseHeader
		if err := response.Read(reader); err != nil {
			// The library's message quotes the answer, which is not ours to log.
			return fmt.Errorf("GET %s got no well-formed HTTP/1 answer", p.Path)
		}
		switch status := response.StatusCode(); {
		case status >= 200 && status < 400:
			return nil
		case status >= 400 || status == fasthttp.StatusSwitchingProtocols:
			return fmt.Errorf("GET %s got status %d", p.Path, status)
		}
	}
}
