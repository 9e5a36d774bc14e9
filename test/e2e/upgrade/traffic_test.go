//go:build e2e

package upgrade

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// traffic is a set of clients, none of which may ever fail.
type traffic struct {
	*site
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	counts  map[string]*atomic.Int64
}

// startTraffic starts clients that come and go, and a WebSocket, an HTTP/2 stream
// and a TCP connection that stay.
func (s *site) startTraffic() *traffic {
	tr := &traffic{site: s, counts: map[string]*atomic.Int64{}}
	tr.ctx, tr.stop = context.WithCancel(context.Background())
	s.t.Cleanup(func() {
		tr.stop()
		tr.running.Wait()
	})

	single, multiplexed := s.Client(s.t, nil), s.Client(s.t, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
	single.Transport.(*http.Transport).DisableKeepAlives = true
	tr.repeat("new connections", func() error { return post(single, "http://shop.test/", "HTTP/1.1") })
	tr.repeat("HTTP/2 requests", func() error { return post(multiplexed, "https://shop.test/", "HTTP/2.0") })
	tr.repeat("kept-alive requests", (&keptAlive{addr: s.HTTP}).post)
	tr.repeat("probes", func() error { return s.Probe("/healthz/ready") })
	tr.repeat("new TCP connections", func() error {
		conn, err := net.Dial("tcp", s.tcp)
		if err != nil {
			return err
		}
		defer conn.Close()
		return echo(conn)
	})

	tunnel := s.openTunnel()
	tr.repeat("TCP messages", func() error { return echo(tunnel) })
	socket, _, err := websocket.Dial(tr.ctx, "wss://shop.test/", &websocket.DialOptions{HTTPClient: s.Client(s.t, nil)}) //nolint:bodyclose // The socket has it.
	testkit.Must(s.t, err)
	messages := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
	tr.repeat("WebSocket messages", func() error { return echo(messages) })
	streaming := s.Client(s.t, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
	streaming.Timeout = 0
	stream, err := streaming.Get("https://shop.test/ticks")
	testkit.Must(s.t, err)
	tr.repeat("HTTP/2 stream reads", func() error {
		_, err := stream.Body.Read(make([]byte, 1024))
		return err
	})
	context.AfterFunc(tr.ctx, func() {
		tr.running.Wait()
		tunnel.Close()
		messages.Close()
		stream.Body.Close()
	})
	return tr
}

func (tr *traffic) repeat(name string, try func() error) {
	count := new(atomic.Int64)
	tr.counts[name] = count
	tr.running.Go(func() {
		for ; tr.ctx.Err() == nil; count.Add(1) {
			if err := try(); err != nil {
				tr.t.Errorf("%s, after %d: %v", name, count.Load(), err)
				return
			}
			time.Sleep(testkit.Sized(time.Millisecond, 0))
		}
	})
}

// flows returns once every client has succeeded again.
func (tr *traffic) flows() {
	tr.t.Helper()
	for name, count := range tr.counts {
		before := count.Load()
		testkit.Eventually(tr.t, func() error {
			if count.Load() < before+2 && !tr.t.Failed() {
				return errors.New(name + " are stuck")
			}
			return nil
		})
	}
	if tr.t.Failed() {
		tr.t.FailNow()
	}
}

func (tr *traffic) finish() {
	tr.t.Helper()
	tr.flows()
	tr.stop()
	tr.running.Wait()
	var figures []string
	for name, count := range tr.counts {
		figures = append(figures, fmt.Sprint(name, ": ", count.Load()))
	}
	tr.t.Log(strings.Join(slices.Sorted(slices.Values(figures)), "; "))
}

func post(client *http.Client, url, protocol string) error {
	response, err := client.Post(url, "text/plain", strings.NewReader("order"))
	if err != nil {
		return err
	}
	if response.Proto != protocol {
		err = errors.New("answered in " + response.Proto)
	}
	return errors.Join(err, whole(response))
}

func whole(response *http.Response) error {
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(errors.New(response.Status), err)
	}
	return nil
}

// keptAlive is a client that, unlike Go's, neither retries nor notices a close while it is idle.
type keptAlive struct {
	addr string
	conn net.Conn
}

func (k *keptAlive) post() (err error) {
	if k.conn == nil {
		if k.conn, err = net.Dial("tcp", k.addr); err != nil {
			return err
		}
	}
	_, err = io.WriteString(k.conn, "POST / HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 5\r\n\r\norder")
	if err := errors.Join(err, k.conn.SetDeadline(time.Now().Add(testkit.Patience))); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(k.conn), nil)
	if err != nil {
		return err
	}
	if err = whole(response); response.Close {
		k.conn.Close()
		k.conn = nil
	}
	return err
}

func echo(conn net.Conn) error {
	const text = "still there?"
	answer := make([]byte, len(text))
	err := conn.SetDeadline(time.Now().Add(testkit.Patience))
	if err == nil {
		_, err = io.WriteString(conn, text)
	}
	if err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	if err == nil && string(answer) != text {
		err = fmt.Errorf("the echo is %q", answer)
	}
	return err
}

func (s *site) openTunnel() net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.tcp)
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	testkit.Must(s.t, echo(conn))
	return conn
}

func wantCut(t *testing.T, tunnel net.Conn) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if echo(tunnel) == nil {
			return errors.New("the tunnel is still open")
		}
		return nil
	})
}
