//go:build e2e

package http2

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func wantOutput(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Fatalf("%q is not in:\n%s", part, output)
		}
	}
}

// greet answers only once it has the whole request, as h2spec expects.
func greet(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprintf(w, "hello after %d bytes\n", n)
}

func TestH2spec(t *testing.T) {
	// h2spec asks for the host that it dials.
	r := routertest.Start(t, routertest.Route("127.0.0.1").Named("h2spec").Edge().To(startPod(t, http1Pod, 0, greet)))
	output := testkit.Run(t, "go", "tool", "h2spec", "--tls", "--insecure", "--timeout", "20", "--host", "127.0.0.1", "--port", port(r.HTTPS))
	wantOutput(t, output, "145 tests, 145 passed, 0 skipped, 0 failed")
}

func TestCommandLineClients(t *testing.T) {
	for _, kind := range []podKind{http1Pod, h2cPod} {
		t.Run(string(kind), func(t *testing.T) {
			r := startSite(t, kind, greet)
			ca := testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), authority.CertPEM)
			upload := filepath.Join(t.TempDir(), "upload")
			testkit.Must(t, os.WriteFile(upload, noise(3000000), 0o600))
			curl := func(to string, args ...string) string {
				return testkit.Run(t, "curl", append([]string{"--disable", "--silent", "--show-error", "--noproxy", "*", "--cacert", ca,
					"--connect-to", "::" + to, "--write-out", "over %{http_version}"}, args...)...)
			}
			wantOutput(t, curl(r.HTTPS, "--http2", site), "hello after 0 bytes\nover 2")
			wantOutput(t, curl(r.HTTPS, "--http2", "--data-binary", "@"+upload, site), "hello after 3000000 bytes\nover 2")
			wantOutput(t, curl(r.HTTP, "--http2-prior-knowledge", "http://"+host), "hello after 0 bytes\nover 2")
			// An upgrade to h2c would bypass every policy, so it is not made.
			wantOutput(t, curl(r.HTTP, "--http2", "http://"+host), "hello after 0 bytes\nover 1.1")

			named := "--header=:authority: " + host
			wantOutput(t, testkit.Run(t, "nghttp", named, "https://"+r.HTTPS), "hello after 0 bytes")
			wantOutput(t, testkit.Run(t, "nghttp", named, "--continuation", "--verbose", "https://"+r.HTTPS), ":status: ")
			wantOutput(t, testkit.Run(t, "nghttp", named, "--padding=100", "--window-bits=3", "--header-table-size=0", "--data", upload, "http://"+r.HTTP),
				"hello after 3000000 bytes")
			wantOutput(t, testkit.Run(t, "h2load", named, "-n2000", "-c4", "-m50", "https://"+r.HTTPS), "status codes: 2000 2xx")
		})
	}
}
