// Package h3test has HTTP/3 clients for tests: quic-go's own, and one that sends
// whatever frames it is told to.
package h3test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/quic-go/qpack"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/quicvarint"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

var patient = &quic.Config{HandshakeIdleTimeout: testkit.Patience}

// Client sends every host to addr. With a nil config it accepts any certificate.
func Client(t testing.TB, addr string, config *tls.Config) *http.Client {
	if config == nil {
		config = &tls.Config{InsecureSkipVerify: true}
	}
	transport := &http3.Transport{
		TLSClientConfig: config, DisableCompression: true,
		Dial: func(ctx context.Context, _ string, config *tls.Config, _ *quic.Config) (*quic.Conn, error) {
			return quic.DialAddr(ctx, addr, config, patient)
		},
	}
	t.Cleanup(func() { transport.Close() })
	return &http.Client{Transport: transport, Timeout: testkit.Patience}
}

// Dial returns a connection on which nothing has been sent.
func Dial(t testing.TB, addr, host string) *quic.Conn {
	t.Helper()
	conn, err := quic.DialAddr(t.Context(), addr, &tls.Config{ServerName: host, InsecureSkipVerify: true, NextProtos: []string{"h3"}}, patient)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseWithError(0x100, "") }) // It cannot fail.
	return conn
}

// Frame returns one of any type.
func Frame(kind uint64, payload string) string {
	return string(quicvarint.Append(quicvarint.Append(nil, kind), uint64(len(payload)))) + payload
}

// Headers returns a frame with these names and values.
func Headers(pairs ...string) string {
	var section bytes.Buffer
	for encoder := qpack.NewEncoder(&section); len(pairs) > 0; pairs = pairs[2:] {
		_ = encoder.WriteField(qpack.HeaderField{Name: pairs[0], Value: pairs[1]}) // A buffer takes everything.
	}
	return Frame(1, section.String())
}

// Head returns a request's, with further names and values.
func Head(method, host, path string, pairs ...string) string {
	return Headers(append([]string{":method", method, ":scheme", "https", ":authority", host, ":path", path}, pairs...)...)
}

// Open sends the start of a request.
func Open(t testing.TB, conn *quic.Conn, frames string) *quic.Stream {
	t.Helper()
	stream, err := conn.OpenStreamSync(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, stream.SetDeadline(time.Now().Add(testkit.Patience)))
	_, _ = io.WriteString(stream, frames) // The response says why.
	return stream
}

// Outcome reads a response to its end. It returns the status, or else the code with
// which the stream or the connection was ended, such as "stream H3_MESSAGE_ERROR".
func Outcome(stream *quic.Stream) string {
	response, err := io.ReadAll(stream)
	if err != nil {
		return Describe(err)
	}
	r := bytes.NewReader(response)
	_, _ = quicvarint.Read(r) // The decoder finds out.
	_, _ = quicvarint.Read(r)
	status, err := qpack.NewDecoder().Decode(response[len(response)-r.Len():])()
	if err != nil {
		return err.Error()
	}
	return status.Value
}

// Describe names an error as [Outcome] does.
func Describe(err error) string {
	if reset, ok := errors.AsType[*quic.StreamError](err); ok {
		return "stream " + http3.ErrCode(reset.ErrorCode).String()
	}
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok {
		return "connection " + http3.ErrCode(closed.ErrorCode).String()
	}
	return err.Error()
}
