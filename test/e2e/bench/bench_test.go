//go:build e2e

// Package bench_test runs zonebench as its users do. It asserts that the
// scenarios work, never how fast.
package bench_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

var zonebench string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "zonebench-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // No test is left to fail.
	zonebench = filepath.Join(dir, "zonebench")
	if output, err := exec.Command("go", "build", "-o", zonebench, "../../../cmd/zonebench").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building zonebench: %v\n%s", err, output))
	}
	m.Run()
}

// run returns all that zonebench printed. The test fails unless it exits with code.
func run(t *testing.T, code int, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), zonebench, args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%s: %v, want exit code %d:\n%s", cmd, err, code, output)
	}
	return string(output)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

type scenario struct {
	Name    string
	Figures []struct {
		Proxy, Name, Against string
		Median               float64
	}
}

// figure returns a median. The test fails if there is no such figure.
func (s scenario) figure(t *testing.T, proxy, name string) float64 {
	t.Helper()
	for _, f := range s.Figures {
		if f.Proxy == proxy && f.Name == name {
			return f.Median
		}
	}
	t.Fatalf("%s has no %q for %q", s.Name, name, proxy)
	return 0
}

func readScenarios(t *testing.T, path string) map[string]scenario {
	t.Helper()
	var report struct{ Scenarios []scenario }
	if err := json.Unmarshal([]byte(readFile(t, path)), &report); err != nil {
		t.Fatal(err)
	}
	byName := map[string]scenario{}
	for _, s := range report.Scenarios {
		byName[s.Name] = s
	}
	return byName
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestBadInputIsRefusedAtOnce(t *testing.T) {
	closed := "http://" + testkit.FreeAddr(t)
	hosts := testkit.WriteFile(t, filepath.Join(t.TempDir(), "hosts"), "a.test\nhttp://b.test/\n")
	row := testkit.WriteFile(t, filepath.Join(t.TempDir(), "row"), "a.test,b.test\n")
	for want, args := range map[string][]string{
		`row:1: "a.test,b.test" is`:    {"load", closed, "--hosts", row},
		`did you mean "plain"?`:        {"compare", "plian"},
		`there is no peer "envoy"`:     {"compare", "--peers", "envoy"},
		"--rounds and --threads":       {"compare", "--rounds", "0"},
		"--html: open":                 {"compare", "--html", filepath.Join(t.TempDir(), "absent", "r.html")},
		"apt-get install haproxy":      {"compare", "--router", testkit.Binary(t), "--haproxy", "./absent"},
		"run make build":               {"compare", "--router", "./absent"},
		"is not a URL":                 {"load", "127.0.0.1:1"},
		"--duration must be above 0":   {"load", closed, "--duration", "0"},
		"--rate must be":               {"load", closed, "--rate", "-1"},
		"is not of the form":           {"load", closed, "-H", "A: b\r\nC: d"},
		`hosts:2: "http://b.test/" is`: {"load", closed, "--hosts", hosts},
		"connection refused":           {"load", closed},
		"was not saved by --json":      {"report", hosts},
	} {
		wantText(t, run(t, 1, args...), want)
	}
}
