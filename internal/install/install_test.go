package install

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// output is what was rendered, read as Kubernetes reads it.
type output struct {
	text, notes string
	// names are each Kind/name.
	names     []string
	workloads []appsv1.Deployment
	// service is the last one that carries traffic.
	service corev1.Service
	pod     corev1.PodSpec
	env     map[string]string
}

func render(t *testing.T, o Options) (out output) {
	t.Helper()
	text, notes, err := Render(o)
	testkit.Must(t, err)
	out.text, out.notes, out.env = string(text), strings.Join(notes, "\n"), map[string]string{}
	for document := range strings.SplitSeq(out.text, "\n---\n") {
		var head metav1.PartialObjectMetadata
		testkit.Must(t, yaml.Unmarshal([]byte(document), &head))
		out.names = append(out.names, head.Kind+"/"+head.Name)
		switch {
		case head.Kind == "Service" && !strings.HasSuffix(head.Name, "-peers"):
			testkit.Must(t, yaml.Unmarshal([]byte(document), &out.service))
		case head.Kind == "DaemonSet" || head.Kind == "Deployment":
			var w appsv1.Deployment
			testkit.Must(t, yaml.Unmarshal([]byte(document), &w))
			out.workloads, out.pod = append(out.workloads, w), w.Spec.Template.Spec
		}
	}
	for _, v := range out.pod.Containers[0].Env {
		if v.ValueFrom == nil {
			out.env[v.Name] = v.Value
		}
	}
	return out
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// holds checks some entries of a map. An empty value is one that must be absent.
func holds(t *testing.T, got, want map[string]string) {
	t.Helper()
	for _, key := range slices.Sorted(maps.Keys(want)) {
		same(t, key, got[key], want[key])
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestDefault(t *testing.T) {
	out := render(t, Options{})
	// The namespace and the account are the operator's, and must not be here.
	same(t, "objects", out.names, []string{
		"ClusterRole/zonerouter", "ClusterRoleBinding/zonerouter",
		"Secret/zonerouter-ticket-keys", "Role/zonerouter-ticket-keys", "RoleBinding/zonerouter-ticket-keys",
		"Service/zonerouter-peers", "NetworkPolicy/zonerouter", "ServiceMonitor/zonerouter",
		"Role/zonerouter-scc", "RoleBinding/zonerouter-scc", "PrometheusRule/zonerouter", "DaemonSet/zonerouter",
	})
	same(t, "host network", out.pod.HostNetwork, true)
	mentions(t, out.notes, "No image is published", "make push", "80, 443 and 1936", "NetworkPolicies", "labelled node-role.kubernetes.io/infra")

	makefile, err := os.ReadFile(testkit.Root(t) + "/deploy/release.mk")
	testkit.Must(t, err)
	mentions(t, string(makefile), "IMAGE ?= "+out.pod.Containers[0].Image+"\n")
}

func TestTwoRoutersShareNoObject(t *testing.T) {
	for _, platform := range Choices["platform"] {
		o := Options{Platform: platform, Cloud: aws, Gateway: true, Ingress: true, Env: map[string]string{"ZONEROUTER_DRAIN_ON_CORDON": "true", httpPortVariable: "80"}}
		first := render(t, o)
		o.Name = "edge"
		second := render(t, o)
		for _, name := range second.names {
			// The accounts are in different namespaces.
			if slices.Contains(first.names, name) && name != "ServiceAccount/router" && !strings.HasPrefix(name, "CustomResourceDefinition/") {
				t.Errorf("%s: both have %s", platform, name)
			}
		}
		mentions(t, first.text, "controllerName: zonerouter.io/gateway-controller", "- zonerouter-gateway-ports")
		mentions(t, second.text, "controllerName: "+second.env[controllerVariable]+"\n", "zonerouter.io/edge", "- edge-gateway-ports")
		same(t, "name in status", second.env["ROUTER_SERVICE_NAME"], "edge")
		same(t, "selector", second.service.Spec.Selector, map[string]string{"app.kubernetes.io/name": "zonerouter", "app.kubernetes.io/instance": "zonerouter-edge"})
	}
}

func TestProxyProtocolMatchesAtBothEnds(t *testing.T) {
	for cloud, a := range sendProxy {
		for setting, want := range map[string]string{"true": a.value, "false": "", "": ""} {
			out := render(t, Options{Cloud: cloud, Env: map[string]string{proxyVariable: setting}})
			same(t, cloud+" variable", out.env[proxyVariable], setting)
			same(t, cloud+" annotation", out.service.Annotations[a.key], want)
		}
	}
}

func TestPrivateLoadBalancers(t *testing.T) {
	const beta = "service.beta.kubernetes.io/"
	for cloud, want := range map[string]map[string]string{
		azure:     {beta + "azure-load-balancer-internal": "true"},
		google:    {"cloud.google.com/load-balancer-type": "Internal"},
		ibm:       {"service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type": "private"},
		openStack: {beta + "openstack-internal-load-balancer": "true"},
	} {
		same(t, cloud, render(t, Options{Cloud: cloud, Private: new(true)}).service.Annotations, want)
	}
	holds(t, render(t, Options{Cloud: aws, Private: new(true)}).service.Annotations, map[string]string{awsAnnotation + "internal": "true", awsAnnotation + "type": "nlb"})
	same(t, "public", render(t, Options{Cloud: azure}).service.Annotations, nil)
}

func TestGracePeriodCoversDelayAndDrain(t *testing.T) {
	out := render(t, Options{Env: map[string]string{"ROUTER_GRACEFUL_SHUTDOWN_DELAY": "1m", "ROUTER_MAX_SHUTDOWN_TIMEOUT": "600"}})
	same(t, "seconds", *out.pod.TerminationGracePeriodSeconds, 675)
}

func TestEndpointsNeedAFurtherRight(t *testing.T) {
	for setting, want := range map[string]bool{"true": true, "false": false} {
		out := render(t, Options{Env: map[string]string{"ROUTER_WATCH_ENDPOINTS": setting}})
		same(t, setting, strings.Contains(out.text, "- endpoints\n"), want)
	}
}

func TestHighPortsNeedNoEscalation(t *testing.T) {
	out := render(t, Options{Env: map[string]string{httpPortVariable: "8880", httpsPortVariable: "8843", statsPortVariable: "1937"}})
	c := out.pod.Containers[0]
	same(t, "escalation", *c.SecurityContext.AllowPrivilegeEscalation, false)
	same(t, "ports", c.Ports, []corev1.ContainerPort{{Name: "http", ContainerPort: 8880}, {Name: "https", ContainerPort: 8843}, {Name: "metrics", ContainerPort: 1937}})
}

func TestBuiltInSCCs(t *testing.T) {
	for want, o := range map[string]Options{
		"hostnetwork-v2": {},
		"restricted-v2":  {Publish: clusterIP, Env: map[string]string{httpPortVariable: "80"}},
	} {
		out := render(t, o)
		same(t, "SCC", out.workloads[0].Spec.Template.Annotations["openshift.io/required-scc"], want)
		same(t, "escalation", *out.pod.Containers[0].SecurityContext.AllowPrivilegeEscalation, false)
		same(t, "a right to use it", strings.Contains(out.text, "- "+want+"\n"), want == "hostnetwork-v2")
	}
}

func TestStateOnTheNode(t *testing.T) {
	out := render(t, Options{Name: "edge", Cloud: aws, StateHostPath: "/var/lib/routers"})
	same(t, "folder", out.pod.Volumes[0].HostPath.Path, "/var/lib/routers/edge")
	same(t, "mount", out.pod.Containers[0].VolumeMounts[0], corev1.VolumeMount{Name: "state", MountPath: out.env["ZONEROUTER_STATE_DIR"]})
	same(t, "SCC", out.workloads[0].Spec.Template.Annotations["openshift.io/required-scc"], "zonerouter-edge")
	mentions(t, strings.Join(out.names, " "), "SecurityContextConstraints/zonerouter-edge", "Secret/edge-ticket-keys")
	mentions(t, out.notes, "private keys")
}

func TestCanonicalNameNeedsARecord(t *testing.T) {
	mentions(t, render(t, Options{Env: map[string]string{domainVariable: "apps.test"}}).notes, "router-zonerouter.apps.test", "DNS record")
}

func TestResources(t *testing.T) {
	r := render(t, Options{CPU: "1.5", MemoryLimit: "1Gi"}).pod.Containers[0].Resources
	same(t, "resources", []string{r.Requests.Cpu().String(), r.Requests.Memory().String(), r.Limits.Memory().String()}, []string{"1500m", "256Mi", "1Gi"})
}

func TestSelectorNarrowsBothControlPlaneLabels(t *testing.T) {
	terms := render(t, Options{Nodes: controlPlane, NodeSelector: "rack!=7"}).pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	var keys []string
	for _, term := range terms {
		keys = append(keys, term.MatchExpressions[0].Key+" "+term.MatchExpressions[1].Key)
	}
	same(t, "terms", keys, []string{"node-role.kubernetes.io/control-plane rack", "node-role.kubernetes.io/master rack"})
}

func TestNodeSelectorAndTolerations(t *testing.T) {
	out := render(t, Options{NodeSelector: "edge=on,no=1,rack!=7", Tolerations: []string{"edge=y:NoSchedule", "spot"}})
	same(t, "selector", out.pod.NodeSelector, map[string]string{"kubernetes.io/os": "linux", "edge": "on", "no": "1"})
	same(t, "affinity", out.pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions,
		[]corev1.NodeSelectorRequirement{{Key: "rack", Operator: "NotIn", Values: []string{"7"}}})
	same(t, "tolerations", out.pod.Tolerations, []corev1.Toleration{{Key: "edge", Operator: "Equal", Value: "y", Effect: "NoSchedule"}, {Key: "spot", Operator: "Exists"}})
}

func TestBadOptions(t *testing.T) {
	env := func(name, value string) Options { return Options{Env: map[string]string{name: value}} }
	for want, o := range map[string]Options{
		`--name: Kubernetes would refuse "Edge_1"`:    {Name: "Edge_1"},
		"the most is 44 characters":                   {Name: strings.Repeat("a", 45)},
		`did you mean "node-port"`:                    {Publish: "NodePort"},
		"--image":                                     {Image: "r.example.com/a\n  command: [sh]"},
		"--default-certificate":                       {DefaultCertificate: "/etc/tls.crt"},
		"describe a load balancer":                    {Publish: hostNetwork, Cloud: aws},
		"needs --workload deployment":                 {Workload: daemonSet, Replicas: new(int32(3))},
		"negative":                                    {Replicas: new(int32(-1))},
		"needs --zones":                               {Cloud: ibm, ServicePerZone: true},
		"do not divide":                               {Cloud: ibm, ServicePerZone: true, Zones: []string{"a", "b"}, Replicas: new(int32(3))},
		`"a" is empty, or its name is taken`:          {Cloud: ibm, Zones: []string{"a", "a"}},
		"--node-selector":                             {NodeSelector: "a in b"},
		`the effect "Never"`:                          {Tolerations: []string{"a:Never"}},
		"does not send the PROXY protocol":            {Cloud: google, Env: map[string]string{proxyVariable: "true"}},
		`--cpu: "two" is not`:                         {CPU: "two"},
		"means 0.512 bytes":                           {Memory: "512m"},
		"--memory-limit: 128Mi is less":               {MemoryLimit: "128Mi"},
		"--state-host-path":                           {StateHostPath: "state"},
		"needs --under-operator":                      {Admission: Webhook},
		"--under-operator needs --image":              {UnderOperator: "default"},
		"STATS_PORT cannot be set under the operator": {UnderOperator: "default", Image: "a/b", Env: map[string]string{statsPortVariable: "1"}},
		"ZONEROUTER_ZONE_POLICY":                      {UnderOperator: "default", Image: "a/b", Env: map[string]string{"ZONEROUTER_ZONE_POLICY": "near"}},
		`--under-operator: Kubernetes would refuse`:   {UnderOperator: "A'", Image: "a/b"},
		"ROUTE_LABELS":                                env("ROUTE_LABELS", "a in b"),
		`refuse "*.apps.test"`:                        env(domainVariable, "*.apps.test"),
		"from 1 to 65535":                             env(httpPortVariable, "off"),
		"are both 443":                                env(statsPortVariable, "443"),
		"use --name":                                  env("ROUTER_SERVICE_NAME", "x"),
		"not the name of a variable":                  env("A: b", "x"),
	} {
		if text, _, err := Render(o); err == nil || text != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want no output and an error with %q; got %d bytes and %v", want, len(text), err)
		}
	}
}

func FuzzValuesStayValues(f *testing.F) {
	for _, seed := range []string{"on", "No", "010", "1e3", "1:30", "null", "~", "=", "<<", "2026-01-02", " a ", "a: b", "a #b", "*a", "'", "a\n---\nkind: Secret\n", "\ta\n", "\u2028", "$(POD_NAME)", "$$", "^a$"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		o := Options{Env: map[string]string{"VALUE": value}}
		if _, _, err := Render(o); err != nil {
			mentions(t, err.Error(), "VALUE", "not text")
			return
		}
		// This is what the kubelet makes of a value.
		expanded := strings.NewReplacer("$$", "$", "$(", "<reference>").Replace(render(t, o).env["VALUE"])
		same(t, "value", expanded, value)
	})
}
