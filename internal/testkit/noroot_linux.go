package testkit

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// routerUser is the image's.
const routerUser = 65532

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
	if strings.HasSuffix(strings.TrimSpace(string(users)), " 1") {
		// This user namespace has no other user to become, so root gives up its rights.
		cmd.Args[0], cmd.Path = cmd.Path, Tool(t, "setpriv")
		cmd.Args = append([]string{cmd.Path, "--bounding-set=-all,+net_bind_service", "--inh-caps=-all"}, cmd.Args...)
		return
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential:  &syscall.Credential{Uid: routerUser},
		AmbientCaps: []uintptr{unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE},
	}
}
