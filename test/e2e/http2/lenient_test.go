//go:build e2e

package http2

import (
	"crypto/tls"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestCurlSeesAnEarlyRefusal(t *testing.T) {
	r := startSite(t, http1Pod, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	})
	upload := filepath.Join(t.TempDir(), "upload")
	testkit.Must(t, os.WriteFile(upload, noise(1000000), 0o600))
	for range 10 {
		// It may also complain that the upload did not finish.
		output, err := exec.Command(testkit.Tool(t, "curl"), "--disable", "--silent", "--insecure", "--noproxy", "*", "--http2",
			"--connect-to", "::"+r.HTTPS, "--upload-file", upload, "--output", os.DevNull, "--write-out", "%{http_code} over %{http_version}", site).Output()
		if string(output) != "413 over 2" {
			t.Fatalf("got %q, %v", output, err)
		}
	}
}

func TestIdleGRPCStreamOutlastsTheClientTimeout(t *testing.T) {
	t.Parallel()
	pod := startService(t, h2cPod, "pod")
	r := startRouter(t, h2cPod, []*routertest.Pod{pod.Pod}, routertest.Settings{"--client-timeout", "1s", "--server-timeout", "1h"})
	conn := dialRouter(t, r)
	// The pod sends no head until it has a message to echo.
	begun, unanswered := openStream(patient(t), t, conn, "/shop/Echo", duplex), openStream(patient(t), t, conn, "/shop/Echo", duplex)
	begun.send("first")
	begun.want("first")
	time.Sleep(2500 * time.Millisecond)
	for _, stream := range []noteStream{begun, unanswered} {
		stream.send("later")
		stream.want("later")
		stream.wantEnd()
	}
}

func TestHTTP2OverTLSWithoutALPN(t *testing.T) {
	r := startSite(t, http1Pod, greet)
	socket, err := tls.Dial("tcp", r.HTTPS, &tls.Config{RootCAs: authority.Pool(), ServerName: host})
	testkit.Must(t, err)
	defer socket.Close()
	conn, err := new(h2.Transport).NewClientConn(socket) //nolint:staticcheck // Its successor does not take a connection.
	testkit.Must(t, err)
	response, err := (&http.Client{Transport: conn, Timeout: testkit.Patience}).Get(site)
	testkit.Must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("got %s", response.Status)
	}
}
