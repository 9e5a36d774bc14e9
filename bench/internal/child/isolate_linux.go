package child

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/zonerouter/zonerouter/internal/netns"
)

const insideVariable = "ZONEBENCH_ISOLATED"

// Isolate calls body in a copy of this process that has a network namespace of
// its own, where loopback is up and nothing leads outside. The copy is started
// with the same arguments, and so arrives at the same call. In the original, a
// failure of the copy, which has had its say, is an [os/exec.ExitError].
func Isolate(ctx context.Context, body func() error) error {
	if os.Getenv(insideVariable) != "" {
		if err := netns.Prepare(); err != nil {
			return fmt.Errorf("preparing the network, as %s is set: %w", insideVariable, err)
		}
		return body()
	}
	cmd := netns.Command(ctx, syscall.SIGTERM, os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make a network namespace, which takes root or unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}
