//go:build e2e

package deploy_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

const (
	ourImage   = "registry.example.com/zonerouter:v1"
	stockImage = "registry.example.com/haproxy-router:v4"
)

// nodes places and runs the pods that the real controllers make. A pod of
// ourImage runs under runc, one of stockImage is only said to be ready, and any
// other image cannot be pulled. Nothing happens but in [nodes.until].
type nodes struct {
	kubelet
	// owner is the test that the containers last for.
	owner   *testing.T
	running map[string]container
	// placed counts the pods so far, which gives each its address.
	placed int
}

func (k kubelet) startNodes(t *testing.T) *nodes {
	testkit.Start(t, exec.Command(testkit.Tool(t, "kube-controller-manager"), "--kubeconfig="+k.Kubeconfig(apiserver.Admin),
		"--leader-elect=false", "--secure-port=0", "--controllers=deployment,replicaset,disruption,endpoint,endpointslice,garbagecollector"))
	return &nodes{kubelet: k, owner: t, running: map[string]container{}}
}

func (n *nodes) until(t *testing.T, done func() error) {
	t.Helper()
	const patience = 3 * testkit.Patience
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		n.beServiceCA(t)
		for _, pod := range n.pods(t, "") {
			n.tend(t, &pod)
		}
		if err := done(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func (c cluster) pods(t *testing.T, selector string) []corev1.Pod {
	var list corev1.PodList
	testkit.Must(t, c.Get(home+"/pods?labelSelector="+selector, &list))
	return list.Items
}

// tend takes a pod one step on. A write that fails is made again the next time.
func (n *nodes) tend(t *testing.T, pod *corev1.Pod) {
	path, spec := home+"/pods/"+pod.Name, &pod.Spec.Containers[0]
	c, started := n.running[pod.Name]
	status := pod.Status.DeepCopy()
	switch {
	case pod.DeletionTimestamp != nil && started && !c.Exited():
		c.Signal(syscall.SIGTERM)
		c.Wait()
	case pod.DeletionTimestamp != nil:
		_ = n.Send("DELETE", path, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	case pod.Spec.NodeName == "":
		_ = n.Send("POST", path+"/binding", corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: n.place(t, pod)}})
	case status.PodIP == "":
		n.placed++
		status.PodIP = fmt.Sprint("10.2.0.", n.placed+1)
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	case spec.Image != ourImage && spec.Image != stockImage:
		status.ContainerStatuses = []corev1.ContainerStatus{{Name: spec.Name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	case spec.Image == ourImage && !started:
		// All pods share one network namespace, so each keeps to its own address.
		for i := range spec.Args {
			spec.Args[i] = strings.Replace(spec.Args[i], "--listen=:", "--listen="+status.PodIP+":", 1)
		}
		n.running[pod.Name] = n.run(n.owner, pod, "ZONEROUTER_BIND_ADDRESS="+status.PodIP, "ROUTER_GRACEFUL_SHUTDOWN_DELAY=0")
	case started && c.Exited():
		t.Fatalf("%s has ended:\n%s", pod.Name, c.Output())
	case !isReady(*pod) && (spec.Image == stockImage || probe(spec, spec.ReadinessProbe, status.PodIP) == nil):
		status.Phase = corev1.PodRunning
		status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	}
	if status.String() != pod.Status.String() {
		_ = n.Send("PATCH", path+"/status", map[string]*corev1.PodStatus{"status": status})
	}
}

// place gives zone a a pod of each workload, and zone b the rest.
func (n *nodes) place(t *testing.T, pod *corev1.Pod) string {
	if slices.ContainsFunc(n.pods(t, ""), func(other corev1.Pod) bool {
		return other.GenerateName == pod.GenerateName && other.DeletionTimestamp == nil && other.Spec.NodeName == "worker-a-1"
	}) {
		return "worker-b-1"
	}
	return "worker-a-1"
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// launch starts zonerouter as the cluster's admin.
func (c cluster) launch(t *testing.T, words string) *testkit.Process {
	return testkit.Start(t, testkit.Command(t, append(strings.Fields(words), "--kubeconfig", c.Kubeconfig(apiserver.Admin))...))
}

// zonerouter runs a command while the nodes work, and checks how it ends.
func (n *nodes) zonerouter(t *testing.T, words string, code int, printed ...string) {
	t.Helper()
	n.finish(t, n.launch(t, words), code, printed...)
}

func (n *nodes) finish(t *testing.T, p *testkit.Process, code int, printed ...string) {
	t.Helper()
	n.until(t, func() error {
		if !p.Exited() {
			return fmt.Errorf("still running after:\n%s", p.Output())
		}
		return nil
	})
	if got := p.Wait(); got != code {
		t.Fatalf("exit %d, want %d", got, code)
	}
	t.Log(p.Output())
	for _, text := range printed {
		contains(t, p.Output(), text)
	}
}

// awaitRouters waits until an IngressController has just these images, all ready.
func (n *nodes) awaitRouters(t *testing.T, controller string, images ...string) (pods []corev1.Pod) {
	t.Helper()
	slices.Sort(images)
	n.until(t, func() error {
		var got []string
		pods = n.pods(t, controllerLabel+"%3D"+controller)
		for _, pod := range pods {
			if got = append(got, pod.Spec.Containers[0].Image); !isReady(pod) || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		if slices.Sort(got); !slices.Equal(got, images) {
			return fmt.Errorf("%s has %v, want %v", controller, got, images)
		}
		return nil
	})
	return pods
}
