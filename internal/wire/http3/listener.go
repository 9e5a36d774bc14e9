// Package http3 serves HTTP/3 (RFC 9114) to clients, as [message.Downstream]s.
//
// QUIC is quic-go's, and so is QPACK. The frames are read here, because that library's
// server yields net/http's requests, which have lost the order of their headers.
// Header sections pass the very checks of package http2.
//
// A connection is accepted only once its handshake is complete, so the client's
// address and certificate are proved, and no request can be a replay of 0-RTT.
// Each request has a goroutine, and reads its own stream.
package http3

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Protocol is the name of HTTP/3 in ALPN and in Alt-Svc.
const Protocol = "h3"

const (
	// maxStreams limits a connection's requests at once.
	maxStreams = 128
	// From busyHandshakes at once, a client must first prove its address, which costs
	// it a round trip and the router no state. Beyond maxHandshakes it is refused.
	busyHandshakes, maxHandshakes = 64, 1024
)

// Config is shared by many connections, and must not change once in use. All of it is required.
type Config struct {
	*message.Config
	TLS *tls.Config
	// Admits is asked before a handshake begins. The address may be forged.
	Admits func(netip.Addr) bool
	Counts *Counts
}

// Counts are the outcomes of clients' first packets.
type Counts struct{ Completed, Failed, Refused, Retried atomic.Uint64 }

// Socket is a UDP socket, which another process may share.
type Socket interface {
	net.PacketConn
	// NewConnectionID returns an ID whose packets reach this process. All are of one length.
	NewConnectionID() []byte
}

type connectionIDs struct{ Socket }

func (s connectionIDs) ConnectionIDLen() int { return len(s.NewConnectionID()) }

func (s connectionIDs) GenerateConnectionID() (quic.ConnectionID, error) {
	return quic.ConnectionIDFromBytes(s.NewConnectionID()), nil
}

// Listener accepts the connections of one socket.
type Listener struct {
	config      *Config
	transport   *quic.Transport
	listener    *quic.Listener
	handshakes  atomic.Int64
	connections sync.WaitGroup

	// mu keeps connections from being added to once it is draining.
	mu       sync.Mutex
	draining bool
}

// Listen takes over the socket, unless it fails.
func Listen(socket Socket, config *Config) (l *Listener, err error) {
	l = &Listener{config: config}
	l.transport = &quic.Transport{Conn: socket, ConnectionIDGenerator: connectionIDs{socket}, VerifySourceAddress: l.wantsProof, ConnContext: l.begin}
	l.listener, err = l.transport.Listen(config.TLS, &quic.Config{
		HandshakeIdleTimeout: config.HeadTimeout / 2, MaxIdleTimeout: max(config.IdleTimeout, 6*heartbeat),
		MaxIncomingStreams: maxStreams, MaxIncomingUniStreams: 8, RequireStreamCreditRelease: true,
		InitialStreamReceiveWindow: streamWindow, MaxStreamReceiveWindow: maxStreamWindow,
		InitialConnectionReceiveWindow: connWindow, MaxConnectionReceiveWindow: maxConnWindow,
		AllowConnectionWindowIncrease: allowLargerWindow,
	})
	return l, err
}

func (l *Listener) wantsProof(net.Addr) bool {
	busy := l.handshakes.Load() >= busyHandshakes || budget.Reached(budget.Shrinking)
	if busy {
		l.config.Counts.Retried.Add(1)
	}
	return busy
}

var errRefused = errors.New("no new connections for now")

// begin lets a handshake start. Ctx ends with the connection.
func (l *Listener) begin(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	a := &account{remote: addrOf(client.RemoteAddr), began: netio.Now(), window: connWindow}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining || l.handshakes.Load() >= maxHandshakes || budget.Reached(budget.Pausing) || !l.config.Admits(a.remote.Addr()) {
		l.config.Counts.Refused.Add(1)
		return nil, errRefused
	}
	l.connections.Add(1)
	l.handshakes.Add(1)
	a.meter.Join(netio.AnyShard())
	a.meter.Add(connCost)
	context.AfterFunc(ctx, func() {
		defer l.connections.Done()
		l.settle(a, &l.config.Counts.Failed)
		a.meter.Close()
	})
	return context.WithValue(ctx, accountKey{}, a), nil
}

func (l *Listener) settle(a *account, outcome *atomic.Uint64) {
	if a.settled.CompareAndSwap(false, true) {
		l.handshakes.Add(-1)
		outcome.Add(1)
	}
}

// Accept returns the next connection, which the caller serves or cuts. After an
// error there is no other, and the socket is closed.
func (l *Listener) Accept() (*Conn, error) {
	conn, err := l.listener.Accept(context.Background())
	if err != nil {
		l.Drain()
		l.connections.Wait() // they tell their clients as they end
		l.transport.Close()
		l.transport.Conn.Close()
		return nil, err
	}
	a := accountOf(conn.Context())
	l.settle(a, &l.config.Counts.Completed)
	return &Conn{quic: conn, config: l.config, account: a, streams: map[quic.StreamID]*downstream{}}, nil
}

// Drain refuses new clients. Accept fails once the last connection has ended.
func (l *Listener) Drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draining = true
	go func() {
		l.connections.Wait()
		l.listener.Close()
	}()
}

// Close is Drain that also ends the handshakes.
func (l *Listener) Close() { l.listener.Close() }
