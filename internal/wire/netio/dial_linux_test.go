package netio

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// A peer that speaks first would otherwise wait 200 ms for the handshake to end.
func TestWaitingForInputEndsTheHoldOnAcks(t *testing.T) {
	l, err := Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
	testkit.Must(t, err)
	defer l.Close()
	c, err := dial(l.Addr())
	testkit.Must(t, err)
	defer c.Close()
	if c.state.Load()&acksHeld == 0 {
		t.Fatal("a new connection holds no ACK")
	}
	c.quickAck(0) // the kernel has left this mode, though it still owes the ACK

	c.SetReadTimeout(50 * time.Millisecond)
	testkit.Eventually(t, func() error {
		_, err := c.Read(make([]byte, 1))
		wantError(t, err, os.ErrDeadlineExceeded)
		if c.state.Load()&acksHeld != 0 {
			return os.ErrDeadlineExceeded // paused so long that it never waited
		}
		return nil
	})
	if quick, err := unix.GetsockoptInt(int(c.fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK); quick != 1 {
		t.Errorf("TCP_QUICKACK is %d, error %v", quick, err)
	}
}
