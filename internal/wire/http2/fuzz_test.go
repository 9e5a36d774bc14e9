package http2

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// machine plays a program of frames, well-formed and not, at one half of the
// package, and checks all that comes back against a model of RFC 9113.
type machine struct {
	*peer
	program []byte
	heads   [][]string
	// local acts on the half under test, as the proxy would.
	local func(choice byte)

	lastID      uint32
	over, ended bool // the connection is closed; a GOAWAY has announced that
	// The windows are upper bounds: what has been granted, less what has come.
	window, initial int64
	streams         map[uint32]*streamModel
}

type streamModel struct {
	window         int64
	gotHead, ended bool
	reset          bool
}

func newMachine(p *peer, program []byte, heads ...[]string) *machine {
	return &machine{peer: p, program: program, heads: heads, window: defaultWindow, initial: defaultWindow, streams: map[uint32]*streamModel{}}
}

func (m *machine) take(n int) []byte {
	taken := make([]byte, n)
	m.program = m.program[copy(taken, m.program):]
	return taken
}

func (m *machine) model(id uint32) *streamModel {
	if m.streams[id] == nil {
		m.streams[id] = new(streamModel)
	}
	return m.streams[id]
}

// recent picks one of the latest streams, and rarely an idle or impossible one.
func (m *machine) recent(choice byte) uint32 {
	if choice >= 250 {
		return m.lastID + uint32(choice-250)
	}
	return uint32(max(1, int(m.lastID)-2*int(choice%4)))
}

func (m *machine) run(opens bool) {
	for len(m.program) > 0 && !m.over {
		m.together(func() {
			for more := true; more && len(m.program) > 0; {
				more = m.step(opens)
			}
			testkit.Must(m.t, m.WritePing(false, [8]byte{'s'}))
		})
		m.readToPing()
	}
}

// step returns false when it is time to read.
func (m *machine) step(opens bool) bool {
	op := m.take(4)
	id, a, b := m.recent(op[1]), op[2], op[3]
	var err error
	switch last := b&1 == 0; op[0] % 16 {
	case 0, 1, 2, 3:
		if opens && op[0]%16 < 3 {
			m.lastID = (m.lastID + 1) | 1
			id = m.lastID
		} else if !opens && op[0]%16 == 0 {
			m.local(0)
			return false
		}
		fields := m.heads[int(a)%len(m.heads)]
		if b >= 224 {
			fields = append(fields[:len(fields):len(fields)], string(m.take(int(b&7))), string(m.take(int(a>>5))))
		}
		m.headers(id, last, fields...)
	case 4:
		m.headers(id, b < 240, "x-trailer", "1")
	case 5, 6:
		err = m.WriteDataPadded(id, last, make([]byte, a%8), make([]byte, b>>6))
	case 7:
		m.data(id, last, strings.Repeat("a", int(a)<<8))
	case 8:
		err = m.WriteRSTStream(id, h2.ErrCode(a%16))
	case 9:
		if last {
			id = 0
		}
		err = m.grant(id, uint32(a)<<(b>>3%24))
	case 10:
		setting := h2.Setting{ID: []h2.SettingID{1, 3, 4, 4}[op[1]%4], Val: uint32(a) << (b % 25)}
		if setting.ID == h2.SettingInitialWindowSize {
			m.initial = max(m.initial, int64(setting.Val))
		}
		err = m.WriteSettings(setting)
	case 11:
		block := m.encode(m.heads[0]...)
		cut := int(a) % (len(block) + 1)
		err = errors.Join(m.WriteHeaders(h2.HeadersFrameParam{StreamID: id, BlockFragment: block[:cut], EndStream: last}),
			m.WriteContinuation(id, true, block[cut:]))
	case 12:
		if op[0] >= 128 {
			err = m.WriteGoAway(id, h2.ErrCodeNo, nil)
			break
		}
		kind := h2.FrameType(a % 12)
		if kind == h2.FrameSettings || kind == h2.FrameWindowUpdate { // the model does not follow these
			m.window, m.initial = maxWindow, maxWindow
		}
		if op[1]%4 == 3 {
			id = 0
		}
		err = m.WriteRawFrame(kind, h2.Flags(b), id, m.take(int(a>>4)))
	case 13:
		m.local(a)
	default:
		return false
	}
	testkit.Must(m.t, err)
	return true
}

func (m *machine) grant(id, n uint32) error {
	if id == 0 {
		m.window += int64(n)
	} else {
		m.model(id).window += int64(n)
	}
	return m.WriteWindowUpdate(id, n)
}

func (m *machine) readToPing() {
	for {
		frame, err := m.ReadFrame()
		if err != nil {
			if _, closed := errors.AsType[*net.OpError](err); isTimeout(err) || !closed && (err != io.EOF || !m.ended) {
				m.t.Fatalf("reading a frame: %v", err)
			}
			m.over = true
			return
		}
		if ping, ok := frame.(*h2.PingFrame); ok && ping.IsAck() && ping.Data == [8]byte{'s'} {
			return
		}
		m.check(frame)
	}
}

func (m *machine) check(frame h2.Frame) {
	s := m.model(frame.Header().StreamID)
	switch f := frame.(type) {
	case *h2.MetaHeadersFrame:
		if s.ended || s.reset || s.gotHead && (!f.StreamEnded() || len(f.PseudoFields()) > 0) {
			m.t.Fatalf("%v on a stream that is %+v", f, s)
		}
		s.gotHead, s.ended = !strings.HasPrefix(f.PseudoValue("status"), "1"), f.StreamEnded()
		m.lastID = max(m.lastID, f.StreamID)
	case *h2.DataFrame:
		m.window -= int64(f.Length)
		s.window -= int64(f.Length)
		if s.ended || s.reset || !s.gotHead || m.window < 0 || s.window+m.initial < 0 {
			m.t.Fatalf("%v on a stream that is %+v, with a connection window of %d", f, s, m.window)
		}
		s.ended = f.StreamEnded()
	case *h2.RSTStreamFrame:
		if s.reset {
			m.t.Fatalf("%v repeats a reset", f)
		}
		s.reset = true
	case *h2.GoAwayFrame:
		m.ended = true
	case *h2.PingFrame:
		if !f.IsAck() {
			_ = m.WritePing(true, f.Data) // the connection may have ended
		}
	}
}

// drainChecked reads a body, which may end well only at its declared length.
func drainChecked(t *testing.T, r message.BodyReader, length int64) error {
	content, err := readAll(r)
	if n := int64(len(content)); length >= 0 && (n > length || n < length && err == nil) {
		t.Errorf("%d bytes of %d, and %v", n, length, err)
	}
	if err == nil {
		checkFields(t, r.Trailers())
	}
	return err
}

func checkReleased(t *testing.T, c *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) > 0 || len(c.line) > 0 || c.spareWindow != c.windows.spare {
		t.Errorf("%d streams, %d in line and a spare window of %d are left", len(c.streams), len(c.line), c.spareWindow)
	}
}

func addPrograms(f *testing.F, size int) {
	random := rand.NewChaCha8([32]byte{})
	for range 100 {
		program := make([]byte, size)
		_, _ = random.Read(program) // it never fails
		program[0] = 0              // so that a stream is opened first
		f.Add(program)
	}
}

// maxProgram keeps a program within the limits on streams and floods.
const maxProgram = 4 * maxStreams

var bulk = bytes.Repeat([]byte("b"), 100<<10)

func FuzzServerStates(f *testing.F) {
	addPrograms(f, 160)
	f.Fuzz(func(t *testing.T, program []byte) {
		front := serve(t, Config{}, handlerFunc(func(d message.Downstream) {
			r := d.Request()
			checkRequest(t, r)
			if r.Method == "DELETE" || r.Method == "POST" && r.HasBody && drainChecked(t, d, r.Length) != nil {
				return
			}
			_ = d.WriteHead(newResponse(103, false)) // a failure is repeated by the next call
			if d.WriteHead(newResponse(200, true)) != nil || r.Method == "PUT" && d.WriteBody(bulk) != nil {
				return
			}
			_ = d.End(r.Fields)
		}))
		m := newMachine(front.peer, program[:min(len(program), maxProgram)],
			request("GET"), request("HEAD"), request("PUT", "x-a", "1"), request("DELETE"), request("POST"),
			request("POST", "content-length", "3"), request("POST", "cookie", "a", "cookie", "b"), with(":path", ""))
		m.local = func(choice byte) {
			if choice < 64 {
				front.server.Drain()
			}
		}
		m.run(true)
		_ = front.socket.SetLinger(0) // it fails only if the server has reset it first
		front.socket.Close()
		testkit.Receive(t, front.served)
		checkReleased(t, &front.server.conn)
	})
}

func FuzzClientStates(f *testing.F) {
	addPrograms(f, 160)
	f.Fuzz(func(t *testing.T, program []byte) {
		b := dial(t)
		m := newMachine(b.peer, program[:min(len(program), maxProgram)],
			[]string{":status", "200"}, []string{":status", "200", "content-length", "3"},
			[]string{":status", "304", "content-length", "3"}, []string{":status", "100"}, []string{":status", "200", "x-a", "1"}, nil)
		var exchanges sync.WaitGroup
		m.local = func(choice byte) {
			u, ok := b.client.Open()
			if !ok {
				return
			}
			r := newRequest([]string{"GET", "POST", "HEAD"}[choice%3])
			_ = errors.Join(u.WriteHead(r, true), u.Flush()) // ReadHead repeats a failure
			exchanges.Go(func() { exchange(t, u, r.HasBody, choice >= 192) })
		}
		m.run(false)
		_ = b.socket.SetLinger(0) // as above
		b.socket.Close()
		testkit.Must(t, testkit.Receive(t, inBackground(func() error { exchanges.Wait(); return nil })))
		checkReleased(t, &b.client.conn)
	})
}

// exchange uses both halves of a stream at once, as the proxy does.
func exchange(t *testing.T, u message.Upstream, upload, abort bool) {
	defer u.Close()
	var uploading sync.WaitGroup
	defer uploading.Wait()
	defer u.StopBody()
	if upload {
		uploading.Go(func() { _ = errors.Join(u.WriteBody(bulk), u.End(message.Fields{field("x-a", "1")})) })
	}
	r, err := u.ReadHead()
	for err == nil && r.Interim() {
		r, err = u.ReadHead()
	}
	if err != nil || abort {
		return
	}
	if checkFields(t, r.Fields); r.HasBody {
		_ = drainChecked(t, u, r.Length)
	}
}
