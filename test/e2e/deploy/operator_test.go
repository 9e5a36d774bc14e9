//go:build e2e

package deploy_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

// operands are what the operator keeps for the IngressController default, its
// Deployment aside.
const operands = `
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-ingress-operator}}
---
{apiVersion: operator.openshift.io/v1, kind: IngressController, metadata: {name: default, namespace: openshift-ingress-operator}, spec: {domain: apps.test}}
---
{apiVersion: v1, kind: Secret, metadata: {name: router-stats-default, namespace: openshift-ingress}, stringData: {statsUsername: stats, statsPassword: sesame}}
---
{apiVersion: v1, kind: Service, metadata: {name: router-internal-default, namespace: openshift-ingress,
  annotations: {service.beta.openshift.io/serving-cert-secret-name: router-metrics-certs-default}},
 spec: {selector: {` + controllerLabel + `: default}, ports: [{name: metrics, port: 1936}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: router-default, namespace: openshift-ingress},
 spec: {maxUnavailable: 50%, selector: {matchLabels: {` + controllerLabel + `: default}}}}`

// underOperator has only the stock router's rights, and those that it is given.
func underOperator(t *testing.T, k kubelet) {
	testkit.Must(t, k.InstallRoutes())
	k.MustApply(t, operands)
	n := k.startNodes(t)
	t.Run("swaps each version", func(t *testing.T) { swapsEachVersion(t, n) })

	for _, controller := range []string{"default", "other"} {
		template := stockPod{controller: controller, minor: 23}.template()
		k.MustApply(t, fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: router-%s, namespace: openshift-ingress}, spec: {replicas: 2, selector: {matchLabels: %s}, template: %s}}",
			controller, encode(t, template.Labels), encode(t, template)))
		n.awaitRouters(t, controller, stockImage, stockImage)
	}
	if t.Run("switches", func(t *testing.T) { switches(t, n) }) {
		t.Run("drains", func(t *testing.T) { drains(t, n) })
	}
	t.Run("goes back", func(t *testing.T) { goesBack(t, n) })
}

// alike removes what differs between two admissions of the same template.
func alike(pod *corev1.Pod) corev1.PodSpec {
	spec := *pod.Spec.DeepCopy()
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, "kube-api-access-") })
	for i, c := range spec.Containers {
		spec.Containers[i].VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, "kube-api-access-") })
	}
	return spec
}

func wantAlike(t *testing.T, what string, got, want *corev1.Pod) {
	t.Helper()
	if !equality.Semantic.DeepEqual(alike(got), alike(want)) || !equality.Semantic.DeepEqual(got.Labels, want.Labels) {
		t.Errorf("%s: labels %v and %v\n%s", what, got.Labels, want.Labels, diff.Diff(alike(want), alike(got)))
	}
}

func variables(pod *corev1.Pod, name string) (values []string) {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			values = append(values, v.Value)
		}
	}
	return values
}

const hostile = `"}]+'\$(POD_NAME)<é>`

func swapsEachVersion(t *testing.T, n *nodes) {
	var layouts []stockPod
	for minor := 14; minor <= 23; minor++ {
		for i := range 4 {
			layouts = append(layouts, stockPod{"default", minor, i&1 != 0, i&2 != 0})
		}
	}
	admit := func(template corev1.PodTemplateSpec) *corev1.Pod { return n.admit(t, "openshift-ingress", template) }
	admitAll := func() (pods []*corev1.Pod) {
		for _, layout := range layouts {
			pods = append(pods, admit(layout.template()))
		}
		return pods
	}
	awaitImage := func(want string) {
		n.until(t, func() error {
			if got := admit(layouts[0].template()).Spec.Containers[0].Image; got != want {
				return fmt.Errorf("a new pod has the image %s, want %s", got, want)
			}
			return nil
		})
	}
	// These are not ours to change, or cannot be changed whole.
	spared := map[string]corev1.PodTemplateSpec{"another controller's": stockPod{controller: "other", minor: 23}.template()}
	for name, edit := range map[string]func(*corev1.Container){
		"one with a command":    func(c *corev1.Container) { c.Command = []string{"/usr/bin/openshift-router"} },
		"one without a router":  func(c *corev1.Container) { c.Name = "proxy" },
		"one without any mount": func(c *corev1.Container) { c.VolumeMounts = nil },
	} {
		spared[name] = stockPod{controller: "default", minor: 23}.template()
		edit(&spared[name].Spec.Containers[0])
	}
	before := map[string]*corev1.Pod{}
	for name, template := range spared {
		before[name] = admit(template)
	}
	stock := admitAll()

	var first []*corev1.Pod
	// The first has the command find the policy in the cluster.
	for _, way := range []struct{ flag, kind string }{{"--kubeconfig " + n.Kubeconfig(apiserver.Admin), "MutatingAdmissionPolicy"}, {"--admission webhook", "MutatingWebhookConfiguration"}} {
		objects := manifests(t, way.flag+" --under-operator default --image "+ourImage+" --cpu 2 --memory-limit 1Gi --env ROUTER_DISABLE_HTTP2=false --env RELOAD_INTERVAL= --env NOTE="+hostile)
		contains(t, objects, "kind: "+way.kind+"\n")
		n.install(t, objects)
		awaitImage(ourImage)
		swapped := admitAll()
		for i, pod := range swapped {
			if first != nil {
				wantAlike(t, fmt.Sprint("the webhook and the policy differ on ", layouts[i]), pod, first[i])
			} else {
				checkSwapped(t, layouts[i], pod, stock[i])
			}
		}
		for name, template := range spared {
			wantAlike(t, way.kind+" changed "+name, admit(template), before[name])
		}
		if first == nil {
			first = swapped
		} else {
			stdout(t, n.kubectl(t, "", "-n openshift-ingress scale deployment/zonerouter-swap-default --replicas 0"))
			awaitImage(stockImage) // A webhook that is down yields a stock pod.
		}
		stdout(t, n.kubectl(t, objects, "delete -f -"))
		awaitImage(stockImage)
		for i, pod := range admitAll() {
			wantAlike(t, fmt.Sprint("not restored: ", layouts[i]), pod, stock[i])
		}
	}

	// Each version that changes the pod or the canary, and each choice, is run.
	for _, layout := range []stockPod{{"default", 14, true, false}, {"default", 18, false, true}, {"default", 22, false, false}, {"default", 23, true, true}} {
		t.Run(fmt.Sprint("4.", layout.minor), func(t *testing.T) { passesCanary(t, n.kubelet, layout, first[slices.Index(layouts, layout)]) })
	}
}

func checkSwapped(t *testing.T, layout stockPod, pod, stock *corev1.Pod) {
	c := pod.Spec.Containers[0]
	got := fmt.Sprint(c.Image, len(pod.Spec.InitContainers), c.Resources.Requests.Cpu(), c.Resources.Requests.Memory(), c.Resources.Limits.Memory(), len(variables(pod, "POD_NAME")),
		variables(pod, "ROUTER_DISABLE_HTTP2"), variables(pod, "RELOAD_INTERVAL"), variables(pod, "ROUTER_DOMAIN"), variables(pod, "NOTE"), variables(pod, "ZONEROUTER_SINGLE_ENTRY"))
	want := fmt.Sprintf("%s0 2 256Mi 1Gi 1 [false] [] [apps.test] [%s] [%s]", ourImage, strings.ReplaceAll(hostile, "$", "$$"), map[bool]string{true: "true"}[layout.hostNetwork])
	if got != want {
		t.Errorf("%v:\n got %s\nwant %s", layout, got, want)
	}
	if !equality.Semantic.DeepEqual(alike(pod).Containers[1:], alike(stock).Containers[1:]) {
		t.Errorf("%v: the container logs has changed", layout)
	}
}

// canary takes the termination. Its pod is on port 3443.
const canary = `
{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: canary, namespace: default},
 spec: {subdomain: canary-openshift-ingress-canary, to: {kind: Service, name: canary}, tls: {termination: %s, insecureEdgeTerminationPolicy: Redirect}}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: canary, namespace: default, labels: {kubernetes.io/service-name: canary}},
 addressType: IPv4, ports: [{port: 3443}], endpoints: [{addresses: [10.1.0.1]}]}
---
{apiVersion: v1, kind: Service, metadata: {name: canary, namespace: default}, spec: {ports: [{port: 3443}]}}`

func passesCanary(t *testing.T, k kubelet, layout stockPod, pod *corev1.Pod) {
	const host = "canary-openshift-ingress-canary.apps.test"
	server, termination := testkit.NewPodAt(t, "10.1.0.1:3443"), "edge"
	if layout.minor >= 17 {
		server.TLS, termination = &tls.Config{Certificates: []tls.Certificate{k.ca.Issue(host).TLS()}}, "passthrough"
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "canary") })
	server.Start()
	k.MustApply(t, fmt.Sprintf(canary, termination))
	defer k.MustDelete(t, fmt.Sprintf(canary, termination))

	router := k.start(t, pod)
	// The container logs starts after the router's.
	var syslog net.PacketConn
	if layout.logging {
		socket := filepath.Join(router.folders[syslogFolder], "rsyslog.sock")
		var err error
		syslog, err = net.ListenPacket("unixgram", socket)
		testkit.Must(t, err)
		defer syslog.Close()
		testkit.Must(t, os.Chmod(socket, 0o666))
	}

	ports := testkit.Ports{HTTP: "127.0.0.1:1936", HTTPS: "127.0.0.1:443"}
	router.Await(func() error {
		var route routev1.Route
		testkit.Must(t, k.Get("/apis/route.openshift.io/v1/namespaces/default/routes/canary", &route))
		if entries := route.Status.Ingress; len(entries) != 1 || entries[0].RouterName != "default" || entries[0].Host != host {
			return fmt.Errorf("the status is %v", entries)
		}
		if body, err := testkit.Get(ports.Client(t, &tls.Config{RootCAs: k.ca.Pool()}), "https://"+host, http.Header{"Connection": {"close"}}); body != "canary" {
			return fmt.Errorf("the canary says %q: %w", body, err)
		}
		if syslog == nil {
			return nil
		}
		line := make([]byte, 2048)
		testkit.Must(t, syslog.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
		if size, _, err := syslog.ReadFrom(line); !strings.Contains(string(line[:size]), "default:canary") {
			return fmt.Errorf("syslog got %q: %w", line[:size], err)
		}
		return nil
	})
	// The operator's alerts read these.
	metrics, err := testkit.Get(testkit.Ports{HTTPS: "127.0.0.1:1936"}.Client(t, nil), "https://localhost/metrics", k.bearer(t, "default", "prometheus"))
	testkit.Must(t, err)
	contains(t, metrics, "\nhaproxy_up 1\n")
	contains(t, metrics, "\ntemplate_router_reload_failure 0\n")
	wantNoErrors(t, router)
}

func wantNoErrors(t *testing.T, router container) {
	t.Helper()
	if log := router.Output(); strings.Contains(log, `"level":"error"`) || strings.Contains(log, "forbidden") {
		t.Errorf("the router complains:\n%s", log)
	}
}

func switches(t *testing.T, n *nodes) {
	const command = "switch default --soak 1s --image "

	// The stock router is said to serve a Route that ours would refuse.
	const bad = "{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: bad, namespace: default}, spec: {host: UPPER.test, to: {kind: Service, name: web}}}"
	n.MustApply(t, bad)
	n.setAdmitted(t, "default", "bad", "default", "UPPER.test")
	n.zonerouter(t, command+ourImage, 1, "default/bad", "nothing was done")
	n.MustDelete(t, bad)
	n.zonerouter(t, "switch defaul --image "+ourImage, 1, `did you mean "default"`)

	// A short timeout holds for the way back too, so that is given the time that it needs.
	failing := n.launch(t, command+"registry.example.com/missing:v1 --timeout 3s")
	n.finish(t, failing, 1, "ImagePullBackOff", "Going back")
	if !strings.Contains(failing.Output(), "new pods are stock ones again") {
		n.zonerouter(t, "switch default --back", 0)
	}
	n.awaitRouters(t, "default", stockImage, stockImage)

	n.zonerouter(t, command+ourImage, 0, "Audit: ", "is healthy", "1 of 2 pods")
	n.awaitRouters(t, "default", ourImage, stockImage)
	n.zonerouter(t, "drain zone c --name default --timeout 0", 1, "did not answer")
	n.zonerouter(t, "undrain zone c --name default --timeout 0", 1, "the change is recorded")

	// The other way of admission gives the same pods, so the first one stays.
	n.zonerouter(t, command+ourImage+" --all --admission webhook", 0, "every pod of default runs zonerouter")
	n.awaitRouters(t, "default", ourImage, ourImage)
	n.awaitRouters(t, "other", stockImage, stockImage)
	if left := stdout(t, n.kubectl(t, "", "get mutatingadmissionpolicies -o name")); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

func goesBack(t *testing.T, n *nodes) {
	n.zonerouter(t, "switch default --back", 0, "every pod of default runs the stock router")
	for _, pod := range n.awaitRouters(t, "default", stockImage, stockImage) {
		if len(pod.Spec.InitContainers) != 2 {
			t.Errorf("%s lacks its init containers", pod.Name)
		}
	}
	if left := stdout(t, n.kubectl(t, manifests(t, "--under-operator default --admission webhook --image "+ourImage), "get --ignore-not-found -o name -f -")); left != "" {
		t.Errorf("left behind: %s", left)
	}
}
