package proxy

import (
	"errors"
	"hash/maphash"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/http3"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/internal/wire/proxyproto"
	"github.com/zonerouter/zonerouter/tls/clientauth"
	"github.com/zonerouter/zonerouter/tls/sni"
)

// client is a downstream connection.
type client struct {
	record.Connection
	server *Server
	*setup

	previous, next *client

	started  bool
	hello    uint64 // the hash of the ClientHello
	preamble int64  // the length of the PROXY header
	h1       http1.Server
	h2       atomic.Pointer[http2.Server]
	alpnH2   bool
	h3       *http3.Conn // in place of Socket, h1 and h2
	altSvc   string      // empty unless the client is told of HTTP/3

	ip, port  string               // as the forwarded headers give them
	identity  *clientauth.Identity // nil unless client certificates are in use
	private   upstream.Private
	lastEnd   netio.Instant // of the previous HTTP/1 exchange
	exchanges atomic.Int64
	tunnelled atomic.Pointer[netio.Conn] // the pod's side of a tunnel
	standing
}

var frontends = [...]record.Frontend{
	table.ProtocolHTTP: record.FrontendHTTP, table.ProtocolTLS: record.FrontendHTTPS, table.ProtocolTCP: record.FrontendTCP,
}

func (s *Server) open(l *listener, socket *netio.Conn) {
	c := &client{server: s, setup: l.setup.Load(), port: l.port}
	c.Connection = record.Connection{
		Socket: socket, Shard: socket.Shard(), Frontend: frontends[c.Protocol],
		Client: socket.RemoteAddr(), Dialled: l.public, Accepted: netio.Now(),
	}
	c.enrol()
	s.clients.add(c)
	if s.draining.Load() {
		c.drain()
	}
	if s.clients.cut.Load() {
		socket.Close()
	}
	socket.Go(c)
}

// Run serves the connection until it ends or falls idle. It is called again
// each time that an idle connection has something to do.
func (c *client) Run() {
	parked := false
	defer func() {
		if value := recover(); value != nil {
			c.server.logPanic(value)
		}
		if !parked {
			c.close()
		}
	}()
	if !c.started {
		c.started = true
		c.server.config.Observer.Opened(&c.Connection)
		if !c.begin() {
			return
		}
	}
	if !c.alpnH2 {
		outcome := c.h1.Serve(c)
		if parked = outcome == http1.Parked; outcome != http1.Preface {
			return
		}
	}
	h2 := http2.NewServer(c.Socket, &c.server.codecs, c)
	if c.h2.Store(h2); c.server.draining.Load() {
		h2.Drain()
	}
	parked = true
	h2.Start(c.closeHTTP2)
}

func (c *client) closeHTTP2() {
	switch err := c.h2.Load().EarlyFailure(); {
	case errors.Is(err, http2.ErrEmpty):
		c.Cause = record.CauseEmptyConnection
	case err != nil:
		c.Cause = causeOf(&clientError{err})
	}
	c.close()
}

// begin does all that comes before HTTP, and reports whether HTTP follows.
func (c *client) begin() bool {
	var relayed *rule
	var ok bool
	c.Socket.Opening(func() { relayed, ok = c.greet() })
	if c.Socket.Charge(-c.openingCost()); !ok {
		return false
	}
	c.Socket.SetDeadline(0)
	c.lastEnd = netio.Now()
	c.Handshake = c.lastEnd.Sub(c.Accepted)
	if relayed != nil {
		c.relay(relayed)
		return false
	}
	c.ip = c.Client.Addr().String()
	c.h1.Init(c.Socket, &c.server.codecs, c)
	return true
}

func (c *client) expectsProxyHeader() bool {
	trusted := c.server.config.TrustedProxies
	return c.AcceptProxy && (len(trusted) == 0 || trusted.Has(c.Client.Addr()))
}

// greet reads the PROXY header and the ClientHello. It returns the rule that
// relays the connection, or else makes the handshake.
func (c *client) greet() (relayed *rule, ok bool) {
	if c.expectsProxyHeader() && !c.readProxyHeader() || c.Protocol == table.ProtocolTLS && !c.readServerName() {
		return nil, false
	}
	if c.Protocol == table.ProtocolHTTP {
		return nil, true
	}
	return c.openOrRelay()
}

func (c *client) readProxyHeader() bool {
	c.Socket.SetDeadline(c.Accepted.Add(c.server.config.HeadTimeout))
	err := c.inspect(proxyproto.ErrIncomplete, func(data []byte) (used int, err error) {
		header, n, err := proxyproto.Parse(data)
		if err == nil && header.Source.IsValid() {
			c.Client, c.Dialled = header.Source, header.Destination
			c.port = strconv.Itoa(int(c.Dialled.Port()))
			c.proxied.Store(new(c.Client.Addr()))
		}
		c.preamble = int64(n)
		return n, err
	})
	return err == nil || c.failEarly(record.CauseBadProxyHeader)
}

// readServerName leaves a ClientHello that is late or huge to TLS termination,
// as the stock router does.
func (c *client) readServerName() bool {
	c.Socket.SetDeadline(netio.Now().Add(c.server.config.InspectDelay))
	err := c.inspect(sni.ErrIncomplete, func(data []byte) (used int, err error) {
		c.SNI, err = sni.Parse(data)
		c.hello = maphash.Bytes(helloSeed, data)
		return 0, err
	})
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, sni.ErrTooLarge) ||
		c.failEarly(record.CauseClientHandshake)
}

// inspect shows parse the connection's first bytes for as long as it finds them
// incomplete, and puts back those that it did not use. No buffer is held while
// waiting.
func (c *client) inspect(incomplete error, parse func([]byte) (used int, err error)) error {
	var earlier []byte
	for {
		if err := c.Socket.WaitRead(); err != nil {
			c.Socket.Unread(earlier)
			return err
		}
		buffer := netio.GetBuffer()
		n, err := c.Socket.TryRead(buffer[:])
		data, used := buffer[:n], 0
		if earlier != nil {
			earlier = append(earlier, data...)
			data = earlier
		}
		if n > 0 {
			used, err = parse(data)
		}
		more := errors.Is(err, incomplete) || n == 0 && err == nil
		if !more {
			c.Socket.Unread(data[used:])
		} else if earlier == nil {
			earlier = append(earlier, data...)
		}
		if buffer.Release(); !more {
			return err
		}
		if n > 0 {
			c.Socket.Acknowledge()
		}
	}
}

// failEarly notes why a connection ends before any exchange, and returns false.
func (c *client) failEarly(cause record.Cause) bool {
	if received, _ := c.Socket.Traffic(); received == c.preamble {
		cause = record.CauseEmptyConnection
	}
	c.Cause = cause
	return false
}

// drain asks the connection to end as soon as that harms no request.
func (c *client) drain() {
	if c.h3 != nil {
		c.h3.Drain()
		return
	}
	c.h1.Drain()
	if h2 := c.h2.Load(); h2 != nil {
		h2.Drain()
	}
	c.Socket.Wake()
}

// cut ends the connection now, with a reset, so that nothing looks complete.
// A tunnel may be waiting on its pod's side only.
func (c *client) cut() {
	if c.h3 != nil {
		c.h3.Cut()
		return
	}
	c.Socket.Reset()
	if pod := c.tunnelled.Load(); pod != nil {
		pod.Close()
	}
}

func (c *client) close() {
	s := c.server
	c.private.Close()
	c.resign()
	c.Exchanges = c.exchanges.Load()
	if c.h3 != nil {
		c.In, c.Out = c.h3.Traffic()
		s.config.Observer.Closed(&c.Connection)
		c.h3.Cut()
	} else {
		c.In, c.Out = c.Socket.Traffic()
		s.config.Observer.Closed(&c.Connection)
		c.Socket.Close()
	}
	s.clients.remove(c)
	s.slots.giveBack()
}
