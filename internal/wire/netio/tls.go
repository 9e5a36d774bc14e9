package netio

import (
	"crypto/tls"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"time"
)

// ServerTLS makes a server's handshake, within the connection's deadline and
// timeouts. From then on, reads and writes go through TLS.
func (c *Conn) ServerTLS(config *tls.Config) error {
	return c.handshake(tls.Server, config, handshakeTurns())
}

// ClientTLS is ServerTLS for a client.
func (c *Conn) ClientTLS(config *tls.Config) error { return c.handshake(tls.Client, config, nil) }

func (c *Conn) handshake(wrap func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config, turns *turns) error {
	t := &tlsLayer{socket: c, mayHold: true, turns: turns}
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

// UnreadPlain is [Conn.Unread] for bytes that TryRead returned, so above TLS if there is any.
func (c *Conn) UnreadPlain(p []byte) {
	if c.tls == nil || len(p) == 0 {
		c.Unread(p)
		return
	}
	c.tls.unread, c.tls.mayHold = slices.Concat(p, c.tls.unread), true
}

// tlsLayer runs crypto/tls over a socket that does not block reads, so that all
// waiting for input, and every timeout, happens outside it.
type tlsLayer struct {
	conn        *tls.Conn
	socket      *Conn
	established bool
	mayHold     bool // crypto/tls may have input that it has not handed over
	// These are for the handshake; see handshakeTurns.
	answered bool
	turns    *turns // nil for a client
	turn     *turn

	// small means that the client has asked for small records.
	small  bool
	unread []byte // plaintext that comes before anything in conn

	input recordCount

	mu     sync.Mutex // a reader writes too, to answer a key update
	gather []byte     // while not nil, records collect here
}

func (t *tlsLayer) tryRead(p []byte) (n int, err error) {
	if t.unread != nil {
		n = copy(p, t.unread)
		if t.unread = t.unread[n:]; len(t.unread) == 0 {
			t.unread = nil
		}
		return n, nil
	}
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

// From RFC 8446, section 5.1, and RFC 6066, section 4.
const (
	recordHeaderSize = 5
	recordHandshake  = 22
	recordSize       = 16 << 10

	extensionMaxFragmentLength = 1
	smallRecordSize            = 512
)

// FitRecords has the connection of a ClientHello send small records if it asks
// for them, as devices with little memory do. crypto/tls tells neither us the
// size that was asked for nor the client that it is granted, so this takes the
// least that there is. It cannot split the encrypted handshake of TLS 1.3.
func FitRecords(hello *tls.ClientHelloInfo) {
	if t, ok := hello.Conn.(*tlsSocket); ok {
		t.small = slices.Contains(hello.Extensions, extensionMaxFragmentLength)
	}
}

// splitHandshake cuts the handshake records of a flight into small ones. Those
// that are encrypted either pass for data, or hold a Finished and are small already.
func splitHandshake(flight []byte) (split []byte) {
	for len(flight) > 0 {
		end := recordHeaderSize + int(binary.BigEndian.Uint16(flight[3:]))
		if flight[0] == recordHandshake {
			for part := range slices.Chunk(flight[recordHeaderSize:end], smallRecordSize) {
				split = binary.BigEndian.AppendUint16(append(split, flight[:3]...), uint16(len(part)))
				split = append(split, part...)
			}
		} else {
			split = append(split, flight[:end]...)
		}
		flight = flight[end:]
	}
	return split
}

// gatherBuffer holds a Buffer's worth of records with their overhead.
type gatherBuffer [BufferSize + 8<<10]byte

var gatherBuffers = sync.Pool{New: func() any { return new(gatherBuffer) }}

// write sends several records in one system call, where crypto/tls would make
// one for each.
func (t *tlsLayer) write(p []byte) (sent int, err error) {
	if len(p) <= smallRecordSize || len(p) <= recordSize && !t.small {
		return t.conn.Write(p)
	}
	buffer := gatherBuffers.Get().(*gatherBuffer)
	defer gatherBuffers.Put(buffer)
	for sent < len(p) && err == nil {
		t.mu.Lock()
		t.gather = buffer[:0]
		t.mu.Unlock()

		var n int
		n, err = t.seal(p[sent:min(len(p), sent+BufferSize)])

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

// seal has crypto/tls make records of p.
func (t *tlsLayer) seal(p []byte) (sealed int, err error) {
	if !t.small {
		return t.conn.Write(p)
	}
	for part := range slices.Chunk(p, smallRecordSize) {
		n, err := t.conn.Write(part)
		if sealed += n; err != nil {
			return sealed, err
		}
	}
	return sealed, nil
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
	for len(p) > 0 {
		n := 1
		if r.seen < recordHeaderSize {
			r.seen, r.missing = r.seen+1, r.missing<<8|uint16(p[0]) // it ends with the length
		} else {
			n = min(len(p), int(r.missing))
			r.missing -= uint16(n)
		}
		if p = p[n:]; r.seen == recordHeaderSize && r.missing == 0 {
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
	switch {
	case t.gather != nil:
		t.gather = append(t.gather, p...)
	case t.small && !t.established:
		if _, err := t.socket.writeRaw(splitHandshake(p)); err != nil {
			return 0, err
		}
	default:
		return t.socket.writeRaw(p)
	}
	return len(p), nil
}

func (t *tlsSocket) Close() error         { return t.socket.Close() }
func (t *tlsSocket) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(t.socket.LocalAddr()) }
func (t *tlsSocket) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(t.socket.remote) }

// The socket's own timeouts apply, and not the deadlines that crypto/tls sets.

func (t *tlsSocket) SetDeadline(time.Time) error      { return nil }
func (t *tlsSocket) SetReadDeadline(time.Time) error  { return nil }
func (t *tlsSocket) SetWriteDeadline(time.Time) error { return nil }
