//go:build e2e

// Package http3 tests HTTP/3 with clients that share no code with the router.
package http3

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

//go:embed testdata/page.js
var script string

var certificate = testpki.SelfSigned(testpki.Spec{Hosts: []string{"shop.test"}})

var large = func() []byte {
	p := make([]byte, 2<<20)
	for i := range p {
		p[i] = byte(i % 251)
	}
	return p
}()

// site is the router as a process, with one pod.
type site struct {
	*testkit.Router
	port    string
	heard   chan struct{}
	reports chan string
}

func startSite(t *testing.T) *site {
	s, pod := &site{heard: make(chan struct{}), reports: make(chan string, 1)}, routertest.NewPod(t, "web")
	handle := func(path string, serve func(w http.ResponseWriter, body []byte)) {
		pod.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Protocol", r.Header.Get("X-Forwarded-Proto-Version"))
			serve(w, body)
		})
	}
	handle("/page", func(w http.ResponseWriter, _ []byte) { fmt.Fprintf(w, "<!doctype html><script>%s</script>", script) })
	handle("/large", func(w http.ResponseWriter, _ []byte) { _, _ = w.Write(large) })
	handle("/echo", func(w http.ResponseWriter, body []byte) { _, _ = w.Write(body) })
	handle("/heard", func(http.ResponseWriter, []byte) { close(s.heard) })
	handle("/report", func(_ http.ResponseWriter, body []byte) { s.reports <- string(body) })
	handle("/stream", func(w http.ResponseWriter, _ []byte) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		select {
		case <-s.heard:
			fmt.Fprintln(w, "second")
		case <-t.Context().Done():
		}
	})
	routes := routertest.Manifests(routertest.Route("shop.test").Edge().Certificate(certificate).To(pod))
	s.Router = testkit.StartRouter(t, "DEFAULT_CERTIFICATE="+certificate.PEM(), "--http3", "--manifests", testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), routes))
	_, s.port, _ = net.SplitHostPort(s.HTTPS)
	return s
}

func TestChromium(t *testing.T) {
	s := startSite(t)
	// Not t.TempDir, which fails the test if the browser's last children still write there.
	profile, err := os.MkdirTemp("", "chromium")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Eventually(t, func() error { return os.RemoveAll(profile) }) })
	key := sha256.Sum256(certificate.X509.RawSubjectPublicKeyInfo)
	testkit.Start(t, exec.Command(testkit.Tool(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--no-proxy-server", "--user-data-dir="+profile,
		"--host-resolver-rules=MAP shop.test 127.0.0.1, MAP * ~NOTFOUND",
		"--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(key[:]),
		"--origin-to-force-quic-on=shop.test:"+s.port, // Else it wants a public CA.
		"https://shop.test:"+s.port+"/page"))
	if got, want := testkit.Receive(t, s.reports), "fetch h3 true, upload h3 true, stream h3 first.second."; got != want {
		t.Errorf("the page reports %q, want %q", got, want)
	}
}

func TestGtlsclient(t *testing.T) {
	s, dir := startSite(t), t.TempDir()
	start := func(path string, flags ...string) *testkit.Process {
		flags = append(flags, "--no-quic-dump", "--no-http-dump", "--exit-on-all-streams-close", "--sni=shop.test", "--timeout=60s", "--handshake-timeout=60s",
			"--download="+dir, "127.0.0.1", s.port, "https://shop.test"+path)
		return testkit.Start(t, exec.Command(testkit.Tool(t, "gtlsclient"), flags...))
	}
	saved := func(path string, want []byte) error {
		if got, err := os.ReadFile(filepath.Join(dir, path)); err != nil || !bytes.Equal(got, want) {
			return fmt.Errorf("%s has %d bytes, %.20q, want %d: %w", path, len(got), got, len(want), err)
		}
		return nil
	}
	finish := func(p *testkit.Process, path string, want []byte) {
		t.Helper()
		if code := p.Wait(); code != 0 {
			t.Errorf("%s: exit code %d", path, code)
		}
		testkit.Must(t, saved(path, want))
	}

	// It loses one packet in fifty, each way.
	finish(start("/large", "--quiet", "--tx-loss=0.02", "--rx-loss=0.02"), "/large", large)
	finish(start("/echo", "--quiet", "--http-method=POST", "--data="+testkit.WriteFile(t, filepath.Join(dir, "upload"), string(large))), "/echo", large)

	streaming := start("/stream")
	streaming.Await(func() error { return saved("/stream", []byte("first\n")) })
	close(s.heard)
	if finish(streaming, "/stream", []byte("first\nsecond\n")); !strings.Contains(streaming.Output(), "[protocol: h3]") {
		t.Error("the pod was not told of HTTP/3")
	}
}
