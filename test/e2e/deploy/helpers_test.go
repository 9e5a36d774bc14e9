//go:build e2e

// Package deploy_test installs the router in every way that docs/install.md
// describes, as far as that can be done without OpenShift or a kubelet.
package deploy_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

// stdout runs a command that must succeed, however long it takes.
func stdout(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	return stdout(t, exec.Command(testkit.Tool(t, name), args...))
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	testkit.Must(t, err)
	return string(text)
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}

const version = "v1.2.3"

// release runs make for this machine's platform only.
func release(t *testing.T, dist string, words ...string) string {
	t.Helper()
	return tool(t, "make", append([]string{"-C", testkit.Root(t), "DIST=" + dist, "VERSION=" + version, "PLATFORMS=linux/" + runtime.GOARCH}, words...)...)
}

// manifests runs that command among the sample IngressControllers.
func manifests(t *testing.T, flags string) string {
	t.Helper()
	cmd := testkit.Command(t, strings.Fields("manifests "+flags)...)
	cmd.Dir = samples(t)
	return stdout(t, cmd)
}

func samples(t *testing.T) string {
	return filepath.Join(testkit.Root(t), "internal", "install", "testdata")
}

// find decodes the first object of one of the kinds.
func find[T any](t *testing.T, objects string, kinds ...string) (object T) {
	t.Helper()
	for document := range strings.SplitSeq(objects, "\n---\n") {
		var head metav1.TypeMeta
		testkit.Must(t, yaml.Unmarshal([]byte(document), &head))
		for _, kind := range kinds {
			if head.Kind == kind {
				testkit.Must(t, yaml.Unmarshal([]byte(document), &object))
				return object
			}
		}
	}
	t.Fatalf("there is no %v", kinds)
	return object
}

// workload reads a DaemonSet as well, since they share what the tests look at.
func workload(t *testing.T, objects string) appsv1.Deployment {
	t.Helper()
	return find[appsv1.Deployment](t, objects, "DaemonSet", "Deployment")
}

// moduleFile reads a file of a Go module.
func moduleFile(t *testing.T, module, name string) string {
	t.Helper()
	var info struct{ Dir string }
	testkit.Must(t, json.Unmarshal([]byte(tool(t, "go", "mod", "download", "-json", module)), &info))
	return read(t, info.Dir, name)
}

// cluster is an API server with none of the router's rights, and no Routes.
type cluster struct {
	*apiserver.Server
	cache string
}

// openShiftCRDs reads the real definitions of OpenShift's kinds. It may need the network.
func openShiftCRDs(t *testing.T) string {
	const api = "github.com/openshift/api"
	return strings.Join([]string{
		moduleFile(t, api, "security/v1/zz_generated.crd-manifests/0000_03_config-operator_01_securitycontextconstraints.crd.yaml"),
		moduleFile(t, api, "operator/v1/zz_generated.crd-manifests/0000_50_ingress_00_ingresscontrollers.crd.yaml"),
		moduleFile(t, "github.com/prometheus-operator/prometheus-operator@v0.85.0", "example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml"),
		moduleFile(t, "github.com/prometheus-operator/prometheus-operator@v0.85.0", "example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml"),
	}, "\n---\n")
}

// startCluster adds the CRDs, and the namespace and account of the ingress operator.
func startCluster(t *testing.T, crds string, flags ...string) cluster {
	c := cluster{apiserver.Start(t, func(o *apiserver.Options) { o.Bare, o.Flags = true, flags }), t.TempDir()}
	c.MustApply(t, crds,
		"{apiVersion: v1, kind: Namespace, metadata: {name: openshift-ingress}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: router, namespace: openshift-ingress}}")
	c.awaitCRDs(t)
	return c
}

// home is the path of the namespace of OpenShift's routers.
const home = "/api/v1/namespaces/openshift-ingress"

func (c cluster) client(t *testing.T) *kube.Client {
	client, err := kube.NewClient(c.Config(apiserver.Admin))
	testkit.Must(t, err)
	return client
}

// setAdmitted writes the status that a router would.
func (c cluster) setAdmitted(t *testing.T, namespace, route, router, host string) {
	status := fmt.Sprintf(`{"status": {"ingress": [{"routerName": %q, "host": %q, "conditions": [{"type": "Admitted", "status": "True"}]}]}}`, router, host)
	testkit.Must(t, c.Send("PATCH", "/apis/route.openshift.io/v1/namespaces/"+namespace+"/routes/"+route+"/status", json.RawMessage(status)))
}

func (c cluster) awaitCRDs(t *testing.T) {
	stdout(t, c.kubectl(t, "", "wait crd --all --for condition=Established --timeout 60s"))
}

func (c cluster) kubectl(t *testing.T, input, words string) *exec.Cmd {
	cmd := exec.Command(testkit.Tool(t, "kubectl"), append(strings.Fields(words), "--kubeconfig", c.Kubeconfig(apiserver.Admin), "--cache-dir", c.cache)...)
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

// install fails on an unknown field, and on any warning but that about the
// label of old control-plane Nodes.
func (c cluster) install(t *testing.T, objects string) {
	t.Helper()
	printed, err := c.kubectl(t, objects, "apply --validate=strict -f -").CombinedOutput()
	if text := string(printed); err != nil || strings.Count(text, "Warning:") != strings.Count(text, "node-role.kubernetes.io/master is use") {
		t.Fatalf("%v:\n%s", err, text)
	}
}
