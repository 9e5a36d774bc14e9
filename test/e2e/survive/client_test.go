//go:build e2e

package survive

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func newClient(t *testing.T, at testkit.Ports, major int) *http.Client {
	protocol := map[int]string{1: "http/1.1", 2: "h2"}[major]
	return at.Client(t, &tls.Config{RootCAs: authority.Pool(), NextProtos: []string{protocol}})
}

// queryFormat holds a content's tag and size, and how long the pod is to wait.
const queryFormat = "tag=%d&size=%d&wait=%d"

// call is a request whose response has size bytes. So has a POST's own body.
type call struct {
	route
	method string
	size   int64
	wait   time.Duration
	// once closes the connection afterwards.
	once bool
}

func get(r route) call { return call{route: r, method: "GET", size: 1000, once: true} }

// send makes the call and checks the answer, whose body it has then read.
func (c call) send(ctx context.Context, client *http.Client) (answer, error) {
	want := newContent(c.size)
	var sent atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }})
	request, err := http.NewRequestWithContext(ctx, c.method, c.url()+"/?"+fmt.Sprintf(queryFormat, want.tag, want.size, c.wait), nil)
	if err != nil {
		return answer{}, err
	}
	request.Close = c.once
	if c.method == "POST" {
		// With GetBody, an HTTP/2 request that a GOAWAY kept from being sent moves
		// to a new connection. An HTTP/1.1 POST that was sent is still not repeated.
		request.Body, request.ContentLength = io.NopCloser(want.reader()), want.size
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(want.reader()), nil }
	}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	a := answer{response.StatusCode, response.Header, response.TLS}
	if a.status != http.StatusOK {
		return a, errors.New(response.Status)
	}
	if err = want.verify(response.Body); err == nil && response.ProtoMajor == 1 && sent.Load() > 1 {
		err = errors.New("the connection failed, and the client sent the request again")
	}
	return a, err
}

type answer struct {
	status int
	header http.Header
	tls    *tls.ConnectionState
}

// stream is a WebSocket or a gRPC stream.
type stream struct {
	send    func(string) error
	receive func() (string, error)
	// finish ends it in good order. Cancelling its context aborts it.
	finish func() error
}

func (s stream) echo() error {
	want := fmt.Sprint("message ", lastTag.Add(1))
	if err := s.send(want); err != nil {
		return err
	}
	got, err := s.receive()
	if err == nil && got != want {
		err = errCorrupt
	}
	return err
}

// opener opens a stream that lasts until the context ends.
type opener func(context.Context) (stream, error)

func webSockets(t *testing.T, at testkit.Ports, r route) opener {
	client := newClient(t, at, 1)
	client.Timeout = 0
	return func(ctx context.Context) (stream, error) {
		socket, _, err := websocket.Dial(ctx, r.url(), &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial closes it.
		if err != nil {
			return stream{}, err
		}
		context.AfterFunc(ctx, func() { _ = socket.CloseNow() })
		return stream{
			send: func(text string) error { return socket.Write(ctx, websocket.MessageText, []byte(text)) },
			receive: func() (string, error) {
				_, message, err := socket.Read(ctx)
				return string(message), err
			},
			finish: func() error { return socket.Close(websocket.StatusNormalClosure, "") },
		}, nil
	}
}

// grpcStreams returns an opener whose streams share a connection, and what closes that.
func grpcStreams(t *testing.T, at testkit.Ports, r route) (opener, io.Closer) {
	conn, err := grpc.NewClient("passthrough:///"+at.HTTPS, grpc.WithAuthority(r.host()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: authority.Pool()})))
	testkit.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return func(ctx context.Context) (stream, error) {
		call, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/survive/Echo")
		if err != nil {
			return stream{}, err
		}
		s := stream{
			send: func(text string) error { return call.SendMsg(wrapperspb.String(text)) },
			receive: func() (string, error) {
				var message wrapperspb.StringValue
				err := call.RecvMsg(&message)
				return message.Value, err
			},
		}
		s.finish = func() error {
			_ = call.CloseSend() // It always returns nil.
			if _, err := s.receive(); err != io.EOF {
				return errors.Join(errors.New("the stream did not end with OK"), err)
			}
			return nil
		}
		return s, nil
	}, conn
}
