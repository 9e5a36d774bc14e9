//go:build e2e

package upgrade

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestTwentyUpgradesFailNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.start()
	traffic := s.startTraffic()
	idle := &keptAlive{addr: s.HTTP}
	testkit.Must(t, idle.post())
	resuming := &tls.Config{InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	resumes := func() bool {
		client := s.Client(t, resuming)
		defer client.CloseIdleConnections()
		return routertest.Fetch(t, client, "https://shop.test/").WantPod(s.web).TLS.DidResume
	}
	resumes()

	// Each process also has a tunnel of its own, which outlasts three more upgrades.
	var tunnels []net.Conn
	for range 20 {
		if tunnels = append(tunnels, s.openTunnel()); len(tunnels) > 4 {
			testkit.Must(t, errors.Join(echo(tunnels[0]), tunnels[0].Close()))
			tunnels = tunnels[1:]
		}
		l.upgrade()
		traffic.flows()
		if !resumes() {
			t.Error("a session does not resume after an upgrade")
		}
	}
	time.Sleep(time.Second) // A plain stop would close an idle connection by now.
	testkit.Must(t, idle.post())
	traffic.finish()
	for _, tunnel := range tunnels {
		tunnel.Close()
	}
	l.awaitEnd(l.pids()[:20]...)
	s.wantMetric("zonerouter_old_processes 0")
	if code := l.Wait(); code != 0 || strings.Contains(l.Output(), "still open") {
		t.Errorf("the first process exited with %d, or one cut connections", code)
	}
}

func TestABrokenSuccessorCostsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.start()
	traffic := s.startTraffic()
	program := func(name, text string) string {
		path := testkit.WriteFile(t, s.path(name), text)
		testkit.Must(t, os.Chmod(path, 0o755))
		return path
	}
	taken := testkit.StartPod(t, nil).Addr.String()
	for _, c := range []struct{ binary, want string }{
		{s.path("missing"), "no such file"},
		{program("cut", "\x7fELF"), "exec format error"},
		{program("crash", "#!/bin/sh\nkill -SEGV $$\n"), "segmentation fault"},
		{program("quiet", "#!/bin/sh\nexit 0\n"), "ended before it was ready (exit status 0)"},
		{program("babble", "#!/bin/sh\necho 'what is this?' >&3\nexec /bin/sleep 600\n"), "a message has"},
		{program("strict", fmt.Sprintf("#!/bin/sh\nexec %s --no-such-flag\n", testkit.Binary(t))), "no-such-flag"},
		// This one has been given the sockets by the time that it fails.
		{program("late", fmt.Sprintf("#!/bin/sh\nexec %s \"$@\" --tcp %s=%[2]s\n", testkit.Binary(t), taken)), "address already in use"},
	} {
		s.install(c.binary)
		if failure := l.attempt(l.signalUpgrade); !strings.Contains(failure, c.want) {
			t.Errorf("%s: the log has %q; want %q", c.binary, failure, c.want)
		}
		traffic.flows()
	}
	s.wantMetric("zonerouter_upgrade_failed 1")
	s.install(testkit.Binary(t))
	l.upgrade()
	s.wantMetric("zonerouter_upgrade_failed 0")
	traffic.finish()
}

func TestASuccessorThatNeverGetsReadyIsKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.start("--upgrade-timeout=2s")
	traffic := s.startTraffic()
	// It takes the sockets, and then waits for manifests that never come.
	testkit.Must(t, syscall.Mkfifo(s.path("never"), 0o666))
	stuck := testkit.WriteFile(t, s.path("stuck"), fmt.Sprintf("#!/bin/sh\necho stuck=$$\nexec %s \"$@\" --manifests %s\n", testkit.Binary(t), s.path("never")))
	testkit.Must(t, os.Chmod(stuck, 0o755))
	s.install(stuck)
	if failure := l.attempt(l.signalUpgrade); !strings.Contains(failure, "not ready within 2s") {
		t.Errorf("the log has %q", failure)
	}
	var pid int
	_, err := fmt.Sscanf(regexp.MustCompile(`stuck=\d+`).FindString(l.Output()), "stuck=%d", &pid)
	testkit.Must(t, err)
	l.awaitEnd(pid)
	traffic.finish()
}

func TestOldProcessesCannotPileUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.start("--max-old-processes=2", "--drain-timeout=100ms")
	var tunnels []net.Conn
	for range 3 {
		tunnels = append(tunnels, s.openTunnel())
		l.upgrade()
	}
	wantCut(t, tunnels[0])
	l.awaitEnd(l.PID())
	testkit.Must(t, errors.Join(echo(tunnels[1]), echo(tunnels[2])))
	s.wantMetric("zonerouter_old_processes 2")

	// Stopping the one that serves stops them all.
	testkit.Must(t, syscall.Kill(l.serving(), syscall.SIGTERM))
	l.awaitEnd(l.pids()...)
}

func TestAnOldProcessEndsAtItsTime(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.start("--upgrade-drain-timeout=100ms")
	tunnel := s.openTunnel()
	l.upgrade()
	wantCut(t, tunnel)
	l.awaitEnd(l.PID())
	s.openTunnel()
}

func TestAChangedSettingUpgradesByItself(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	l := s.start("--drain-timeout=100ms")
	traffic := s.startTraffic()
	if failure := l.attempt(func() { s.configure("accessLog: missing/access.log") }); !strings.Contains(failure, "missing/access.log") {
		t.Errorf("the log has %q", failure)
	}
	s.wantMetric("zonerouter_upgrade_failed 1")
	s.configure("")
	s.wantMetric("zonerouter_upgrade_failed 0")

	l.mustUpgrade(func() { s.configure("uniqueIdHeader: X-Id\nuniqueIdFormat: changed") })
	testkit.Eventually(t, func() error { return routertest.Connect(t, s.HTTP).Get("shop.test", "/").Says("X-Id: changed") })
	traffic.finish()

	// Whoever started the router did not ask for that, and so still has its process.
	l.AwaitOutput("this process stays")
	l.mustUpgrade(func() { l.Signal(syscall.SIGUSR2) })
	l.Signal(syscall.SIGTERM)
	if code := l.Wait(); code != 0 {
		t.Errorf("got the exit code %d", code)
	}
	l.awaitEnd(l.pids()...)
}

func TestTheStandInSharesTheRoutersFate(t *testing.T) {
	t.Parallel()
	for victim, want := range []int{-1, 1} {
		s := newSite(t)
		l := s.start()
		l.mustUpgrade(func() { s.configure("zone: a") })
		testkit.Must(t, syscall.Kill(l.pids()[victim], syscall.SIGKILL))
		l.awaitEnd(l.pids()...)
		if code := l.Wait(); code != want {
			t.Errorf("process %d was killed, and the first exited with %d; want %d", victim, code, want)
		}
	}
}

func TestAContainerOutlivesItsUpgrades(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		s := newSite(t)
		cmd := s.command()
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		l := s.run(cmd)
		for range 3 {
			l.mustUpgrade(func() { l.Signal(syscall.SIGUSR2) })
			l.AwaitOutput("this process stays")
			s.openTunnel().Close()
		}
		l.Signal(syscall.SIGTERM)
		if code := l.Wait(); code != 0 {
			t.Errorf("got the exit code %d", code)
		}
	})
}

func TestPortsKeepTheirPurposeAndMayChangeTheirAddress(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		s := newSite(t)
		s.configure("httpPort: 0\nhttpsPort: 0\nlistenAddr: 0.0.0.0:1936")
		cmd := s.command()
		cmd.Env = []string{}
		l := s.run(cmd)
		port := func(name string) string {
			return "127.0.0.1:" + regexp.MustCompile(`listening for ` + name + `","address":"0.0.0.0:(\d+)`).FindStringSubmatch(l.Output())[1]
		}
		s.Ports = testkit.Ports{HTTP: port("HTTP"), HTTPS: port("HTTPS"), Admin: "127.0.0.1:1936"}
		l.mustUpgrade(func() { s.configure("httpPort: 0\nhttpsPort: 0\nlistenAddr: 127.0.0.1:1936") })
		testkit.Eventually(t, func() error { return errors.Join(refuses("127.0.0.2:1936"), s.Probe("/healthz/ready")) })
		for _, url := range []string{"http://shop.test/", "https://shop.test/"} {
			routertest.Fetch(t, s.Client(t, nil), url).WantPod(s.web)
		}
	})
}

func TestAnUpgradeDropsNoRouteThatOnlyMemoryHolds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	good := routertest.Manifests(routertest.Route("blog.test").To(s.web))
	file := testkit.WriteFile(t, s.path("blog.yaml"), good)
	l := s.start("--manifests", file)
	testkit.WriteFile(t, file, "{ not: [yaml")
	l.AwaitOutput("last good")
	if failure := l.attempt(l.signalUpgrade); !strings.Contains(failure, "first mend "+file) {
		t.Errorf("the log has %q", failure)
	}
	routertest.Connect(t, s.HTTP).Get("blog.test", "/").WantPod(s.web)

	s = newSite(t)
	cmd := s.command("--manifests", "-")
	cmd.Stdin = strings.NewReader(good)
	if l = s.run(cmd); !strings.Contains(l.attempt(l.signalUpgrade), "can be read only once") {
		t.Error("routes from standard input do not keep the router from upgrading")
	}
}

func TestTheUpgradeCommandTellsTheOutcome(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ask := func(wantCode int, want string) {
		t.Helper()
		p := testkit.Start(t, testkit.Command(t, "upgrade", "--state-dir", s.path("state")))
		if code := p.Wait(); code != wantCode || !strings.Contains(p.Output(), want) {
			t.Errorf("got %d and %q; want %d and %q", code, p.Output(), wantCode, want)
		}
	}
	ask(1, "cannot reach a router")
	s.start("--state-dir", s.path("state"))
	ask(0, "has taken over")
	ask(0, "has taken over")
	s.install(s.path("missing"))
	ask(1, "the old process serves on: cannot start the new process")
}
