package netio

import (
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// ServerTLS makes a server's handshake, within the connection's deadline and
// timeouts. From then on, reads and writes go through TLS.
func (c *Conn) ServerTLS(config *tls.Config) error { return c.handshake(tls.Server, config, true) }

// ClientTLS is ServerTLS for a client.
func (c *Conn) ClientTLS(config *tls.Config) error { return c.handshake(tls.Client, config, false) }

func (c *Conn) handshake(wrap func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config, inTurns bool) error {
	t := &tlsLayer{socket: c, mayHold: true, takesTurns: inTurns}
	defer t.endTurn()
	t.conn = wrap((*tlsSocket)(t), config)
	if err := t.conn.Handshake(); err != nil {
		return err
	}
	t.established, c.tls = true, t
	return nil
}

// TLS returns the result of the handshake, if there was one.
func (c *Conn) TLS() (state tls.ConnectionState, ok bool) {
	if c.tls == nil {
		return state, false
	}
	return c.tls.conn.ConnectionState(), true
}

// endTLS sends close_notify, if this is a TLS connection.
func (c *Conn) endTLS() error {
	if c.tls == nil {
		return nil
	}
	return c.tls.conn.CloseWrite()
}

// tlsLayer runs crypto/tls over a socket that does not block reads, so that all
// waiting for input, and every timeout, happens outside it.
type tlsLayer struct {
	conn        *tls.Conn
	socket      *Conn
	established bool
	mayHold     bool // crypto/tls may have input that it has not handed over
	// These are for the handshake; see handshakeTurns.
	takesTurns, hasTurn, answered bool

	input recordCount

	mu     sync.Mutex // a reader writes too, to answer a key update
	gather []byte     // while not nil, records collect here
}

func (t *tlsLayer) tryRead(p []byte) (n int, err error) {
	if !t.socket.Readable() {
		return 0, nil
	}
	for n < len(p) && err == nil { // one record a call
		var got int
		got, err = t.conn.Read(p[n:])
		n += got
		// Asking again, only to learn that it has nothing, would cost an allocation.
		if err == nil && n < len(p) { // so a record has been handed over to its end
			if t.input.whole--; t.input.whole == 0 && t.socket.unread == nil && t.socket.state.Load()&reading.ready == 0 {
				t.mayHold = false
				return n, nil
			}
		}
	}
	_, drained := err.(errDrained) //nolint:errorlint // It is never wrapped.
	if drained {
		t.input.whole = 0
	}
	if t.mayHold = !drained; drained || n > 0 {
		return n, nil // crypto/tls repeats any other error on the next call
	}
	return 0, err
}

const recordSize = 16 << 10

// gatherBuffer holds a Buffer's worth of records with their overhead.
type gatherBuffer [BufferSize + 8<<10]byte

var gatherBuffers = sync.Pool{New: func() any { return new(gatherBuffer) }}

// write sends several records in one system call, where crypto/tls would make
// one for each.
func (t *tlsLayer) write(p []byte) (sent int, err error) {
	if len(p) <= recordSize {
		return t.conn.Write(p)
	}
	buffer := gatherBuffers.Get().(*gatherBuffer)
	defer gatherBuffers.Put(buffer)
	for sent < len(p) && err == nil {
		t.mu.Lock()
		t.gather = buffer[:0]
		t.mu.Unlock()

		var n int
		n, err = t.conn.Write(p[sent:min(len(p), sent+BufferSize)])

		t.mu.Lock()
		if err == nil {
			_, err = t.socket.writeRaw(t.gather)
		}
		t.gather = nil
		t.mu.Unlock()
		sent += n
	}
	return sent, err
}

// recordCount follows the records that crypto/tls is given.
type recordCount struct {
	// whole is at least the number of complete records that it still holds.
	whole int32
	// Of the record in progress, seen bytes of the header have come, and missing
	// bytes of the content have not.
	seen, missing uint16
}

func (r *recordCount) add(p []byte) {
	const headerSize = 5
	for len(p) > 0 {
		n := 1
		if r.seen < headerSize {
			r.seen, r.missing = r.seen+1, r.missing<<8|uint16(p[0]) // it ends with the length
		} else {
			n = min(len(p), int(r.missing))
			r.missing -= uint16(n)
		}
		if p = p[n:]; r.seen == headerSize && r.missing == 0 {
			r.whole, r.seen = r.whole+1, 0
		}
	}
}

// errDrained is temporary, which crypto/tls takes to mean that the connection
// is intact and the read may be repeated.
type errDrained struct{}

func (errDrained) Error() string   { return "no input has arrived" }
func (errDrained) Timeout() bool   { return true }
func (errDrained) Temporary() bool { return true }

// tlsSocket is the net.Conn beneath crypto/tls.
type tlsSocket tlsLayer

func (t *tlsSocket) Read(p []byte) (int, error) {
	read := t.socket.tryReadRaw
	if !t.established {
		read = (*tlsLayer)(t).readInTurn
	}
	n, err := read(p)
	if t.input.add(p[:n]); n == 0 && err == nil {
		err = errDrained{}
	}
	return n, err
}

func (t *tlsSocket) Write(p []byte) (int, error) {
	(*tlsLayer)(t).endTurnToAnswer()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gather == nil {
		return t.socket.writeRaw(p)
	}
	t.gather = append(t.gather, p...)
	return len(p), nil
}

func (t *tlsSocket) Close() error         { return t.socket.Close() }
func (t *tlsSocket) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(t.socket.LocalAddr()) }
func (t *tlsSocket) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(t.socket.remote) }

// The socket's own timeouts apply, and not the deadlines that crypto/tls sets.

func (t *tlsSocket) SetDeadline(time.Time) error      { return nil }
func (t *tlsSocket) SetReadDeadline(time.Time) error  { return nil }
func (t *tlsSocket) SetWriteDeadline(time.Time) error { return nil }
