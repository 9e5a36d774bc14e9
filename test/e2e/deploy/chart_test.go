//go:build e2e

package deploy_test

import (
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func helm(t *testing.T, command, words string) *exec.Cmd {
	return exec.Command(testkit.Tool(t, "helm"), append([]string{command}, append(strings.Fields(words), filepath.Join(testkit.Root(t), "deploy", "chart"))...)...)
}

func TestChartAgreesWithManifests(t *testing.T) {
	stdout(t, helm(t, "lint", "--strict"))
	for values, flags := range map[string]string{
		"zonerouter -n zonerouter": "--publish load-balancer --ingress",
		"zonerouter -n zonerouter --set acme.enabled=true,acme.email=a@b.test":       "--publish load-balancer --ingress --acme --env ZONEROUTER_ACME_EMAIL=a@b.test",
		"zonerouter -n zonerouter --set hostNetwork=true,gateway.enabled=true":       "--nodes any --ingress --gateway",
		"zonerouter -n zonerouter --set ingress.enabled=false,gateway.enabled=true":  "--publish load-balancer --gateway",
		"zonerouter -n zonerouter --set http3=true":                                  "--publish load-balancer --ingress --http3",
		"zonerouter -n zonerouter --set http3=true,hostNetwork=true":                 "--nodes any --ingress --http3",
		"edge -n zonerouter-edge --set ingress.classes={nginx},gateway.enabled=true": "--publish load-balancer --name zonerouter-edge --ingress-class nginx --gateway",
		"zonerouter -n zonerouter --set image=a/b:1,replicas=2,defaultCertificate=wild,resources.limits.memory=1Gi,podSpec.nodeSelector.a=b," +
			"shareHosts=true,env.ROUTER_MAX_CONNECTIONS=1000000": "--publish load-balancer --ingress --image a/b:1 --replicas 2 --default-certificate wild --memory-limit 1Gi " +
			"--node-selector a=b --env ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK=true --env ROUTER_MAX_CONNECTIONS=1000000",
	} {
		ours, chart := normal(t, manifests(t, "--platform kubernetes --route-crd=false "+flags)), normal(t, stdout(t, helm(t, "template", values)))
		if len(chart) != len(ours)-1 { // The Namespace is Helm's to make.
			t.Errorf("%s: manifests gives %d objects, and the chart %d", values, len(ours), len(chart))
		}
		for name, object := range chart {
			if !reflect.DeepEqual(object, ours[name]) {
				t.Errorf("%s: %s differs:\nmanifests: %v\nchart:     %v", values, name, ours[name], object)
			}
		}
	}
}

func TestChartRefusesWhatItWouldIgnore(t *testing.T) {
	for value, want := range map[string]string{"controller.replicaCount=2": "controller", "env.STATS_PORT=1": "env.STATS_PORT would need"} {
		out, err := helm(t, "template", "zonerouter --set "+value).CombinedOutput()
		if contains(t, string(out), want); err == nil {
			t.Errorf("%s is accepted", value)
		}
	}
}
