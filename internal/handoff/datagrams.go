package handoff

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
)

// Datagrams is a UDP socket for QUIC, whose connections stay with the process that
// accepted them. All processes send through the one socket, but only the newest
// reads it. Each begins its connection IDs with a tag of its own, by which the
// newest passes packets on to the inboxes of the older ones.
//
// The tag's place and a relayed packet's form are promised, as the messages are.
type Datagrams struct {
	*net.UDPConn
	batches *ipv4.PacketConn
	tag     uint32
	// What is written to slot comes out of inbox.
	inbox, slot *net.UnixConn
	// retired means that a successor reads the socket.
	retired atomic.Bool
	scratch []byte // the reader's

	mu sync.Mutex
	// elders has the slots of the older processes by tag. It is replaced and never changed.
	elders atomic.Pointer[map[uint32]*net.UnixConn]
}

const (
	tagSize, idSize = 4, 16
	// maxRelayed holds a packet with its address and its control messages.
	maxRelayed = 2 << 10
	slotBuffer = 4 << 20
)

// ListenDatagrams is Listen for QUIC. The caller reads nothing before the take-over.
func (p *Process) ListenDatagrams(port Port) (*Datagrams, error) {
	p.asking.Lock()
	defer p.asking.Unlock()
	fds, answer, err := p.obtainAll(port)
	if err != nil {
		return nil, err
	}
	d, elders := &Datagrams{scratch: make([]byte, maxRelayed)}, map[uint32]*net.UnixConn{}
	d.elders.Store(&elders)
	d.UDPConn, err = adopt[*net.UDPConn](fds[0])
	for i, fd := range fds[1:] {
		if slot, err := adopt[*net.UnixConn](fd); err == nil && i < len(answer.Tags) {
			elders[answer.Tags[i]] = slot
		}
	}
	if err == nil {
		err = d.openInbox()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	for d.tag == 0 || elders[d.tag] != nil {
		d.tag = binary.BigEndian.Uint32(d.NewConnectionID()[tagSize:])
	}
	d.batches = ipv4.NewPacketConn(d.UDPConn)
	p.register(&socket{Port: port, control: func(f func(int) error) error { return control(d.UDPConn, f) }, datagrams: d})
	return d, nil
}

// adopt takes over fd.
func adopt[C net.Conn](fd int) (typed C, _ error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return typed, err
	}
	typed, ok := conn.(C)
	if !ok {
		conn.Close()
		return typed, errors.New("that is another kind of socket")
	}
	return typed, nil
}

func bindDatagrams(config *net.ListenConfig, port Port) (fd int, err error) {
	bound, err := config.ListenPacket(context.Background(), port.Network, port.Address)
	if err != nil {
		return 0, err
	}
	defer bound.Close()
	return duplicate(bound.(syscall.Conn))
}

func (d *Datagrams) openInbox() error {
	fds, err := socketPair(syscall.SOCK_DGRAM)
	if err != nil {
		return err
	}
	var other error
	d.inbox, err = adopt[*net.UnixConn](fds[0])
	if d.slot, other = adopt[*net.UnixConn](fds[1]); err != nil || other != nil {
		return errors.Join(err, other)
	}
	// A smaller buffer only loses more packets of a burst, which are sent again.
	_, _ = d.slot.SetWriteBuffer(slotBuffer), d.inbox.SetReadBuffer(slotBuffer)
	return nil
}

// NewConnectionID returns an ID whose packets reach this process.
func (d *Datagrams) NewConnectionID() []byte {
	id := make([]byte, idSize)
	binary.BigEndian.PutUint32(id, d.tag)
	rand.Read(id[tagSize:])
	return id
}

// tagOf finds a packet's destination by what all versions of QUIC share (RFC 8999, 5).
func tagOf(packet []byte) (tag uint32, ok bool) {
	at := 1
	if len(packet) > 5 && packet[0]&0x80 != 0 {
		if at = 6; packet[5] != idSize {
			return 0, false
		}
	}
	if len(packet) < at+idSize {
		return 0, false
	}
	return binary.BigEndian.Uint32(packet[at:]), true
}

// ReadBatch is how quic-go reads. A message that was another process's is left empty.
func (d *Datagrams) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	if d.retired.Load() {
		n, err := d.inbox.Read(d.scratch)
		if err != nil {
			return 0, err
		}
		unwrap(d.scratch[:n], &messages[0])
		return 1, nil
	}
	n, err := d.batches.ReadBatch(messages, flags)
	if err != nil && d.retired.Load() {
		return d.ReadBatch(messages, flags)
	}
	if elders := *d.elders.Load(); len(elders) > 0 {
		for i := range max(n, 0) {
			m := &messages[i]
			if tag, ok := tagOf(m.Buffers[0][:m.N]); ok && elders[tag] != nil {
				d.scratch = wrap(d.scratch[:0], m)
				d.relay(tag, elders[tag], d.scratch)
				d.scratch, m.N = d.scratch[:cap(d.scratch)], 0
			}
		}
	}
	return n, err
}

// wrap appends the sender's address, the control messages, each after a byte of length, and the packet.
func wrap(p []byte, m *ipv4.Message) []byte {
	from, _ := m.Addr.(*net.UDPAddr).AddrPort().MarshalBinary() // It cannot fail.
	p = append(append(p, byte(len(from))), from...)
	p = append(append(p, byte(m.NN)), m.OOB[:byte(m.NN)]...)
	return append(p, m.Buffers[0][:m.N]...)
}

// unwrap leaves m empty if p is not what wrap makes.
func unwrap(p []byte, m *ipv4.Message) {
	m.N, m.NN, m.Addr = 0, 0, new(net.UDPAddr)
	var parts [2][]byte
	for i := range parts {
		if len(p) == 0 || len(p) <= int(p[0]) {
			return
		}
		parts[i], p = p[1:1+int(p[0])], p[1+int(p[0]):]
	}
	var from netip.AddrPort
	if from.UnmarshalBinary(parts[0]) == nil && len(parts[1]) <= len(m.OOB) {
		m.Addr, m.NN, m.N = net.UDPAddrFromAddrPort(from), copy(m.OOB, parts[1]), copy(m.Buffers[0], p)
	}
}

// relay never waits for an old process, and forgets one that has ended.
func (d *Datagrams) relay(tag uint32, slot *net.UnixConn, p []byte) {
	err := control(slot, func(fd int) error {
		_, err := syscall.Write(fd, p)
		return err
	})
	if err == nil || errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOBUFS) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EINTR) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	rest := maps.Clone(*d.elders.Load())
	delete(rest, tag)
	d.elders.Store(&rest)
	slot.Close()
}

// lend sends the socket, and the slots of this process and of the older ones that still run.
func (d *Datagrams) lend(l *link) error {
	for tag, slot := range *d.elders.Load() {
		d.relay(tag, slot, []byte{0})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	elders := *d.elders.Load()
	answer, conns := message{Type: socketMessage, Tags: []uint32{d.tag}}, []syscall.Conn{d.UDPConn, d.slot}
	for _, tag := range slices.Sorted(maps.Keys(elders)) {
		answer.Tags, conns = append(answer.Tags, tag), append(conns, elders[tag])
	}
	var fds []int
	defer func() { closeAll(fds) }()
	for _, conn := range conns {
		fd, err := duplicate(conn)
		if err != nil {
			return err
		}
		fds = append(fds, fd)
	}
	return l.send(answer, fds...)
}

// retire leaves the socket to a successor.
func (d *Datagrams) retire() {
	d.retired.Store(true)
	_ = d.UDPConn.SetReadDeadline(time.Now()) // It ends the read in progress. A closed socket has none.
}

// SetReadDeadline applies to whichever is read.
func (d *Datagrams) SetReadDeadline(t time.Time) error {
	return errors.Join(d.inbox.SetReadDeadline(t), d.UDPConn.SetReadDeadline(t))
}

// Close may be called again.
func (d *Datagrams) Close() error {
	for _, conn := range append(slices.Collect(maps.Values(*d.elders.Load())), d.inbox, d.slot) {
		if conn != nil {
			conn.Close()
		}
	}
	if d.UDPConn == nil {
		return nil
	}
	return d.UDPConn.Close()
}
