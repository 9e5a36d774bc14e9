//go:build e2e

package deploy_test

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

// variants gives the flags of each, and whether its pod meets the restricted level.
var variants = map[string]bool{
	"":                      false,
	"--nodes control-plane": false,
	"--nodes single":        false,
	"--drain-on-cordon --single-entry --http-port 8880 --https-port 8843 --stats-port 1937": false,
	"--publish node-port":                                       true,
	"--publish cluster-ip --http-port 80":                       true,
	"--platform kubernetes --publish cluster-ip --http-port 80": false,
	"--publish load-balancer":                                   true,
	"--cloud aws --private --proxy-protocol":                    true,
	"--cloud aws --state-host-path /var/lib/zonerouter --cpu 1 --memory 1Gi --memory-limit 2Gi": false,
	"--cloud aws --ingress-class nginx":          true,
	"--cloud aws-classic":                        true,
	"--cloud azure --private --nodes infra":      true,
	"--cloud google --private --replicas 4":      true,
	"--cloud openstack --workload daemonset":     true,
	"--cloud ibm --zones a,b --service-per-zone": true,
	"--platform kubernetes --domain apps.test --default-certificate wildcard --drain-on-cordon":  false,
	"--platform kubernetes --cloud google --labels a=on --node-selector a!=b --toleration a=yes": true,
	"--from-ingresscontroller aws.yaml":        true,
	"--from-ingresscontroller ibm.yaml":        true,
	"--from-ingresscontroller bare-metal.yaml": false,
	"--from-ingresscontroller everything.yaml": true,
}

func TestAPIServer(t *testing.T) {
	c := startCluster(t, openShiftCRDs(t))
	c.MustApply(t,
		"{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: router, namespace: strict}}",
		"{apiVersion: v1, kind: Namespace, metadata: {name: openshift-ingress-operator}}")

	n := 0
	for flags, restricted := range variants {
		t.Run("accepts "+flags, func(t *testing.T) {
			n++
			objects := manifests(t, fmt.Sprintf("--name r%d %s", n, flags))
			c.install(t, objects)

			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "router"}, Spec: workload(t, objects).Spec.Template.Spec}
			pod.Spec.TopologySpreadConstraints = nil // They refer to a label that a ReplicaSet adds.
			err := c.Send("POST", "/api/v1/namespaces/strict/pods?dryRun=All", pod)
			if refused := err != nil && strings.Contains(err.Error(), "violates PodSecurity"); restricted && err != nil || !restricted && !refused {
				t.Errorf("restricted: want %t, got %v", restricted, err)
			}
		})
	}

	t.Run("the samples are real IngressControllers", func(t *testing.T) {
		for _, name := range []string{"aws", "ibm", "bare-metal", "everything"} {
			stdout(t, c.kubectl(t, read(t, samples(t), name+".yaml"), "create --dry-run=server --validate=strict -f -"))
		}
	})

	t.Run("check audits each shard", func(t *testing.T) { checksEachShard(t, c) })

	t.Run("without policies, the swap is by a webhook", func(t *testing.T) {
		objects := manifests(t, "--under-operator default --image "+ourImage+" --kubeconfig "+c.Kubeconfig(apiserver.Admin))
		contains(t, objects, "kind: MutatingWebhookConfiguration")
		spec := workload(t, objects).Spec.Template.Spec
		spec.ServiceAccountName = "router"
		testkit.Must(t, c.Send("POST", "/api/v1/namespaces/strict/pods?dryRun=All", corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "webhook"}, Spec: spec}))
	})

	t.Run("uninstalling spares what others need", func(t *testing.T) {
		for _, flags := range []string{"", "--platform kubernetes"} {
			objects := manifests(t, flags)
			c.install(t, objects)
			stdout(t, c.kubectl(t, objects, "delete -l app.kubernetes.io/instance -f -"))
			left := stdout(t, c.kubectl(t, objects, "get --ignore-not-found -o name -f -"))
			if want := map[bool]string{true: "namespace/zonerouter\ncustomresourcedefinition.apiextensions.k8s.io/routes.route.openshift.io\n"}[flags != ""]; left != want {
				t.Errorf("left: got %q, want %q", left, want)
			}
		}
		testkit.Must(t, c.Get("/api/v1/namespaces/openshift-ingress/serviceaccounts/router", nil))
	})
}

// The first line of each overlay is the command that gives the same objects.
func TestKustomizeAgrees(t *testing.T) {
	overlays, err := filepath.Glob(filepath.Join(testkit.Root(t), "deploy", "overlays", "*"))
	if err != nil || len(overlays) == 0 {
		t.Fatal("no overlays", err)
	}
	for _, overlay := range overlays {
		t.Run(filepath.Base(overlay), func(t *testing.T) {
			line, _, _ := strings.Cut(read(t, overlay, "kustomization.yaml"), "\n")
			ours := normal(t, manifests(t, strings.TrimPrefix(line, "# zonerouter manifests")))
			theirs := normal(t, tool(t, "kubectl", "kustomize", overlay))
			if len(ours) != len(theirs) {
				t.Errorf("manifests gives %d objects, and kustomize %d", len(ours), len(theirs))
			}
			for name, object := range ours {
				if !reflect.DeepEqual(object, theirs[name]) {
					t.Errorf("%s differs:\nmanifests: %v\nkustomize: %v", name, object, theirs[name])
				}
			}
		})
	}
}

// normal returns the objects by kind and name, with their lists of named items sorted.
func normal(t *testing.T, objects string) map[string]any {
	all := map[string]any{}
	for document := range strings.SplitSeq(objects, "\n---\n") {
		var head metav1.PartialObjectMetadata
		var object any
		testkit.Must(t, cmp.Or(yaml.Unmarshal([]byte(document), &head), yaml.Unmarshal([]byte(document), &object)))
		sortByName(object)
		all[head.Kind+"/"+head.Name] = object
	}
	return all
}

func sortByName(value any) (name string) {
	switch v := value.(type) {
	case map[string]any:
		for _, item := range v {
			sortByName(item)
		}
		name, _ = v["name"].(string)
	case []any:
		for _, item := range v {
			sortByName(item)
		}
		slices.SortStableFunc(v, func(a, b any) int { return cmp.Compare(sortByName(a), sortByName(b)) })
	}
	return name
}

func TestRouteCRDIsCurrent(t *testing.T) {
	_, ours, _ := strings.Cut(read(t, testkit.Root(t), "deploy/components/kubernetes/routes.crd.yaml"), "\n")
	if ours != moduleFile(t, "github.com/openshift/api", "route/v1/zz_generated.crd-manifests/routes.crd.yaml") {
		t.Error("the Route CRD is stale; run make generate")
	}
}

func TestBadInputGivesOneErrorAndNoOutput(t *testing.T) {
	for flags, want := range map[string]string{
		"--name Edge":                          `--name: Kubernetes would refuse "Edge"`,
		"--http-port 70000":                    "--http-port: bad value",
		"--domain a..b":                        "--domain: Kubernetes would refuse",
		"--clod aws":                           "--cloud",
		"--update-status false":                "equals sign",
		"--under-operator default --cloud aws": "--cloud does not go with --under-operator",
		"--under-operator= --image a/b":        "needs the name",
		"--env A":                              "NAME=VALUE",
		"--from-ingresscontroller none.yaml":   "none.yaml: no such file",
		"--from-ingresscontroller -":           `standard input: is no IngressController (its kind is "Route")`,
	} {
		var out, errors bytes.Buffer
		cmd := testkit.Command(t, strings.Fields("manifests "+flags)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("kind: Route"), &out, &errors
		if err := cmd.Run(); err == nil || out.Len() > 0 || strings.Count(errors.String(), "\n") != 1 {
			t.Errorf("%s: %v, with %d bytes of output and:\n%s", flags, err, out.Len(), &errors)
		}
		contains(t, errors.String(), want)
	}
}
