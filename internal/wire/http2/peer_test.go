package http2

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

type Config = message.Config

const maxHead = 24 << 10

func TestMain(m *testing.M) { testkit.Main(m) }

func wantError(t testing.TB, got error, wants ...error) {
	t.Helper()
	for _, want := range wants {
		if !errors.Is(got, want) {
			t.Fatalf("got error %v, want %v", got, want)
		}
	}
}

// inBackground runs a call that is expected to wait.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// socketPair returns the two ends of a loopback connection.
func socketPair(t testing.TB) (*netio.Conn, *net.TCPConn) {
	t.Helper()
	listener, err := netio.Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
	testkit.Must(t, err)
	defer listener.Close()
	theirs, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(listener.Addr()))
	testkit.Must(t, err)
	ours, err := testkit.Accept(listener)
	testkit.Must(t, err)
	testkit.Must(t, theirs.SetDeadline(time.Now().Add(testkit.Patience)))
	return ours, theirs
}

// peer is a scripted client or pod.
type peer struct {
	*h2.Framer
	t       testing.TB
	socket  *net.TCPConn
	encoder *hpack.Encoder
	block   bytes.Buffer
	// batch, while it is not nil, collects what would be written.
	batch *bytes.Buffer
}

func newPeer(t testing.TB, socket *net.TCPConn) *peer {
	p := &peer{t: t, socket: socket}
	p.Framer = h2.NewFramer(p, socket)
	p.AllowIllegalWrites = true
	p.ReadMetaHeaders = hpack.NewDecoder(hpackTable, nil)
	p.SetMaxReadFrameSize(maxFrameSize)
	p.encoder = hpack.NewEncoder(&p.block)
	return p
}

func (p *peer) Write(b []byte) (int, error) {
	if p.batch != nil {
		return p.batch.Write(b)
	}
	return p.socket.Write(b)
}

// together sends the frames of script in one write, which the other end may cut short.
func (p *peer) together(script func()) {
	p.batch = new(bytes.Buffer)
	script()
	_, _ = p.socket.Write(p.batch.Bytes())
	p.batch = nil
}

// encode takes names and values in turn.
func (p *peer) encode(fields ...string) []byte {
	p.block.Reset()
	for pair := range slices.Chunk(fields, 2) {
		testkit.Must(p.t, p.encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]}))
	}
	return p.block.Bytes()
}

func (p *peer) headers(id uint32, last bool, fields ...string) {
	p.t.Helper()
	block := p.encode(fields...)
	n := min(len(block), maxFrameSize)
	testkit.Must(p.t, p.WriteHeaders(h2.HeadersFrameParam{StreamID: id, BlockFragment: block[:n], EndStream: last, EndHeaders: n == len(block)}))
	for block = block[n:]; len(block) > 0; block = block[n:] {
		n = min(len(block), maxFrameSize)
		testkit.Must(p.t, p.WriteContinuation(id, n == len(block), block[:n]))
	}
}

func (p *peer) data(id uint32, last bool, content string) {
	p.t.Helper()
	for len(content) > maxFrameSize {
		testkit.Must(p.t, p.WriteData(id, false, []byte(content[:maxFrameSize])))
		content = content[maxFrameSize:]
	}
	testkit.Must(p.t, p.WriteData(id, last, []byte(content)))
}

func request(method string, more ...string) []string {
	return append([]string{":method", method, ":scheme", "https", ":authority", "shop.test", ":path", "/"}, more...)
}

// expect returns the next frame, which must be an F. Frames that only manage the
// connection are passed over, unless they are asked for.
func expect[F h2.Frame](p *peer) F {
	p.t.Helper()
	for {
		frame, err := p.ReadFrame()
		testkit.Must(p.t, err)
		if f, ok := frame.(F); ok {
			return f
		}
		switch frame.(type) {
		case *h2.SettingsFrame, *h2.WindowUpdateFrame:
		default:
			var want F
			p.t.Fatalf("got %v, want a %T", frame, want)
		}
	}
}

// sync returns once the other end has handled all that was sent. It must have
// had nothing to say.
func (p *peer) sync() {
	p.t.Helper()
	testkit.Must(p.t, p.WritePing(false, [8]byte{'s'}))
	if f := expect[*h2.PingFrame](p); !f.IsAck() || f.Data != [8]byte{'s'} {
		p.t.Fatalf("got %v, want the answer to a PING", f)
	}
}

func (p *peer) wantHeaders(id uint32, last bool, fields ...string) {
	p.t.Helper()
	f := expect[*h2.MetaHeadersFrame](p)
	var got []string
	for _, field := range f.Fields {
		got = append(got, field.Name, field.Value)
	}
	if f.StreamID != id || f.StreamEnded() != last || !slices.Equal(got, fields) {
		p.t.Fatalf("got %v %q, want stream %d, last %t, %q", f, got, id, last, fields)
	}
}

func (p *peer) wantData(id uint32, last bool, content string) {
	p.t.Helper()
	if f := expect[*h2.DataFrame](p); f.StreamID != id || f.StreamEnded() != last || string(f.Data()) != content {
		p.t.Fatalf("got %v %.40q, want stream %d, last %t, %.40q", f, f.Data(), id, last, content)
	}
}

// wantContent reads exactly n bytes of a stream, in any number of frames.
func (p *peer) wantContent(id uint32, n int) {
	p.t.Helper()
	for n > 0 {
		f := expect[*h2.DataFrame](p)
		if n -= len(f.Data()); f.StreamID != id || n < 0 {
			p.t.Fatalf("got %v, which leaves %d bytes of stream %d", f, n, id)
		}
	}
}

func (p *peer) wantReset(id uint32, code h2.ErrCode) {
	p.t.Helper()
	if f := expect[*h2.RSTStreamFrame](p); f.StreamID != id || f.ErrCode != code {
		p.t.Fatalf("stream %d was reset with %v, want stream %d and %v", f.StreamID, f.ErrCode, id, code)
	}
}

func (p *peer) wantGoAway(last uint32) {
	p.t.Helper()
	if f := expect[*h2.GoAwayFrame](p); f.LastStreamID != last || f.ErrCode != h2.ErrCodeNo {
		p.t.Fatalf("got GOAWAY %v after stream %d, want no error after %d", f.ErrCode, f.LastStreamID, last)
	}
}

// wantHangUp reads to the end of the connection, whose last frame must be a GOAWAY.
func (p *peer) wantHangUp(code h2.ErrCode) {
	p.t.Helper()
	for {
		frame, err := p.ReadFrame()
		testkit.Must(p.t, err)
		if f, ok := frame.(*h2.GoAwayFrame); ok {
			if f.ErrCode != code {
				p.t.Fatalf("got GOAWAY %v (%s), want %v", f.ErrCode, f.DebugData(), code)
			}
			p.wantClosed()
			return
		}
	}
}

func (p *peer) wantClosed() {
	p.t.Helper()
	if frame, err := p.ReadFrame(); err == nil || isTimeout(err) {
		p.t.Fatalf("got %v, %v, want the end of the connection", frame, err)
	}
}

func isTimeout(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout()
}

// call is a request that a test handles in the handler's place.
type call struct {
	message.Downstream
	status int // from Reject
	done   chan struct{}
}

func (c *call) finish() { close(c.done) }

// frontend is a Server between a scripted client and a test that answers for it.
type frontend struct {
	*peer
	server *Server
	calls  chan *call
	over   chan struct{} // closed when the test ends
	served chan struct{} // closed when Serve has returned
}

func (f *frontend) Serve(d message.Downstream) { f.Reject(d, 0, nil) }

func (f *frontend) Reject(d message.Downstream, status int, _ error) {
	c := &call{d, status, make(chan struct{})}
	select {
	case f.calls <- c:
	case <-f.over:
	}
	select {
	case <-c.done:
	case <-f.over:
	}
}

func (f *frontend) accept() *call {
	f.t.Helper()
	return testkit.Receive(f.t, f.calls)
}

// connect starts a Server, for h or else for the test itself, and sends it nothing.
func connect(t testing.TB, cfg Config, h message.Handler) *frontend {
	t.Helper()
	ours, theirs := socketPair(t)
	f := &frontend{peer: newPeer(t, theirs), calls: make(chan *call), over: make(chan struct{}), served: make(chan struct{})}
	if h == nil {
		h = f
	}
	cfg.MaxHead, cfg.FinTimeout = cmp.Or(cfg.MaxHead, maxHead), cmp.Or(cfg.FinTimeout, time.Second)
	if cfg.OnPanic == nil {
		cfg.OnPanic = failOnPanic(t)
	}
	f.server = NewServer(ours, &cfg, h)
	f.server.Start(func() { close(f.served) })
	t.Cleanup(func() {
		close(f.over)
		_ = theirs.SetLinger(0) // the test may have closed it
		theirs.Close()
		testkit.Receive(t, f.served)
	})
	return f
}

// serve is connect, followed by the exchange of settings.
func serve(t testing.TB, cfg Config, h message.Handler, settings ...h2.Setting) *frontend {
	t.Helper()
	f := connect(t, cfg, h)
	_, err := io.WriteString(f, Preface)
	testkit.Must(t, err)
	testkit.Must(t, f.WriteSettings(settings...))
	f.sync()
	return f
}

// handlerFunc serves rejected requests like any other.
type handlerFunc func(message.Downstream)

func (h handlerFunc) Serve(d message.Downstream)                  { h(d) }
func (h handlerFunc) Reject(d message.Downstream, _ int, _ error) { h(d) }

// backend is a Client before a scripted pod.
type backend struct {
	*peer
	client *Client
}

// dialSilent starts a Client whose pod has not spoken yet.
func dialSilent(t testing.TB) *backend {
	t.Helper()
	ours, theirs := socketPair(t)
	client, err := NewClient(ours, &Config{MaxHead: maxHead, OnPanic: failOnPanic(t)})
	testkit.Must(t, err)
	t.Cleanup(func() {
		client.Close()
		theirs.Close()
	})
	preface := make([]byte, len(Preface))
	_, err = io.ReadFull(theirs, preface)
	if testkit.Must(t, err); string(preface) != Preface {
		t.Fatalf("got the preface %q", preface)
	}
	return &backend{newPeer(t, theirs), client}
}

func dial(t testing.TB, settings ...h2.Setting) *backend {
	t.Helper()
	b := dialSilent(t)
	testkit.Must(t, b.WriteSettings(settings...))
	b.sync()
	return b
}

func (b *backend) open() message.Upstream {
	b.t.Helper()
	u, ok := b.client.Open()
	if !ok {
		b.t.Fatal("the connection takes no stream")
	}
	return u
}

// begin sends a request's head, and reads it as the pod. A POST has a body to come.
func (b *backend) begin(method string) message.Upstream {
	b.t.Helper()
	u := b.open()
	testkit.Must(b.t, u.WriteHead(newRequest(method), true))
	testkit.Must(b.t, u.Flush())
	expect[*h2.MetaHeadersFrame](b.peer)
	return u
}

func newRequest(method string) *message.Request {
	head := message.Head{Length: message.UnknownLength, HasBody: method == "POST"}
	return &message.Request{Head: head, Method: method, Target: "/", Host: "shop.test"}
}

func newResponse(status int, hasBody bool, fields ...message.Field) *message.Response {
	return &message.Response{Status: status, Head: message.Head{Length: message.UnknownLength, HasBody: hasBody, Fields: fields}}
}

func field(name, value string) message.Field { return message.Field{Name: name, Value: value} }

// readAll returns nil for the true end of the content.
func readAll(r message.BodyReader) (string, error) {
	var all []byte
	for {
		p, err := r.ReadBody()
		if all = append(all, p...); err == io.EOF {
			return string(all), nil
		} else if err != nil {
			return string(all), err
		}
	}
}

func wantBody(t testing.TB, r message.BodyReader, want string) {
	t.Helper()
	if got, err := readAll(r); got != want || err != nil {
		t.Fatalf("got content %.40q (%d bytes), %v, want %.40q (%d bytes)", got, len(got), err, want, len(want))
	}
}

func failOnPanic(t testing.TB) func(any) {
	return func(value any) { t.Errorf("panic: %v\n%s", value, debug.Stack()) }
}
