package healthcheck

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) {
	// A test's own server lingers for half a second after a body that it has not read.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait"))
}

func serve(t *testing.T, config *tls.Config, handler http.HandlerFunc) Probe {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = config; config != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return Probe{Addr: netip.MustParseAddrPort(server.Listener.Addr().String()), Timeout: testkit.Patience}
}

func TestTCPProbe(t *testing.T) {
	if err := serve(t, nil, nil).Run(t.Context()); err != nil {
		t.Error(err)
	}
	closed := Probe{Addr: netip.MustParseAddrPort(testkit.FreeAddr(t))}
	if err := closed.Run(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gave %v", err)
	}
}

func TestTLSProbe(t *testing.T) {
	ca := testpki.NewCA("ca")
	p := serve(t, &tls.Config{Certificates: []tls.Certificate{ca.Issue("pod.test").TLS()}}, func(http.ResponseWriter, *http.Request) {})
	for _, p.Path = range []string{"", "/"} {
		for name, passes := range map[string]bool{"pod.test": true, "other.test": false} {
			p.TLS = &tls.Config{RootCAs: ca.Pool(), ServerName: name}
			if err := p.Run(t.Context()); (err == nil) != passes {
				t.Errorf("path %q, name %s: %v", p.Path, name, err)
			}
		}
	}
}

func TestHTTPProbeJudgesTheFinalStatus(t *testing.T) {
	p := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/500")
		for word := range strings.SplitSeq(r.URL.Path[1:], ",") {
			status, err := strconv.Atoi(word)
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(status)
		}
	})
	for path, passes := range map[string]bool{
		"/200": true, "/204": true, "/302": true, "/103,200": true,
		"/404": false, "/503": false, "/103,500": false, "/101": false, "/hang-up": false,
	} {
		p.Path = path
		if err := p.Run(t.Context()); (err == nil) != passes {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestPathIsOnlyAPath(t *testing.T) {
	seen := make(chan *http.Request, 1)
	p := serve(t, nil, func(_ http.ResponseWriter, r *http.Request) { seen <- r })
	for _, p.Path = range []string{"//elsewhere.test/x", "/@elsewhere.test", "/a/../b?c=%0d%0aX-Added:1"} {
		if err := p.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		r := <-seen
		if r.RequestURI != p.Path || r.Host != p.Addr.String() || len(r.Header) != 2 {
			t.Errorf("%s arrived as %s for %s with %v", p.Path, r.RequestURI, r.Host, r.Header)
		}
	}
	for _, p.Path = range []string{"http://elsewhere.test/", "/ HTTP/1.1\r\nX-Added: 1\r\nX:", "/\n", "/\x7f"} {
		if err := p.Run(t.Context()); err == nil || len(seen) > 0 {
			t.Fatalf("%q was sent", p.Path)
		}
	}
}

func TestProbeGivesUp(t *testing.T) {
	p := serve(t, nil, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	p.Path, p.Timeout = "/", 50*time.Millisecond
	if err := p.Run(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
