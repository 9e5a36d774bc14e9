package http2

import (
	"errors"
	"math"
	"slices"
	"sync"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// side is what differs between a Server and a Client. Its methods are called
// with the lock held, except for readerDone.
type side interface {
	// onHead takes a header block that is not a trailer section. It must decode
	// the block. The stream is nil unless it is open.
	onHead(s *stream, b *headerBlock) error
	onGoAway(*h2.GoAwayFrame)
	onPingAck(payload [8]byte)
	// onReset ends an open stream that the peer has reset.
	onReset(s *stream, code h2.ErrCode) error
	onWriteError(error)
	// settle follows each run of the reader. It returns when to run again at the
	// latest, or the error that ends the connection.
	settle() (netio.Instant, error)
	readerDone(error)
}

// conn is what both ends of a connection have in common.
type conn struct {
	socket *netio.Conn
	cfg    *message.Config
	side   side
	client bool
	input
	// meter has what the streams hold, and the socket's has the rest.
	meter budget.Meter

	// mu guards what follows, and the connection's streams.
	mu      sync.Mutex
	framer  *h2.Framer
	streams map[uint32]*stream // neither closed nor reset
	lastID  uint32             // the highest that has been opened
	ignored []uint32           // streams lately reset by a Server, oldest first
	err     error              // why the connection has ended

	now        netio.Instant // when the reader last ran
	lastFrame  netio.Instant
	greeted    bool   // the peer's first SETTINGS has come
	peerLimit  uint32 // its limit on streams
	podMaxHead int64  // a pod's SETTINGS_MAX_HEADER_LIST_SIZE

	decoder *hpack.Decoder
	section Section
	encoder encoder
	chatter Allowance
	resets  Allowance
	output
	flow
}

func (c *conn) init(socket *netio.Conn, cfg *message.Config, side side, windows *windowPolicy) {
	c.socket, c.cfg, c.side = socket, cfg, side
	c.framer = h2.NewFramer((*controlQueue)(c), &c.frame)
	c.streams = make(map[uint32]*stream)
	c.now = netio.Now()
	c.peerLimit, c.podMaxHead = maxStreams, math.MaxInt64
	c.decoder = hpack.NewDecoder(hpackTable, c.section.add)
	c.encoder.limit = hpackTable
	c.flow = flow{
		windows: windows, spareWindow: windows.spare,
		sendWindow: defaultWindow, peakWindow: defaultWindow, peerWindow: defaultWindow,
	}
	c.meter.Join(socket.Shard())
	socket.Charge(connCost)
	socket.SetWatcher(nil)
	socket.SetDeadline(0)
}

// greet queues this side's first frames.
func (c *conn) greet(settings ...h2.Setting) {
	settings = append(settings, h2.Setting{ID: h2.SettingInitialWindowSize, Val: uint32(c.windows.initial)})
	c.queued(c.framer.WriteSettings(settings...))
	c.queued(c.framer.WriteWindowUpdate(0, connWindow-defaultWindow))
}

// idle reports whether a stream has never been opened. Nobody pushes.
func (c *conn) idle(id uint32) bool { return id%2 == 0 || id > c.lastID }

// maxIgnored is enough for a client that sends on all its streams, and on as
// many refused ones, before it sees their resets.
const maxIgnored = 2 * maxStreams

// sendReset resets a stream, whose frames in flight are then ignored (RFC 9113, 5.1).
func (c *conn) sendReset(id uint32, code h2.ErrCode) {
	if c.err != nil {
		return
	}
	c.queued(c.framer.WriteRSTStream(id, code))
	if client, ok := c.side.(*Client); ok {
		client.countReset(netio.Now())
		return
	}
	if len(c.ignored) == maxIgnored {
		c.ignored = slices.Delete(c.ignored, 0, maxIgnored/8)
	}
	c.ignored = append(c.ignored, id)
}

// ignores reports whether frames on a closed stream are to be expected. A pod's
// always are: its connection carries the requests of many clients.
func (c *conn) ignores(id uint32) bool { return c.client || slices.Contains(c.ignored, id) }

// fail ends the connection and its streams. Output that is queued still goes
// out, with a GOAWAY if the peer is at fault.
func (c *conn) fail(err error, lastAccepted uint32) {
	if c.err != nil {
		return
	}
	if v, ok := errors.AsType[*violation](err); ok {
		c.queued(c.framer.WriteGoAway(lastAccepted, v.code, []byte(v.reason)))
	}
	c.err = err
	for _, s := range c.streams {
		s.lose(s.connectionError())
	}
	c.wakeStalled()
	c.socket.Wake()
}

// onWriteError is the [side]'s method, unless that has its own.
func (c *conn) onWriteError(err error) { c.fail(err, 0) }

// contain is deferred by the package's own goroutines, so that a panic costs
// one connection and not the process. The lock must not be held by then.
func (c *conn) contain() {
	if value := recover(); value != nil {
		c.panicked(value)
	}
}

func (c *conn) panicked(value any) {
	c.cfg.OnPanic(value)
	c.socket.Reset() // the reader notices, and fails the streams
}
