//go:build e2e

// Package manual_test runs the manual's examples as they are printed.
package manual_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

var (
	fenced   = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	fileName = regexp.MustCompile(`^# (\S+\.yaml)\n`)
)

func page(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", name))
	testkit.Must(t, err)
	return string(text)
}

// upTo returns a page as far as the first heading that starts so, "" being any.
func upTo(t *testing.T, name, heading string) string {
	text, _, found := strings.Cut(page(t, name), "\n## "+heading)
	if !found {
		t.Fatalf("%s has no heading %q", name, heading)
	}
	return text
}

// terminal is a reader's shell, in an empty folder.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T) *terminal {
	bin := t.TempDir()
	testkit.Must(t, os.Symlink(testkit.Binary(t), filepath.Join(bin, "zonerouter")))
	env := slices.Concat(testkit.Command(t).Env, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir()})
	return &terminal{t, t.TempDir(), env}
}

func (term *terminal) save(name, content string) {
	testkit.WriteFile(term.t, filepath.Join(term.dir, name), content)
}

// follow saves the YAML blocks of text that name their file, and runs its shell blocks.
func (term *terminal) follow(text string, want ...string) string {
	var script string
	for _, block := range fenced.FindAllStringSubmatch(text, -1) {
		if block[1] == "sh" {
			script += block[2]
		} else if name := fileName.FindStringSubmatch(block[2]); name != nil {
			term.save(name[1], block[2])
		}
	}
	if script == "" {
		term.t.Fatal("there is no example")
	}
	return term.run(script, want...)
}

// run fails the test unless each command succeeds, and each of want is printed.
func (term *terminal) run(script string, want ...string) string {
	// The shell outlasts the script, as its routers do. test/e2e/deploy covers "make push".
	const prelude = `trap 'echo "ended with $? at: $BASH_COMMAND"; sleep infinity' EXIT
		oc() { kubectl "$@"; }
		make() { test "$1" = push; }
	`
	shell := exec.Command(testkit.Tool(term.t, "bash"), "-e", "-o", "pipefail", "-c", prelude+script)
	shell.Dir, shell.Env = term.dir, term.env
	testkit.WithoutRoot(term.t, shell)
	p := testkit.Start(term.t, shell)
	if p.AwaitOutput("ended with "); !strings.Contains(p.Output(), "ended with 0 ") {
		term.t.Fatal("a command has failed")
	}
	for _, text := range want {
		p.AwaitOutput(text)
	}
	return p.Output()
}

// startProgram starts the "program on port 3000" of the examples.
func startProgram(t *testing.T) {
	pod := testkit.NewPodAt(t, "127.0.0.1:3000")
	pod.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "hello from", r.URL.Path) })
	pod.Start()
}

func TestOpeningExamples(t *testing.T) {
	const hello = "hello from /\n"
	for name, want := range map[string][]string{
		"access-logs.md": {hello, `"status":200`},
		"filters.md":     {hello, "access-control-allow-origin: https://app.example.com"},
		"http2.md":       {hello, "HTTP/2 200"},
		"limits.md":      {hello, `"memoryMiB":435`}, // The collector aims at 85%.
		"manifests.md":   {hello},
		"routing.md":     {"sends it to 127.0.0.1:3001", "GET /api/cart"},
		"running.md":     {`"stopped"`},
		"security.md":    {"HTTP/1.1 403"},
		"tls.md":         {hello},
		"upgrades.md":    {hello, "has taken over"},
		"zones.md":       {hello, `"zone":"b"`, `"crossing":"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testkit.InNamespace(t, func() {
				startProgram(t)
				newTerminal(t).follow(upTo(t, name, ""), want...)
			})
		})
	}
}

func TestImport(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		startProgram(t)
		term := newTerminal(t)
		term.save("haproxy.cfg", "listen shop\n  mode http\n  bind :8080\n  server one 127.0.0.1:3000\n")
		term.follow(upTo(t, "import.md", ""), "0 errors")
		term.run("curl --fail --retry 9 --retry-connrefused http://localhost:8080/", "hello from /\n")
	})
}

func TestIngressAndGatewayExamples(t *testing.T) {
	for _, name := range []string{"ingress", "gateway"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testkit.InNamespace(t, func() {
				startProgram(t)
				term := newTerminal(t)
				term.dir = filepath.Join(testkit.Root(t), "examples", name)
				config, err := os.ReadFile(filepath.Join(term.dir, "router.yaml"))
				testkit.Must(t, err)
				commands := regexp.MustCompile(`#   (zonerouter .*)\n#   curl (.*)`).FindStringSubmatch(string(config))
				term.run(commands[1]+" &\ncurl --fail --retry 9 --retry-connrefused "+commands[2], "hello from /\n")
			})
		})
	}
}

func TestStandalone(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		term := newTerminal(t)
		if served := strings.Count(term.follow(page(t, "standalone.md")), "hello\n"); served != 6 {
			t.Errorf("%d pages were served, want 6", served)
		}

		// The recipes use the certificate that the page has made.
		term.save("conf.d/shop.yaml", "routes: [{host: shop.test, to: 3000}]")
		_, recipes, _ := strings.Cut(page(t, "standalone.md"), "\n## Recipes")
		_, filters, _ := strings.Cut(page(t, "filters.md"), "\n## Log in")
		for _, block := range fenced.FindAllStringSubmatch(recipes+filters, -1) {
			config := block[2]
			switch key, _, _ := strings.Cut(config, ":"); {
			case strings.HasPrefix(key, "zonerouter.io/"): // It needs a Service.
				continue
			case !slices.Contains([]string{"routes", "listeners", "certificates", "include"}, key):
				config = "routes:\n- host: shop.test\n  to: 3000\n  " + strings.ReplaceAll(config, "\n", "\n  ")
			}
			term.save("recipe.yaml", "apiVersion: zonerouter.io/v1\nkind: RouterConfig\n"+config)
			term.run("cat recipe.yaml; zonerouter check --strict --config recipe.yaml")
		}
	})
}

// monitoring stands in for a CRD of OpenShift's monitoring.
const monitoring = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.monitoring.coreos.com},
 spec: {group: monitoring.coreos.com, scope: Namespaced, names: {kind: %[1]s, plural: %[2]s}, versions: [
  {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

const ingress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop, namespace: default},
 spec: {ingressClassName: nginx, defaultBackend: {service: {name: shop, port: {number: 80}}}}}`

const service = "{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: default}, spec: {ports: [{port: 80}]}}"

// The commands of migrate.md need pods that run, which test/e2e/deploy has.
func TestExamplesForACluster(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		api := apiserver.Start(t)
		api.MustApply(t, fmt.Sprintf(monitoring, "ServiceMonitor", "servicemonitors"), fmt.Sprintf(monitoring, "PrometheusRule", "prometheusrules"),
			"{apiVersion: v1, kind: Namespace, metadata: {name: openshift-ingress}}", ingress, service)
		crds := strings.TrimSpace(testkit.Run(t, "go", "list", "-m", "-f", "{{.Dir}}/config/crd/standard", "sigs.k8s.io/gateway-api"))
		open := func(t *testing.T) *terminal {
			term := newTerminal(t)
			term.env = append(term.env, "KUBECONFIG="+api.Kubeconfig(apiserver.Admin))
			return term
		}
		open(t).run("kubectl apply --server-side -f " + crds + "\nkubectl wait --for condition=Established --timeout 1m crd --all")

		t.Run("cluster.md", func(t *testing.T) { open(t).follow(upTo(t, "cluster.md", ""), "watching a cluster") })
		t.Run("compatibility.md", func(t *testing.T) { open(t).follow(upTo(t, "compatibility.md", ""), "from the stock router") })
		t.Run("ingress.md", func(t *testing.T) {
			term := open(t)
			testkit.Must(t, os.Symlink(filepath.Join(testkit.Root(t), "deploy"), filepath.Join(term.dir, "deploy")))
			term.follow(upTo(t, "ingress.md", "Installing"), "1 served alike", "REVISION: 2")
		})
		t.Run("gateway.md", func(t *testing.T) {
			open(t).follow(upTo(t, "gateway.md", ""), "gatewayclass.gateway.networking.k8s.io/zonerouter created", "httproute.gateway.networking.k8s.io/shop created")
		})
		t.Run("install.md", func(t *testing.T) { open(t).follow(upTo(t, "install.md", ""), "daemonset.apps/zonerouter created") })
		t.Run("state.md", func(t *testing.T) {
			term := open(t)
			term.follow(upTo(t, "state.md", ""))
			term.run("until test -s state/cluster/objects; do sleep 0.1; done")
		})
	})
}
