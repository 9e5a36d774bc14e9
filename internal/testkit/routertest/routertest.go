// Package routertest runs a whole router inside a test, on free loopback ports,
// with real manifests and real pods, so that a feature test reads as a story:
//
//	blue, green := NewPod(t, "blue"), NewPod(t, "green")
//	r := Start(t, Route("shop.test").To(blue))
//	r.Get("http://shop.test/").WantPod(blue)
//	r.Apply(Route("shop.test").To(green)) // returns once it is served
//	r.Get("http://shop.test/").WantPod(green)
package routertest

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/router"
)

// Router is a running router.
type Router struct {
	*router.Router
	testkit.Ports
	// Client makes the requests of Get, and keeps its connections open.
	Client *http.Client

	t      testing.TB
	words  []string
	file   string
	routes map[string]RouteSpec
	edits  int
	logs   *observer.ObservedLogs
	stop   context.CancelFunc
}

// Option is a route to start with, or [Settings].
type Option interface{ addTo(*Router) }

// Settings are what one would type in a shell: variables, then flags.
type Settings []string

func (s Settings) addTo(r *Router)  { r.words = append(r.words, s...) }
func (s RouteSpec) addTo(r *Router) { r.routes[s.route.Name] = s }

// Start starts a router, and returns once it is ready. The test's end stops it,
// and shows its log if the test has failed.
func Start(t testing.TB, options ...Option) *Router {
	t.Helper()
	r := &Router{Ports: testkit.FreePorts(t), t: t, file: filepath.Join(t.TempDir(), "routes.yaml"), routes: map[string]RouteSpec{}}
	// Left to itself the router would make an RSA key, which is slow. Any other
	// way of giving a certificate beats this one.
	certificate := testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.crt"), testpki.SelfSigned(testpki.Spec{Hosts: []string{"localhost"}}).PEM())
	r.words = []string{"DEFAULT_CERTIFICATE_DIR=" + filepath.Dir(certificate)}
	for _, option := range options {
		option.addTo(r)
	}
	r.write()
	env, args := testkit.SplitEnv(r.words)
	config, err := router.Configure(append([]string{"--manifests", r.file}, args...), append(r.Env(), env...))
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.InfoLevel)
	config.Log, r.logs = zap.New(core), logs

	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	if r.Router, err = router.Start(ctx, config); err != nil {
		t.Fatal(err)
	}
	r.stop = stop
	t.Cleanup(func() {
		stop()
		if err := r.Wait(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log("the router's log:\n" + r.Log())
		}
	})
	r.Client = r.Ports.Client(t, nil)
	testkit.Eventually(t, func() error { return r.Probe("/healthz/ready") })
	return r
}

// Stop does what SIGTERM does, and returns at once. Wait waits for the end.
func (r *Router) Stop() { r.stop() }

// Apply adds routes, or replaces those of the same names, and returns once the
// change is served.
func (r *Router) Apply(routes ...RouteSpec) {
	r.t.Helper()
	for _, route := range routes {
		route.addTo(r)
	}
	r.publish()
}

// Delete removes routes, and returns once they are no longer served.
func (r *Router) Delete(routes ...RouteSpec) {
	r.t.Helper()
	for _, route := range routes {
		delete(r.routes, route.route.Name)
	}
	r.publish()
}

// publish relies on a file's changes taking effect together: when the marker
// answers under its new host, the rest is in force too.
func (r *Router) publish() {
	r.t.Helper()
	r.edits++
	r.write()
	client := r.Ports.Client(r.t, nil)
	defer client.CloseIdleConnections()
	testkit.Eventually(r.t, func() error {
		return Fetch(r.t, client, "http://"+r.markerHost()).HasStatus(http.StatusFound)
	})
}

func (r *Router) markerHost() string { return fmt.Sprintf("edit-%d.marker.test", r.edits) }

func (r *Router) write() {
	r.t.Helper()
	routes := slices.Collect(maps.Values(r.routes))
	if r.edits > 0 {
		routes = append(routes, Route(r.markerHost()).Named("marker").Edge().Insecure("Redirect"))
	}
	testkit.WriteFile(r.t, r.file, Manifests(routes...))
}

// Get makes a request with r.Client.
func (r *Router) Get(url string) *Response { return Fetch(r.t, r.Client, url) }

// Log returns what the router has logged, a line each: level, message, fields.
func (r *Router) Log() string {
	var b strings.Builder
	for _, entry := range r.logs.All() {
		fmt.Fprintln(&b, entry.Level, entry.Message, entry.ContextMap())
	}
	return b.String()
}

// AwaitLog waits for a line of the log that holds all the parts.
func (r *Router) AwaitLog(parts ...string) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		for line := range strings.Lines(r.Log()) {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
				return nil
			}
		}
		return fmt.Errorf("no line of the log has %q", parts)
	})
}
