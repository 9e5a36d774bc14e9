package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/api/route/status"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/table"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Manage what routers have written to Routes' status", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return cmd.Help()
	}}
	cmd.AddCommand(statusClearCommand())
	return cmd
}

func statusClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear --name NAME",
		Short: "Remove one router's entries from the status of all Routes",
		Long: `A router that is uninstalled leaves its entries in status.ingress, and OpenShift's operator removes
only those of its own routers. Run this once the last replica has stopped. It waits a few seconds,
and fails if the entries come back. With --namespace, only that namespace is cleared.`,
		Example: "  zonerouter status clear --name zonerouter --dry-run",
		Args:    cobra.NoArgs,
	}
	flags := addSettings(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "List the routes, and change nothing.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// The name's default and its variable may well be a live router's.
		if !cmd.Flags().Changed("name") {
			return errors.New("say whose entries to remove, with --name")
		}
		s, err := settings.Load(flags.Args(), os.Environ())
		if err != nil {
			return err
		}
		client, err := kube.Connect(s.Cluster.Kubeconfig, &s.Cluster.Overrides)
		if err != nil {
			return err
		}
		defer client.Close()

		verb, count := "cleared", 0
		if *dryRun {
			verb = "would clear"
		}
		options := status.ClearOptions{Name: s.Cluster.Name, Namespace: s.Admission.Shard.Namespace, DryRun: *dryRun}
		err = status.Clear(cmd.Context(), client, options, func(id table.ID) {
			count++
			fmt.Fprintln(cmd.OutOrStdout(), verb, id)
		})
		if err == nil && count == 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "no route has an entry of the router %q\n", options.Name)
		}
		return err
	}
	return cmd
}
