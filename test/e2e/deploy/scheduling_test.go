//go:build e2e

package deploy_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

// addNode adds a Node whose name is ROLE-ZONE-NUMBER. Only workers have no taint.
func (c cluster) addNode(t *testing.T, name string) {
	parts := strings.Split(name, "-")
	role := "node-role.kubernetes.io/" + strings.Replace(parts[0], "control", "control-plane", 1)
	c.MustApply(t, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %[1]s,
  labels: {kubernetes.io/os: linux, kubernetes.io/hostname: %[1]s, topology.kubernetes.io/zone: %s, %s: ""}}}`, name, parts[1], role))

	// This replaces the taint that every new Node has until its kubelet reports.
	taints := []corev1.Taint{}
	if parts[0] != "worker" {
		taints = append(taints, corev1.Taint{Key: role, Value: "reserved", Effect: corev1.TaintEffectNoSchedule})
	}
	testkit.Must(t, c.Send("PATCH", "/api/v1/nodes/"+name, map[string]map[string][]corev1.Taint{"spec": {"taints": taints}}))
	testkit.Must(t, c.Send("PATCH", "/api/v1/nodes/"+name+"/status", map[string]map[string]map[string]string{
		"status": {"allocatable": {"cpu": "8", "memory": "16Gi", "pods": "110"}},
	}))
}

func TestScheduling(t *testing.T) {
	c := startCluster(t, openShiftCRDs(t))
	// Zone a is the largest, so that spreading over Nodes alone would favour it.
	for _, name := range strings.Fields(`infra-a-1 infra-b-1 infra-c-1 infra-c-2 control-a-1 control-b-1 master-c-1
		worker-a-1 worker-a-2 worker-a-3 worker-a-4 worker-b-1 worker-b-2 worker-c-1`) {
		c.addNode(t, name)
	}
	common := []string{"--kubeconfig=" + c.Kubeconfig(apiserver.Admin), "--leader-elect=false", "--secure-port=0"}
	testkit.Start(t, exec.Command(testkit.Tool(t, "kube-scheduler"), common...))
	testkit.Start(t, exec.Command(testkit.Tool(t, "kube-controller-manager"), append(common, "--controllers=daemonset,deployment,replicaset")...))

	node := func(name string) string { return name }
	zone := func(name string) string { return strings.Split(name, "-")[1] }
	for _, test := range []struct {
		flags string
		place func(node string) string
		want  string
	}{
		{"--name infra", node, "infra-a-1 infra-b-1 infra-c-1 infra-c-2"},
		{"--name three --nodes control-plane", node, "control-a-1 control-b-1 master-c-1"},
		{"--name balanced --cloud aws", zone, "a a b b c c"},
		{"--name plain --cloud google --platform kubernetes", zone, "a a b b c c"},
		{"--name zonal --cloud ibm --zones b,c --service-per-zone", zone, "b b c c"},
	} {
		t.Run(test.flags, func(t *testing.T) {
			objects := manifests(t, test.flags)
			c.install(t, objects)
			peers := find[corev1.Service](t, objects, "Service")
			testkit.Eventually(t, func() error {
				var pods corev1.PodList
				testkit.Must(t, c.Get("/api/v1/namespaces/"+peers.Namespace+"/pods?labelSelector="+labels.Set(peers.Spec.Selector).String(), &pods))
				var places []string
				for _, pod := range pods.Items {
					if pod.Spec.NodeName == "" {
						return fmt.Errorf("%s is not scheduled: %v", pod.Name, pod.Status.Conditions)
					}
					places = append(places, test.place(pod.Spec.NodeName))
				}
				slices.Sort(places)
				if got := strings.Join(places, " "); got != test.want {
					return fmt.Errorf("the pods are on %q, want %q", got, test.want)
				}
				return nil
			})
		})
	}
}
