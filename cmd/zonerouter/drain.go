package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/drain"
	"github.com/zonerouter/zonerouter/internal/install/swap"
)

// drainRun is a drain or undrain command that has found its routers.
type drainRun struct {
	*cobra.Command
	shard   *drain.Shard
	targets []drain.Target
	timeout time.Duration
}

func drainCommand() *cobra.Command {
	return withShard(&cobra.Command{
		Use:   "drain [zone ZONE... | pod NAMESPACE/NAME...]",
		Short: "Have every router stop sending to a zone or a pod",
		Long: `drain has all routers of a shard send no new request to a zone or a pod, while a route has any other
usable pod. That lasts, across restarts, until undrain. The command waits until nothing is in flight
there, and exits 1 if it cannot tell that. Without arguments it lists what is drained.`,
		Example: "  zonerouter drain zone us-east-1a\n  zonerouter drain pod shop/web-5d4f9-x2x7k --name default",
	}, func(r drainRun) error {
		if len(r.targets) == 0 {
			return r.list()
		}
		if err := r.shard.Drain(r.Context(), r.targets); err != nil {
			return err
		}
		survey, err := r.await(r.targets)
		if err != nil {
			return err
		}
		if len(survey.Unknown) > 0 {
			return fmt.Errorf("no router has an endpoint of %s; if that is misspelt, run: zonerouter undrain %[1]s", survey.Unknown[0])
		}
		for _, t := range r.targets {
			fmt.Fprintf(r.OutOrStdout(), "%s is drained: nothing is in flight on %s\n", t, counted(survey.Routers, "router"))
		}
		return nil
	})
}

func undrainCommand() *cobra.Command {
	return withShard(&cobra.Command{
		Use:     "undrain zone ZONE... | pod NAMESPACE/NAME...",
		Short:   "End a drain",
		Example: "  zonerouter undrain zone us-east-1a",
		Args:    orSay(cobra.MinimumNArgs(1), `say what to undrain; "zonerouter drain" lists what is drained`),
	}, func(r drainRun) error {
		if err := r.shard.Undrain(r.Context(), r.targets); err != nil {
			return err
		}
		survey, err := r.await(nil)
		if err != nil {
			return err
		}
		for _, t := range r.targets {
			fmt.Fprintf(r.OutOrStdout(), "the drain of %s has ended on %s\n", t, counted(survey.Routers, "router"))
		}
		return nil
	})
}

func withShard(cmd *cobra.Command, run func(drainRun) error) *cobra.Command {
	flags := cmd.Flags()
	connect := withCluster(cmd)
	name := flags.String("name", "", "The routers' `NAME`, if their namespace has several. Under the operator, that of the IngressController.")
	namespace := flags.String("service-namespace", swap.Namespace, "The routers' `NAMESPACE`.")
	timeout := flags.Duration("timeout", 5*time.Minute, "How long to wait, as a `DURATION`. The change stays either way.")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := drainRun{Command: cmd, timeout: *timeout}
		if len(args) == 1 {
			return fmt.Errorf("give a kind and a name, as in: zonerouter %s zone us-east-1a", cmd.Name())
		}
		for i := 1; i < len(args); i++ {
			target, err := drain.ParseTarget(args[0], args[i])
			if err != nil {
				return err
			}
			if !slices.Contains(r.targets, target) {
				r.targets = append(r.targets, target)
			}
		}
		client, err := connect()
		if err != nil {
			return err
		}
		defer client.Close()
		if r.shard, err = drain.FindShard(cmd.Context(), client, cmp.Or(*namespace, swap.Namespace), *name); err != nil {
			return err
		}
		return run(r)
	}
	return cmd
}

func (r drainRun) list() error {
	targets, err := r.shard.Drained(r.Context())
	for _, t := range targets {
		fmt.Fprintln(r.OutOrStdout(), t)
	}
	if err == nil && len(targets) == 0 {
		fmt.Fprintln(r.ErrOrStderr(), "nothing is drained")
	}
	return err
}

func (r drainRun) await(targets []drain.Target) (drain.Survey, error) {
	const quiet = 2 * time.Second
	spoke, said := time.Now(), ""
	survey, err := r.shard.Await(r.Context(), targets, r.timeout, func(s drain.Survey) {
		if line := strings.Join(s.Waiting, "; "); line != said && time.Since(spoke) > quiet {
			spoke, said = time.Now(), line
			fmt.Fprintln(r.ErrOrStderr(), "waiting:", inert(line))
		}
	})
	if err == nil && len(survey.Waiting) > 0 {
		err = fmt.Errorf("the change is recorded, but after %s %s", r.timeout, inert(strings.Join(survey.Waiting, "; ")))
	}
	return survey, err
}
