package proxy

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
)

const okAndClose = "HTTP/1.1 200 OK|content-length: 2|connection: close||ok"

// drain starts a shutdown, and returns once the listeners are closed.
func (r *rig) drain(ctx context.Context) <-chan int {
	cut := make(chan int, 1)
	go func() { cut <- r.Shutdown(ctx) }()
	testkit.Eventually(r.t, func() error {
		conn, err := net.Dial("tcp", r.https)
		if err != nil {
			return nil
		}
		conn.Close()
		return errors.New("still listening")
	})
	return cut
}

func TestShutdownFinishesRequestsAndClosesIdleConnections(t *testing.T) {
	r, p := simple(t, Config{})
	idle, busy := r.dial(), r.dial()
	server := exchangeOnce(idle, p)
	r.wantCause(record.CauseNone)
	time.Sleep(pool.Quarantine) // before which no first request gets that connection
	pass(busy, server, get)

	cut := r.drain(t.Context())
	testkit.Must(t, idle.expectEnd())
	testkit.Eventually(t, func() (err error) {
		if open, _ := r.Connections(); open > 1 {
			err = errors.New("idle connections are still open")
		}
		return err
	})
	server.send(ok)
	testkit.Must(t, busy.expect(okAndClose).expectEnd())
	busy.Close()
	if n := <-cut; n != 0 {
		t.Fatalf("%d connections were cut", n)
	}
}

func TestShutdownMayWaitForOneMoreResponse(t *testing.T) {
	r, p := simple(t, Config{IdleCloseOnResponse: true})
	client := r.dial()
	server := exchangeOnce(client, p)
	r.drain(t.Context())
	pass(client, server, get)
	server.send(ok)
	client.expect(okAndClose)
}

func TestShutdownServesTheClientsThatWaitToBeAccepted(t *testing.T) {
	r, p := simple(t, Config{MaxConnections: 1})
	busy := r.dial().send(get)
	server := p.accept().expect(get)
	var queued []*peer
	for range 3 {
		queued = append(queued, r.dial().send(get))
	}
	cut := make(chan int, 1)
	go func() { cut <- r.Shutdown(t.Context()) }()
	testkit.Eventually(t, func() (err error) {
		r.listeners.mu.Lock()
		defer r.listeners.mu.Unlock()
		if !r.listeners.closed {
			err = errors.New("not draining yet")
		}
		return err
	})
	server.send(okAndClose)
	busy.expectStatus(200).Close()
	for _, client := range queued {
		p.accept().expect(get).send(okAndClose)
		client.expect(okAndClose).Close()
	}
	if n := testkit.Receive(t, cut); n != 0 {
		t.Fatalf("%d connections were cut", n)
	}
}

func TestShutdownCutsWhatIsLeft(t *testing.T) {
	r, p := simple(t, Config{})
	tunnelled, waiting := r.dial(), r.dial()
	openTunnel(tunnelled, p)
	tunnelled.jam()
	waiting.send(get)
	p.accept().expect(get)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if n := r.Shutdown(ctx); n != 2 {
		t.Fatalf("%d connections were cut, want 2", n)
	}
	if _ = tunnelled.expectEnd(); waiting.expectEnd() == nil {
		t.Fatal("a connection was cut by a clean close")
	}
	r.wantCause(record.CauseShutdown)
}

func TestTheExcessOverTheConnectionLimitWaits(t *testing.T) {
	r, _ := simple(t, Config{MaxConnections: 1})
	const probe = "GET " + healthPath + " HTTP/1.1|host: any||"
	first := r.dial().send(probe).expectStatus(200)
	second := r.dial().send(probe)
	testkit.Must(t, second.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := second.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the second connection was served: %v", err)
	}
	first.Close()
	newPeer(t, second.Conn).expectStatus(200)
}

func TestProxyProtocol(t *testing.T) {
	r, p := simple(t, Config{ProxyProtocol: true}, func(r *shape) { r.Policy.Forwarded = forwarded.Replace })
	client := r.dial().send("PROXY TCP6 2001:db8::1 ")
	time.Sleep(10 * time.Millisecond)
	client.send("2001:db8::2 5 8443|GET / HTTP/1.1|host: a.test|x-forwarded-proto-version: h2|forwarded: for=liar||")
	p.accept().expect("GET / HTTP/1.1|host: a.test|x-forwarded-for: 2001:db8::1|x-forwarded-host: a.test|" +
		`x-forwarded-port: 8443|x-forwarded-proto: http|forwarded: for="[2001:db8::1]";host=a.test;proto=http||`)
	_ = r.dial().send(get).expectEnd()
}

func TestCustomPages(t *testing.T) {
	for _, file := range []string{
		"HTTP/1.0 404 Gone\r\nX-Page: mine\r\nContent-Length: 1\r\n\r\nnot here",
		"\ufeffHTTP/1.0 404 Gone\nX-Page: mine\n\nnot here",
	} {
		page, err := ParsePage([]byte(file))
		testkit.Must(t, err)
		r := start(t, Config{})
		r.SetErrorPages(nil, page)
		r.dial().send("HEAD / HTTP/1.1|host: a.test||" + get).
			expect("HTTP/1.1 404 Gone|x-page: mine|content-length: 8||HTTP/1.1 404 Gone|x-page: mine|content-length: 8||not here")
	}
	for _, file := range []string{"", "<html>\n\n</html>", "HTTP/1.1 503 No\nA: b\n", "HTTP/1.1 100 Continue\n\n"} {
		if _, err := ParsePage([]byte(file)); err == nil {
			t.Errorf("%q was accepted", file)
		}
	}
}
