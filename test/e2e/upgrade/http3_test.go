//go:build e2e

package upgrade

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/h3test"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestHTTP3OutlastsUpgrades(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// An upload gets through only if its packets reach the process that has its connection.
	s.web.HandleFunc("/count", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusOK)
		if control := http.NewResponseController(w); control.EnableFullDuplex() == nil && control.Flush() == nil {
			n, _ := io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, strings.Repeat(".", int(n>>10)))
		}
	})
	l := s.start()
	s.configure("http3: true")
	l.AwaitOutput(`"msg":"upgraded`) // An edit of that setting brings one about.

	stop, failures := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			client := h3test.Client(t, s.HTTPS, nil)
			err := routertest.Fetch(t, client, "https://shop.test/").IsFrom(s.web)
			client.CloseIdleConnections()
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			failures <- err
			return
		}
	}()

	const kib = 512
	var finishers []func()
	for range 3 {
		client := h3test.Client(t, s.HTTPS, nil)
		body, input := io.Pipe()
		response, err := client.Post("https://shop.test/count", "", body) //nolint:bodyclose // The finisher does.
		testkit.Must(t, err)
		finishers = append(finishers, func() {
			defer client.CloseIdleConnections()
			defer response.Body.Close()
			_, err := input.Write(make([]byte, kib<<10))
			testkit.Must(t, err)
			input.Close()
			if dots, err := io.ReadAll(response.Body); err != nil || len(dots) != kib {
				t.Errorf("%d KiB of %d arrived: %v", len(dots), kib, err)
			}
		})
		l.upgrade()
	}
	// The oldest is still reached when those between have gone.
	pids := l.pids()
	finishers[1]()
	finishers[2]()
	l.awaitEnd(pids[2:4]...)
	l.upgrade()
	finishers[0]()
	close(stop)
	testkit.Must(t, testkit.Receive(t, failures))
	if l.awaitEnd(pids[1]); strings.Contains(l.Output(), "still open") {
		t.Error("a process cut connections")
	}
}
