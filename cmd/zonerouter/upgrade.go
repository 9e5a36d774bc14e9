package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/app"
)

func upgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Have the running router start its binary anew, without refusing a client",
		Long: `upgrade does what SIGUSR2 does, and waits for the outcome. The router that runs with the same
--state-dir starts the binary at its own path, hands over its ports once that is ready, and drains.

It exits 1, with the reason, if the old process serves on.`,
		Example: "  zonerouter upgrade --state-dir /var/lib/zonerouter",
		Args:    cobra.NoArgs,
	}
	given := addSettings(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := configure(given)
		if err != nil {
			return err
		}
		pid, err := app.AskUpgrade(cmd.Context(), config)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "process %d has taken over\n", pid)
		}
		return err
	}
	return cmd
}
