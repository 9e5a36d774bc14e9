//go:build !race

package proxy

import (
	"encoding/binary"
	"io"
	"net/netip"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/hops"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// The race detector allocates, and makes sync.Pool forget. The test's own ends
// are counted too, so they allocate nothing but what crypto/tls does.
func TestAllocationsOfAKeepAliveRequest(t *testing.T) {
	const (
		browser = "GET /a HTTP/1.1|Host: A.test|Cookie: a=1; s=stale|Connection: keep-alive||"
		post    = post4 + "body"
	)
	for name, c := range map[string]struct {
		request     string
		alpn        string // with TLS
		zoned       bool
		allocations float64
	}{
		"GET":    {request: browser},
		"POST":   {request: post},
		"zoned":  {request: browser, zoned: true},
		"TLS":    {request: browser, alpn: "http/1.1", allocations: 2},
		"HTTP/2": {alpn: "h2", allocations: 3},
	} {
		t.Run(name, func(t *testing.T) {
			route := to(answerer(t), both, func(r *shape) {
				r.Policy.Forwarded, r.Policy.Cookie = forwarded.Append, &sticky.Cookie{Name: "s", Attributes: "; path=/"}
				r.Policy.Allowlist = &allowlist.List{Prefixes: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
			})
			r := start(t, Config{Filters: append([]table.Filter{&headers.Untrusted{}, &forwarded.Screen{}}, hops.Filters...)})
			if c.zoned {
				r.spreadOverZones(route)
			}
			r.apply(route)
			client := r.dial()
			if c.alpn != "" {
				client = r.dialTLS("a.test", c.alpn)
			}
			testkit.Must(t, client.SetDeadline(time.Time{}))
			request, buffer := []byte(crlf(c.request)), make([]byte, 4096)
			exchange := func() {
				_, err := client.Write(request)
				testkit.Must(t, err)
				_, err = client.Read(buffer)
				testkit.Must(t, err)
			}
			if c.alpn == "h2" {
				exchange = http2Exchanges(t, client)
			}
			if n := testing.AllocsPerRun(2000, exchange); n > c.allocations {
				t.Errorf("%v allocations a request, want at most %v", n, c.allocations)
			}
		})
	}
}

// spreadOverZones gives a route two answerers in each of three zones, of which the first is the router's.
func (r *rig) spreadOverZones(route testRoute) {
	r.config.Registry.SetLocality("a", []string{"a", "b", "c"})
	service := &route.Backends[0].Services[0]
	service.Endpoints = nil
	for _, zone := range "aabbcc" {
		addr := answerer(r.t)
		service.Endpoints = append(service.Endpoints, table.Endpoint{ID: addr.String(), Addr: addr, Zone: string(zone)})
	}
}

// answerer starts a pod that answers each read, and allocates nothing for it.
func answerer(t testing.TB) netip.AddrPort {
	p, response := newPod(t), []byte(crlf(ok))
	go func() {
		for conn, err := p.listener.Accept(); err == nil; conn, err = p.listener.Accept() {
			go func() {
				defer conn.Close()
				for buffer := make([]byte, 4096); ; {
					if _, err := conn.Read(buffer); err != nil {
						return
					}
					_, _ = conn.Write(response) // the next read fails too
				}
			}()
		}
	}()
	return p.addr
}

// http2Exchanges returns a function that makes one GET, from frames made once.
func http2Exchanges(t *testing.T, client *peer) func() {
	const typeData, endStream = 0, 1
	client.send("PRI * HTTP/2.0||SM||\x00\x00\x00\x04\x00\x00\x00\x00\x00" + "\x00\x00\x00\x04\x01\x00\x00\x00\x00")
	request := []byte("\x00\x00\x0b\x01\x05\x00\x00\x00\x00" + "\x82\x87\x84\x01\x06a.test")
	stream, head := uint32(1), make([]byte, 9)
	return func() {
		binary.BigEndian.PutUint32(request[5:], stream)
		stream += 2
		_, err := client.Write(request)
		for done := false; err == nil && !done; {
			if _, err = io.ReadFull(client.in, head); err == nil {
				done = head[3] == typeData && head[4]&endStream != 0
				_, err = client.in.Discard(int(head[1])<<8 | int(head[2]))
			}
		}
		testkit.Must(t, err)
	}
}
