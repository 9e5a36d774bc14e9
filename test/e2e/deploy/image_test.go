//go:build e2e

package deploy_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// pushAndPull sends the image through a real registry, fetches it with another
// client, and leaves its configuration and its files in a folder.
func pushAndPull(t *testing.T) (folder string) {
	folder, addr := t.TempDir(), testkit.FreeAddr(t)
	config := testkit.WriteFile(t, filepath.Join(folder, "registry.yaml"),
		fmt.Sprintf("{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}", addr, t.TempDir()))
	testkit.Start(t, exec.Command(testkit.Tool(t, "docker-registry"), "serve", config)).AwaitOutput("listening on")

	dist, name := t.TempDir(), addr+"/team/zonerouter:v1"
	printed := release(t, dist, "image", "push", "IMAGE="+name)
	pulled, local := filepath.Join(folder, "pulled"), filepath.Join(folder, "local")
	tool(t, "skopeo", "copy", "--src-tls-verify=false", "docker://"+name, "dir:"+pulled)
	tool(t, "skopeo", "copy", "oci:"+filepath.Join(dist, "image")+":localhost/zonerouter:dev", "dir:"+local)
	if read(t, pulled, "manifest.json") != read(t, local, "manifest.json") {
		t.Error("what was pushed is not what make image wrote")
	}
	contains(t, printed, "pushed "+name+"@sha256:")

	var manifest struct {
		Config struct{ Digest string }
		Layers []struct{ Digest string }
	}
	testkit.Must(t, json.Unmarshal([]byte(read(t, pulled, "manifest.json")), &manifest))
	blob := func(digest string) string { return filepath.Join(pulled, strings.TrimPrefix(digest, "sha256:")) }
	testkit.Must(t, os.Rename(blob(manifest.Config.Digest), filepath.Join(folder, "config.json")))
	root := filepath.Join(folder, "root")
	testkit.Must(t, os.Mkdir(root, 0o755))
	for _, layer := range manifest.Layers {
		tool(t, "tar", "--xattrs", "--xattrs-include=*", "-C", root, "-xzf", blob(layer.Digest))
	}
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(read(t, root, "etc/ssl/certs/ca-certificates.crt"))) {
		t.Error("the image has no CAs")
	}
	return folder
}

// kubelet starts a pod's container from the unpacked image.
type kubelet struct {
	cluster
	image string
	// volumes holds the files of each Secret and ConfigMap.
	volumes map[string]map[string]string
}

// assignedUser stands for the one that OpenShift picks from the namespace's range.
const assignedUser = 1000620000

func (k kubelet) start(t *testing.T, namespace string, pod corev1.PodSpec) *testkit.Process {
	var image struct {
		Config struct{ Entrypoint, Env []string }
	}
	testkit.Must(t, json.Unmarshal([]byte(read(t, k.image, "config.json")), &image))
	root, container := filepath.Join(k.image, "root"), pod.Containers[0]
	mount := func(path string, files map[string]string) {
		for name, content := range files {
			testkit.Must(t, os.Chmod(testkit.WriteFile(t, filepath.Join(root, path, name), content), 0o644))
		}
		t.Cleanup(func() { testkit.Must(t, os.RemoveAll(filepath.Join(root, path))) })
	}
	mount("/var/run/secrets/kubernetes.io/serviceaccount", map[string]string{
		"token": k.token(t, namespace, pod.ServiceAccountName), "ca.crt": read(t, k.CAFile), "namespace": namespace,
	})
	for _, m := range container.VolumeMounts {
		for _, v := range pod.Volumes {
			if v.Name == m.Name && v.Secret != nil {
				mount(m.MountPath, k.volumes[v.Secret.SecretName])
			} else if v.Name == m.Name {
				mount(m.MountPath, k.volumes[v.ConfigMap.Name])
			}
		}
	}

	host, port, _ := net.SplitHostPort(strings.TrimPrefix(k.URL, "https://"))
	env := append([]string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}, image.Config.Env...)
	fields := map[string]string{"metadata.name": "router-b", "metadata.namespace": namespace, "spec.nodeName": "infra-b-1"}
	for _, v := range container.Env {
		if v.ValueFrom != nil {
			v.Value = fields[v.ValueFrom.FieldRef.FieldPath]
		}
		env = append(env, v.Name+"="+v.Value)
	}

	user, group := int64(assignedUser), int64(0)
	if s := pod.SecurityContext; s.RunAsUser != nil {
		user, group = *s.RunAsUser, *s.RunAsGroup
	}
	// A runtime leaves the added capabilities in the bounding set, and none in the ambient one.
	security := container.SecurityContext
	_, bounding, _ := strings.Cut(tool(t, "capsh", "--print"), "Bounding set =")
	dropped := slices.DeleteFunc(strings.Split(strings.Fields(bounding)[0], ","), func(name string) bool {
		return slices.Contains(security.Capabilities.Add, corev1.Capability(strings.ToUpper(strings.TrimPrefix(name, "cap_"))))
	})
	args := []string{"--drop=" + strings.Join(dropped, ","), "--chroot=" + root, "--groups=", fmt.Sprint("--gid=", group), fmt.Sprint("--uid=", user)}
	noNewPrivileges := 0
	if !*security.AllowPrivilegeEscalation {
		args, noNewPrivileges = append(args, "--no-new-privs"), 1
	}
	cmd := exec.Command(testkit.Tool(t, "capsh"), append(args, "--shell="+image.Config.Entrypoint[0], "--")...)
	cmd.Env = env
	p := testkit.Start(t, cmd)
	p.AwaitOutput("zonerouter " + version)

	status := read(t, fmt.Sprintf("/proc/%d/status", p.PID()))
	contains(t, status, fmt.Sprintf("Uid:\t%d\t%[1]d", user))
	contains(t, status, "CapBnd:\t0000000000000400")
	contains(t, status, fmt.Sprint("NoNewPrivs:\t", noNewPrivileges))
	return p
}

func (c cluster) token(t *testing.T, namespace, account string) string {
	return strings.TrimSpace(stdout(t, c.kubectl(t, "", "create token -n "+namespace+" "+account)))
}

func (c cluster) bearer(t *testing.T, namespace, account string) http.Header {
	return http.Header{"Authorization": {"Bearer " + c.token(t, namespace, account)}}
}

const shop = `
{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: shop, namespace: default},
 spec: {host: shop.apps.test, to: {kind: Service, name: web}, tls: {termination: edge, insecureEdgeTerminationPolicy: Allow}}}
---
{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: nameless, namespace: default}, spec: {to: {kind: Service, name: web}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {ports: [{name: http, port: 3000}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, namespace: default, labels: {kubernetes.io/service-name: web}},
 addressType: IPv4, ports: [{name: http, port: 3000}], endpoints: [{addresses: [10.1.0.1], zone: a}, {addresses: [10.1.0.2], zone: b}]}`

// peersSlice is what the EndpointSlice controller would write for two routers.
const peersSlice = `
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s, namespace: %[2]s, labels: {kubernetes.io/service-name: %[1]s}},
 addressType: IPv4, endpoints: [
  {addresses: [10.1.1.1], zone: a, targetRef: {kind: Pod, name: router-a}},
  {addresses: [10.1.1.2], zone: b, targetRef: {kind: Pod, name: router-b}}]}`

// prometheus has the right that the ingress operator gives it.
const prometheus = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: prometheus, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: router-monitoring},
 rules: [{apiGroups: [route.openshift.io], resources: [routers/metrics], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: router-monitoring},
 roleRef: {kind: ClusterRole, name: router-monitoring}, subjects: [{kind: ServiceAccount, name: prometheus, namespace: default}]}`

func TestImageRunsAsThePod(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root, to unpack file capabilities and to change user")
	}
	// Building needs the network, so it is done outside the namespace.
	const variable = "TEST_UNPACKED_IMAGE"
	if os.Getenv(variable) == "" {
		folder := pushAndPull(t)
		testkit.WriteFile(t, filepath.Join(folder, "crds.yaml"), openShiftCRDs(t))
		t.Setenv(variable, folder)
		t.Setenv("TEST_ZONEROUTER_BINARY", testkit.Binary(t))
	}
	testkit.InNamespace(t, func() { runPods(t, os.Getenv(variable)) }, "10.1.0.1/24", "10.1.0.2/24")
}

func runPods(t *testing.T, image string) {
	contains(t, read(t, "/proc/sys/net/ipv4/ip_unprivileged_port_start"), "1024")
	listener, err := net.Listen("tcp", ":3000")
	testkit.Must(t, err)
	pods := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey))
	})}
	go func() { _ = pods.Serve(listener) }() // It ends with Close.
	defer pods.Close()

	ca := testpki.NewCA("cluster")
	secret := func(host string) map[string]string {
		issued := ca.Issue(host)
		return map[string]string{"tls.crt": issued.CertPEM, "tls.key": issued.KeyPEM}
	}
	k := kubelet{startCluster(t, read(t, image, "crds.yaml")), image, map[string]map[string]string{
		"router-certs-default": secret("*.apps.test"), "service-ca-bundle": {"service-ca.crt": ca.CertPEM},
	}}
	k.addNode(t, "infra-b-1")

	// The first brings the Route CRD.
	for _, test := range []struct{ name, flags, http, https string }{
		{"plain", "--platform kubernetes --domain apps.test --default-certificate router-certs-default --drain-on-cordon", "80", "443"},
		{"zonerouter", "", "80", "443"},
		{"balanced", "--cloud aws", "8080", "8443"},
	} {
		t.Run(test.name, func(t *testing.T) {
			objects := manifests(t, "--name "+test.name+" "+test.flags)
			k.install(t, objects)
			k.awaitCRDs(t)
			peers := find[corev1.Service](t, objects, "Service")
			k.MustApply(t, shop, prometheus, fmt.Sprintf(peersSlice, peers.Name, peers.Namespace))
			serving := peers.Annotations["service.beta.openshift.io/serving-cert-secret-name"]
			k.volumes[serving] = secret(peers.Name + "." + peers.Namespace + ".svc")

			pod := workload(t, objects).Spec.Template.Spec
			router := k.start(t, peers.Namespace, pod)
			ports := testkit.Ports{HTTP: "127.0.0.1:" + test.http, HTTPS: "127.0.0.1:" + test.https, Admin: "127.0.0.1:1936"}
			for _, probe := range []*corev1.Probe{pod.Containers[0].StartupProbe, pod.Containers[0].ReadinessProbe, pod.Containers[0].LivenessProbe} {
				router.Await(func() error { return ports.Probe(probe.HTTPGet.Path) })
			}

			client := ports.Client(t, &tls.Config{RootCAs: ca.Pool()})
			// A router that did not know its zone would choose at random.
			router.Await(func() error {
				for range 40 {
					if from, err := get(client, "http://shop.apps.test/", nil); from != "10.1.0.2:3000" {
						return errors.Join(err, fmt.Errorf("answered by %q, not by the pod in zone b", from))
					}
				}
				return nil
			})
			_, err := get(client, "https://shop.apps.test/", nil)
			testkit.Must(t, err)
			router.Await(func() error { return k.admitted(test.name) })

			if serving == "" {
				_, err = get(client, "http://nameless-default.apps.test/", nil)
				testkit.Must(t, err)
			} else {
				k.scrape(t, objects, ca)
			}
			// Inside the pod, explain asks with the pod's own token.
			_, err = get(testkit.Ports{HTTP: ports.Admin}.Client(t, nil), "http://localhost/metrics", k.bearer(t, peers.Namespace, pod.ServiceAccountName))
			testkit.Must(t, err)
			if log := router.Output(); strings.Contains(log, "forbidden") {
				t.Errorf("a right is missing:\n%s", log)
			}
		})
	}
}

func (c cluster) admitted(router string) error {
	var route routev1.Route
	err := c.Get("/apis/route.openshift.io/v1/namespaces/default/routes/shop", &route)
	for _, entry := range route.Status.Ingress {
		if entry.RouterName == router && entry.Conditions[0].Status == corev1.ConditionTrue {
			return nil
		}
	}
	return errors.Join(err, fmt.Errorf("%s has not admitted the Route: %v", router, route.Status))
}

// scrape does what the ServiceMonitor tells Prometheus to.
func (c cluster) scrape(t *testing.T, objects string, ca *testpki.Cert) {
	type monitor struct {
		Spec struct {
			Endpoints []struct{ TLSConfig struct{ ServerName string } }
		}
	}
	name := find[monitor](t, objects, "ServiceMonitor").Spec.Endpoints[0].TLSConfig.ServerName
	client := testkit.Ports{HTTPS: "127.0.0.1:1936"}.Client(t, &tls.Config{RootCAs: ca.Pool()})
	metrics, err := get(client, "https://"+name+"/metrics", c.bearer(t, "default", "prometheus"))
	testkit.Must(t, err)
	contains(t, metrics, `route="shop"`)
}
