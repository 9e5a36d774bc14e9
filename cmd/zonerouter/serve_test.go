package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func shopOn(pod *routertest.Pod) string {
	return routertest.Manifests(routertest.Route("shop.test").To(pod))
}

func TestTheShutdownDelayServesAndFollowsChanges(t *testing.T) {
	t.Parallel()
	blue, green := routertest.NewPod(t, "blue"), routertest.NewPod(t, "green")
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "shop.yaml"), shopOn(blue))
	r := testkit.StartRouter(t, "ROUTER_GRACEFUL_SHUTDOWN_DELAY=1h", "--manifests", file)

	r.Signal(syscall.SIGTERM)
	r.AwaitOutput("no longer ready")
	if r.Probe("/healthz/ready") == nil {
		t.Error("it is still ready")
	}
	testkit.Must(t, r.Probe("/healthz"))
	conn := routertest.Connect(t, r.HTTP)
	conn.Get("shop.test", "/").WantPod(blue)
	testkit.WriteFile(t, file, shopOn(green))
	r.Await(func() error { return conn.Get("shop.test", "/").IsFrom(green) })

	r.Signal(syscall.SIGTERM)
	if code := r.Wait(); code != 1 {
		t.Errorf("a second signal gives the exit code %d; want 1", code)
	}
}

func TestSystemdHearsOfStartAndStop(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "notify") // A socket's path must be short.
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(dir)) })
	systemd, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	testkit.Must(t, err)
	defer systemd.Close()
	testkit.Must(t, systemd.SetDeadline(time.Now().Add(testkit.Patience)))
	hear := func(want string) {
		t.Helper()
		message := make([]byte, 100)
		if n, _, err := systemd.ReadFrom(message); err != nil || string(message[:n]) != want {
			t.Fatalf("got %q, %v; want %s", message[:n], err, want)
		}
	}

	pod := routertest.NewPod(t, "pod")
	r := testkit.LaunchRouter(t, "NOTIFY_SOCKET="+systemd.LocalAddr().String(), "--route", "shop.test="+pod.Addr.String())
	hear("READY=1")
	testkit.Must(t, r.Probe("/healthz/ready"))
	routertest.Connect(t, r.HTTP).Get("shop.test", "/").WantPod(pod)
	r.Signal(syscall.SIGINT)
	hear("STOPPING=1")
	if code := r.Wait(); code != 0 {
		t.Errorf("got the exit code %d; want 0", code)
	}
	wantJSON(t, r.Output())
}

func TestSIGHUPReadsWhatNoWatchReports(t *testing.T) {
	t.Parallel()
	blue, green := routertest.NewPod(t, "blue"), routertest.NewPod(t, "green")
	config := func(pod *routertest.Pod) string {
		return fmt.Sprintf("kind: RouterConfig\nroutes: [{host: shop.test, to: %q}]\n", pod.Addr)
	}
	// A write through a hard link in another folder goes unreported, as one over NFS does.
	file, link := testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), config(blue)), filepath.Join(t.TempDir(), "link")
	testkit.Must(t, os.Link(file, link))
	r := testkit.StartRouter(t, "--config", file)
	conn := routertest.Connect(t, r.HTTP)
	conn.Get("shop.test", "/").WantPod(blue)

	testkit.Must(t, os.WriteFile(link, []byte(config(green)), 0o600))
	r.Signal(syscall.SIGHUP)
	r.Await(func() error { return conn.Get("shop.test", "/").IsFrom(green) })
}

// launchLoading starts a router whose manifests come only when load is called.
func launchLoading(t *testing.T, args ...string) (r *testkit.Router, load func(manifests string)) {
	t.Helper()
	ports := testkit.FreePorts(t)
	cmd := testkit.Command(t, append(args, "--manifests", "-")...)
	cmd.Env = slices.Concat(cmd.Env, ports.Env())
	input, err := cmd.StdinPipe()
	testkit.Must(t, err)
	r = &testkit.Router{Process: testkit.Start(t, cmd), Ports: ports}
	r.Await(func() error { return r.Probe("/healthz") })
	return r, func(manifests string) {
		_, err := io.WriteString(input, manifests)
		testkit.Must(t, errors.Join(err, input.Close()))
	}
}

func TestClientsWaitUntilTheRoutesAreLoaded(t *testing.T) {
	t.Parallel()
	pod := routertest.NewPod(t, "pod")
	r, load := launchLoading(t)
	early, answer := routertest.Connect(t, r.HTTP), make(chan *routertest.Response)
	go func() { answer <- early.Get("shop.test", "/") }()
	for range 20 {
		if r.Probe("/healthz/ready") == nil {
			t.Fatal("it is ready without its routes")
		}
	}
	load(shopOn(pod))
	testkit.Receive(t, answer).WantPod(pod)
	r.AwaitReady()
}

func TestPortsMayStayClosedUntilTheRoutesAreLoaded(t *testing.T) {
	t.Parallel()
	pod := routertest.NewPod(t, "pod")
	r, load := launchLoading(t, "--bind-ports-after-sync")
	routertest.Fetch(t, r.Client(t, nil), "http://shop.test/").WantFailure()
	load(shopOn(pod))
	r.AwaitReady()
	routertest.Fetch(t, r.Client(t, nil), "http://shop.test/").WantPod(pod)
}

func TestTheConnectionLimitFollowsTheDescriptorLimit(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]string{"auto": `"connections":600`, "50000": `"connections":1400`} {
		// Only the soft limit starts low, and the router raises it.
		cmd := exec.Command("sh", "-c", `ulimit -n 1601 && ulimit -Sn 200 && exec "$@"`, "sh",
			testkit.Binary(t), "--source=standalone", "--connection-limit", limit)
		cmd.Env = testkit.FreePorts(t).Env()
		testkit.Start(t, cmd).AwaitOutput(want)
	}
}

func TestLosingTheLogDoesNotStopTheRouter(t *testing.T) {
	t.Parallel()
	ports := testkit.FreePorts(t)
	reader, writer, err := os.Pipe()
	testkit.Must(t, err)
	defer writer.Close()
	reader.Close()
	cmd := testkit.Command(t, "--source=standalone")
	cmd.Env, cmd.Stderr = ports.Env(), writer
	(&testkit.Router{Process: testkit.Start(t, cmd), Ports: ports}).AwaitReady()
}

func TestTheKubernetesClientLogsThroughOurs(t *testing.T) {
	t.Parallel()
	kubeconfig := testkit.WriteFile(t, filepath.Join(t.TempDir(), "kubeconfig"), fmt.Sprintf(
		"kind: Config\ncurrent-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'http://%s'}}]\n",
		testkit.FreeAddr(t)))
	r := testkit.LaunchRouter(t, "--config", kubeconfig, "--v=6")
	r.AwaitOutput(`"logger":"client-go"`)
	r.Await(func() error { return r.Probe("/healthz") })

	// A router that was never ready has no load balancer to wait for.
	r.Signal(syscall.SIGTERM)
	if code := r.Wait(); code != 0 || strings.Contains(r.Output(), "no longer ready") {
		t.Errorf("got the exit code %d; want 0, without a delay", code)
	}
	wantJSON(t, r.Output())
}

func TestWriteConfigOverwritesNothing(t *testing.T) {
	t.Parallel()
	const live = "kind: RouterConfig\nsource: standalone\n"
	file, link := testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), live), filepath.Join(t.TempDir(), "link")
	testkit.Must(t, os.Symlink(file, link))
	for _, args := range [][]string{{file}, {link}, {file, "--config", file}} {
		p := testkit.Start(t, testkit.Command(t, append([]string{"--write-config"}, args...)...))
		code := p.Wait()
		if text, _ := os.ReadFile(file); code != 1 || string(text) != live || !strings.Contains(p.Output(), "write to a new file") {
			t.Fatalf("%s: got the exit code %d and %q, and the file has %d bytes", args, code, p.Output(), len(text))
		}
	}
	for _, harmless := range []string{testkit.WriteFile(t, file, ""), os.DevNull} {
		testkit.Run(t, testkit.Binary(t), "--write-config", harmless)
	}
}

func wantJSON(t *testing.T, log string) {
	t.Helper()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("away from a terminal, the log holds %q; want JSON", line)
		}
	}
}
