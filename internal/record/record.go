// Package record describes one exchange, for metrics and logs. The proxy fills
// a Record in as the exchange goes on, and shows it to an [Observer].
package record

import (
	"crypto/tls"
	"net/netip"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Observer is told what the proxy does. Its methods run on the request path, on
// many goroutines at once: they must not block, nor keep their argument.
type Observer interface {
	// Opened reports a connection as it is accepted, Secured after its TLS
	// handshake, and Closed at its end.
	Opened(*Connection)
	Secured(*Connection)
	Closed(*Connection)
	// Requested sees a request head as it arrived, and Responded a pod's final
	// head, before any policy edits them. This is when to capture headers.
	Requested(*Record)
	Responded(*Record, *message.Response)
	// Done sees every HTTP exchange, and every relayed connection, at its end.
	Done(*Record)
}

// Frontend is the kind of listener that accepted a connection.
type Frontend uint8

// The kinds of listener.
const (
	FrontendHTTP Frontend = iota
	FrontendHTTPS
	FrontendTCP
)

// Connection is a client's connection.
type Connection struct {
	// Socket is nil for HTTP/3, which has the result of its handshake in QUIC.
	Socket   *netio.Conn
	QUIC     *tls.ConnectionState
	Frontend Frontend
	// Shard is where its exchanges are counted, and find their connections to pods.
	Shard percpu.Shard
	// Client and the dialled address are those of the PROXY header, if any. The
	// IP of Dialled is unspecified on a wildcard listener; see DialledAddr.
	Client, Dialled netip.AddrPort
	Accepted        netio.Instant
	// Handshake is the time until the PROXY header and TLS were done with.
	Handshake time.Duration
	// Secure means that the router terminated TLS.
	Secure bool
	SNI    string

	// The rest is set by the time of Closed.

	// Exchanges counts the calls of Done.
	Exchanges int64
	// In and Out are the bytes on the socket.
	In, Out int64
	// Cause says why a connection ended before its first exchange.
	Cause Cause
}

// DialledAddr returns Dialled in full, asking the kernel if need be.
func (c *Connection) DialledAddr() netip.AddrPort {
	if c.Dialled.Addr().IsUnspecified() && c.Socket != nil {
		if local := c.Socket.LocalAddr(); local.IsValid() {
			return netip.AddrPortFrom(local.Addr(), c.Dialled.Port())
		}
	}
	return c.Dialled
}

// TLS returns the result of the client's handshake, if the router made one.
func (c *Connection) TLS() (tls.ConnectionState, bool) {
	if c.QUIC != nil {
		return *c.QUIC, true
	}
	if !c.Secure || c.Socket == nil {
		return tls.ConnectionState{}, false
	}
	return c.Socket.TLS()
}

// Record is one HTTP exchange, or one relayed connection.
type Record struct {
	Conn *Connection
	// Behind is the client that a trusted proxy has named, if one has.
	Behind netip.Addr
	// Route and RouteCounters are nil when no route matched.
	Route         *table.Route
	RouteCounters *Counters

	// Request is nil for a relayed connection, and partly empty for a request
	// that could not be read. Policies edit it; Target and Host are as sent.
	Request      *message.Request
	Target, Host string
	// UniqueID is set when the router adds such a header.
	UniqueID string
	// Trace is nil unless tracing is on, and for what is no HTTP request.
	Trace *Trace

	// Start is when the head had been read. Idle is the connection's wait before it.
	Start, End netio.Instant
	Idle       time.Duration
	message.Usage

	// Status is what the client was sent, or zero.
	Status int
	Cause  Cause
	// Err has the details of Cause. It may quote a peer.
	Err   error
	Phase Phase
	// Cookie is the fate of the sticky cookie, in the stock log's two letters.
	Cookie [2]byte

	Upstream Upstream

	// Notes belongs to the observer, from Requested to Done. It arrives empty,
	// with the capacity that earlier exchanges left.
	Notes []byte
}

// ClientAddr returns the client as allowlists, limits and logs know it. Behind a
// proxy its port is not known, and so is zero.
func (r *Record) ClientAddr() netip.AddrPort {
	if r.Behind.IsValid() {
		return netip.AddrPortFrom(r.Behind, 0)
	}
	return r.Conn.Client
}

// Path returns Target without its query.
func (r *Record) Path() string {
	path, _, _ := strings.Cut(r.Target, "?")
	return path
}

// Phase is how far an exchange got.
type Phase uint8

// The phases, in order.
const (
	PhaseRequest Phase = iota
	PhaseQueue
	PhaseConnect
	PhaseResponse
	PhaseData
	PhaseDone
)

// NotReached is the duration of a step that did not finish.
const NotReached time.Duration = -1

// Upstream is the pod's side of an exchange.
type Upstream struct {
	// Endpoint is the last one tried. It, Service, Zone and Counters are unset if
	// none was picked.
	Endpoint      *table.Endpoint
	Service, Zone string
	// Counters belongs to this endpoint on this route.
	Counters *Counters
	// Local is the router's end of the connection, if somebody asked for it.
	Local netip.AddrPort

	Crossing Crossing
	// Retries counts failed connects, and Moved says that another endpoint was
	// tried after one.
	Retries         int
	Moved, Replayed bool
	Reused          bool
	// QueuedBehind is how many were waiting when this request began to.
	QueuedBehind int

	Queue, Connect, Response time.Duration
}

// Crossing says why a request left the router's zone.
type Crossing uint8

// The reasons for crossing a zone.
const (
	CrossingNone      Crossing = iota // it did not
	CrossingUnknown                   // the router's zone or the pod's is not known
	CrossingCookie                    // the client's cookie names that pod
	CrossingSource                    // the source algorithm ignores zones
	CrossingOff                       // the zone policy is off
	CrossingCapacity                  // the zone has less than its share of the pods
	CrossingNoLocal                   // the zone has no usable pod
	CrossingFailover                  // a retry, second dial or replay
	CrossingSlow                      // local pods are slow
	CrossingYardstick                 // the trickle that measures other zones
	Crossings                         // how many there are
)

// String returns the reason as a metric label.
func (c Crossing) String() string {
	return [Crossings]string{
		"local", "unknown_zone", "cookie", "source", "policy_off",
		"capacity", "no_local_pod", "failover", "slow_zone", "yardstick",
	}[c]
}
