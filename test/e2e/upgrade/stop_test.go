//go:build e2e

package upgrade

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// The connection limit keeps the port open for as long as the test needs.
func TestAStopWithoutRootAnswersAllWhoHaveConnected(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		s := newSite(t)
		l := s.start("--connection-limit=1")
		occupant := s.openTunnel()
		ask := func(from int) *net.TCPConn {
			conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{Port: from}}).Dial("tcp", s.HTTP)
			testkit.Must(t, err)
			t.Cleanup(func() { conn.Close() })
			_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: shop.test\r\nConnection: close\r\n\r\n")
			testkit.Must(t, err)
			return conn.(*net.TCPConn)
		}
		queued := ask(0)
		// This client has been told that it is connected, but its ACK is still on the way.
		testkit.Run(t, "nft", "add table ip slow; add chain ip slow in { type filter hook input priority 0; }; "+
			"add rule ip slow in tcp sport 4000 tcp flags & syn == 0 drop")
		distant := ask(4000)

		l.Signal(syscall.SIGTERM)
		testkit.Eventually(t, func() error { return refuses(s.Admin) })
		for tries := 0; refuses(s.HTTP) != nil; tries++ {
			if l.AwaitOutput("closing the ports"); tries == 1000 {
				t.Fatal("clients can still connect, and the last of them will be reset")
			}
		}
		testkit.Run(t, "nft", "delete table ip slow")
		testkit.Eventually(t, func() error { return delivered(distant) })

		occupant.Close()
		for _, conn := range []*net.TCPConn{queued, distant} {
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			testkit.Must(t, err)
			testkit.Must(t, errors.Join(whole(response), conn.Close()))
		}
		if code := l.Wait(); code != 0 {
			t.Errorf("got the exit code %d", code)
		}
	})
}

func delivered(conn *net.TCPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var waiting int
	failure := raw.Control(func(fd uintptr) { waiting, err = unix.IoctlGetInt(int(fd), unix.TIOCOUTQ) })
	if waiting > 0 {
		return fmt.Errorf("%d bytes are not acknowledged", waiting)
	}
	return errors.Join(failure, err)
}

func TestAnotherRouterStartsWhileOneDrains(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.start("--drain-timeout=1h", "--state-dir", s.path("state"))
	tunnel := s.openTunnel()
	old.Signal(syscall.SIGTERM)
	old.AwaitOutput("closing the ports")
	s.start("--state-dir", s.path("state"))
	s.openTunnel()
	testkit.Must(t, errors.Join(s.Probe("/healthz/ready"), echo(tunnel), tunnel.Close()))
	old.Wait()
}
