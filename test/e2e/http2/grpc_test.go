//go:build e2e

package http2

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

type note = wrapperspb.BytesValue

const maxNote = 32 << 20

// service is a gRPC pod. Its methods are told apart by name, so it needs no generated code.
type service struct {
	*routertest.Pod
	server *grpc.Server
	calls  atomic.Int64
	// waits gets the context of each call to Wait.
	waits chan context.Context
}

func startService(t *testing.T, kind podKind, name string, options ...grpc.ServerOption) *service {
	pod, listener := listen(t, name)
	s := &service{Pod: pod, waits: make(chan context.Context, 1)}
	if kind == tlsPod {
		options = append(options, grpc.Creds(credentials.NewServerTLSFromCert(new(wildcard.TLS()))))
	}
	s.server = grpc.NewServer(append(options, grpc.UnknownServiceHandler(s.handle), grpc.MaxRecvMsgSize(maxNote))...)
	go s.server.Serve(listener) //nolint:errcheck // It ends with Stop.
	t.Cleanup(s.server.Stop)
	return s
}

func (s *service) handle(_ any, stream grpc.ServerStream) error {
	s.calls.Add(1)
	method, _ := grpc.MethodFromServerStream(stream)
	switch method {
	case "/shop/Missing":
		return status.Error(codes.NotFound, "no such item")
	case "/shop/Wait":
		s.waits <- stream.Context()
		<-stream.Context().Done()
		return status.FromContextError(stream.Context().Err()).Err()
	}
	stream.SetTrailer(metadata.MD{"pod": {s.Name}, "token-bin": metadata.ValueFromIncomingContext(stream.Context(), "token-bin")})
	var joined []byte
	for {
		n := new(note)
		err := stream.RecvMsg(n)
		switch {
		case err == io.EOF && method == "/shop/Join":
			return stream.SendMsg(&note{Value: joined})
		case err == io.EOF:
			return nil
		case err != nil:
		case method == "/shop/Join":
			joined = append(joined, n.Value...)
		case method == "/shop/Split":
			for piece := range slices.Chunk(n.Value, 1) {
				err = stream.SendMsg(&note{Value: piece})
			}
		default:
			err = stream.SendMsg(n)
		}
		if err != nil {
			return err
		}
	}
}

func dialRouter(t *testing.T, r *routertest.Router) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+r.HTTPS, grpc.WithAuthority(host), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: authority.Pool()})),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxNote)))
	testkit.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// echo makes a unary call, and returns its trailers.
func echo(ctx context.Context, conn *grpc.ClientConn, content []byte) (trailers metadata.MD, err error) {
	var reply note
	err = conn.Invoke(ctx, "/shop/Echo", &note{Value: content}, &reply, grpc.Trailer(&trailers))
	if err == nil && !bytes.Equal(reply.Value, content) {
		err = fmt.Errorf("got %d other bytes for %d", len(reply.Value), len(content))
	}
	return trailers, err
}

type noteStream struct {
	grpc.ClientStream
	t *testing.T
}

func openStream(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string, desc grpc.StreamDesc) noteStream {
	stream, err := conn.NewStream(ctx, &desc, method)
	testkit.Must(t, err)
	return noteStream{stream, t}
}

var duplex = grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

func (s noteStream) send(text string) {
	s.t.Helper()
	testkit.Must(s.t, s.SendMsg(&note{Value: []byte(text)}))
}

func (s noteStream) want(text string) {
	s.t.Helper()
	var n note
	if testkit.Must(s.t, s.RecvMsg(&n)); string(n.Value) != text {
		s.t.Fatalf("got %q, want %q", n.Value, text)
	}
}

func (s noteStream) wantEnd() {
	s.t.Helper()
	testkit.Must(s.t, s.CloseSend())
	if err := s.RecvMsg(new(note)); err != io.EOF {
		s.t.Fatalf("the stream ended with %v", err)
	}
}

func wantCode(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
}

func TestGRPCCalls(t *testing.T) {
	for _, kind := range []podKind{h2cPod, tlsPod} {
		t.Run(string(kind), func(t *testing.T) {
			pod := startService(t, kind, "pod")
			conn := dialRouter(t, startRouter(t, kind, []*routertest.Pod{pod.Pod}))
			testMessages(t, conn)
			testEndings(t, conn, pod)
		})
	}
}

func testMessages(t *testing.T, conn *grpc.ClientConn) {
	t.Run("unary, with metadata", func(t *testing.T) {
		trailers, err := echo(metadata.AppendToOutgoingContext(patient(t), "token-bin", "\x00\r\n"), conn, []byte("hi"))
		if testkit.Must(t, err); !slices.Equal(trailers["token-bin"], []string{"\x00\r\n"}) {
			t.Errorf("got the trailers %q", trailers)
		}
	})
	t.Run("large", func(t *testing.T) {
		_, err := echo(patient(t), conn, noise(20<<20))
		testkit.Must(t, err)
	})
	t.Run("client stream", func(t *testing.T) {
		s := openStream(patient(t), t, conn, "/shop/Join", grpc.StreamDesc{ClientStreams: true})
		s.send("a")
		s.send("b")
		testkit.Must(t, s.CloseSend())
		s.want("ab")
	})
	t.Run("server stream", func(t *testing.T) {
		s := openStream(patient(t), t, conn, "/shop/Split", grpc.StreamDesc{ServerStreams: true})
		s.send("ab")
		s.want("a")
		s.want("b")
		s.wantEnd()
	})
	t.Run("both ways", func(t *testing.T) {
		s := openStream(patient(t), t, conn, "/shop/Echo", duplex)
		for i := range 1500 { // each draws a PING from both ends, which is no flood
			s.send(fmt.Sprint(i))
			s.want(fmt.Sprint(i))
		}
		s.wantEnd()
	})
}

func testEndings(t *testing.T, conn *grpc.ClientConn, pod *service) {
	t.Run("trailers only", func(t *testing.T) {
		s := openStream(patient(t), t, conn, "/shop/Missing", duplex)
		if header, err := s.Header(); header != nil {
			t.Errorf("the answer was split: %v, %v", header, err)
		}
		wantCode(t, s.RecvMsg(new(note)), codes.NotFound)
	})
	t.Run("an error during a large request", func(t *testing.T) {
		wantCode(t, conn.Invoke(patient(t), "/shop/Missing", &note{Value: noise(4 << 20)}, new(note)), codes.NotFound)
	})
	t.Run("cancelled by the client", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := openStream(ctx, t, conn, "/shop/Wait", duplex)
		atPod := testkit.Receive(t, pod.waits)
		cancel()
		testkit.Receive(t, atPod.Done())
		wantCode(t, s.RecvMsg(new(note)), codes.Canceled)
	})
	t.Run("the client's deadline", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		openStream(ctx, t, conn, "/shop/Wait", duplex)
		if deadline, ok := testkit.Receive(t, pod.waits).Deadline(); !ok || time.Until(deadline) > time.Hour+time.Second {
			t.Errorf("the pod's deadline is %v", deadline)
		}
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		wantCode(t, conn.Invoke(brief, "/shop/Wait", new(note), new(note)), codes.DeadlineExceeded)
	})
	t.Run("the pod dies", func(t *testing.T) {
		s := openStream(patient(t), t, conn, "/shop/Echo", duplex)
		s.send("a")
		s.want("a")
		pod.server.Stop()
		wantCode(t, s.RecvMsg(new(note)), codes.Internal)
	})
}

func TestGRPCCallsSpreadOverPods(t *testing.T) {
	var pods []*routertest.Pod
	for _, name := range []string{"a", "b", "c"} {
		pods = append(pods, startService(t, h2cPod, name).Pod)
	}
	conn := dialRouter(t, startRouter(t, h2cPod, pods))
	calls := map[string]int{}
	for range 300 {
		trailers, err := echo(patient(t), conn, nil)
		testkit.Must(t, err)
		calls[trailers["pod"][0]]++
	}
	if min(calls["a"], calls["b"], calls["c"]) < 40 {
		t.Errorf("the calls were spread as %v", calls)
	}
}

func TestGRPCStreamOutlivesRouteChanges(t *testing.T) {
	pod := startService(t, tlsPod, "pod")
	own := reencrypted(routertest.Route(host)).To(pod.Pod)
	r := routertest.Start(t, own.Certificate(wildcard))
	s := openStream(patient(t), t, dialRouter(t, r), "/shop/Echo", duplex)
	other := routertest.Route("other.apps.test").To(pod.Pod)
	for i := range 100 {
		s.send(fmt.Sprint(i))
		switch i % 3 {
		case 0:
			r.Apply(other)
		case 1:
			r.Delete(other)
		default:
			r.Apply(own.Certificate(wildcard).Annotate("haproxy.router.openshift.io/timeout", fmt.Sprint(100+i, "s")))
		}
		s.want(fmt.Sprint(i))
	}
	s.wantEnd()
}

// The pod sends GOAWAY all the time. What it refuses is sent again, and nothing twice.
func TestGRPCCallsSurviveGoAway(t *testing.T) {
	const callers, each = 8, 250
	pod := startService(t, h2cPod, "pod", grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 50 * time.Millisecond}))
	conn := dialRouter(t, startRouter(t, h2cPod, []*routertest.Pod{pod.Pod}))
	ctx := patient(t)
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range each {
				if _, err := echo(ctx, conn, []byte("hi")); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	if all.Wait(); pod.calls.Load() != callers*each {
		t.Errorf("the pod got %d calls of %d", pod.calls.Load(), callers*each)
	}
}
