//go:build e2e

// Package overload gives a real router more than it can serve. It must keep to
// the memory that docs/limits.md states, answer its probes, serve other routes,
// log little, and recover by itself.
package overload

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/flood"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// scene is a router with three routes: busy.test and h2c.test take the load,
// and calm.test must not notice.
type scene struct {
	*testkit.Router
	t     *testing.T
	pod   *testkit.Pod
	crowd *flood.Clients
	calm  *http.Client
	// rest is what the router used before the load, and quiet what it had logged.
	rest  testkit.Usage
	quiet int
}

// isolated is inNamespace for a whole test. At full size, each needs the machine to itself.
func isolated(t *testing.T, body func()) {
	if testkit.Sized(true, false) {
		t.Parallel()
	}
	inNamespace(t, body)
}

// inNamespace runs body in a network namespace whose sockets have small buffers.
// Thousands of stalled connections would otherwise pin gigabytes in the kernel.
func inNamespace(t *testing.T, body func()) {
	testkit.InNamespace(t, func() {
		testkit.Run(t, "ip", "link", "set", "lo", "mtu", "9000")
		for _, name := range []string{"tcp_rmem", "tcp_wmem"} {
			testkit.Must(t, os.WriteFile("/proc/sys/net/ipv4/"+name, []byte("4096 32768 32768"), 0))
		}
		body()
	})
}

// timeouts returns the flags that set every limit on a peer's silence.
func timeouts(limit string) (flags []string) {
	for _, name := range []string{"client-timeout", "server-timeout", "tunnel-timeout", "head-timeout", "keep-alive-timeout", "inspect-delay"} {
		flags = append(flags, "--"+name, limit)
	}
	return flags
}

// certificate returns the flags that give the router a default certificate.
func certificate(t *testing.T, spec testpki.Spec) []string {
	spec.Hosts = []string{"*.test"}
	return []string{"--default-certificate-path", testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.pem"), testpki.SelfSigned(spec).PEM())}
}

// start starts a scene whose timeouts never pass, unless flags say otherwise.
// With descriptors above zero, the router may have only that many.
func start(t *testing.T, descriptors int, flags ...string) *scene {
	return startUnder(t, func(command ...string) []string {
		script := `exec "$@"`
		if descriptors > 0 {
			script = fmt.Sprintf("ulimit -n %d && %s", descriptors, script)
		}
		return append([]string{"-c", script, "sh"}, command...)
	}, flags...)
}

// startUnder is start with a function that gives the arguments for sh to run the router.
func startUnder(t *testing.T, wrap func(command ...string) []string, flags ...string) *scene {
	s := &scene{t: t, crowd: &flood.Clients{Pod: flood.NewPod()}}
	t.Cleanup(s.crowd.Leave)
	s.pod = testkit.NewPod(t)
	s.pod.Handler, s.pod.Tune = s.crowd.Pod, s.crowd.Pod.Tune
	busy := s.pod.Start().Addr.String()
	cmd := testkit.Command(t, slices.Concat(timeouts("1h"), certificate(t, testpki.Spec{}), flags, []string{
		"--compression",
		"--route", "busy.test=" + busy, "--route", "h2c.test=h2c://" + busy, "--route", "calm.test=" + testkit.StartPod(t, nil).Addr.String(),
	})...)
	cmd.Path, cmd.Args = testkit.Tool(t, "sh"), append([]string{"sh"}, wrap(cmd.Args...)...)
	ports := testkit.FreePorts(t)
	cmd.Env = append(cmd.Env, ports.Env()...)
	s.crowd.HTTP, s.crowd.HTTPS = ports.HTTP, ports.HTTPS
	s.Router = &testkit.Router{Process: testkit.Start(t, cmd), Ports: ports}
	s.CapMemory(testkit.Sized(1000*testkit.MB, 4000*testkit.MB))
	s.AwaitReady()
	s.calm = s.Client(t, nil)
	s.Await(func() error { return get(s.calm, "http://calm.test/") })
	s.rest, s.quiet = s.Usage(), s.logLines()
	return s
}

func get(client *http.Client, url string) error {
	_, err := testkit.Get(client, url, nil)
	return err
}

// getAnew is get on a connection of its own.
func (s *scene) getAnew(url string) error {
	client := s.Client(s.t, nil)
	defer client.CloseIdleConnections()
	return get(client, url)
}

// wantAlive checks the probes, and the calm route on its open connection. It
// returns how long the slowest of them took.
func (s *scene) wantAlive() (slowest time.Duration) {
	s.t.Helper()
	for _, try := range []func() error{
		func() error { return s.Probe("/healthz") },
		func() error { return s.Probe("/healthz/ready") },
		func() error { return get(s.calm, "http://calm.test/") },
	} {
		began := time.Now()
		testkit.Must(s.t, try())
		slowest = max(slowest, time.Since(began))
	}
	return slowest
}

// wantServing is wantAlive, and also checks the calm route on new connections.
func (s *scene) wantServing() time.Duration {
	s.t.Helper()
	testkit.Must(s.t, s.getAnew("http://calm.test/"))
	testkit.Must(s.t, s.getAnew("https://calm.test/"))
	return s.wantAlive()
}

// awaitRecovery waits until the router has let go of the load, and serves all routes.
func (s *scene) awaitRecovery() {
	s.t.Helper()
	s.calm.CloseIdleConnections()
	s.Await(func() error {
		if open := s.clients(); open > 0 {
			return fmt.Errorf("the router still has %d clients", open)
		}
		return nil
	})
	s.Await(func() error {
		const few = 4 // The calm route's, and the stats port's.
		pooled := s.metric("zonerouter_upstream_connections") - s.metric("haproxy_backend_current_sessions")
		if open := s.Usage().Descriptors; open > s.rest.Descriptors+pooled+few {
			return fmt.Errorf("the router has %d descriptors open, %d of them pooled, and began with %d", open, pooled, s.rest.Descriptors)
		}
		return nil
	})
	for _, url := range []string{"http://busy.test/", "https://h2c.test/", "https://calm.test/"} {
		s.Await(func() error { return s.getAnew(url) })
	}
}

func (s *scene) logLines() int { return strings.Count(s.Output(), "\n") }

// wantQuietLog allows a few lines, and a few more as time passes, however great the load.
func (s *scene) wantQuietLog(since time.Time) (lines int) {
	s.t.Helper()
	if lines = s.logLines() - s.quiet; lines > 10+int(time.Since(since).Seconds()) {
		s.t.Errorf("the router logged %d lines", lines)
	}
	return lines
}

// admin returns what the stats port answers.
func (s *scene) admin(path string) string {
	s.t.Helper()
	client := http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + s.Admin + path)
	testkit.Must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != 200 {
		s.t.Fatalf("%s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

// metric adds up all series of these gauges or counters.
func (s *scene) metric(names ...string) (sum int) {
	s.t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(s.admin("/metrics")))
	testkit.Must(s.t, err)
	for _, name := range names {
		if families[name] == nil {
			s.t.Fatalf("there is no metric %s", name)
		}
		for _, m := range families[name].Metric {
			sum += int(m.GetGauge().GetValue() + m.GetCounter().GetValue())
		}
	}
	return sum
}

// clients returns how many clients the router has accepted and not yet closed.
func (s *scene) clients() int {
	s.t.Helper()
	var overview struct{ Connections int }
	testkit.Must(s.t, json.Unmarshal([]byte(s.admin("/api/overview")), &overview))
	return overview.Connections
}

func (s *scene) await(what string, count func() int, atLeast int) {
	s.t.Helper()
	s.Await(func() error {
		if n := count(); n < atLeast {
			return fmt.Errorf("there are %d %s, want %d", n, what, atLeast)
		}
		return nil
	})
}

// held returns the router's heap and stacks, without garbage. A pooled buffer
// outlives one collection.
func (s *scene) held() testkit.Bytes {
	s.admin("/debug/pprof/heap?gc=1")
	s.admin("/debug/pprof/heap?gc=1")
	return testkit.Bytes(s.metric("go_memstats_heap_alloc_bytes", "go_memstats_stack_inuse_bytes"))
}

// gather connects n clients, and returns a function that resets them all.
func (s *scene) gather(n int, join func(*flood.Clients) net.Conn) (leave func()) {
	conns := make([]net.Conn, n)
	for i := range conns {
		conns[i] = join(s.crowd)
	}
	return func() {
		for _, conn := range conns {
			flood.Reset(conn)
		}
	}
}
