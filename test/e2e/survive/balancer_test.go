//go:build e2e

package survive

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// balancer spreads TCP connections over the routers that are ready, as a cloud's
// does. It moves a connection that is refused, and nothing else.
type balancer struct {
	testkit.Ports
	t     *testing.T
	moved atomic.Int64

	mu    sync.Mutex
	ready []testkit.Ports
	turn  int
}

func startBalancer(t *testing.T) *balancer {
	b := &balancer{Ports: testkit.FreePorts(t), t: t}
	b.listen(func(p testkit.Ports) string { return p.HTTP })
	b.listen(func(p testkit.Ports) string { return p.HTTPS })
	return b
}

// add uses a router until it fails a health check.
func (b *balancer) add(r testkit.Ports) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready = append(b.ready, r)
	go func() {
		for r.Probe("/healthz/ready") == nil {
			time.Sleep(250 * time.Millisecond)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.ready = slices.DeleteFunc(b.ready, func(p testkit.Ports) bool { return p == r })
	}()
}

func (b *balancer) candidates() []testkit.Ports {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turn++
	first := b.turn % max(len(b.ready), 1)
	return slices.Concat(b.ready[first:], b.ready[:first])
}

func (b *balancer) listen(port func(testkit.Ports) string) {
	listener, err := net.Listen("tcp", port(b.Ports))
	testkit.Must(b.t, err)
	b.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.relay(client.(*net.TCPConn), port)
		}
	}()
}

func (b *balancer) relay(client *net.TCPConn, port func(testkit.Ports) string) {
	defer client.Close()
	for _, r := range b.candidates() {
		server, err := net.Dial("tcp", port(r))
		if errors.Is(err, syscall.ECONNREFUSED) {
			b.moved.Add(1)
			continue
		}
		if err == nil {
			var both sync.WaitGroup
			both.Go(func() { pipe(server.(*net.TCPConn), client) })
			pipe(client, server.(*net.TCPConn))
			both.Wait()
			server.Close()
		}
		return
	}
}

// pipe copies until src ends or either fails, which the client then sees.
func pipe(dst, src *net.TCPConn) {
	_, _ = io.Copy(dst, src)
	_ = dst.CloseWrite()
}
