package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// kubelet stands in for a node. It runs each Pod of the suite's echo server as a
// process with a network namespace of its own, since that server binds every address.
type kubelet struct {
	t         *testing.T
	client    kubernetes.Interface
	echo, dir string
	last      netip.Addr

	mu   sync.Mutex
	pods map[types.UID]*pod
}

type pod struct {
	name string // namespace/name
	ip   netip.Addr
	cmd  *exec.Cmd // nil for one that is not the echo server

	mu    sync.Mutex
	lines []logLine
}

type logLine struct {
	at   time.Time
	text string
}

const nodeName, nodeIP = "node", "10.244.0.1"

// startNode runs the controllers that turn Deployments into Pods and EndpointSlices, and a kubelet.
func startNode(t *testing.T, server *apiserver.Server) {
	t.Helper()
	assets, err := apiserver.Assets()
	testkit.Must(t, err)
	testkit.Start(t, exec.Command(filepath.Join(assets, "kube-controller-manager"), "--kubeconfig="+server.Kubeconfig(apiserver.Admin),
		"--controllers=deployment,replicaset,endpointslice,serviceaccount,namespace,garbagecollector",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"))

	config := server.Config(apiserver.Admin)
	config.QPS = -1
	k := &kubelet{
		t: t, client: kubernetes.NewForConfigOrDie(config), echo: output(t, exec.Command("go", "tool", "-n", "echo-basic")), dir: t.TempDir(),
		last: netip.MustParseAddr(nodeIP), pods: map[types.UID]*pod{},
	}
	testkit.Must(t, ip(0, "link add pods type bridge", "address add "+nodeIP+"/16 dev pods", "link set pods up"))
	listener, err := tls.Listen("tcp", nodeIP+":0", &tls.Config{Certificates: []tls.Certificate{testpki.NewCA("node").Issue(nodeIP).TLS()}})
	testkit.Must(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLog)
	go func() { _ = http.Serve(listener, mux) }()
	_, err = k.client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeIP}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(listener.Addr().(*net.TCPAddr).Port)}},
	}}, metav1.CreateOptions{})
	testkit.Must(t, err)

	// The test's own context ends before the suite's cleanups, which still need a node.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { k.run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
		listener.Close()
		for uid := range k.pods {
			k.stop(uid)
		}
	})
}

// ip runs commands of ip(8) in the network namespace of a process, or with zero in this one.
func ip(pid int, commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	if pid != 0 {
		cmd = exec.Command("nsenter", "--target", fmt.Sprint(pid), "--net", "ip", "-batch", "-")
	}
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if text, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, text)
	}
	return nil
}

func (k *kubelet) run(ctx context.Context) {
	complained := map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		list, err := k.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			continue
		}
		for i := range list.Items {
			// A failure, such as a Secret that is yet to come, is tried again in the next round.
			if err := k.sync(ctx, &list.Items[i]); err != nil && !complained[err.Error()] {
				complained[err.Error()] = true
				k.t.Logf("kubelet: %s: %v", list.Items[i].Name, err)
			}
		}
	}
}

// sync takes a Pod one step further.
func (k *kubelet) sync(ctx context.Context, spec *corev1.Pod) error {
	pods := k.client.CoreV1().Pods(spec.Namespace)
	switch p := k.pods[spec.UID]; {
	case spec.DeletionTimestamp != nil:
		k.stop(spec.UID)
		return pods.Delete(ctx, spec.Name, *metav1.NewDeleteOptions(0))
	case spec.Spec.NodeName == "":
		return pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: spec.Name}, Target: corev1.ObjectReference{Name: nodeName}}, metav1.CreateOptions{})
	case p == nil:
		return k.start(ctx, spec)
	case spec.Status.Phase != corev1.PodRunning:
		if p.cmd != nil {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(p.ip.String(), "3000"), time.Second)
			if err != nil {
				return err
			}
			conn.Close()
		}
		spec.Status.Phase, spec.Status.PodIP, spec.Status.PodIPs = corev1.PodRunning, p.ip.String(), []corev1.PodIP{{IP: p.ip.String()}}
		spec.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		_, err := pods.UpdateStatus(ctx, spec, metav1.UpdateOptions{})
		return err
	}
	return nil
}

func (k *kubelet) start(ctx context.Context, spec *corev1.Pod) error {
	p := &pod{name: spec.Namespace + "/" + spec.Name}
	env, err := k.environment(ctx, spec)
	if err != nil {
		return err
	}
	k.last = k.last.Next()
	p.ip = k.last
	k.mu.Lock()
	k.pods[spec.UID] = p
	k.mu.Unlock()
	// The suite's CoreDNS is for UDPRoute alone, and would ask public resolvers.
	if !strings.Contains(spec.Spec.Containers[0].Image, "echo-basic") {
		return nil
	}
	logs, sink, err := os.Pipe()
	if err != nil {
		return err
	}
	defer sink.Close()
	cmd := exec.Command(k.echo)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, sink, sink
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	go p.keepLog(logs)
	pid := cmd.Process.Pid
	if err := ip(0, fmt.Sprintf("link add pod%d type veth peer name eth0 netns %[1]d", pid), fmt.Sprintf("link set pod%d master pods up", pid)); err != nil {
		return err
	}
	return ip(pid, "link set lo up", "address add "+p.ip.String()+"/16 dev eth0", "link set eth0 up")
}

func (k *kubelet) stop(uid types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if p := k.pods[uid]; p != nil && p.cmd != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait() // reports the kill
	}
	delete(k.pods, uid)
}

// environment writes a Pod's volumes to files, and returns its variables with their paths in place of the mounts.
func (k *kubelet) environment(ctx context.Context, spec *corev1.Pod) (env []string, err error) {
	container, root := spec.Spec.Containers[0], filepath.Join(k.dir, string(spec.UID))
	for _, mount := range container.VolumeMounts {
		for _, volume := range spec.Spec.Volumes {
			if volume.Name == mount.Name {
				if err := k.writeVolume(ctx, spec.Namespace, volume, filepath.Join(root, mount.MountPath)); err != nil {
					return nil, err
				}
			}
		}
	}
	for _, v := range container.Env {
		if v.ValueFrom != nil {
			v.Value = map[string]string{"metadata.name": spec.Name, "metadata.namespace": spec.Namespace}[v.ValueFrom.FieldRef.FieldPath]
		} else if strings.HasPrefix(v.Value, "/") {
			v.Value = root + v.Value
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env, nil
}

func (k *kubelet) writeVolume(ctx context.Context, namespace string, volume corev1.Volume, dir string) error {
	data := map[string][]byte{}
	var items []corev1.KeyToPath
	switch {
	case volume.Secret != nil:
		secret, err := k.client.CoreV1().Secrets(namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		data, items = secret.Data, volume.Secret.Items
	case volume.ConfigMap != nil:
		configMap, err := k.client.CoreV1().ConfigMaps(namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for key, text := range configMap.Data {
			data[key] = []byte(text)
		}
		items = volume.ConfigMap.Items
	}
	if items == nil {
		for key := range data {
			items = append(items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	err := os.MkdirAll(dir, 0o700)
	for i := 0; i < len(items) && err == nil; i++ {
		err = os.WriteFile(filepath.Join(dir, items[i].Path), data[items[i].Key], 0o600)
	}
	return err
}

func (p *pod) keepLog(from *os.File) {
	defer from.Close()
	for lines := bufio.NewScanner(from); lines.Scan(); {
		p.mu.Lock()
		p.lines = append(p.lines, logLine{time.Now(), lines.Text()})
		p.mu.Unlock()
	}
}

// serveLog is how the suite learns of mirrored requests.
func (k *kubelet) serveLog(w http.ResponseWriter, r *http.Request) {
	since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime")) // zero if there is none
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.pods {
		if p.name == r.PathValue("namespace")+"/"+r.PathValue("pod") {
			p.mu.Lock()
			for _, line := range p.lines {
				if !line.at.Before(since) {
					fmt.Fprintln(w, line.text)
				}
			}
			p.mu.Unlock()
		}
	}
}
