//go:build e2e

package bench_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestLoad(t *testing.T) {
	var seen sync.Map
	pod := testkit.StartPod(t, func(_ http.ResponseWriter, r *http.Request) {
		seen.Store(r.Host+r.RequestURI+" "+r.Header.Get("Authorization")+" "+r.Header.Get("X-Forwarded-Proto-Version"), true)
	})
	dir, ca := t.TempDir(), testpki.NewCA("test")
	router := testkit.StartRouter(t, "DEFAULT_CERTIFICATE="+ca.Issue("a.test", "b.test").PEM(),
		"--route", "a.test="+pod.Addr.String(), "--route", "b.test="+pod.Addr.String())
	short := []string{"load", "--duration", "1s", "--warmup", "0", "--connections", "2", "--timeout", "1m"}
	saved, page := filepath.Join(dir, "r.json"), filepath.Join(dir, "r.html")

	// The file is as Notepad saves it.
	hosts := testkit.WriteFile(t, filepath.Join(dir, "hosts"), "\ufeffa.test \r\n\r\n# shop\r\nb.test")
	run(t, 0, append(short, "https://"+router.HTTPS+"/p?q", "--hosts", hosts, "--http2", "--rate", "100", "-H", "Authorization: secret",
		"--cacert", testkit.WriteFile(t, filepath.Join(dir, "ca.pem"), ca.CertPEM), "--json", saved, "--html", page)...)
	for _, want := range []string{"a.test/p?q secret h2", "b.test/p?q secret h2"} {
		if _, ok := seen.Load(want); !ok {
			t.Errorf("the pod never saw %q", want)
		}
	}
	if good := readScenarios(t, saved)["load"].figure(t, "", "good responses"); good < 2 || good > 100 {
		t.Errorf("%v responses in a second at a rate of 100", good)
	}
	if strings.Contains(readFile(t, saved)+readFile(t, page), "secret") {
		t.Error("a report holds the header's value")
	}

	wantText(t, run(t, 1, append(short, "http://"+router.HTTP, "--host", "unknown.test")...), "× status 503", "requests failed")
	wantText(t, run(t, 1, append(short, "https://"+router.HTTPS, "--host", "a.test")...), "certificate", "--cacert")
}
