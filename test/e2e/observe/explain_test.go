//go:build e2e

package observe_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// explain runs the command with the variables of a router at these ports, which
// need not be running, and checks its exit code and that it says each text.
func explain(t *testing.T, ports testkit.Ports, words []string, code int, texts ...string) string {
	t.Helper()
	env, args := testkit.SplitEnv(words)
	cmd := testkit.Command(t, append([]string{"explain"}, args...)...)
	cmd.Env = append(append(cmd.Env, ports.Env()...), env...)
	p := testkit.Start(t, cmd)
	if got := p.Wait(); got != code {
		t.Errorf("%s exits with %d, want %d", words, got, code)
	}
	for _, text := range texts {
		if !strings.Contains(p.Output(), text) {
			t.Errorf("%s does not say %q", words, text)
		}
	}
	return p.Output()
}

func TestExplainFromFilesAndFromARunningRouter(t *testing.T) {
	t.Parallel()
	pod := routertest.NewPod(t, "blue")
	pod.Zone = "a\x1b[2J"
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), routertest.Manifests(
		routertest.Route("shop.test").Named("shop").Annotate("haproxy.router.openshift.io/ip_allowlist", "10.0.0.0/8").To(pod)))
	idle := testkit.FreePorts(t)

	output := explain(t, idle, []string{"ZONEROUTER_MANIFESTS=" + file, "--client", "10.1.2.3", "-H", "X-Note: hello", "shop.test/cart"}, 0,
		"according to "+file, "The route default/shop sends it to the pod blue", "x-note: hello", "x-forwarded-for: 10.1.2.3", `a\x1b[2J`)
	if strings.Contains(output, "\x1b") {
		t.Errorf("an escape reaches the terminal: %q", output)
	}
	var report struct{ Outcome, Cause string }
	output = explain(t, idle, []string{"--manifests", file, "-o", "json", "shop.test"}, 1)
	if err := json.Unmarshal([]byte(output), &report); err != nil || report.Outcome != "closed" || report.Cause != "allowlist" {
		t.Errorf("%+v, %v", report, err)
	}
	explain(t, idle, []string{"--router", idle.Admin, "shop.test"}, 1, "cannot ask the router at http://"+idle.Admin)

	r := testkit.StartRouter(t, "STATS_USERNAME=stats", "STATS_PASSWORD=sesame", "--manifests", file)
	routertest.Connect(t, r.HTTP).Get("shop.test", "/denied").WantFailure()
	explain(t, r.Ports, []string{"STATS_USERNAME=stats", "STATS_PASSWORD=sesame", "shop.test"}, 1,
		"according to the running router", "Recent failures", "1 × allowlist", "GET shop.test/denied")
	explain(t, idle, []string{"--router", r.Admin, "shop.test"}, 1, "401", "STATS_PASSWORD")
}

func TestExplainFromACluster(t *testing.T) {
	t.Parallel()
	api := apiserver.Start(t)
	api.MustApply(t, `
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: shop, namespace: default}
spec: {host: shop.test, to: {kind: Service, name: shop}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: shop, namespace: default, labels: {kubernetes.io/service-name: shop}}
addressType: IPv4
ports: [{port: 8080}]
endpoints: [{addresses: [192.0.2.10], conditions: {ready: false, serving: false}}]
`)
	kubeconfig := "KUBECONFIG=" + api.Kubeconfig(apiserver.Router)
	explain(t, testkit.FreePorts(t), []string{kubeconfig, "shop.test"}, 1, "according to the cluster at", "503", "no_endpoint", "Route default/shop")

	r := testkit.StartRouter(t, kubeconfig)
	explain(t, r.Ports, []string{"--token", api.Token(apiserver.Guest), "shop.test"}, 1, "403", "routers/metrics")
	explain(t, r.Ports, []string{"--token", api.Token(apiserver.Admin), "shop.test"}, 1, "according to the running router", "no_endpoint")
}
