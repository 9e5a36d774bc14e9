// Package apiserver runs a real etcd and kube-apiserver on loopback, for tests
// and benchmarks. No controller runs beside them, so nothing but the caller
// writes EndpointSlices, and a deleted namespace never goes away.
//
//	api := apiserver.Start(t)
//	api.MustApply(t, manifests)
//	r := testkit.StartRouter(t, "KUBECONFIG="+api.Kubeconfig(apiserver.Router))
package apiserver

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// User is an account that the server knows by a token.
type User string

// The server's users.
const (
	Admin User = "admin"
	// Router has the rights of the stock router's service account, and no more.
	Router User = "system:serviceaccount:openshift-ingress:router"
	// Guest has no rights until it is given some.
	Guest User = "guest"
)

// Options configure [Launch].
type Options struct {
	// Dir is an empty folder for the data and the logs.
	Dir string
	// Port, EtcdPort and PeerPort are free ports on 127.0.0.1.
	Port, EtcdPort, PeerPort int
	// Bare leaves out the Route CRD and the router's rights.
	Bare bool
	// Flags are added to kube-apiserver's.
	Flags []string
}

// Server is a running API server.
type Server struct {
	// URL is https://127.0.0.1:port.
	URL string
	// CAFile holds the certificate that the server's own chains to.
	CAFile string

	options      Options
	assets       string
	tokens       map[User]string
	client       *http.Client
	etcd, server *process
}

// Start launches a server that lasts as long as the test. Each function may
// change the options first.
func Start(t testing.TB, changes ...func(*Options)) *Server {
	t.Helper()
	options := Options{Dir: t.TempDir(), Port: testkit.FreePort(t), EtcdPort: testkit.FreePort(t), PeerPort: testkit.FreePort(t)}
	for _, change := range changes {
		change(&options)
	}
	s, err := Launch(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Launch starts a server, and waits until it is ready. The caller closes it.
func Launch(options Options) (*Server, error) {
	assets, err := Assets()
	if err != nil {
		return nil, err
	}
	s := &Server{
		URL:     "https://" + loopback(options.Port),
		CAFile:  filepath.Join(options.Dir, "ca.crt"),
		options: options,
		assets:  assets,
		tokens:  map[User]string{Admin: rand.Text(), Router: rand.Text(), Guest: rand.Text()},
	}
	for _, step := range []func() error{s.writeFiles, s.startEtcd, s.Resume, s.install} {
		if err := step(); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (s *Server) path(name string) string { return filepath.Join(s.options.Dir, name) }

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
`

func (s *Server) writeFiles() (err error) {
	write := func(path, content string) { err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600)) }
	ca := testpki.NewCA("API server CA")
	serving := ca.Issue("127.0.0.1", "localhost")
	write(s.CAFile, ca.CertPEM)
	write(s.path("tls.crt"), serving.CertPEM)
	write(s.path("tls.key"), serving.KeyPEM)
	write(s.path("tokens"), fmt.Sprintf("%s,%s,1,system:masters\n%s,%s,2\n%s,%s,3\n",
		s.tokens[Admin], Admin, s.tokens[Router], Router, s.tokens[Guest], Guest))
	for user, token := range s.tokens {
		write(s.Kubeconfig(user), fmt.Sprintf(kubeconfig, s.URL, s.CAFile, token))
	}
	if err == nil {
		s.client, err = rest.HTTPClientFor(s.Config(Admin))
	}
	return err
}

// Token returns a user's bearer token.
func (s *Server) Token(user User) string { return s.tokens[user] }

// Config returns a new client configuration for a user. One who has no token is
// impersonated.
func (s *Server) Config(user User) *rest.Config {
	config := &rest.Config{Host: s.URL, BearerToken: s.tokens[user], TLSClientConfig: rest.TLSClientConfig{CAFile: s.CAFile}}
	if config.BearerToken == "" {
		config.BearerToken, config.Impersonate.UserName = s.tokens[Admin], string(user)
	}
	return config
}

// Kubeconfig returns the path of a kubeconfig for a user.
func (s *Server) Kubeconfig(user User) string {
	return s.path(map[User]string{Admin: "admin", Router: "router", Guest: "guest"}[user] + ".kubeconfig")
}

func (s *Server) startEtcd() (err error) {
	clients := "http://" + loopback(s.options.EtcdPort)
	s.etcd, err = s.start("etcd", "--data-dir="+s.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls=http://"+loopback(s.options.PeerPort))
	if err != nil {
		return err
	}
	return s.etcd.await(func() error {
		conn, err := net.Dial("tcp", loopback(s.options.EtcdPort))
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// Halt kills kube-apiserver. Its data stays in etcd.
func (s *Server) Halt() { s.server.kill() }

// Resume starts kube-apiserver after [Server.Halt], and waits until it is ready.
func (s *Server) Resume() (err error) {
	s.server, err = s.start("kube-apiserver", slices.Concat([]string{
		"--etcd-servers=http://" + loopback(s.options.EtcdPort),
		"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(s.options.Port), "--permit-address-sharing",
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + s.path("tls.crt"), "--tls-private-key-file=" + s.path("tls.key"),
		"--token-auth-file=" + s.path("tokens"), "--authorization-mode=RBAC",
		"--service-account-issuer=" + s.URL,
		"--service-account-key-file=" + s.path("tls.crt"), "--service-account-signing-key-file=" + s.path("tls.key"),
		"--service-cluster-ip-range=172.30.0.0/16", "--enable-priority-and-fairness=false", "--allow-privileged",
	}, s.options.Flags)...)
	if err != nil {
		return err
	}
	return s.server.await(func() error { return s.Get("/readyz", nil) })
}

// stockRights are those of the stock router's service account.
const stockRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: stock-router}
rules:
- {apiGroups: [""], resources: [namespaces, services, endpoints], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [list, watch]}
- {apiGroups: [route.openshift.io], resources: [routes/status], verbs: [update]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stock-router}
roleRef: {kind: ClusterRole, name: stock-router}
subjects: [{kind: User, name: "` + string(Router) + `"}]
`

func (s *Server) install() error {
	if s.options.Bare {
		return nil
	}
	return s.InstallRoutes()
}

// InstallRoutes adds the Route CRD and the rights of [Router] to a bare server.
func (s *Server) InstallRoutes() error {
	crd, err := routeCRD()
	if err != nil {
		return err
	}
	if err := errors.Join(s.Apply(stockRights), s.Apply(crd)); err != nil {
		return err
	}
	return s.server.await(func() error { return s.do(Router, "GET", "/apis/route.openshift.io/v1/routes", "", nil, nil) })
}

// Close kills both programs.
func (s *Server) Close() {
	s.server.kill()
	s.etcd.kill()
}

type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func (s *Server) start(name string, args ...string) (*process, error) {
	log, err := os.Create(s.path(name + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(filepath.Join(s.assets, name), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = []string{}, log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // It only ever ends by a fault, which await reports, or by kill.
		close(p.exited)
	}()
	return p, nil
}

// await calls try until it succeeds, the process ends or patience runs out.
func (p *process) await(try func() error) error {
	timeout := time.After(3 * testkit.Patience)
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-p.exited:
		case <-timeout:
		}
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s did not come up: %w\n%s", p.cmd.Path, err, log[max(0, len(log)-4<<10):])
	}
}

func (p *process) kill() {
	if p != nil {
		_ = p.cmd.Process.Signal(syscall.SIGKILL) // It may have ended already.
		<-p.exited
	}
}
