//go:build e2e

package http2

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

//go:embed testdata/page.js
var script string

// browse opens the site in a browser that trusts the wildcard certificate, and
// can resolve no other names.
func browse(t *testing.T, r *routertest.Router) {
	// Not t.TempDir, which fails the test if the browser's last children still write there.
	profile, err := os.MkdirTemp("", "chromium")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Eventually(t, func() error { return os.RemoveAll(profile) }) })
	key := sha256.Sum256(wildcard.X509.RawSubjectPublicKeyInfo)
	testkit.Start(t, exec.Command(testkit.Tool(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--no-proxy-server", "--user-data-dir="+profile,
		"--host-resolver-rules=MAP *.apps.test 127.0.0.1, MAP * ~NOTFOUND",
		"--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(key[:]),
		site+":"+port(r.HTTPS)))
}

func TestChromium(t *testing.T) {
	pod := routertest.NewTLSPod(t, "vault", wildcard)
	pod.HandleFunc("/name", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		fmt.Fprint(w, "vault")
	})
	vault := routertest.Route("vault.apps.test").Passthrough().To(pod)

	for name, test := range map[string]struct {
		from routertest.Option
		want string
	}{
		// The browser holds an HTTP/2 connection that covers the new host, and gets a 421.
		"the passthrough host comes later": {routertest.Settings{}, "h2, echoed, vault"},
		"the passthrough host is there":    {vault, "http/1.1, echoed, vault"},
	} {
		t.Run(name, func(t *testing.T) {
			events, applied := make(chan string, 2), make(chan struct{}, 1)
			defer close(applied)
			r := startSite(t, h2cPod, func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case "/socket":
					echoSocket(w, r)
				case "/loaded":
					events <- "loaded"
					<-applied
				case "/report":
					report, _ := io.ReadAll(r.Body)
					events <- string(report)
				default:
					fmt.Fprintf(w, "<!doctype html><script>%s</script>", script)
				}
			}, test.from)
			browse(t, r)
			if event := testkit.Receive(t, events); event != "loaded" {
				t.Fatal(event)
			}
			r.Apply(vault)
			applied <- struct{}{}
			if report := testkit.Receive(t, events); report != test.want {
				t.Errorf("the page reports %q, want %q", report, test.want)
			}
		})
	}
}
