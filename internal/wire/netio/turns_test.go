package netio

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// waitInLine has a client greet a server whose only turn is taken. It calls
// meanwhile, frees the turn, and returns how the server's handshake ended.
func waitInLine(t *testing.T, limit time.Duration, meanwhile func(client *Conn)) error {
	dialled, accepted := pair(t, false)
	all := newTurns(1)
	held := all.take(false)
	greeted, served := make(chan error), make(chan error)
	go func() { greeted <- dialled.ClientTLS(&tls.Config{ServerName: "shop.test"}) }()
	testkit.Must(t, accepted.WaitRead())
	accepted.SetDeadline(Now().Add(limit))
	go func() {
		served <- accepted.handshake(tls.Server, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			t.Error("the ClientHello was processed")
			return nil, nil
		}}, all)
	}()
	meanwhile(dialled)
	all.giveBack(held)
	err := testkit.Receive(t, served)
	if len(all.free) != 1 {
		t.Error("the turn was not given back")
	}
	accepted.Close()
	_ = testkit.Receive(t, greeted) // It fails, with no answer.
	return err
}

func TestHandshakeThatWaitsTooLongForItsTurnCostsNothing(t *testing.T) {
	const limit = 20 * time.Millisecond
	wantError(t, waitInLine(t, limit, func(*Conn) { time.Sleep(2 * limit) }), os.ErrDeadlineExceeded)
}

func TestClientThatHasLeftGetsNoSignature(t *testing.T) {
	for name, leave := range map[string]func(*Conn){"closed": func(c *Conn) { c.Close() }, "reset": (*Conn).Reset} {
		t.Run(name, func(t *testing.T) {
			err := waitInLine(t, time.Minute, func(c *Conn) {
				leave(c)
				time.Sleep(20 * time.Millisecond) // for the packet
			})
			if err == nil {
				t.Error("the handshake succeeded")
			}
		})
	}
}

func TestAnsweredHandshakeDoesNotWaitBehindNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newTurns(1)
		held, order := all.take(false), make(chan string, 3)
		for _, name := range []string{"first", "second", "answered"} {
			go func() {
				turn := all.take(name == "answered")
				order <- name
				all.giveBack(turn)
			}()
			synctest.Wait()
		}
		all.giveBack(held)
		for _, want := range []string{"answered", "first", "second"} {
			if got := testkit.Receive(t, order); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}

// It counts handshakes, not time. Left to the scheduler, ten or more would pass
// before it next looked at the network.
func TestHandshakesYieldToEstablishedTraffic(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	dialled, accepted := pair(t, false)
	go io.Copy(accepted, accepted) //nolint:errcheck // It ends with the connection.
	all := newTurns(1)
	var handshakes atomic.Int64
	var done atomic.Bool
	var flood sync.WaitGroup
	defer flood.Wait()
	defer done.Store(true)
	for range 50 {
		flood.Go(func() {
			for !done.Load() {
				turn := all.take(false)
				turn.begin()
				for until := Now().Add(500 * time.Microsecond); Now() < until; { //nolint:revive // It computes, as a signature does.
				}
				handshakes.Add(1)
				turn.end()
				all.giveBack(turn)
			}
		})
	}
	var passed []int64
	for range 51 {
		before := handshakes.Load()
		_, err := dialled.Write([]byte{1})
		testkit.Must(t, err)
		_, err = dialled.Read(make([]byte, 1))
		testkit.Must(t, err)
		passed = append(passed, handshakes.Load()-before)
	}
	if slices.Sort(passed); passed[len(passed)/2] > 6 {
		t.Errorf("handshakes during each round trip: %v", passed)
	}
}

func TestSmallRecordsOnRequest(t *testing.T) {
	cert := testpki.NewCA("ca").Sign(testpki.Spec{Hosts: []string{"a.test"}, RSA: true}).TLS()
	for _, asked := range []bool{false, true} {
		dialled, accepted := pair(t, false)
		served := make(chan error, 1)
		go func() {
			err := accepted.ServerTLS(&tls.Config{Certificates: []tls.Certificate{cert}, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				if asked { // Go's client cannot ask.
					hello.Extensions = append(hello.Extensions, extensionMaxFragmentLength)
				}
				FitRecords(hello)
				return nil, nil
			}})
			for _, size := range []int{3000, 100_000} {
				if err == nil {
					_, err = accepted.Write(make([]byte, size))
				}
			}
			accepted.Finish()
			served <- err
		}()
		wire := &tapped{tlsSocket: &tlsSocket{socket: dialled}}
		body, err := io.ReadAll(tls.Client(wire, &tls.Config{InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12}))
		testkit.Must(t, errors.Join(err, testkit.Receive(t, served)))
		largest := 0
		for rest := wire.seen; len(rest) > 0; {
			size := int(binary.BigEndian.Uint16(rest[3:]))
			largest, rest = max(largest, size), rest[recordHeaderSize+size:]
		}
		const overhead = 24 // of AES-GCM
		if len(body) != 103_000 || (largest <= smallRecordSize+overhead) != asked {
			t.Errorf("asked: %v; got %d bytes in records of up to %d", asked, len(body), largest)
		}
	}
}

// tapped keeps what it reads.
type tapped struct {
	*tlsSocket
	seen []byte
}

func (c *tapped) Read(p []byte) (int, error) {
	n, err := c.tlsSocket.Read(p)
	c.seen = append(c.seen, p[:n]...)
	return n, err
}
