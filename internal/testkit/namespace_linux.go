package testkit

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/netns"
)

const insideVariable = "TEST_INSIDE_NAMESPACE"

// InNamespace runs body in a copy of the test process that has a network
// namespace of its own. There it is root, loopback is up with the given
// prefixes added, and nothing leads outside.
//
//	func TestLostZone(t *testing.T) {
//		testkit.InNamespace(t, func() { ... }, "10.1.0.1/16")
//	}
//
// The copy runs the calling test from its start, so call InNamespace before
// anything but t.Parallel.
func InNamespace(t *testing.T, body func(), prefixes ...string) {
	t.Helper()
	if os.Getenv(insideVariable) == t.Name() {
		Must(t, netns.Prepare())
		for _, prefix := range prefixes {
			Run(t, "ip", "address", "add", prefix, "dev", "lo")
		}
		body()
		return
	}
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	cmd := netns.Command(t.Context(), syscall.SIGKILL, "-test.v", "-test.run="+strings.Join(levels, "/"),
		"-test.timeout="+flag.Lookup("test.timeout").Value.String())
	cmd.Env = append(os.Environ(), insideVariable+"="+t.Name())
	output, err := cmd.CombinedOutput()
	switch {
	case cmd.ProcessState == nil:
		t.Fatalf("this test needs a network namespace, so root or unprivileged user namespaces: %v", err)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" "):
		t.Fatalf("in its network namespace (%s):\n%s", cmd.ProcessState, output)
	case testing.Verbose():
		t.Logf("in its network namespace:\n%s", output)
	}
}

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
