package admin

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// farListener makes its loopback clients seem to be on another host.
type farListener struct{ net.Listener }

type farConn struct{ net.Conn }

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func TestCredentialsFromAfarNeedTLSAndPatience(t *testing.T) {
	const right, wrong = "Basic c3RhdHM6c2VzYW1l", "Basic c3RhdHM6d3Jvbmc="
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.pem"), testpki.NewCA("ca").Issue("router.test").PEM())
	s := newServer(t, Config{Username: "stats", Password: "sesame", Review: review, CertFile: file, KeyFile: file})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	go s.Serve(farListener{listener}) //nolint:errcheck // It ends with Close.
	defer s.Close()
	connect := func() func(scheme, path, authorization string, want int) {
		transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
		t.Cleanup(transport.CloseIdleConnections)
		return func(scheme, path, authorization string, want int) {
			t.Helper()
			request, _ := http.NewRequest("HEAD", scheme+"://"+listener.Addr().String()+path, nil)
			request.Header.Set("Authorization", authorization)
			response, err := transport.RoundTrip(request)
			testkit.Must(t, err)
			if response.Body.Close(); response.StatusCode != want || (response.Header.Get("WWW-Authenticate") != "") != (want == 401) {
				t.Errorf("%s %s %q: got %s, %v; want %d", scheme, path, authorization, response.Status, response.Header, want)
			}
		}
	}
	scraper, guesser := connect(), connect()
	scraper("http", "/metrics", right, 403)
	scraper("http", "/metrics", wrong, 403)
	scraper("http", "/metrics", "Bearer reader", 403)
	scraper("http", "/", "", 403)
	scraper("http", "/healthz", "", 200)
	scraper("https", "/", "", 401)
	scraper("https", "/metrics", "Bearer reader", 200)
	scraper("https", "/metrics", right, 200)

	for range 5 {
		guesser("https", "/metrics", wrong, 401)
	}
	guesser("https", "/metrics", wrong, 429)
	guesser("https", "/metrics", right, 429)
	guesser("https", "/healthz", "", 200)
	scraper("https", "/metrics", right, 200)

	request, response := httptest.NewRequest("GET", "/metrics", nil), httptest.NewRecorder()
	request.RemoteAddr = "127.0.0.1:1"
	request.Header.Set("Authorization", right)
	if s.http.Handler.ServeHTTP(response, request); response.Code != 200 {
		t.Errorf("a client on this host gets %d without TLS", response.Code)
	}
}

func TestManyAddressesGuessSlowlyAndLockNoScraperOut(t *testing.T) {
	for _, c := range []struct {
		pattern  string
		min, max int
	}{
		{"2001:db8::%x", 14, 15},     // one host: five, and one in ten seconds
		{"2001:db8:%x::1", 129, 130}, // many: thirty, and one a second
	} {
		var g guesses
		now, heard, scraper := time.Now(), 0, netip.MustParseAddr("192.0.2.1")
		for i := range 10_000 {
			if !g.admit(scraper, true, now) {
				t.Fatal("the scraper is locked out")
			}
			if g.admit(netip.MustParseAddr(fmt.Sprintf(c.pattern, i)), false, now) {
				heard++
			}
			now = now.Add(10 * time.Millisecond)
		}
		if heard < c.min || heard > c.max || len(g.debts) > 40 {
			t.Errorf("%s: %d guesses were heard in 100 s, and %d clients are remembered", c.pattern, heard, len(g.debts))
		}
	}
}
