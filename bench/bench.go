// Package bench is zonebench, the load harness: it compares zonerouter with its
// peers on this machine, and loads a router that is already running.
//
// This package is the command line. Below it, a site describes the work, origin
// plays its pods, proxies configures each contender for it, load sends the
// requests, scenario runs the rounds, and report shows the result.
// docs/performance.md gives the method.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/scenario"
)

const exitInterrupted = 130

// Main runs the command that os.Args names, and returns the exit code. The
// harness starts copies of its own program, which must therefore do nothing else.
func Main() int {
	root := &cobra.Command{
		Use:               "zonebench",
		Short:             "Compare zonerouter with other proxies, or load a router of your own",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(compareCommand(), listCommand(), loadCommand(), reportCommand(), servePeerCommand())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err := root.ExecuteContext(ctx)
	if ctx.Err() != nil {
		return exitInterrupted
	}
	if err == nil {
		return 0
	}
	// The copy in the network namespace has said why it failed, unless it was killed.
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
		fmt.Fprintln(os.Stderr, "zonebench:", err)
	}
	return 1
}

func listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the scenarios of compare",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, s := range scenario.All {
				fmt.Fprintf(w, "%s\t%s\t%s\n", s.Name, s.Group, s.About)
			}
			return w.Flush()
		},
	}
}

func servePeerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    proxies.ServeCommand + " KIND SETUP",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return proxies.Serve(cmd.Context(), args[0], args[1])
		},
	}
}
