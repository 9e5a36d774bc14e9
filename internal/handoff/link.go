package handoff

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
)

// protocolVersion changes only if a release cannot talk to the one before. New
// fields need no new version.
const protocolVersion = 1

const (
	maxMessage     = 1 << 20
	maxDescriptors = 128
)

type messageType string

const (
	helloMessage  messageType = "hello"  // old to new, first
	wantMessage   messageType = "want"   // new to old
	socketMessage messageType = "socket" // the answer, with a descriptor or none
	readyMessage  messageType = "ready"  // new to old
	failedMessage messageType = "failed" // new to old, instead
	goMessage     messageType = "go"     // old to new, last, with the older processes' lifelines
)

type message struct {
	Type messageType `json:"type"`

	Version int             `json:"version,omitempty"`
	Path    string          `json:"path,omitempty"`
	Legacy  json.RawMessage `json:"legacy,omitempty"`

	Port *Port `json:"port,omitempty"`
	// Overlaps says that the old process has that port's number under another
	// address, and lets the new one bind it too.
	Overlaps bool `json:"overlaps,omitempty"`
	// Tags name the descriptors that follow a UDP socket's; see [Datagrams].
	Tags []uint32 `json:"tags,omitempty"`

	Error string `json:"error,omitempty"`
	// Elders ends with the sender itself, whose lifeline is this link.
	Elders []elderInfo `json:"elders,omitempty"`
}

// link is one end of a Unix stream between two processes. A message on it is four
// bytes of length, which carry its descriptors, and then JSON. After "go" it
// carries single bytes, each an [Order].
type link struct {
	*net.UnixConn
	settled atomic.Bool // "go" has been received
}

// newLink takes over fd.
func newLink(fd int) (*link, error) {
	conn, err := adopt[*net.UnixConn](fd)
	if err != nil {
		return nil, err
	}
	return &link{UnixConn: conn}, nil
}

func socketPair(kind int) ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, kind, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	return fds, os.NewSyscallError("socketpair", err)
}

// newLinks returns this process's end of a link, and the other for a child.
func newLinks() (*link, *os.File, error) {
	fds, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	near, err := newLink(fds[0])
	if err != nil {
		syscall.Close(fds[1])
		return nil, nil, err
	}
	return near, os.NewFile(uintptr(fds[1]), "link"), nil
}

func (l *link) send(m message, fds ...int) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
	n, _, err := l.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = l.Write(frame[n:])
	}
	return err
}

// receive returns the next message. The caller closes its descriptors.
func (l *link) receive() (m message, fds []int, err error) {
	var length [4]byte
	rights := make([]byte, syscall.CmsgSpace(4*maxDescriptors))
	n, rightsLength, flags, _, err := l.ReadMsgUnix(length[:], rights)
	if err != nil {
		return m, nil, err
	}
	controls, _ := syscall.ParseSocketControlMessage(rights[:rightsLength]) // The kernel wrote them.
	for _, c := range controls {
		passed, _ := syscall.ParseUnixRights(&c) // No other kind is sent.
		fds = append(fds, passed...)
	}
	if flags&syscall.MSG_CTRUNC != 0 {
		err = os.NewSyscallError("recvmsg", syscall.EMFILE)
	} else if _, err = io.ReadFull(l, length[n:]); err == nil {
		m, err = readBody(l, binary.BigEndian.Uint32(length[:]))
	}
	if err != nil {
		closeAll(fds)
		return m, nil, err
	}
	return m, fds, nil
}

func readBody(r io.Reader, length uint32) (m message, err error) {
	if length > maxMessage {
		return m, fmt.Errorf("a message has %d bytes, and may have %d", length, maxMessage)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return m, err
	}
	err = json.Unmarshal(text, &m)
	return m, err
}

func (l *link) expect(want messageType) (message, []int, error) {
	m, fds, err := l.receive()
	if err == nil && m.Type != want {
		closeAll(fds)
		return m, nil, fmt.Errorf("got the message %q instead of %q", m.Type, want)
	}
	return m, fds, err
}

// order fails only if the other process has ended, which its reader is told.
func (l *link) order(o Order) { _, _ = l.Write([]byte{byte(o)}) }

func (l *link) nextOrder() (Order, error) {
	var o [1]byte
	_, err := io.ReadFull(l, o[:])
	return Order(o[0]), err
}

// control runs f on the descriptor of c.
func control(c syscall.Conn, f func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if err := raw.Control(func(fd uintptr) { failure = f(int(fd)) }); err != nil {
		return err
	}
	return failure
}

func closeAll(fds []int) {
	for _, fd := range fds {
		syscall.Close(fd)
	}
}
