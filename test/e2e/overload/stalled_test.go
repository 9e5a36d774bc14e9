//go:build e2e

package overload

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// A crowd is many clients that get stuck in the same way.
type crowd struct {
	name string
	// state is the row of docs/limits.md that bounds each connection, or each
	// request if there are several.
	state string
	// full is how many connect at full size, and requests how many each has at the pod.
	full, requests int
	join           func(*scene) net.Conn
}

var crowds = []crowd{
	{"silent", "Idle, in clear", 15000, 0, (*scene).plain},
	{"silent before TLS", "Silent, before its ClientHello", 15000, 0, func(s *scene) net.Conn { return s.dial(s.HTTPS) }},
	{"short head", "Part of a head, under 1 KiB", 15000, 0, func(s *scene) net.Conn { return say(s.plain(), "GET / HTTP/1.1\r\nHost: bu") }},
	{"long head", handshaking, 5000, 0, func(s *scene) net.Conn {
		return say(s.secure(), "GET / HTTP/1.1\r\n"+largeField)
	}},
	{"half a handshake", handshaking, 5000, 0, func(s *scene) net.Conn {
		conn := say(s.dial(s.HTTPS), clientHello())
		_, _ = conn.Read(make([]byte, 1)) // Either the router's flight, or its hanging up.
		return conn
	}},
	{"huge ClientHello", outsized, 3000, 0, func(s *scene) net.Conn {
		const record = "\x16\x03\x01\x3f\x00" // 16,128 bytes of a handshake follow.
		content := string(filler[:0x3f00])
		return say(s.dial(s.HTTPS), record+"\x01\x00\xff\xff"+content[4:]+strings.Repeat(record+content, 3))
	}},
	{"huge header block", outsized, 3000, 0, func(s *scene) net.Conn {
		conn, framer := s.multiplex(0, "", "", "")
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: filler})
		for range 7 {
			_ = framer.WriteContinuation(1, false, filler)
		}
		return say(conn, "\x00") // The start of another frame.
	}},
	{"idle TLS after an upload", "Idle, after it has sent TLS records of the largest size", 5000, 0, func(s *scene) net.Conn {
		const size = 200_000 // Go's client starts with small records.
		conn := request(s.secure(), "POST /upload", fmt.Sprint("Content-Length: ", size))
		_, _ = say(conn, strings.Repeat("x", size)).Read(make([]byte, 1)) // The answer, or the router's hanging up.
		return conn
	}},
	{"idle TLS", "Idle, with TLS", 5000, 0, func(s *scene) net.Conn { return request(s.secure(), "GET /") }},
	{"idle HTTP2", "Idle, with HTTP/2", 5000, 0, func(s *scene) net.Conn {
		conn, _ := s.multiplex(1, "GET", "h2c.test", "/")
		return conn
	}},
	{"hung pod", waiting, 5000, 1, func(s *scene) net.Conn { return request(s.secure(), "GET /hang") }},
	{"hung pod and long head", "The same, with the largest head", 5000, 1, func(s *scene) net.Conn {
		return request(s.secure(), "GET /hang", largeField)
	}},
	{"hung pod HTTP2", waiting, 64, streams, allStreams("GET", "busy.test", "/hang")},
	{"hung h2c pod", waiting, 64, streams, allStreams("GET", "h2c.test", "/hang")},
	{"slow writer", waiting, 5000, 1, func(s *scene) net.Conn {
		return say(request(s.secure(), "POST /upload", "Content-Length: "+endless), "a start")
	}},
	{"slow writer HTTP2", waiting, 64, streams, allStreams("POST", "busy.test", "/upload")},
	{"slow reader", stuck, 5000, 1, func(s *scene) net.Conn { return request(s.plain(), "GET /download") }},
	{"slow reader TLS", stuck, 5000, 1, func(s *scene) net.Conn { return request(s.secure(), "GET /download") }},
	{"slow reader HTTP2", stuck, 40, streams, allStreams("GET", "busy.test", "/download")},
	{"slow reader of one stream", "The same, on a client's only HTTP/2 stream", 3000, 1, func(s *scene) net.Conn {
		conn, _ := s.multiplex(1, "GET", "busy.test", "/download")
		return conn
	}},
	{"slow reader gzip", "The same, while the router compresses it", 2000, 1, func(s *scene) net.Conn {
		return request(s.secure(), "GET /download", "Accept-Encoding: gzip")
	}},
	{"slow reader h2c pod", stuckWithWindow, 20, streams, allStreams("GET", "h2c.test", "/download")},
	{"unread upload", stuck, 5000, 1, func(s *scene) net.Conn {
		conn := request(s.secure(), "POST /hang", "Content-Length: "+endless)
		go s.pod.flood(conn)
		go func() {
			_, _ = conn.Read(make([]byte, 1)) // Whatever the answer, the client stops sending.
			_ = conn.SetWriteDeadline(time.Now())
		}()
		return conn
	}},
	{"unread upload HTTP2", stuckWithWindow, 20, streams, uploadOnAllStreams},
	{"unread tunnel", "A tunnel that neither side reads", 3000, 1, func(s *scene) net.Conn {
		conn := request(s.secure(), "GET /tunnel", "Connection: upgrade", "Upgrade: flood")
		go s.pod.flood(conn)
		return conn
	}},
}

var largeField = "Cookie: " + strings.Repeat("x", 24000)

const (
	outsized        = "Part of the largest ClientHello or HTTP/2 header block"
	handshaking     = "A handshake, or part of a longer head"
	waiting         = "A request that waits for its pod, or for its body"
	stuck           = "A body that its receiver does not read"
	stuckWithWindow = "The same, where its sender speaks HTTP/2"
)

// reserve is what resident memory may rise by, beyond twice the stated bounds.
const reserve = 32 * testkit.MB

// stated returns the bound that docs/limits.md gives for a state.
func stated(t *testing.T, state string) testkit.Bytes {
	page, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "limits.md"))
	testkit.Must(t, err)
	row := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(state) + ` \| (\d+) KB`).FindSubmatch(page)
	if row == nil {
		t.Fatalf("docs/limits.md has no bound for %q", state)
	}
	n, err := strconv.Atoi(string(row[1]))
	testkit.Must(t, err)
	return testkit.Bytes(n * 1000)
}

func TestStuckClients(t *testing.T) {
	// They mostly wait, so more run at once than t.Parallel would allow.
	var running sync.WaitGroup
	defer running.Wait()
	places := make(chan struct{}, testkit.Sized(6, 1))
	for _, c := range crowds {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			t.Run(c.name, func(t *testing.T) {
				inNamespace(t, func() {
					c.hold(t)
					c.outwait(t)
				})
			})
		})
	}
}

// hold keeps the crowd connected while the router is measured.
func (c crowd) hold(t *testing.T) {
	s, began := start(t, 0), time.Now()
	defer s.Kill()
	n := testkit.Sized(max(c.full/40, 2), c.full)
	units, before := testkit.Bytes(n*max(c.requests, 1)), s.held()
	leave := s.gather(n, c.join)
	s.await("clients", s.clients, n+1)
	s.await("requests at the pod", func() int { return int(s.pod.busy.Load()) }, n*c.requests)
	s.pod.awaitStandstill(t)
	slowest := s.wantServing()

	const noise = testkit.MB / 2
	bound, held := units*stated(t, c.state), s.held()-before
	// The goroutines that served the arrivals take a moment to end.
	for range 20 {
		if held > bound+noise {
			time.Sleep(100 * time.Millisecond)
			held = s.held() - before
		}
	}
	if held > bound+noise {
		t.Errorf("the router holds %s, which is %d bytes each, and may hold %s", held, held/units, bound)
	}
	resident := s.Usage().PeakMemory - s.rest.Memory
	if resident > 2*bound+reserve {
		t.Errorf("resident memory rose by %s, and may rise by %s", resident, 2*bound+reserve)
	}

	leave()
	s.awaitRecovery()
	s.Await(func() error {
		// Go keeps a record of every goroutine that it has ever needed at once.
		if left := s.held() - before; left > 2*testkit.MB+2000*units {
			return fmt.Errorf("the router still holds %s more than before", left)
		}
		return nil
	})
	t.Logf("%d clients, %d requests: %.1f KB held for each, resident memory up %s; slowest probe %v; %d log lines",
		n, n*c.requests, float64(held/units)/1000, resident, slowest.Round(time.Millisecond), s.wantQuietLog(began))
}

// outwait has the crowd stay, so that only the router's timeouts can end it.
func (c crowd) outwait(t *testing.T) {
	s, began := start(t, 0, append(timeouts("200ms"), "--client-fin-timeout", "100ms", "--server-fin-timeout", "100ms")...), time.Now()
	s.gather(max(c.full/testkit.Sized(500, 20), 1), c.join)
	// A port accepts in order, so after these the whole crowd has been let in.
	s.Await(func() error { return errors.Join(s.getAnew("http://calm.test/"), s.getAnew("https://calm.test/")) })
	s.awaitRecovery()
	s.wantQuietLog(began)
}
