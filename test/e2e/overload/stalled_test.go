//go:build e2e

package overload

import (
	"context"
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

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/flood"
)

// A crowd is many clients that get stuck in the same way.
type crowd struct {
	name string
	// state is the row of docs/limits.md that bounds each connection, or each
	// request if there are several.
	state string
	// full is how many connect at full size, and requests how many each has at the pod.
	full, requests int
	join           func(*flood.Clients) net.Conn
}

var crowds = []crowd{
	{"silent", "Idle, in clear", 15000, 0, (*flood.Clients).Plain},
	{"silent before TLS", "Silent, before its ClientHello", 15000, 0, func(c *flood.Clients) net.Conn { return c.Dial(c.HTTPS) }},
	{"short head", "Part of a head, under 1 KiB", 15000, 0, func(c *flood.Clients) net.Conn { return flood.Say(c.Plain(), "GET / HTTP/1.1\r\nHost: bu") }},
	{"long head", handshaking, 5000, 0, func(c *flood.Clients) net.Conn { return flood.Say(c.Secure(), "GET / HTTP/1.1\r\n"+flood.LargeField) }},
	{"half a handshake", handshaking, 5000, 0, func(c *flood.Clients) net.Conn {
		conn := flood.Say(c.Dial(c.HTTPS), flood.ClientHello())
		_, _ = conn.Read(make([]byte, 1)) // Either the router's flight, or its hanging up.
		return conn
	}},
	{"huge ClientHello", outsized, 3000, 0, (*flood.Clients).HugeHello},
	{"huge header block", outsized, 3000, 0, (*flood.Clients).HugeBlock},
	{"idle TLS after an upload", "Idle, after it has sent TLS records of the largest size", 5000, 0, func(c *flood.Clients) net.Conn {
		const size = 200_000 // Go's client starts with small records.
		conn := flood.Request(c.Secure(), "POST /upload", fmt.Sprint("Content-Length: ", size))
		_, _ = flood.Say(conn, strings.Repeat("x", size)).Read(make([]byte, 1)) // The answer, or the router's hanging up.
		return conn
	}},
	{"idle TLS", "Idle, with TLS", 5000, 0, func(c *flood.Clients) net.Conn { return flood.Request(c.Secure(), "GET /") }},
	{"idle HTTP2", "Idle, with HTTP/2", 5000, 0, func(c *flood.Clients) net.Conn {
		conn, _ := c.Multiplex(1, "GET", "h2c.test", "/")
		return conn
	}},
	{"hung pod", waiting, 5000, 1, func(c *flood.Clients) net.Conn { return flood.Request(c.Secure(), "GET /hang") }},
	{"hung pod and long head", "The same, with the largest head", 5000, 1, func(c *flood.Clients) net.Conn {
		return flood.Request(c.Secure(), "GET /hang", flood.LargeField)
	}},
	{"hung pod HTTP2", waiting, 64, flood.Streams, flood.AllStreams("GET", "busy.test", "/hang")},
	{"hung h2c pod", waiting, 64, flood.Streams, flood.AllStreams("GET", "h2c.test", "/hang")},
	{"slow writer", waiting, 5000, 1, func(c *flood.Clients) net.Conn {
		return flood.Say(flood.Request(c.Secure(), "POST /upload", "Content-Length: "+flood.Endless), "a start")
	}},
	{"slow writer HTTP2", waiting, 64, flood.Streams, flood.AllStreams("POST", "busy.test", "/upload")},
	{"slow reader", stuck, 5000, 1, func(c *flood.Clients) net.Conn { return flood.Request(c.Plain(), "GET /download") }},
	{"slow reader TLS", stuckWithTLS, 5000, 1, func(c *flood.Clients) net.Conn { return flood.Request(c.Secure(), "GET /download") }},
	{"slow reader HTTP2", stuckStream, 40, flood.Streams, flood.AllStreams("GET", "busy.test", "/download")},
	{"slow reader of one stream", "The same, on a client's only HTTP/2 stream", 3000, 1, func(c *flood.Clients) net.Conn {
		conn, _ := c.Multiplex(1, "GET", "busy.test", "/download")
		return conn
	}},
	{"slow reader gzip", "The same, while the router compresses it", 2000, 1, func(c *flood.Clients) net.Conn {
		return flood.Request(c.Secure(), "GET /download", "Accept-Encoding: gzip")
	}},
	{"slow reader h2c pod", "The same, from a pod that speaks HTTP/2", 20, flood.Streams, flood.AllStreams("GET", "h2c.test", "/download")},
	{"unread upload", stuck, 5000, 1, func(c *flood.Clients) net.Conn { return c.Upload(c.Plain()) }},
	{"unread upload TLS", stuckWithTLS, 5000, 1, func(c *flood.Clients) net.Conn { return c.Upload(c.Secure()) }},
	{"unread upload HTTP2", stuckStream, 20, flood.Streams, (*flood.Clients).UploadOnAllStreams},
	{"unread tunnel", "A tunnel that neither side reads", 3000, 1, func(c *flood.Clients) net.Conn { return c.Tunnel(c.Secure()) }},
}

const (
	outsized     = "Part of the largest ClientHello or HTTP/2 header block"
	handshaking  = "A handshake, or part of a longer head"
	waiting      = "A request that waits for its pod, or for its body"
	stuck        = "A body that its receiver does not read"
	stuckWithTLS = "The same, with TLS"
	stuckStream  = "The same, on one of many HTTP/2 streams"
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
	s.await("requests at the pod", func() int { return int(s.crowd.Pod.Busy.Load()) }, n*c.requests)
	patient, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	testkit.Must(t, s.crowd.Pod.AwaitStandstill(patient))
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
