//go:build e2e

package scale

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

const (
	fewRoutes, manyRoutes = 100, 1000
	changes               = 40
)

// TestNothingIsQuadratic counts work instead of timing it, so a busy machine
// cannot sway it. The router is built with a counter in each block of its own
// code. That shows a quadratic loop at a small size, and says where it is. Work
// inside libraries shows only by what it allocates.
func TestNothingIsQuadratic(t *testing.T) {
	testkit.InNamespace(t, func() {
		binary := filepath.Join(testkit.Root(t), ".tools", "zonerouter-counting")
		goTool(t, "build", "-o", binary, "-covermode=atomic", "-coverpkg=./cmd/zonerouter,./internal/...", "./cmd/zonerouter")
		t.Setenv("TEST_ZONEROUTER_BINARY", binary)
		startPods(t)
		for _, k := range kinds {
			for _, s := range shapes {
				t.Run(k.name+"/"+s.name, func(t *testing.T) {
					few, many := measure(t, k, s, fewRoutes), measure(t, k, s, manyRoutes)
					t.Logf("bytes allocated to load: %d and %d; for a change: %d and %d", few.loadBytes, many.loadBytes, few.changeBytes, many.changeBytes)
					compareLoading(t, few, many)
					compareChanging(t, few, many)
				})
			}
		}
	})
}

func compareLoading(t *testing.T, few, many work) {
	// Sorting makes ten times the routes take 15 times the steps, and a quadratic
	// loop 100 times. The allowance is for what runs by the clock, and is a small
	// part of the half a million steps that such a loop would take.
	for block, steps := range many.loading {
		if steps > 30*few.loading[block]+20*manyRoutes {
			t.Errorf("%s ran %d times to load %d routes, and %d times for %d", block, steps, manyRoutes, few.loading[block], fewRoutes)
		}
	}
	if many.loadBytes > 15*few.loadBytes {
		t.Errorf("loading %d routes allocated %d bytes, and %d for %d", manyRoutes, many.loadBytes, few.loadBytes, fewRoutes)
	}
}

// compareChanging fails a change that walks over a quarter of the routes, or copies 32 bytes for each.
func compareChanging(t *testing.T, few, many work) {
	for block, steps := range many.changing {
		if steps > 3*max(0, few.changing[block])+changes*manyRoutes/4 {
			t.Errorf("%s ran %d times for a change among %d routes, and %d times among %d", block, steps/changes, manyRoutes, few.changing[block]/changes, fewRoutes)
		}
	}
	if many.changeBytes > few.changeBytes+32*(manyRoutes-fewRoutes) {
		t.Errorf("a change among %d routes allocated %d bytes, and %d among %d", manyRoutes, many.changeBytes, few.changeBytes, fewRoutes)
	}
}

// A place is where a route is, and the number of its service and of that one's pod.
type place struct {
	host, path string
	service    int
}

type shape struct {
	name  string
	place func(n int) place
}

var shapes = []shape{
	{"hosts", func(n int) place { return place{host(n), "/", n} }},
	{"paths of a host", func(n int) place { return place{host(0), fmt.Sprint("/part-", n), n} }},
	{"routes on a service", func(n int) place { return place{host(n), "/", 0} }},
}

// A kind's format takes a route's number, host, path and service.
type kind struct{ name, format string }

var kinds = []kind{
	{"Route", `apiVersion: route.openshift.io/v1
kind: Route
metadata: {namespace: n0, name: r%d}
spec: {host: %s, path: %s, to: {name: r%d}}`},
	{"Ingress", `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {namespace: n0, name: r%d}
spec: {rules: [{host: %s, http: {paths: [{path: %s, pathType: Prefix, backend: {service: {name: r%d, port: {number: 80}}}}]}}]}`},
	{"HTTPRoute", `apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: n0, name: r%d}
spec: {parentRefs: [{name: front}], hostnames: [%s], rules: [{matches: [{path: {value: %s}}], backendRefs: [{name: r%d, port: 80}]}]}`},
}

const (
	gatewayPort = "8081"
	gateway     = `apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: zonerouter}
spec: {controllerName: zonerouter.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: n0, name: front}
spec: {gatewayClassName: zonerouter, listeners: [{name: http, protocol: HTTP, port: ` + gatewayPort + `}]}
`
)

// objects returns route n, with its service unless an earlier route has that.
func (k kind) objects(n int, p place) string {
	text := "---\n" + fmt.Sprintf(k.format, n, p.host, p.path, p.service) + "\n"
	if p.service != n {
		return text
	}
	return text + slice(0, n, 0, n) + fmt.Sprintf(`---
apiVersion: v1
kind: Service
metadata: {namespace: n0, name: r%d}
spec: {ports: [{port: 80, targetPort: %d}]}
`, n, podPort)
}

// work is how often each block of code ran, and how much was allocated.
type work struct {
	loading, changing      map[string]int
	loadBytes, changeBytes int
}

// measure runs one router that only loads, and one that also takes changes,
// because the counters can be read only when a process ends.
func measure(t *testing.T, k kind, s shape, size int) (w work) {
	var allocated []int // before and after the changes, in each
	live := func(changes int) map[string]int {
		r, counters := &run{t: t, dir: t.TempDir()}, t.TempDir()
		var all strings.Builder
		for n := range size {
			all.WriteString(k.objects(n, s.place(n)))
		}
		r.write("routes", all.String())
		if k.name == "HTTPRoute" {
			r.write("gateway", gateway)
		}
		r.start("GOCOVERDIR=" + counters)
		if k.name == "HTTPRoute" {
			r.client = testkit.Ports{HTTP: "127.0.0.1:" + gatewayPort}.Client(t, nil)
		}
		served := func(n int) {
			p := s.place(n)
			r.Await(func() error { return r.reaches("http://"+p.host+p.path, address(p.service)) })
			r.client.CloseIdleConnections()
		}
		served(size - 1)
		allocated = append(allocated, r.allocated())
		for n := size; n < size+changes; n++ {
			r.write("changing", k.objects(n, s.place(n))) // It also removes the last.
			served(n)
		}
		allocated = append(allocated, r.allocated())
		r.Signal(syscall.SIGINT)
		r.Wait()
		return readCounters(t, counters)
	}
	w.loading, w.changing = live(0), live(changes)
	for block, steps := range w.loading {
		w.changing[block] -= steps
	}
	asking := allocated[1] - allocated[0]
	w.loadBytes, w.changeBytes = allocated[0], (allocated[3]-allocated[2]-asking)/changes
	return w
}

var totalAlloc = regexp.MustCompile(`(?m)^# TotalAlloc = (\d+)$`)

// allocated returns how many bytes the router has allocated since it started.
func (r *run) allocated() int {
	body := r.admin("/debug/pprof/heap?debug=1")
	defer body.Close()
	page, err := io.ReadAll(body)
	testkit.Must(r.t, err)
	match := totalAlloc.FindSubmatch(page)
	if match == nil {
		r.t.Fatal("the heap profile has no TotalAlloc")
	}
	bytes, err := strconv.Atoi(string(match[1]))
	testkit.Must(r.t, err)
	return bytes
}

// readCounters returns how often each block ran, by its file and lines.
func readCounters(t *testing.T, dir string) map[string]int {
	profile := filepath.Join(t.TempDir(), "profile")
	goTool(t, "tool", "covdata", "textfmt", "-i", dir, "-o", profile)
	text, err := os.ReadFile(profile)
	testkit.Must(t, err)
	steps := map[string]int{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] != "0" { // block, statements, count
			steps[fields[0]], err = strconv.Atoi(fields[2])
			testkit.Must(t, err)
		}
	}
	if len(steps) == 0 {
		t.Fatal("the router left no counters")
	}
	return steps
}

func goTool(t *testing.T, args ...string) {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = testkit.Root(t)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
