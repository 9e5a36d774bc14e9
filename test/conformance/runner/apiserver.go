//go:build linux

package main

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"sigs.k8s.io/yaml"
)

const (
	apiURL     = "https://127.0.0.1:6443"
	etcdURL    = "http://127.0.0.1:2379"
	routerUser = "system:serviceaccount:openshift-ingress:router"
)

var adminToken, routerToken, statsToken, plainToken = rand.Text(), rand.Text(), rand.Text(), rand.Text()

// apiServer is a private etcd and kube-apiserver that know about Routes.
type apiServer struct {
	client     *http.Client
	kubeconfig string // for the router
}

func findProgram(name string) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return "", fmt.Errorf("%s is in neither $KUBEBUILDER_ASSETS nor $PATH. To get it:\n"+
		"  micromamba create -y -p DIR -c conda-forge kubernetes-server etcd\n"+
		"  export KUBEBUILDER_ASSETS=DIR/bin", name)
}

func startAPIServer(o *options) (*apiServer, error) {
	etcdPath, err := findProgram("etcd")
	if err != nil {
		return nil, err
	}
	serverPath, err := findProgram("kube-apiserver")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(o.scratch, "api")
	serving := issue("api", CertSpec{Hosts: []string{"127.0.0.1"}})
	err = writeFiles(dir, map[string]string{
		"ca.crt":  authority("main").certPEM,
		"tls.crt": serving.certPEM,
		"tls.key": serving.keyPEM,
		"sa.key":  issue("accounts", CertSpec{RSA: true}).keyPEM,
		"tokens": fmt.Sprintf("%s,admin,1,system:masters\n%s,%s,2\n%s,scraper,3\n%s,nobody,4\n",
			adminToken, routerToken, routerUser, statsToken, plainToken),
		"kubeconfig": string(must(yaml.Marshal(tree{
			"apiVersion": "v1", "kind": "Config", "current-context": "test",
			"clusters": []tree{{"name": "test", "cluster": tree{"server": apiURL, "certificate-authority": dir + "/ca.crt"}}},
			"users":    []tree{{"name": "router", "user": tree{"token": routerToken}}},
			"contexts": []tree{{"name": "test", "context": tree{"cluster": "test", "user": "router"}}},
		}))),
	})
	if err != nil {
		return nil, err
	}

	roots := x509.NewCertPool()
	roots.AddCert(authority("main").leaf)
	api := &apiServer{kubeconfig: dir + "/kubeconfig", client: &http.Client{
		Timeout:   settleLimit,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true},
	}}

	etcd, err := startProcess(filepath.Join(o.logs, "etcd.log"), []string{}, etcdPath,
		"--data-dir="+dir+"/etcd", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls=http://127.0.0.1:2380", "--unsafe-no-fsync")
	if err == nil {
		err = etcd.await(func() error { return expectOK(etcdURL + "/health") })
	}
	if err != nil {
		return nil, fmt.Errorf("starting etcd: %w", err)
	}
	server, err := startProcess(filepath.Join(o.logs, "kube-apiserver.log"), []string{}, serverPath,
		"--etcd-servers="+etcdURL, "--bind-address=127.0.0.1", "--secure-port=6443",
		"--advertise-address="+routerAddress, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+dir+"/tls.crt", "--tls-private-key-file="+dir+"/tls.key",
		"--token-auth-file="+dir+"/tokens", "--authorization-mode=RBAC",
		"--service-account-issuer="+apiURL, "--service-account-key-file="+dir+"/sa.key",
		"--service-account-signing-key-file="+dir+"/sa.key",
		"--service-cluster-ip-range=172.30.0.0/16", "--enable-priority-and-fairness=false")
	if err == nil {
		err = server.await(func() error { return api.call("GET", "/readyz", nil, nil) })
	}
	if err != nil {
		return nil, fmt.Errorf("starting kube-apiserver: %w", err)
	}
	return api, api.install(o.crd)
}

// install adds the Route CRD and gives the router the access that it has in a cluster.
func (a *apiServer) install(crdPath string) error {
	manifest, err := os.ReadFile(crdPath)
	if err != nil {
		return err
	}
	var crd object
	if err := yaml.Unmarshal(manifest, &crd); err != nil {
		return err
	}
	watch := []string{"list", "watch"}
	objects := append([]object{crd}, grant("", "router", routerUser,
		rule("", watch, "namespaces", "services", "endpoints"),
		rule("discovery.k8s.io", watch, "endpointslices"),
		rule("route.openshift.io", watch, "routes"),
		rule("route.openshift.io", []string{"update"}, "routes/status"),
		rule("authentication.k8s.io", []string{"create"}, "tokenreviews"),
		rule("authorization.k8s.io", []string{"create"}, "subjectaccessreviews"))...)
	objects = append(objects, grant("", "scraper", "scraper",
		rule("route.openshift.io", []string{"get"}, "routers/metrics"))...)
	for _, o := range objects {
		if err := a.put(o); err != nil {
			return err
		}
	}
	return poll(time.Now().Add(startLimit), func() error {
		return a.call("GET", "/apis/route.openshift.io/v1/routes", nil, nil)
	})
}

func rule(apiGroup string, verbs []string, resources ...string) tree {
	return tree{"apiGroups": []string{apiGroup}, "verbs": verbs, "resources": resources}
}

// grant returns a role and its binding, cluster-wide if namespace is empty.
func grant(namespace, name, user string, rules ...tree) []object {
	kind := "Role"
	if namespace == "" {
		kind = "ClusterRole"
	}
	return []object{
		newObject(rbacVersion, kind, namespace, name, tree{"rules": rules}),
		newObject(rbacVersion, kind+"Binding", namespace, name, tree{
			"roleRef":  tree{"kind": kind, "name": name},
			"subjects": []tree{{"kind": "User", "name": user}},
		}),
	}
}
