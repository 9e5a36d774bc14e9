//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
)

// oneConn is a listener that yields a single connection.
type oneConn struct {
	net.Conn
	taken bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.Conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.LocalAddr() }

// serveHTTP2 always echoes, and ends every answer with a trailer as gRPC does.
func (p *pod) serveHTTP2(c net.Conn, port, sni string) {
	server := &http.Server{Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Header.Set("Host", r.Host)
		request := &message{
			line: [3]string{r.Method, r.RequestURI, r.Proto}, port: port, sni: sni,
			headers: fieldsOf(r.Header), trailers: fieldsOf(r.Trailer), body: body,
		}
		p.traffic.begin(p.name, request)()
		w.Header().Set(podHeader, p.id)
		_, _ = io.WriteString(w, p.echoBody(request))
		w.(http.Flusher).Flush()
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	_ = server.Serve(&oneConn{Conn: c})
}

// roundTripHTTP2 sends one request on a connection that has negotiated h2.
func (c *conn) roundTripHTTP2(r Request) (*message, error) {
	transport := &http.Transport{
		ForceAttemptHTTP2: true, DisableCompression: true,
		DialTLSContext: func(context.Context, string, string) (net.Conn, error) { return c.Conn, nil },
	}
	request := must(http.NewRequest(cmp.Or(r.Method, "GET"), r.URL, strings.NewReader(r.Body)))
	request.Header["User-Agent"] = nil
	for _, line := range r.Headers {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Add(name, value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), exchangeLimit)
	defer cancel()
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	m := &message{line: [3]string{response.Proto, fmt.Sprint(response.StatusCode)}, headers: fieldsOf(response.Header)}
	m.body, err = io.ReadAll(response.Body)
	m.truncated, m.trailers = err != nil, fieldsOf(response.Trailer)
	return m, nil
}
