//go:build e2e

// Package cluster tests the router as a process against a real API server,
// driven by kubectl.
package cluster

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

const (
	podAddress = "10.128.0.1"
	route      = `{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: %s}, spec: {subdomain: %[1]s, to: {kind: Service, name: web}}}`
	slices     = `
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: default, name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 8080}]
endpoints: [{addresses: [` + podAddress + `]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: default, name: routers, labels: {kubernetes.io/service-name: routers}}
addressType: IPv4
endpoints:
- {addresses: [10.128.0.2], zone: a, targetRef: {kind: Pod, name: router-1}}
- {addresses: [10.128.0.3], zone: b, targetRef: {kind: Pod, name: router-2}}
`
)

type scene struct {
	*testing.T
	api *apiserver.Server
}

func (s scene) kubectl(args ...string) string {
	s.Helper()
	return testkit.Run(s, "kubectl", append([]string{"--kubeconfig", s.api.Kubeconfig(apiserver.Admin), "--cache-dir", s.TempDir()}, args...)...)
}

func (s scene) applyRoute(name string) {
	s.Helper()
	s.kubectl("apply", "-f", testkit.WriteFile(s, filepath.Join(s.TempDir(), "route.yaml"), "---\n"+fmt.Sprintf(route, name)))
}

func (s scene) launch(words ...string) *testkit.Router {
	return testkit.LaunchRouter(s, append([]string{
		"KUBECONFIG=" + s.api.Kubeconfig(apiserver.Router), "ROUTER_SERVICE_NAME=trial", "ROUTER_DOMAIN=apps.test",
		"ROUTER_SERVICE_NAMESPACE=default", "POD_NAME=router-1",
	}, words...)...)
}

func (s scene) get(r *testkit.Router, name string) error {
	response, err := r.Client(s, nil).Get("http://" + name + ".apps.test/")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "pod" {
		return errors.Join(fmt.Errorf("%s answers %s", name, response.Status), err)
	}
	return nil
}

func TestRouterInACluster(t *testing.T) {
	testkit.InNamespace(t, func() {
		pod := testkit.NewPodAt(t, podAddress+":8080")
		pod.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "pod") })
		pod.Start()

		s := scene{t, apiserver.Start(t, func(o *apiserver.Options) { o.Bare = true })}
		s.refusesToStart("install the Route CRD", "KUBECONFIG="+s.api.Kubeconfig(apiserver.Admin), "--disable-ingress")
		testkit.Must(s, s.api.InstallRoutes())
		s.refusesToStart("is not a label selector", "ROUTE_LABELS=a in b")
		s.refusesToStart("no cluster to watch", "KUBECONFIG="+filepath.Join(t.TempDir(), "absent"))

		s.api.MustApply(t, slices)
		r := s.launch("ROUTER_GRACEFUL_SHUTDOWN_DELAY=10m")
		r.AwaitReady()
		r.AwaitOutput(`"zone":"a","routers":"a,b"`)
		s.applyRoute("shop")
		r.Await(func() error { return s.get(r, "shop") })
		s.kubectl("wait", "route/shop", "--timeout=1m", `--for=jsonpath={.status.ingress[?(@.routerName=="trial")].conditions[0].status}=True`)

		s.outage(r)
		s.stopping(r)
		s.clear()
	}, podAddress+"/24")
}

func (s scene) refusesToStart(cause string, words ...string) {
	s.Helper()
	r := s.launch(words...)
	if code := r.Wait(); code != 1 || strings.Count(r.Output(), cause) != 1 {
		s.Errorf("exit code %d, want 1 and one line with %q:\n%s", code, cause, r.Output())
	}
}

// outage takes the API server away, and starts another router meanwhile.
func (s scene) outage(r *testkit.Router) {
	s.api.Halt()
	late := s.launch()
	r.AwaitOutput("is stale")
	testkit.Must(s, errors.Join(s.get(r, "shop"), r.Probe("/healthz/ready")))

	late.AwaitOutput("cannot reach the API server")
	if late.Probe("/healthz/ready") == nil {
		s.Error("ready without having seen the cluster")
	}
	// A client that comes too early waits, and never gets a 503.
	early := make(chan error)
	go func() { early <- s.get(late, "shop") }()
	testkit.Must(s, s.api.Resume())
	testkit.Must(s, <-early)
	r.AwaitOutput("is current again")
	late.Kill()
}

// stopping checks that changes still apply during the shutdown delay.
func (s scene) stopping(r *testkit.Router) {
	r.Signal(syscall.SIGTERM)
	r.AwaitOutput("no longer ready")
	if r.Probe("/healthz/ready") == nil {
		s.Error("still ready")
	}
	s.applyRoute("last")
	r.Await(func() error { return s.get(r, "last") })
	r.Kill()
}

func (s scene) clear() {
	for _, step := range []struct{ flags, want string }{
		{"", "with --name"},
		{"--name trial --dry-run", "would clear default/shop\n"},
		{"--name trial", "cleared default/shop\n"},
		{"--name trial", "no route has an entry"},
	} {
		args := append([]string{"status", "clear", "--kubeconfig", s.api.Kubeconfig(apiserver.Router)}, strings.Fields(step.flags)...)
		p := testkit.Start(s, testkit.Command(s, args...))
		if code := p.Wait(); (code == 0) != (step.flags != "") || !strings.Contains(p.Output(), step.want) {
			s.Errorf("status clear %s: exit code %d, want %q:\n%s", step.flags, code, step.want, p.Output())
		}
	}
}
