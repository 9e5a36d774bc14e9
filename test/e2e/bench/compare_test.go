//go:build e2e

package bench_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func compare(t *testing.T, args ...string) []string {
	return append([]string{"compare", "--brief", "--router", testkit.Binary(t)}, args...)
}

func TestEveryScenarioWithEveryPeer(t *testing.T) {
	dir := t.TempDir()
	saved, page, again, plot := filepath.Join(dir, "r.json"), filepath.Join(dir, "r.html"), filepath.Join(dir, "again.html"), filepath.Join(dir, "r.svg")
	output := run(t, 0, compare(t, "all", "--peers", "all", "--json", saved, "--html", page, "--svg", plot)...)
	if strings.Contains(output, "apt-get") || strings.Contains(output, "was not found") {
		t.Fatalf("a peer is missing:\n%s", output)
	}
	scenarios := readScenarios(t, saved)
	for line := range strings.Lines(run(t, 0, "list")) {
		if name := strings.Fields(line)[0]; len(scenarios[name].Figures) == 0 {
			t.Errorf("%s measured nothing", name)
		}
	}
	for _, proxy := range []string{"zonerouter", "haproxy", "nginx", "traefik", "caddy", "reverseproxy", "fasthttp", "relay"} {
		if cost := scenarios["plain"].figure(t, proxy, "CPU per request"); cost <= 0 {
			t.Errorf("%s used %v µs", proxy, cost)
		}
	}
	for _, proxy := range []string{"zonerouter", "haproxy"} {
		if logged := scenarios["access-log"].figure(t, proxy+", JSON log", "requests logged"); logged <= 0 {
			t.Errorf("%s logged %v%% of the requests", proxy, logged)
		}
	}
	wantText(t, readFile(t, page), "http-reuse always", "HAProxy version", "relative to HAProxy", "Latency by percentile", "zone a vanishes")
	wantText(t, readFile(t, plot), "<svg xmlns=", "passthrough")

	run(t, 0, "report", saved, "--html", again)
	if readFile(t, again) != readFile(t, page) {
		t.Error("the page drawn from the JSON differs")
	}
}

// lazyHAProxy returns an HAProxy whose configuration passes through sed.
func lazyHAProxy(t *testing.T, edit string) string {
	script := "#!/bin/sh\n[ -z \"$3\" ] || sed -i '" + edit + "' \"$3\"\nexec " + testkit.Tool(t, "haproxy") + " \"$@\"\n"
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "haproxy"), script)
	testkit.Must(t, os.Chmod(path, 0o700))
	return path
}

func TestARunGoesOnAfterAPeerThatDoesNotResume(t *testing.T) {
	tables := filepath.Join(t.TempDir(), "r.md")
	forgetful := lazyHAProxy(t, `s/ssl-default-bind-options/tune.ssl.cachesize 0\n& no-tls-tickets/`)
	wantText(t, run(t, 1, compare(t, "resumed", "passthrough-close", "--haproxy", forgetful, "--markdown", tables)...), "1 of 2 scenarios failed")
	wantText(t, readFile(t, tables), "the session was not resumed | void |", "| `passthrough-close` | A relayed connection")
}

func TestTuningOptions(t *testing.T) {
	dir := t.TempDir()
	output := run(t, 0, compare(t, "edge", "--router", testkit.Binary(t), "--generator", "wrk", "--peers", "none", "--profile", dir)...)
	wantText(t, output, "zonerouter-2 ÷ zonerouter-1", "The load came from wrk.")
	for _, name := range []string{"edge-1.pprof", "edge-2.pprof"} {
		if !strings.HasPrefix(readFile(t, filepath.Join(dir, name)), "\x1f\x8b") {
			t.Errorf("%s is not a profile", name)
		}
	}
}

// Unlike the harness, wrk names an address in its handshakes, for which there is no certificate.
func TestEveryPeerTakesWrk(t *testing.T) {
	wantText(t, run(t, 0, compare(t, "edge", "--generator", "wrk", "--peers", "all")...), "The load came from wrk.")
}

func TestAPeerThatSkipsWorkIsCaught(t *testing.T) {
	for edit, want := range map[string]string{
		"/add-header.Forwarded/d": "417",
		"/^..cookie/d":            "no sticky cookie",
		"s/[.]0[.]5:/.0.6:/":      "1 × status 417",
		"s/TLS_AES_128_GCM_SHA256/TLS_AES_256_GCM_SHA384/": "unlike the others",
	} {
		wantText(t, run(t, 1, compare(t, "edge", "--haproxy", lazyHAProxy(t, edit))...), "haproxy does not do the work", want)
	}
}

func TestNothingOutlivesTheHarness(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			scratch := t.TempDir()
			cmd := exec.Command(zonebench, compare(t, "plain", "--peers", "all", "--generator", "wrk", "--rounds", "100000")...)
			cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
			p := testkit.Start(t, cmd)
			p.AwaitOutput("round 1/")
			if n := len(descendants(t, scratch)); n < 8 {
				t.Fatalf("only %d processes were found", n)
			}
			p.Signal(signal)
			if code := p.Wait(); signal == syscall.SIGINT && code != 130 {
				t.Errorf("exit code %d", code)
			}
			testkit.Eventually(t, func() error {
				if left := descendants(t, scratch); len(left) > 0 {
					return errors.New("still running: " + strings.Join(left, ", "))
				}
				return nil
			})
			if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
				t.Errorf("files are left: %v (%v)", left, err)
			}
		})
	}
}

// descendants names the processes that are zonebench, or have a file in scratch
// open, as each of its children has for its output.
func descendants(t *testing.T, scratch string) (names []string) {
	t.Helper()
	procs, err := procfs.AllProcs()
	if err != nil {
		t.Fatal(err)
	}
	for _, proc := range procs {
		files, _ := proc.FileDescriptorTargets() // It may have ended, or be somebody else's.
		program, _ := proc.Executable()
		if program == zonebench || slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(file, scratch) }) {
			names = append(names, program)
		}
	}
	return names
}
