package netio

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func dial(addr netip.AddrPort) (*Conn, error) {
	c, err := Connect(addr, AnyShard())
	if err == nil {
		if err = c.Connected(Never); err != nil {
			c.Close()
		}
	}
	return c, err
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func send(t *testing.T, c *Conn, text string) {
	t.Helper()
	_, err := c.Write([]byte(text))
	testkit.Must(t, err)
}

func pair(t *testing.T, secure bool) (dialled, accepted *Conn) {
	t.Helper()
	l, err := Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
	testkit.Must(t, err)
	defer l.Close()
	dialled, err = dial(l.Addr())
	testkit.Must(t, err)
	dialled.Acknowledge() // or Accept would wait 200 ms for the ACK that Connect holds back
	accepted, err = testkit.Accept(l)
	testkit.Must(t, err)
	t.Cleanup(func() { dialled.Close(); accepted.Close() })
	dialled.SetTimeout(testkit.Patience)
	accepted.SetTimeout(testkit.Patience)
	if accepted.RemoteAddr() != dialled.LocalAddr() {
		t.Fatalf("accepted %v, but dialled from %v", accepted.RemoteAddr(), dialled.LocalAddr())
	}
	if secure {
		ca, done := testpki.NewCA("ca"), make(chan error)
		go func() { done <- dialled.ClientTLS(&tls.Config{RootCAs: ca.Pool(), ServerName: "a.test"}) }()
		testkit.Must(t, accepted.ServerTLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue("a.test").TLS()}}))
		testkit.Must(t, <-done)
	}
	return dialled, accepted
}

func plainAndTLS(t *testing.T, test func(t *testing.T, secure bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("tls", func(t *testing.T) { test(t, true) })
}

func TestCopyCarriesEveryByteAndTheEnd(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		source, in := pair(t, secure)
		out, sink := pair(t, secure)
		data := make([]byte, 8<<20)
		random := rand.NewChaCha8([32]byte{})
		_, _ = random.Read(data)
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() {
			for rest := data; len(rest) > 0; {
				n, _ := source.Write(rest[:min(len(rest), 1<<(random.Uint64()%21))])
				rest = rest[n:]
			}
			source.Finish()
		})
		wg.Go(func() {
			if n, err := Copy(out, in, -1); n != int64(len(data)) || err != nil {
				t.Errorf("copied %d bytes, error %v", n, err)
			}
			out.Finish()
		})
		if got, err := io.ReadAll(sink); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("read %d bytes, error %v", len(got), err)
		}
	})
}

// Small messages are forwarded by the poller, which must leave to the goroutine
// whatever it cannot finish: a full socket, a timeout, the end.
func TestCopyOfSmallMessages(t *testing.T) {
	source, in := pair(t, false)
	out, sink := pair(t, false)
	var copied int64
	result := make(chan error)
	go func() {
		var err error
		copied, err = Copy(out, in, -1)
		result <- err
	}()
	var sent bytes.Buffer
	source.SetWriteTimeout(100 * time.Millisecond)
	for i, err := 0, error(nil); err == nil; i++ {
		var n int
		piece := bytes.Repeat([]byte{byte(i)}, 20_000)
		n, err = source.Write(piece)
		sent.Write(piece[:n])
		time.Sleep(time.Microsecond)
	}
	got := make([]byte, sent.Len())
	_, err := io.ReadFull(sink, got)
	testkit.Must(t, err)
	in.SetReadTimeout(time.Millisecond)
	wantError(t, <-result, os.ErrDeadlineExceeded)
	if !bytes.Equal(got, sent.Bytes()) || copied != int64(len(got)) {
		t.Fatalf("sent %d bytes; %d were counted, or they differ", len(got), copied)
	}
}

func TestTLSRecordsAreAllReadHoweverTheyArrive(t *testing.T) {
	a, b := pair(t, true)
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		total := 0
		for range 1 + random.IntN(3) {
			n, err := a.Write(make([]byte, 1<<random.IntN(15)))
			testkit.Must(t, err)
			total += n
		}
		for buffer := make([]byte, 1<<(6+random.IntN(11))); total > 0; {
			n, err := b.Read(buffer)
			testkit.Must(t, err)
			total -= n
		}
	}
}

func TestCopyReportsAShortSource(t *testing.T) {
	source, in := pair(t, false)
	out, _ := pair(t, false)
	send(t, source, "abc")
	source.Close()
	_, err := Copy(out, in, 1<<20)
	wantError(t, err, io.ErrUnexpectedEOF)
}

// A short read is taken to have emptied the socket. What follows the data in
// the same event must not be missed because of that.
func TestNothingHidesBehindAShortRead(t *testing.T) {
	for range 200 {
		a, b := pair(t, false)
		send(t, b, "a")
		testkit.Must(t, b.control(func(fd int) error { return syscall.Sendto(fd, []byte("!"), syscall.MSG_OOB, nil) }))
		send(t, b, "b")
		b.Close()
		if got, err := io.ReadAll(a); string(got) != "ab" || err != nil {
			t.Fatalf("read %q, error %v", got, err)
		}
		a.Close()
	}
}

func TestAResetThatAWriteSawIsNoCleanEnd(t *testing.T) {
	a, b := pair(t, false)
	b.Reset()
	for err := error(nil); err == nil; {
		_, err = a.Write([]byte("x"))
	}
	_, err := a.Read(make([]byte, 1))
	wantError(t, err, syscall.ECONNRESET)
}

func TestReadTimeoutLeavesTheConnectionUsable(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		a, b := pair(t, secure)
		b.SetReadTimeout(10 * time.Millisecond)
		_, err := b.Read(make([]byte, 1))
		wantError(t, err, os.ErrDeadlineExceeded)
		send(t, a, "x")
		b.SetReadTimeout(testkit.Patience)
		_, err = b.Read(make([]byte, 1))
		testkit.Must(t, err)
	})
}

func TestWritingKeepsAReadAlive(t *testing.T) {
	a, b := pair(t, false)
	b.SetReadTimeout(time.Second)
	result := make(chan error)
	go func() { _, err := b.Read(make([]byte, 1)); result <- err }()
	for range 150 {
		send(t, b, "x")
		time.Sleep(10 * time.Millisecond)
	}
	send(t, a, "y")
	testkit.Must(t, <-result)
}

func TestANewTimeoutReachesAWaitingRead(t *testing.T) {
	for i := range 100 {
		_, b := pair(t, false)
		b.SetReadTimeout(0)
		result := make(chan error)
		go func() { _, err := b.Read(make([]byte, 1)); result <- err }()
		time.Sleep(time.Duration(i) * time.Microsecond)
		b.SetReadTimeout(time.Millisecond)
		wantError(t, <-result, os.ErrDeadlineExceeded)
	}
}

func TestWriteTimesOutOnAPeerThatDoesNotRead(t *testing.T) {
	a, _ := pair(t, false)
	a.SetWriteTimeout(20 * time.Millisecond)
	_, err := a.Write(make([]byte, 64<<20))
	wantError(t, err, os.ErrDeadlineExceeded)
}

func TestCloseIdleDoesNotWaitForRoom(t *testing.T) {
	a, _ := pair(t, true)
	a.SetWriteTimeout(20 * time.Millisecond)
	_, err := a.writeRaw(make([]byte, 64<<20))
	wantError(t, err, os.ErrDeadlineExceeded)
	a.SetWriteTimeout(0)
	closed := make(signal, 1)
	go func() {
		a.CloseIdle()
		closed.Run()
	}()
	testkit.Receive(t, closed)
}

func TestDeadlineIgnoresProgress(t *testing.T) {
	a, b := pair(t, false)
	b.SetDeadline(Now().Add(30 * time.Millisecond))
	go func() {
		for err := error(nil); err == nil; time.Sleep(5 * time.Millisecond) {
			_, err = a.Write([]byte("x"))
		}
	}()
	_, err := io.Copy(io.Discard, b)
	wantError(t, err, os.ErrDeadlineExceeded)
}

type watcherFunc func() error

func (f watcherFunc) Waiting() error { return f() }

func TestWatcherEndsAWait(t *testing.T) {
	a, b := pair(t, false)
	gone := errors.New("gone")
	b.SetWatcher(watcherFunc(func() error { return gone }))
	wantError(t, func() error { _, err := b.Read(make([]byte, 1)); return err }(), gone)
	a.Close()
}

func TestStopAndResume(t *testing.T) {
	a, b := pair(t, false)
	time.AfterFunc(time.Millisecond, b.StopRead)
	_, err := b.Read(make([]byte, 1))
	wantError(t, err, net.ErrClosed)
	b.Resume()
	send(t, a, "x")
	_, err = b.Read(make([]byte, 1))
	testkit.Must(t, err)

	b.Close()
	b.Resume()
	_, err = b.Read(make([]byte, 1))
	wantError(t, err, net.ErrClosed)
}

type signal chan struct{}

func (s signal) Run() { s <- struct{}{} }

func TestParkedConnectionsResume(t *testing.T) {
	for name, cause := range map[string]func(t *testing.T, a, b *Conn){
		"input": func(t *testing.T, a, _ *Conn) { send(t, a, "x") },
		"end":   func(_ *testing.T, a, _ *Conn) { a.Close() },
		"wake":  func(_ *testing.T, _, b *Conn) { b.Wake() },
		"close": func(_ *testing.T, _, b *Conn) { b.Close() },
		"time":  nil,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, false)
			resumed, due := make(signal, 1), Never
			for parked := false; !parked; parked = b.Park(resumed, Now(), due) {
				if b.Quiet(); cause == nil {
					due = Now().Add(10 * time.Millisecond)
				}
			}
			if cause != nil {
				cause(t, a, b)
			}
			<-resumed
		})
	}
}

func TestPartOfATLSRecordIsNotQuiet(t *testing.T) {
	a, b := pair(t, true)
	_, err := b.writeRaw([]byte("\x17\x03\x03\x00\x20part"))
	testkit.Must(t, err)
	testkit.Eventually(t, func() error {
		if a.Quiet() {
			return errors.New("it goes unnoticed")
		}
		return nil
	})
}

func TestQuietAndPeerGone(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		for name, c := range map[string]struct {
			act           func(*Conn)
			reset, closed bool
		}{
			"data":  {func(b *Conn) { send(t, b, "x") }, false, false},
			"close": {func(b *Conn) { testkit.Must(t, b.CloseWrite()) }, false, peerClosed != 0},
			"reset": {(*Conn).Reset, true, true},
		} {
			a, b := pair(t, secure)
			if !a.Quiet() {
				t.Fatalf("%s: a new connection is not quiet", name)
			}
			c.act(b)
			testkit.Eventually(t, func() error {
				if reset, closed := a.PeerGone(); reset != c.reset || closed != c.closed || a.Quiet() {
					return errors.New(name + " goes unnoticed")
				}
				return nil
			})
		}
	})
}

func TestLingerLetsABusyPeerRead(t *testing.T) {
	a, b := pair(t, false)
	send(t, b, "answer")
	go b.Linger(testkit.Patience)
	_, err := a.Write(make([]byte, 16<<20))
	testkit.Must(t, err)
	if got, err := io.ReadAll(a); string(got) != "answer" || err != nil {
		t.Fatalf("read %q, error %v", got, err)
	}
}

func TestLastWordsSurviveUnreadInput(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		a, b := pair(t, secure)
		send(t, a, "never read")
		b.LastWords()
		send(t, b, "bye")
		b.Finish()
		if got, _ := io.ReadAll(a); string(got) != "bye" {
			t.Fatalf("read %q", got)
		}
	})
}

func TestIPv6(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback:", err)
	}
	probe.Close()
	l, err := Adopt(testkit.ListenSocket(t, "tcp6", "[::1]:0"))
	testkit.Must(t, err)
	defer l.Close()
	dialled, err := dial(l.Addr())
	testkit.Must(t, err)
	defer dialled.Close()
	accepted, err := testkit.Accept(l)
	testkit.Must(t, err)
	defer accepted.Close()
	if accepted.RemoteAddr() != dialled.LocalAddr() {
		t.Fatalf("accepted %v, but dialled from %v", accepted.RemoteAddr(), dialled.LocalAddr())
	}
}

func TestDialRefused(t *testing.T) {
	_, err := dial(netip.MustParseAddrPort(testkit.FreeAddr(t)))
	wantError(t, err, syscall.ECONNREFUSED)
}

func TestAMovedConnectionMissesNothing(t *testing.T) {
	dialled, accepted := pair(t, false)
	buffer := make([]byte, 8)
	var writer sync.WaitGroup
	for i := range 100 {
		if i%2 == 0 {
			send(t, accepted, "x")
		}
		to := percpu.Shard(i % percpu.Shards)
		if dialled.Move(to); i%2 != 0 {
			writer.Go(func() { _, _ = accepted.Write([]byte("x")) })
		}
		n, err := dialled.Read(buffer)
		if writer.Wait(); n != 1 || dialled.Shard() != to {
			t.Fatalf("read %d bytes on shard %d: %v", n, dialled.Shard(), err)
		}
	}
}

func TestAHelperAcceptsOnlyWhoWaits(t *testing.T) {
	l, err := Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
	testkit.Must(t, err)
	defer l.Close()
	if l.HelpAccept() != nil {
		t.Fatal("it has accepted nobody")
	}
	client, err := net.Dial("tcp", l.Addr().String())
	testkit.Must(t, err)
	defer client.Close()
	testkit.Must(t, l.Wait())
	testkit.Eventually(t, func() error {
		if c := l.HelpAccept(); c != nil {
			return c.Close()
		}
		return errors.New("the client is not accepted")
	})
}
