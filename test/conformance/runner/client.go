//go:build linux

package main

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
)

var errNotListening = errors.New("cannot connect")

// conn is one client connection to the router.
type conn struct {
	net.Conn
	reader *bufio.Reader
	tls    tls.ConnectionState

	methods []string // of the requests that still await a response
	interim []string
}

// exchange is everything that happened on one connection.
type exchange struct {
	tls       tls.ConnectionState
	responses []*message
	err       error // why there were no more responses
	echoed    int
}

// closed says whether the router ended the connection, as opposed to staying silent.
func (x *exchange) closed() bool {
	return x.err != nil && !errors.Is(x.err, errNotListening) && !os.IsTimeout(x.err)
}

// exchange sends a request on a new connection and reads up to count responses.
func (s *scene) exchange(r Request, count int) *exchange {
	c, err := s.dial(r)
	if err != nil {
		return &exchange{err: err}
	}
	defer c.Close()
	x := &exchange{tls: c.tls}
	if r.H2 {
		if c.tls.NegotiatedProtocol != "h2" {
			x.err = fmt.Errorf("%w with h2: the router chose %q", errNotListening, c.tls.NegotiatedProtocol)
		} else {
			x.add(c.roundTripHTTP2(r))
		}
		return x
	}
	c.play(s.steps(r), x)
	for x.err == nil && len(x.responses) < count {
		x.add(c.readResponse(r.Until))
	}
	if r.WebSocket != nil && x.err == nil && x.responses[0].status() == "101" &&
		x.responses[0].headers.get("Sec-WebSocket-Accept") == webSocketAccept(webSocketKey) {
		x.echoed = c.chat(r.WebSocket)
	}
	return x
}

func (x *exchange) add(response *message, err error) {
	if x.err = err; err == nil {
		x.responses = append(x.responses, response)
	}
}

func (s *scene) steps(r Request) []string {
	if r.Send != nil {
		return r.Send
	}
	_, authority, target := s.splitURL(r.URL)
	lines := append([]string{cmp.Or(r.Method, "GET") + " " + target + " HTTP/1.1", "Host: " + authority}, r.Headers...)
	if r.WebSocket != nil {
		lines = append(lines, webSocketHeaders...)
	}
	if r.Body != "" {
		lines = append(lines, fmt.Sprint("Content-Length: ", len(r.Body)))
	}
	return []string{strings.Join(lines, "\r\n") + "\r\n\r\n" + r.Body}
}

var requestLine = regexp.MustCompile(`(?m)^([A-Z]+) \S+ HTTP/1`)

// play sends raw steps. Write errors are ignored, because the router may have
// answered early. Steps are bytes to send, or one of:
//
//	@sleep D   pause
//	@read      wait for a response
//	@continue  wait for a 1xx response
//	@shut      close the sending half
func (c *conn) play(steps []string, x *exchange) {
	for _, step := range steps {
		switch {
		case x.err != nil, paused(step):
		case step == "@read":
			x.add(c.readResponse(""))
		case step == "@continue":
			var head *message
			if head, x.err = readHead(c.reader); x.err == nil {
				c.interim = append(c.interim, head.status())
			}
		case step == "@shut":
			_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite()
		default:
			for _, match := range requestLine.FindAllStringSubmatch(step, -1) {
				c.methods = append(c.methods, match[1])
			}
			_, _ = io.WriteString(c, step)
		}
	}
}

func (c *conn) readResponse(until string) (*message, error) {
	m, err := readHead(c.reader)
	for err == nil && strings.HasPrefix(m.status(), "1") && m.status() != "101" {
		c.interim = append(c.interim, m.status())
		m, err = readHead(c.reader)
	}
	if err != nil {
		return nil, err
	}
	m.interim, c.interim = c.interim, nil
	method := "GET"
	if len(c.methods) > 0 {
		method, c.methods = c.methods[0], c.methods[1:]
	}
	if method == "HEAD" || m.status() == "101" || m.status() == "204" || m.status() == "304" {
		return m, nil
	}
	err = m.readBody(c.reader, true, until)
	if os.IsTimeout(err) {
		return nil, &net.OpError{Op: fmt.Sprintf("body of a %s stalled after %q", m.status(), clip(string(m.body))), Err: err}
	}
	m.truncated = err != nil && err != errEnough
	return m, nil
}
