package testkit

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
)

var binary struct {
	sync.Mutex
	path string
}

// Binary returns the path of zonerouter: $TEST_ZONEROUTER_BINARY, which make
// sets, or else one that it builds into .tools.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("TEST_ZONEROUTER_BINARY"); path != "" {
		return path
	}
	binary.Lock()
	defer binary.Unlock()
	if binary.path == "" {
		binary.path = build(t)
	}
	return binary.path
}

func build(t testing.TB) string {
	t.Helper()
	root := Root(t)
	// The tests of several packages may get here together. The lock is on the
	// folder, because the go command takes its own on go.mod and go.sum.
	lock, err := os.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(root, ".tools", "zonerouter")
	if output, err := exec.Command("go", "build", "-C", root, "-o", path, "./cmd/zonerouter").CombinedOutput(); err != nil {
		t.Fatalf("building zonerouter: %v\n%s", err, output)
	}
	return path
}

var routerVariable = regexp.MustCompile(`(?i)^((ZONE)?ROUTER?_|STATS_|KUBECONFIG=|KUBERNETES_|NOTIFY_SOCKET=|\w*_PROXY=)`)

// Command returns a command that runs zonerouter [WithoutRoot], with none of the
// variables of this process that would configure it.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), routerVariable.MatchString)
	WithoutRoot(t, cmd)
	return cmd
}

// Ports are the addresses on which a router listens.
type Ports struct{ HTTP, HTTPS, Admin string }

// FreePorts reserves a router's ports on 127.0.0.1.
func FreePorts(t testing.TB) Ports {
	t.Helper()
	return Ports{HTTP: FreeAddr(t), HTTPS: FreeAddr(t), Admin: FreeAddr(t)}
}

// Env returns the variables that make a router listen on these ports.
func (p Ports) Env() []string {
	host, httpPort, _ := net.SplitHostPort(p.HTTP)
	_, httpsPort, _ := net.SplitHostPort(p.HTTPS)
	_, adminPort, _ := net.SplitHostPort(p.Admin)
	return []string{
		"ZONEROUTER_BIND_ADDRESS=" + host,
		"ROUTER_SERVICE_HTTP_PORT=" + httpPort,
		"ROUTER_SERVICE_HTTPS_PORT=" + httpsPort,
		"STATS_PORT=" + adminPort,
	}
}

// Client returns a client that sends http URLs to the HTTP port and https ones
// to the HTTPS port, whatever their host, and follows no redirect. With a nil
// config it accepts any certificate.
func (p Ports) Client(t testing.TB, config *tls.Config) *http.Client {
	if config == nil {
		config = &tls.Config{InsecureSkipVerify: true}
	}
	transport := &http.Transport{
		DisableCompression: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, p.HTTP)
		},
		DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			config := config.Clone()
			if config.ServerName == "" {
				config.ServerName, _, _ = net.SplitHostPort(addr)
			}
			return (&tls.Dialer{Config: config}).DialContext(ctx, network, p.HTTPS)
		},
		ForceAttemptHTTP2: slices.Contains(config.NextProtos, "h2"),
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Transport:     transport,
		Timeout:       Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Probe returns nil if the admin port answers a GET of path with 200.
func (p Ports) Probe(path string) error {
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.Admin + path)
	if err != nil {
		return err
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", path, response.Status)
	}
	return nil
}

// Router is zonerouter running as a process.
type Router struct {
	*Process
	Ports
}

var assignment = regexp.MustCompile(`^[A-Z][A-Z0-9_]*=`)

// SplitEnv separates leading NAME=value words from the rest, as a shell does.
func SplitEnv(words []string) (env, args []string) {
	n := 0
	for n < len(words) && assignment.MatchString(words[n]) {
		n++
	}
	return words[:n], words[n:]
}

// LaunchRouter starts zonerouter on free loopback ports. The words are what
// one would type in a shell: variables, then flags.
func LaunchRouter(t testing.TB, words ...string) *Router {
	t.Helper()
	env, args := SplitEnv(words)
	ports := FreePorts(t)
	cmd := Command(t, args...)
	cmd.Env = slices.Concat(cmd.Env, ports.Env(), env)
	return &Router{Process: Start(t, cmd), Ports: ports}
}

// StartRouter is [LaunchRouter], and then waits until the router is ready.
//
//	r := testkit.StartRouter(t, "ROUTER_DOMAIN=apps.test", "--manifests", dir)
//	response, err := r.Client(t, nil).Get("https://shop.apps.test/")
func StartRouter(t testing.TB, words ...string) *Router {
	t.Helper()
	r := LaunchRouter(t, words...)
	r.AwaitReady()
	return r
}

// AwaitReady waits until the router reports ready.
func (r *Router) AwaitReady() {
	r.t.Helper()
	r.Await(func() error { return r.Probe("/healthz/ready") })
}
