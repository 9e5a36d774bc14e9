// Package gateway tests the built router as a Gateway API controller, against a real
// API server. It is a module of its own because of all that the upstream suite imports.
package gateway

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

func TestMain(m *testing.M) {
	// The suite's parallel tests mostly wait, so their number need not follow the cores.
	_ = flag.Set("test.parallel", "16")
	if os.Getenv(binaryVariable) == "" {
		built, _ := filepath.Abs("../../zonerouter")
		_ = os.Setenv(binaryVariable, built) // the name is valid
	}
	m.Run()
}

const (
	binaryVariable = "TEST_ZONEROUTER_BINARY"
	// These are what `zonerouter manifests --gateway` prints.
	className, routerNamespace = "zonerouter", "openshift-ingress"
)

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return strings.TrimSpace(string(text))
}

// startBare returns an API server on which the router has no rights but those that
// its manifests give it, with those flags.
func startBare(t *testing.T, flags ...string) *apiserver.Server {
	t.Helper()
	server := apiserver.Start(t, func(o *apiserver.Options) {
		o.Bare, o.Flags = true, []string{"--kubelet-preferred-address-types=InternalIP"}
	})
	server.MustApply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+routerNamespace+"}}")
	applyManifests(t, server, rights, flags...)
	return server
}

// startCluster is startBare with the CRDs of a channel, and all that Gateway API needs. It has no Routes.
func startCluster(t *testing.T, channel string) *apiserver.Server {
	t.Helper()
	server := startBare(t, "--gateway")
	installCRDs(t, server, channel)
	applyManifests(t, server, "GatewayClass", "--gateway")
	return server
}

const rights = "(Cluster)?Role(Binding)?"

func applyManifests(t *testing.T, server *apiserver.Server, kinds string, flags ...string) {
	t.Helper()
	wanted := regexp.MustCompile("(?m)^kind: (" + kinds + ")$")
	printed := output(t, testkit.Command(t, append([]string{"manifests", "--image", "zonerouter.test/zonerouter:1"}, flags...)...))
	for document := range strings.SplitSeq(printed, "\n---\n") {
		if wanted.MatchString(document) {
			testkit.Eventually(t, func() error { return server.Apply(document) })
		}
	}
}

// installCRDs takes those in the folder GATEWAY_CRDS, if that is set.
func installCRDs(t *testing.T, server *apiserver.Server, channel string) {
	t.Helper()
	module := output(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"))
	files, _ := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("GATEWAY_CRDS"), filepath.Join(module, "config/crd", channel)), "gateway.networking.k8s.io_*.yaml"))
	for _, file := range files {
		if !strings.Contains(file, "_vap_") {
			text, err := os.ReadFile(file)
			testkit.Must(t, err)
			server.MustApply(t, string(text))
		}
	}
	for _, plural := range []string{"gateways", "httproutes", "tlsroutes"} {
		testkit.Eventually(t, func() error { return server.Get("/apis/gateway.networking.k8s.io/v1/"+plural, nil) })
	}
}

func startRouter(t *testing.T, server *apiserver.Server, words ...string) *testkit.Router {
	t.Helper()
	return testkit.StartRouter(t, append([]string{"ROUTER_SERVICE_NAME=zonerouter", "ROUTER_SERVICE_NAMESPACE=" + routerNamespace, "--kubeconfig", server.Kubeconfig(apiserver.Router), "--shutdown-delay", "0s"}, words...)...)
}
