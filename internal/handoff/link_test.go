package handoff

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// peer is the other process, which writes and expects the bytes of the first release.
type peer struct {
	*link
	t *testing.T
}

func newPeer(t *testing.T) (*link, peer) {
	near, file, err := newLinks()
	testkit.Must(t, err)
	conn, err := net.FileConn(file)
	testkit.Must(t, errors.Join(err, file.Close()))
	t.Cleanup(func() {
		near.Close()
		conn.Close()
	})
	return near, peer{&link{UnixConn: conn.(*net.UnixConn)}, t}
}

func frame(text string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
}

func (p peer) says(text string, rights []byte) {
	_, _, err := p.WriteMsgUnix(frame(text), rights, nil)
	testkit.Must(p.t, err)
}

func (p peer) hears(text string) {
	p.t.Helper()
	got := make([]byte, len(text)+4)
	if _, err := io.ReadFull(p, got); err != nil || !bytes.Equal(got, frame(text)) {
		p.t.Fatalf("got %q, %v; want %s", got, err, text)
	}
}

const want = `{"type":"want","port":{"network":"tcp4","address":"127.0.0.1:0","purpose":"HTTP"}}`

var port = Port{Network: "tcp4", Address: "127.0.0.1:0", Purpose: "HTTP"}

func TestTakingOverFromTheFirstRelease(t *testing.T) {
	near, old := newPeer(t)
	p := &Process{log: zap.NewNop(), predecessor: near, orders: make(chan Order, 1)}
	socket, err := netio.Adopt(testkit.ListenSocket(t, port.Network, port.Address))
	testkit.Must(t, err)
	testkit.Must(t, socket.Control(func(fd int) error {
		old.says(`{"type":"socket"}`, syscall.UnixRights(fd))
		return nil
	}))
	inherited, err := p.Listen(port)
	testkit.Must(t, err)
	defer inherited.Close()
	old.hears(want)

	// The old process drains, which must leave the socket and its queue alone.
	early, err := net.Dial("tcp", socket.Addr().String())
	testkit.Must(t, err)
	defer early.Close()
	socket.SetShared(true)
	socket.Drain()
	if _, err := testkit.Accept(socket); !errors.Is(err, net.ErrClosed) {
		t.Fatal(err)
	}
	late, err := net.Dial("tcp", socket.Addr().String())
	testkit.Must(t, err)
	defer late.Close()

	old.says(`{"type":"go","elders":[{"pid":7,"draining":true}],"fromALaterRelease":1}`, nil)
	testkit.Must(t, p.TakeOver(1))
	old.hears(`{"type":"ready"}`)
	for range 2 {
		conn, err := testkit.Accept(inherited)
		testkit.Must(t, err)
		conn.Close()
	}
	if p.StopElders(nil); p.OldProcesses() != 1 {
		t.Error("the old process is not counted")
	}
	if order, err := old.nextOrder(); order != 's' {
		t.Errorf("got %q, %v", order, err)
	}
}

func TestHandingOverToTheFirstRelease(t *testing.T) {
	near, next := newPeer(t)
	p := &Process{path: "/usr/bin/zonerouter"}
	socket, err := p.Listen(port)
	testkit.Must(t, err)
	defer socket.Close()
	next.says(want, nil)
	next.says(want, nil)
	next.says(`{"type":"ready"}`, nil)
	testkit.Must(t, p.attend(near, []byte(`{}`), new(loan)))
	next.hears(`{"type":"hello","version":1,"path":"/usr/bin/zonerouter","legacy":{}}`)
	for _, count := range []int{1, 0} { // A socket is lent once.
		_, fds, err := next.expect("socket")
		if closeAll(fds); err != nil || len(fds) != count {
			t.Errorf("got %d descriptors, %v; want %d", len(fds), err, count)
		}
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(frame(want))
	f.Add([]byte("what is this?"))
	f.Fuzz(func(t *testing.T, data []byte) {
		near, far := newPeer(t)
		go func() {
			_, _ = far.Write(data) // The reader may give up early.
			far.Close()
		}()
		if err := new(Process).attend(near, nil, new(loan)); err == nil && len(data) < len(frame(`{"type":"ready"}`)) {
			t.Error("that is no ready message")
		}
	})
}
