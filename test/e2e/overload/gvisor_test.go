//go:build e2e

package overload

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strconv"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// gVisor repeats the first 64 KiB of a larger splice to a socket. The test runs
// itself in a sandbox that has gVisor's own network stack, and only a loopback.
func TestBodiesAreIntactUnderGVisor(t *testing.T) {
	const inside = "TEST_INSIDE_GVISOR"
	if os.Getenv(inside) == "" {
		self, err := os.Executable()
		testkit.Must(t, err)
		testkit.Run(t, "runsc", "--network=none", "--ignore-cgroups", "--root", t.TempDir(), "do",
			"env", inside+"=1", "TEST_ZONEROUTER_BINARY="+testkit.Binary(t), self, "-test.run=^"+t.Name()+"$")
		return
	}
	content := make([]byte, 8<<20)
	rand.Read(content)
	pod := testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		if got, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(got, content) {
			t.Errorf("the upload differs: %d bytes, %v", len(got), err)
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = w.Write(content) // The client checks what came.
	})
	// StartRouter asks for a signal at its parent's death, which gVisor lacks.
	// The router ends with the sandbox.
	r, cmd := testkit.FreePorts(t), testkit.Command(t, "--route", "a.test="+pod.Addr.String())
	cmd.Env = append(cmd.Env, r.Env()...)
	testkit.Must(t, cmd.Start())
	testkit.Eventually(t, func() error { return r.Probe("/healthz/ready") })
	response, err := r.Client(t, nil).Post("http://a.test/", "", bytes.NewReader(content))
	testkit.Must(t, err)
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(got, content) {
		t.Errorf("the download differs: %d bytes, %v", len(got), err)
	}
}
