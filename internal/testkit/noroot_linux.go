package testkit

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// WithoutRoot has cmd run as every shipped deployment runs the router: as an
// ordinary user who may open low ports. Unlike there it may also use any file,
// since a test's files are private to whoever runs the test.
func WithoutRoot(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if os.Geteuid() != 0 {
		return
	}
	users, err := os.ReadFile("/proc/self/uid_map")
	Must(t, err)
	// SysProcAttr could not reach a binary in a private folder.
	const rights = "=-all,+net_bind_service,+dac_override"
	flags := []string{"--reuid=65532", "--regid=0", "--clear-groups", "--inh-caps" + rights, "--ambient-caps" + rights, "--pdeathsig=keep"}
	if strings.HasSuffix(strings.TrimSpace(string(users)), " 1") {
		// This user namespace has no other user to become, so root gives up its rights.
		flags = []string{"--bounding-set" + rights, "--inh-caps=-all"}
	}
	setpriv := Tool(t, "setpriv")
	cmd.Path, cmd.Args = setpriv, slices.Concat([]string{setpriv}, flags, []string{cmd.Path}, cmd.Args[1:])
}
