//go:build e2e

package http3

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/quic-go/quic-go"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/h3test"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestStalledResponsesAreShedAndTheirMemoryReturns(t *testing.T) {
	heavy, light := routertest.NewPod(t, "heavy"), routertest.NewPod(t, "light")
	heavy.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(large[:64<<10])
		}
	})
	routes := routertest.Manifests(routertest.Route("heavy.test").Edge().To(heavy), routertest.Route("light.test").Edge().To(light))
	r := testkit.StartRouter(t, "DEFAULT_CERTIFICATE="+certificate.PEM(), "ROUTER_DEFAULT_CLIENT_TIMEOUT=1h", "--http3", "--memory-limit=64Mi",
		"--manifests", testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), routes))
	admin := testkit.Ports{HTTP: r.Admin}.Client(t, nil)
	await := func(series string, holds func(float64) bool) {
		t.Helper()
		r.Await(func() error {
			match := regexp.MustCompile(`\n` + regexp.QuoteMeta(series) + ` (\S+)`).FindStringSubmatch(routertest.Fetch(t, admin, "http://"+r.Admin+"/metrics").WantText(series).Text)
			if value, err := strconv.ParseFloat(match[1], 64); err != nil || !holds(value) {
				return fmt.Errorf("%s is %s", series, match[1])
			}
			return nil
		})
	}

	var conns []*quic.Conn
	for range 6 {
		conns = append(conns, h3test.Dial(t, r.HTTPS, "heavy.test"))
	}
	for _, conn := range conns {
		for range 100 {
			if stream, err := conn.OpenStream(); err == nil { // It may have been shed whole.
				fmt.Fprint(stream, h3test.Head("GET", "heavy.test", "/endless"))
				stream.Close()
			}
		}
	}
	await(`zonerouter_failures_total{cause="shed"}`, func(n float64) bool { return n > 0 })
	client := h3test.Client(t, r.HTTPS, nil)
	r.Await(func() error { return routertest.Fetch(t, client, "https://light.test/").IsFrom(light) })

	for _, conn := range conns {
		testkit.Must(t, conn.CloseWithError(0x100, ""))
	}
	client.CloseIdleConnections()
	await("zonerouter_memory_charged_bytes", func(n float64) bool { return n < 90<<10 }) // less than one connection
}
