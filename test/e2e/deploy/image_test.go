//go:build e2e

package deploy_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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
	testkit.InNamespace(t, func() { runPods(t, os.Getenv(variable)) }, "10.1.0.1/24", "10.1.0.2/24", "10.2.0.1/24")
}

func runPods(t *testing.T, image string) {
	contains(t, read(t, "/proc/sys/net/ipv4/ip_unprivileged_port_start"), "1024")
	k := startKubelet(t, image)
	k.MustApply(t, prometheus)
	t.Run("beside", func(t *testing.T) { beside(t, k) })
	t.Run("under the operator", func(t *testing.T) { underOperator(t, k) })
}

func startKubelet(t *testing.T, image string) kubelet {
	k := kubelet{startCluster(t, read(t, image, "crds.yaml"), "--enable-aggregator-routing",
		"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"), image, testpki.NewCA("cluster")}
	k.addNode(t, "worker-a-1")
	k.addNode(t, "worker-b-1")
	k.issue(t, "openshift-ingress", "router-certs-default", wildcard)
	k.MustApply(t, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: service-ca-bundle, namespace: openshift-ingress, annotations: {service.beta.openshift.io/inject-cabundle: \"true\"}}, data: {service-ca.crt: %q}}", k.ca.CertPEM))
	return k
}

var wildcard = testpki.Spec{Hosts: []string{"*.apps.test"}, RSA: true}

func beside(t *testing.T, k kubelet) {
	pods := testkit.NewPodAt(t, "0.0.0.0:3000")
	pods.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey), " ", r.Header.Get("X-Forwarded-Port"))
	})
	pods.Start()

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
			k.MustApply(t, shop, fmt.Sprintf(peersSlice, peers.Name, peers.Namespace))
			k.issue(t, peers.Namespace, "router-certs-default", wildcard)
			k.beServiceCA(t)
			t.Cleanup(func() {
				stdout(t, k.kubectl(t, objects, "delete -l app.kubernetes.io/instance -f -"))
				k.MustDelete(t, shop, fmt.Sprintf(peersSlice, peers.Name, peers.Namespace))
			})
			router := k.start(t, k.admit(t, peers.Namespace, workload(t, objects).Spec.Template))

			// Pods are told the ports that clients dial, whichever the router listens on.
			for _, ip := range []string{"127.0.0.1", "[::1]"} {
				client := testkit.Ports{HTTP: ip + ":" + test.http, HTTPS: ip + ":" + test.https}.Client(t, &tls.Config{RootCAs: k.ca.Pool()})
				// A router that did not know its zone would choose at random.
				router.Await(func() error {
					for range 20 {
						for scheme, want := range map[string]string{"http": "10.1.0.2:3000 80", "https": "10.1.0.2:3000 443"} {
							if got, err := testkit.Get(client, scheme+"://shop.apps.test/", nil); got != want {
								return errors.Join(err, fmt.Errorf("the pod and the port are %q, want %q", got, want))
							}
						}
					}
					return nil
				})
			}
			router.Await(func() error { return k.admitted(test.name) })

			switch test.name {
			case "plain":
				_, err := testkit.Get(testkit.Ports{HTTP: "127.0.0.1:80"}.Client(t, nil), "http://nameless-default.apps.test/", nil)
				testkit.Must(t, err)
			case "zonerouter":
				k.monitor(t, objects)
			}
			// Inside the pod, explain asks with the pod's own token.
			_, err := testkit.Get(testkit.Ports{HTTP: "127.0.0.1:1936"}.Client(t, nil), "http://localhost/metrics", k.bearer(t, peers.Namespace, "router"))
			testkit.Must(t, err)
			router.Await(func() error {
				var keys corev1.Secret
				if err := k.Get("/api/v1/namespaces/"+peers.Namespace+"/secrets/"+test.name+"-ticket-keys", &keys); len(keys.Data) == 0 {
					return errors.Join(err, errors.New("the ticket keys are not shared"))
				}
				return nil
			})
			wantNoErrors(t, router)
			contains(t, router.Output(), "zonerouter "+version)
			contains(t, router.Output(), "OpenSSL 3")
			if strings.Contains(router.Output(), "Go signs") {
				t.Error("the image's libcrypto does not make the RSA signatures")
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
