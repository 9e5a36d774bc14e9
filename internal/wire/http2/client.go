package http2

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Client is the router's end of one connection to a pod. Any goroutine may call
// its methods, and none of them waits.
type Client struct {
	conn

	// The connection's lock guards these.
	leased    int  // streams between Open and Close
	draining  bool // no stream may be opened any more
	refusing  bool // nor may one that is leased begin
	closing   bool
	idleSince netio.Instant
	resetAt   []netio.Instant // within resetWindow, oldest first
}

// NewClient takes over a connection and greets the pod, without waiting for it.
func NewClient(socket *netio.Conn, cfg *message.Config) (*Client, error) {
	c := new(Client)
	c.init(socket, cfg, c, &downloadWindows)
	c.client, c.idleSince = true, c.now
	// A new socket has room, so this does not wait.
	if _, err := socket.Write([]byte(Preface)); err != nil {
		socket.Close()
		return nil, fmt.Errorf("sending the HTTP/2 preface: %w", err)
	}
	socket.SetTimeout(0) // each stream has its own
	c.mu.Lock()
	defer c.mu.Unlock()
	c.greet(h2.Setting{ID: h2.SettingEnablePush, Val: 0})
	socket.Go((*reader)(&c.conn))
	return c, nil
}

// Open reserves a stream, which must be closed. It declines when the connection
// is at the pod's limit, clogged by uploads that the pod does not read, or no
// longer usable.
func (c *Client) Open() (message.Upstream, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.usable() || c.leased >= int(c.peerLimit) || c.leased > 0 && c.sendWindow <= c.reserve() {
		return nil, false
	}
	c.leased++
	c.idleSince = 0
	u := upstreams.Get().(*upstream)
	u.conn, u.client, u.upstream = &c.conn, c, u
	return u, true
}

func (c *Client) usable() bool { return c.err == nil && !c.draining }

// Usable reports whether streams can be opened, now or once others have ended.
// A connection that is not usable never will be, and closes by itself.
func (c *Client) Usable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usable()
}

// IdleSince returns when the last stream was closed, or zero if one is open.
func (c *Client) IdleSince() netio.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.idleSince
}

// LastFrame returns when the pod last sent a frame, or zero if it has not.
func (c *Client) LastFrame() netio.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastFrame
}

// Drain opens no more streams, and closes the connection after the last. Those
// that are leased may still begin, unless they would have to wait.
func (c *Client) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
	c.closeIfDrained()
}

// A pod answers too many resets by closing the connection, on which other clients
// depend. Netty allows 200 in 30 s, which covers maxResets and then maxStreams more.
const (
	maxResets   = 64
	resetWindow = 30 * time.Second
)

// countReset drains a connection that has sent its share of resets.
func (c *Client) countReset(now netio.Instant) {
	if c.draining {
		return
	}
	expired, _ := slices.BinarySearch(c.resetAt, now.Add(-resetWindow))
	c.resetAt = append(slices.Delete(c.resetAt, 0, expired), now)
	c.draining = len(c.resetAt) >= maxResets
}

func (c *Client) closeIfDrained() {
	if c.draining && c.leased == 0 {
		c.hangUp(net.ErrClosed)
	}
}

// Close fails the streams that are open, and closes the connection.
func (c *Client) Close() { c.readerDone(net.ErrClosed) }

func (c *Client) readerDone(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hangUp(err)
}

// farewellTime limits the wait for a pod to take the last frames.
const farewellTime = time.Second

func (c *Client) hangUp(err error) {
	if c.closing {
		return
	}
	c.closing = true
	if c.err == nil && err == net.ErrClosed {
		c.queued(c.framer.WriteGoAway(0, h2.ErrCodeNo, nil))
	}
	c.fail(err, 0)
	giveUp := time.AfterFunc(farewellTime, c.socket.Reset)
	c.whenWritten(func() {
		go func() { // close_notify may have to wait, and the lock is held
			defer giveUp.Stop()
			c.socket.Finish()
		}()
	})
}

func (c *Client) onHead(s *stream, b *headerBlock) error {
	switch {
	case c.idle(b.id):
		return protocolError("HEADERS on an idle stream")
	case s == nil:
		return c.skipBlock(b)
	}
	return s.upstream.onHead(b)
}

func (c *Client) onReset(s *stream, code h2.ErrCode) error {
	if code == h2.ErrCodeRefusedStream && !s.upstream.answered {
		s.lose(message.ErrRefused)
	} else {
		s.lose(message.ResetError{Code: uint32(code)})
	}
	return nil
}

func (c *Client) onGoAway(f *h2.GoAwayFrame) {
	c.draining, c.refusing = true, true
	for id, s := range c.streams {
		if id > f.LastStreamID && !s.upstream.answered {
			s.lose(message.ErrRefused)
		}
	}
	c.wakeStalled()
}

func (c *Client) onPingAck([8]byte) {}

// onWriteError leaves a connection that the pod has closed to the reader. Before
// its end that may find responses, and a GOAWAY that makes other requests safe
// to send again.
func (c *Client) onWriteError(err error) {
	if !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		c.fail(err, 0)
		return
	}
	c.draining, c.refusing = true, true
	c.socket.Recheck()
	c.socket.Wake()
}

func (c *Client) settle() (netio.Instant, error) {
	// A pod that allows no streams says nothing of when it will again.
	c.draining = c.draining || c.peerLimit == 0
	c.closeIfDrained()
	return netio.Never, c.err
}
