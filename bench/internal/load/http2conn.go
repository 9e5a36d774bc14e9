package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	// window is so large that the generator never holds a response back.
	window = 1 << 30
	// maxStreamID retires a connection well before its IDs run out.
	maxStreamID = 1 << 30
)

var errGoneAway = errors.New("the server ended the connection with GOAWAY")

// stream belongs to the connection from open until a value is sent on done.
type stream struct {
	id         uint32
	status     int
	grpcStatus string
	body       []byte
	done       chan error
}

// http2Conn is a client connection that does no more than load needs. With
// net/http's, the generator would always be slower than the proxy.
type http2Conn struct {
	conn    net.Conn
	plan    *Plan
	retired atomic.Bool // it takes no more streams
	wake    chan struct{}
	ended   chan struct{}

	mu      sync.Mutex
	framer  *http2.Framer // writes to queued, which cannot fail; only read uses its reading half
	queued  bytes.Buffer
	encoder *hpack.Encoder
	block   bytes.Buffer
	streams map[uint32]*stream
	nextID  uint32
	credit  int       // the connection's send window
	starved []*stream // those whose body awaits credit
	unacked int       // bytes received since the last WINDOW_UPDATE
	err     error
}

func newHTTP2Conn(conn net.Conn, plan *Plan) *http2Conn {
	c := &http2Conn{
		conn: conn, plan: plan, wake: make(chan struct{}, 1), ended: make(chan struct{}),
		streams: map[uint32]*stream{}, nextID: 1, credit: 65535,
	}
	c.encoder = hpack.NewEncoder(&c.block)
	c.framer = http2.NewFramer(&c.queued, bufio.NewReaderSize(conn, 64<<10))
	c.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.framer.MaxHeaderListSize = maxHead
	c.framer.SetReuseFrames()
	c.queued.WriteString(http2.ClientPreface)
	_ = c.framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: window})
	_ = c.framer.WriteWindowUpdate(0, window)
	go c.read()
	go c.write()
	return c
}

func (c *http2Conn) open(s *stream, target Target) {
	c.mu.Lock()
	defer c.unlock()
	if c.err != nil {
		s.done <- c.err
		return
	}
	s.id = c.nextID
	c.streams[s.id] = s
	if c.nextID += 2; c.nextID > maxStreamID {
		c.retired.Store(true)
	}
	grpc := c.plan.Protocol == GRPC
	method, scheme := "GET", "https"
	if grpc {
		method = "POST"
	}
	if c.plan.TLS == nil {
		scheme = "http"
	}
	c.block.Reset()
	c.field(":method", method)
	c.field(":scheme", scheme)
	c.field(":authority", target.Host)
	c.field(":path", target.Path)
	for _, h := range c.plan.Headers {
		c.field(strings.ToLower(h.Name), h.Value)
	}
	if grpc {
		c.field("content-type", "application/grpc")
		c.field("te", "trailers")
	}
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: c.block.Bytes(), EndHeaders: true, EndStream: !grpc})
	if grpc {
		c.starved = append(c.starved, s)
		c.sendBodies()
	}
}

func (c *http2Conn) field(name, value string) {
	_ = c.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
}

func (c *http2Conn) sendBodies() {
	for len(c.starved) > 0 && c.credit >= len(grpcRequest) {
		c.credit -= len(grpcRequest)
		_ = c.framer.WriteData(c.starved[0].id, true, grpcRequest)
		c.starved = c.starved[1:]
	}
}

// cancel gives up on a stream, unless it has just ended.
func (c *http2Conn) cancel(s *stream, cause error) {
	c.mu.Lock()
	defer c.unlock()
	if c.streams[s.id] == s {
		_ = c.framer.WriteRSTStream(s.id, http2.ErrCodeCancel)
		c.finish(s, cause)
	}
}

func (c *http2Conn) finish(s *stream, err error) {
	delete(c.streams, s.id)
	c.starved = slices.DeleteFunc(c.starved, func(other *stream) bool { return other == s })
	s.done <- err
	if c.retired.Load() && len(c.streams) == 0 {
		c.conn.Close()
	}
}

// unlock also has whatever was queued sent.
func (c *http2Conn) unlock() {
	if c.queued.Len() > 0 {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	c.mu.Unlock()
}

func (c *http2Conn) write() {
	var batch []byte
	for {
		select {
		case <-c.wake:
		case <-c.ended:
			return
		}
		runtime.Gosched() // Workers that are ready add their requests to this write.
		c.mu.Lock()
		batch = append(batch[:0], c.queued.Bytes()...)
		c.queued.Reset()
		c.mu.Unlock()
		if len(batch) > 0 {
			_, _ = c.conn.Write(batch) // The reader meets the same failure, after any GOAWAY.
		}
	}
}

func (c *http2Conn) read() {
	defer close(c.ended)
	defer c.conn.Close()
	for {
		frame, err := c.framer.ReadFrame()
		c.mu.Lock()
		if err != nil {
			c.refuse(0, err)
			c.mu.Unlock()
			return
		}
		c.handle(frame)
		c.unlock()
	}
}

// refuse fails the streams after last, and all future ones.
func (c *http2Conn) refuse(last uint32, err error) {
	c.retired.Store(true)
	if c.err == nil {
		c.err = err
	}
	for id, s := range c.streams {
		if id > last {
			c.finish(s, err)
		}
	}
}

func (c *http2Conn) handle(frame http2.Frame) {
	s := c.streams[frame.Header().StreamID]
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		if s != nil {
			c.handleHeaders(s, f)
		}
	case *http2.DataFrame:
		c.handleData(s, f)
	case *http2.RSTStreamFrame:
		if s != nil {
			c.finish(s, fmt.Errorf("stream reset: %v", f.ErrCode))
		}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.credit += int(f.Increment)
			c.sendBodies()
		}
	case *http2.SettingsFrame:
		if size, ok := f.Value(http2.SettingHeaderTableSize); ok {
			c.encoder.SetMaxDynamicTableSize(size)
		}
		if !f.IsAck() {
			_ = c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
		}
	case *http2.GoAwayFrame:
		if f.ErrCode != http2.ErrCodeNo {
			c.refuse(0, fmt.Errorf("GOAWAY: %v", f.ErrCode))
		}
		c.refuse(f.LastStreamID, errGoneAway)
	}
}

func (c *http2Conn) handleHeaders(s *stream, f *http2.MetaHeadersFrame) {
	for _, field := range f.Fields {
		switch field.Name {
		case ":status":
			s.status, _ = strconv.Atoi(field.Value)
		case "grpc-status":
			s.grpcStatus = field.Value
		}
	}
	if f.StreamEnded() {
		c.finish(s, nil)
	}
}

func (c *http2Conn) handleData(s *stream, f *http2.DataFrame) {
	if c.unacked += int(f.Length); c.unacked > window/2 {
		_ = c.framer.WriteWindowUpdate(0, uint32(c.unacked))
		c.unacked = 0
	}
	if s == nil {
		return
	}
	if s.body = append(s.body, f.Data()...); len(s.body) > maxBody {
		_ = c.framer.WriteRSTStream(s.id, http2.ErrCodeCancel)
		c.finish(s, errors.New("the body is too large"))
	} else if f.StreamEnded() {
		c.finish(s, nil)
	}
}

func (c *http2Conn) close() {
	c.conn.Close()
	<-c.ended
}
