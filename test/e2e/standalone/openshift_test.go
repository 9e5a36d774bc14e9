//go:build e2e && linux

package standalone

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// host is a further network namespace, whose eth0 is on the test's bridge.
type host struct {
	t         *testing.T
	pid, link string
	router    *testkit.Router
}

func (h *host) in(args ...string) []string {
	return append([]string{"--target", h.pid, "--net"}, args...)
}

func (h *host) start(args ...string) *testkit.Process {
	cmd := exec.Command(testkit.Tool(h.t, "nsenter"), h.in(args...)...)
	cmd.Env = testkit.Command(h.t).Env
	return testkit.Start(h.t, cmd)
}

func (h *host) holdsSharedAddress() bool {
	return strings.Contains(testkit.Run(h.t, "nsenter", h.in(testkit.Tool(h.t, "ip"), "address")...), " 192.0.2.10/")
}

func startBalancer(t *testing.T, link, address string) *host {
	holder := exec.Command(testkit.Tool(t, "sleep"), "600")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	h := &host{t: t, pid: strconv.Itoa(testkit.Start(t, holder).PID()), link: link}
	testkit.Run(t, "ip", "link", "add", link, "up", "master", "lan", "type", "veth", "peer", "name", "eth0", "netns", h.pid)
	for _, step := range []string{"link set lo up", "link set eth0 up", "address add " + address + "/24 dev eth0"} {
		testkit.Run(t, "nsenter", h.in(append([]string{testkit.Tool(t, "ip")}, strings.Fields(step)...)...)...)
	}
	h.router = &testkit.Router{
		Process: h.start(testkit.Command(t, "--config", example(t, "openshift-lb/router.yaml")).Args...),
		Ports:   testkit.Ports{Admin: address + ":1936"},
	}
	h.router.AwaitReady()
	dir := t.TempDir()
	h.start(testkit.Tool(t, "keepalived"), "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
		"--use-file", example(t, "openshift-lb/keepalived.conf"), "--pid", dir+"/main.pid", "--vrrp_pid", dir+"/vrrp.pid")
	return h
}

func TestOpenShiftBalancerPair(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		testkit.Run(t, "ip", "link", "add", "lan", "up", "type", "bridge")
		cert := testpki.NewCA("cluster").Issue("api.test")
		for _, node := range []string{"20", "21", "22", "23", "31", "32"} {
			testkit.Run(t, "ip", "address", "add", "192.0.2."+node+"/24", "dev", "lan")
		}
		bootstrap := serve(t, "192.0.2.20:6443", "bootstrap", cert)
		serve(t, "192.0.2.20:22623", "ignition", cert)
		for _, node := range []string{"192.0.2.31", "192.0.2.32"} {
			serve(t, node+":80", "http", nil)
			serve(t, node+":443", "https", cert)
			serve(t, node+":1936", "ok", nil)
		}
		hosts := []*host{startBalancer(t, "one", "192.0.2.11"), startBalancer(t, "two", "192.0.2.12")}

		c := client{to: "192.0.2.10", timeout: 2 * time.Second}
		c.await(t, "https://api.test:6443/", "bootstrap")
		c.await(t, "https://api.test:22623/", "ignition")
		c.await(t, "http://shop.apps.test/", "http")
		c.await(t, "https://shop.apps.test/", "https")
		serve(t, "192.0.2.22:6443", "control plane", cert)
		c.await(t, "https://api.test:6443/", "control plane")
		bootstrap.Close()

		testkit.Eventually(t, func() error {
			if hosts[0].holdsSharedAddress() == hosts[1].holdsSharedAddress() {
				return fmt.Errorf("the hosts have not agreed")
			}
			return nil
		})
		if hosts[1].holdsSharedAddress() {
			slices.Reverse(hosts)
		}
		hosts[0].router.Kill()
		c.await(t, "https://api.test:6443/", "control plane")
		if !hosts[1].holdsSharedAddress() {
			t.Error("the address has not moved")
		}
	})
}

func TestKubectlSurvivesAnAPIServer(t *testing.T) {
	t.Parallel()
	var options apiserver.Options
	first := apiserver.Start(t, func(o *apiserver.Options) { o.Bare = true; options = *o })
	assets, err := apiserver.Assets()
	testkit.Must(t, err)
	file := func(name string) string { return filepath.Join(options.Dir, name) }
	firstAddress, secondAddress, front := strings.TrimPrefix(first.URL, "https://"), testkit.FreeAddr(t), testkit.FreeAddr(t)
	_, port, _ := net.SplitHostPort(secondAddress)
	second := testkit.Start(t, exec.Command(filepath.Join(assets, "kube-apiserver"),
		fmt.Sprint("--etcd-servers=http://127.0.0.1:", options.EtcdPort),
		"--bind-address=127.0.0.1", "--secure-port="+port, "--permit-address-sharing",
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=172.30.0.0/16",
		"--tls-cert-file="+file("tls.crt"), "--tls-private-key-file="+file("tls.key"),
		"--token-auth-file="+file("tokens"), "--authorization-mode=RBAC", "--service-account-issuer="+first.URL,
		"--service-account-key-file="+file("tls.crt"), "--service-account-signing-key-file="+file("tls.key")))
	second.Await(func() error { return client{}.answers("https://"+secondAddress+"/readyz", "ok") })

	r := testkit.StartRouter(t, "--config", testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), fmt.Sprintf(`
kind: RouterConfig
listeners:
- listen: %s
  to: [%s, %s]
  check: {path: /readyz, https: true, ca: {file: %q}, interval: 200ms}
`, front, firstAddress, secondAddress, first.CAFile)))
	cache := t.TempDir()
	kubectl := func(args ...string) string {
		t.Helper()
		return testkit.Run(t, "kubectl", append(args, "--kubeconfig", first.Kubeconfig(apiserver.Admin), "--server", "https://"+front, "--cache-dir", cache)...)
	}
	// awaitUp waits for the router's own opinion of the two servers.
	awaitUp := func(states map[string]int) {
		t.Helper()
		r.Await(func() error {
			metrics, _, err := client{}.get("http://" + r.Admin + "/metrics")
			for address, up := range states {
				if !slices.ContainsFunc(strings.Split(metrics, "\n"), func(line string) bool {
					return strings.HasPrefix(line, "haproxy_server_up{") && strings.Contains(line, address) && strings.HasSuffix(line, fmt.Sprint(" ", up))
				}) {
					return fmt.Errorf("haproxy_server_up of %s is not %d (%w)", address, up, err)
				}
			}
			return nil
		})
	}

	kubectl("create", "configmap", "greeting", "--from-literal=text=hello")
	awaitUp(map[string]int{firstAddress: 1, secondAddress: 1})
	first.Halt()
	for range 4 {
		if got := kubectl("get", "configmap", "greeting", "-o", "jsonpath={.data.text}"); got != "hello" {
			t.Errorf("got %q", got)
		}
	}
	awaitUp(map[string]int{firstAddress: 0, secondAddress: 1})
}
