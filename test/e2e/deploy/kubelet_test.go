//go:build e2e

package deploy_test

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// kubelet runs a pod's first container from the unpacked image, under runc and
// in the test's own network namespace.
type kubelet struct {
	cluster
	image string
	// ca stands for the service CA, and signs the default certificate too.
	ca *testpki.Cert
}

// assignedUser stands for the one that OpenShift picks from the namespace's
// range. It is the pod's fsGroup as well.
const assignedUser = 1000620000

// container is one that runs.
type container struct {
	*testkit.Process
	// folders holds the host's side of each mount.
	folders map[string]string
}

// ociSpec takes the root, the process and the mounts.
const ociSpec = `{"ociVersion": "1.0.2", "hostname": "node", "root": {"path": %q, "readonly": true}, "process": %s, "mounts": %s,
 "linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "ipc"}, {"type": "uts"}]}}`

type ociProcess struct {
	User struct {
		UID    int64   `json:"uid"`
		GID    int64   `json:"gid"`
		Groups []int64 `json:"additionalGids"`
	} `json:"user"`
	Args            []string            `json:"args"`
	Env             []string            `json:"env"`
	Cwd             string              `json:"cwd"`
	Capabilities    map[string][]string `json:"capabilities"`
	NoNewPrivileges bool                `json:"noNewPrivileges"`
}

type ociMount struct {
	Destination string   `json:"destination"`
	Type        string   `json:"type"`
	Source      string   `json:"source"`
	Options     []string `json:"options"`
}

func encode[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	testkit.Must(t, err)
	return string(text)
}

// run takes a pod that the API server has admitted.
func (k kubelet) run(t *testing.T, pod *corev1.Pod, moreEnv ...string) container {
	t.Helper()
	c, spec := container{folders: map[string]string{}}, pod.Spec.Containers[0]
	mounts := []ociMount{{"/proc", "proc", "proc", nil}, {"/dev", "tmpfs", "tmpfs", []string{"mode=755"}}}
	for _, m := range spec.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })]
		c.folders[m.MountPath] = k.fill(t, pod, volume)
		mounts = append(mounts, ociMount{m.MountPath, "bind", c.folders[m.MountPath], []string{"bind", map[bool]string{true: "ro", false: "rw"}[m.ReadOnly]}})
	}
	process := k.process(t, pod)
	process.Env = append(process.Env, moreEnv...)
	bundle := t.TempDir()
	testkit.WriteFile(t, filepath.Join(bundle, "config.json"), fmt.Sprintf(ociSpec, filepath.Join(k.image, "root"), encode(t, process), encode(t, mounts)))

	runc, id := testkit.Tool(t, "runc"), "test-"+rand.Text()
	c.Process = testkit.Start(t, exec.Command(runc, "--root", bundle, "run", "--bundle", bundle, id))
	t.Cleanup(func() {
		_ = exec.Command(runc, "--root", bundle, "delete", "--force", id).Run() // It may have ended by itself.
	})
	return c
}

func (k kubelet) process(t *testing.T, pod *corev1.Pod) ociProcess {
	var image struct {
		Config struct{ Entrypoint, Env []string }
	}
	testkit.Must(t, json.Unmarshal([]byte(read(t, k.image, "config.json")), &image))
	spec := pod.Spec.Containers[0]
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(k.URL, "https://"))
	p := ociProcess{Cwd: "/", Args: image.Config.Entrypoint, Env: append(image.Config.Env, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port)}
	expand := strings.NewReplacer("$$", "$").Replace
	for _, arg := range spec.Args {
		p.Args = append(p.Args, expand(arg))
	}
	fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName}
	for _, v := range spec.Env {
		if v.ValueFrom != nil {
			v.Value = fields[v.ValueFrom.FieldRef.FieldPath]
		}
		p.Env = append(p.Env, v.Name+"="+expand(v.Value))
	}

	shared, own := pod.Spec.SecurityContext, cmp.Or(spec.SecurityContext, &corev1.SecurityContext{})
	p.User.UID, p.User.GID, p.User.Groups = ptr.Deref(shared.RunAsUser, assignedUser), ptr.Deref(shared.RunAsGroup, 0), []int64{assignedUser}
	p.NoNewPrivileges = !ptr.Deref(own.AllowPrivilegeEscalation, true)
	// CRI-O fills these three sets, and has this capability among its defaults.
	capabilities := []string{"CAP_NET_BIND_SERVICE"}
	if own.Capabilities != nil && !slices.Contains(own.Capabilities.Add, "NET_BIND_SERVICE") {
		capabilities = nil
	}
	p.Capabilities = map[string][]string{"bounding": capabilities, "permitted": capabilities, "effective": capabilities}
	return p
}

// fill returns a folder with the files of a volume.
func (k kubelet) fill(t *testing.T, pod *corev1.Pod, volume corev1.Volume) string {
	folder, err := os.MkdirTemp("", "volume") // A socket's path must be short.
	testkit.Must(t, cmp.Or(err, os.Chmod(folder, 0o777)))
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(folder)) })

	files, home := map[string]string{}, "/api/v1/namespaces/"+pod.Namespace
	switch {
	case volume.Secret != nil:
		var secret corev1.Secret
		testkit.Must(t, k.Get(home+"/secrets/"+volume.Secret.SecretName, &secret))
		for name, content := range secret.Data {
			files[name] = string(content)
		}
	case volume.ConfigMap != nil:
		var configMap corev1.ConfigMap
		testkit.Must(t, k.Get(home+"/configmaps/"+volume.ConfigMap.Name, &configMap))
		files = configMap.Data
	case volume.Projected != nil:
		files = map[string]string{"token": k.token(t, pod.Namespace, pod.Spec.ServiceAccountName), "ca.crt": read(t, k.CAFile), "namespace": pod.Namespace}
	}
	for name, content := range files {
		path := testkit.WriteFile(t, filepath.Join(folder, name), content)
		testkit.Must(t, cmp.Or(os.Chown(path, 0, assignedUser), os.Chmod(path, 0o440)))
	}
	return folder
}

// probe asks as a kubelet does. ip is the pod's.
func probe(c *corev1.Container, p *corev1.Probe, ip string) error {
	port := p.HTTPGet.Port.IntVal
	for _, named := range c.Ports {
		if named.Name == p.HTTPGet.Port.StrVal {
			port = named.ContainerPort
		}
	}
	client := &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	_, err := testkit.Get(client, fmt.Sprintf("%s://%s:%d%s", strings.ToLower(string(p.HTTPGet.Scheme)), cmp.Or(p.HTTPGet.Host, ip), port, p.HTTPGet.Path), nil)
	return err
}

// start runs a router on the namespace's own addresses, until it passes its probes.
func (k kubelet) start(t *testing.T, pod *corev1.Pod) container {
	t.Helper()
	c, spec := k.run(t, pod), &pod.Spec.Containers[0]
	for _, p := range []*corev1.Probe{spec.StartupProbe, spec.ReadinessProbe, spec.LivenessProbe} {
		c.Await(func() error { return probe(spec, p, "127.0.0.1") })
	}
	return c
}

// admit returns the pod that the API server would make of a template.
func (c cluster) admit(t *testing.T, namespace string, template corev1.PodTemplateSpec) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.APIVersion, pod.Kind, pod.Name, pod.Spec.NodeName = "v1", "Pod", "router-b", "worker-b-1"
	pod.Spec.TopologySpreadConstraints = nil // They refer to a label that a ReplicaSet adds.
	var admitted corev1.Pod
	testkit.Must(t, c.client(t).Create(t.Context(), "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", pod, &admitted))
	return &admitted
}

// issue makes a TLS Secret.
func (k kubelet) issue(t *testing.T, namespace, name string, spec testpki.Spec) {
	issued := k.ca.Sign(spec)
	k.MustApply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {tls.crt: %q, tls.key: %q}}",
		name, namespace, issued.CertPEM, issued.KeyPEM))
}

// beServiceCA does once what OpenShift's service CA keeps doing.
func (k kubelet) beServiceCA(t *testing.T) {
	var services corev1.ServiceList
	testkit.Must(t, k.Get(home+"/services", &services))
	for _, s := range services.Items {
		if name := s.Annotations["service.beta.openshift.io/serving-cert-secret-name"]; name != "" && k.Get(home+"/secrets/"+name, nil) != nil {
			k.issue(t, s.Namespace, name, testpki.Spec{Hosts: []string{s.Name + "." + s.Namespace + ".svc"}})
		}
	}
	const path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	var configurations admissionv1.MutatingWebhookConfigurationList
	testkit.Must(t, k.Get(path, &configurations))
	for _, c := range configurations.Items {
		if hook := &c.Webhooks[0].ClientConfig; c.Annotations["service.beta.openshift.io/inject-cabundle"] == "true" && hook.CABundle == nil {
			hook.CABundle = []byte(k.ca.CertPEM)
			_ = k.Send("PUT", path+"/"+c.Name, c) // After a conflict, the next call does it.
		}
	}
}
