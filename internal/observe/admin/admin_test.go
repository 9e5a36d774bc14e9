package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/tls/profile"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func newServer(t *testing.T, c Config) *Server {
	t.Helper()
	s, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	s.Handle("/", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "guarded") }))
	return s
}

func review(_ context.Context, token, verb, subresource string) error {
	switch {
	case token == "unknown":
		return ErrUnknownToken
	case token == "outage":
		return errors.New("no API server")
	case token == "reader" && verb == "get" && subresource == "metrics":
		return nil
	}
	return ErrDenied
}

// The handler is called directly, so that a client can have any address.
func TestWhoGetsIn(t *testing.T) {
	const right, wrong = "Basic c3RhdHM6c2VzYW1l", "Basic c3RhdHM6d3Jvbmc=" // stats:sesame, stats:wrong
	const near, far = "127.0.0.1:1", "192.0.2.1:1"
	servers := map[string]*Server{
		"open":     newServer(t, Config{Ready: func() error { return errors.New("loading") }}),
		"password": newServer(t, Config{Username: "stats", Password: "sesame"}),
		"cluster":  newServer(t, Config{Review: review}),
		"both":     newServer(t, Config{Username: "stats", Password: "sesame", Review: review}),
	}
	for _, c := range []struct {
		server, client, request, authorization string
		want                                   int
	}{
		{"open", far, "GET /healthz", "", 200},
		{"open", far, "GET /healthz/ready", "", 500},
		{"open", far, "GET /metrics", "", 403},
		{"open", far, "GET /debug/pprof/", "", 403},
		{"open", near, "GET http://localhost:1936/", "", 200},
		{"open", "[::1]:1", "GET http://[::1]:1936/debug/pprof/", "", 200},
		{"open", near, "GET http://my-host/metrics", "", 200},
		{"open", near, "GET http://rebound.test/api/overview", "", 403},
		{"password", near, "GET /metrics", "", 401},
		{"password", near, "GET /metrics", wrong, 401},
		{"password", far, "GET /metrics", right, 200},
		{"password", far, "GET /debug/pprof/cmdline", right, 404},
		{"password", far, "GET /healthz/zone", "", 200},
		{"cluster", near, "GET /metrics", "", 403},
		{"cluster", far, "GET /metrics", right, 403},
		{"cluster", far, "GET /metrics", "Bearer unknown", 401},
		{"cluster", far, "GET /metrics", "Bearer other", 403},
		{"cluster", far, "GET /metrics", "Bearer outage", 500},
		{"cluster", far, "GET /metrics", "bearer reader", 200},
		{"cluster", far, "GET /api/overview", "Bearer reader", 200},
		{"cluster", far, "POST /api/demo", "Bearer reader", 403},
		{"cluster", far, "GET /debug/pprof/heap", "Bearer reader", 403},
		{"cluster", far, "GET /%64ebug/pprof/heap", "Bearer reader", 403},
		{"both", far, "GET /metrics", wrong, 401},
		{"both", far, "GET /metrics", "Bearer reader", 200},
		{"both", far, "GET /metrics", "", 403},
		{"both", far, "GET /", "", 401},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		request.RemoteAddr = c.client
		request.Header.Set("Authorization", c.authorization)
		servers[c.server].http.Handler.ServeHTTP(response, request)
		asks := response.Header().Get("WWW-Authenticate") != ""
		if response.Code != c.want || asks != (c.want == 401 && c.server != "cluster") {
			t.Errorf("%+v: got %d %s", c, response.Code, response.Body)
		}
	}
}

func TestAnotherSiteCannotPost(t *testing.T) {
	request, response := httptest.NewRequest("POST", "http://localhost/api/demo", nil), httptest.NewRecorder()
	request.RemoteAddr = "127.0.0.1:1"
	request.Header.Set("Sec-Fetch-Site", "cross-site")
	if newServer(t, Config{}).http.Handler.ServeHTTP(response, request); response.Code != 403 {
		t.Errorf("got %d", response.Code)
	}
}

func TestOnePortSpeaksPlainAndTLS(t *testing.T) {
	old, renewed := testpki.NewCA("old"), testpki.NewCA("new")
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.pem"), old.Issue("router.test").PEM())
	modern, err := profile.Parse(profile.Config{MinVersion: "VersionTLS13"})
	if err != nil {
		t.Fatal(err)
	}
	s := newServer(t, Config{CertFile: file, KeyFile: file, Profile: modern})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- s.Serve(listener) }()
	get := func(scheme string, ca *testpki.Cert, newest uint16) error {
		client := http.Client{Timeout: testkit.Patience, Transport: &http.Transport{
			DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: ca.Pool(), ServerName: "router.test", MaxVersion: newest},
		}}
		response, err := client.Get(scheme + "://" + listener.Addr().String() + "/healthz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != "ok" {
			return errors.Join(err, fmt.Errorf("the body is %q", body))
		}
		return nil
	}

	silent, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if err := errors.Join(get("http", old, 0), get("https", old, 0)); err != nil {
		t.Error(err)
	}
	if get("https", old, tls.VersionTLS12) == nil {
		t.Error("TLS 1.2 is accepted")
	}

	testkit.WriteFile(t, file, renewed.Issue("router.test").PEM())
	testkit.Eventually(t, func() error { return get("https", renewed, 0) })
	testkit.WriteFile(t, file, "half written")
	s.certificate.mu.Lock()
	s.certificate.read = s.certificate.read.Add(-rereadAfter)
	s.certificate.mu.Unlock()
	if err := errors.Join(get("https", renewed, 0), s.Close(), <-served); err != nil {
		t.Error(err)
	}
}
