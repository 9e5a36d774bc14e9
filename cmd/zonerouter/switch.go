package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/cutover"
	"github.com/zonerouter/zonerouter/internal/install"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

func switchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "switch INGRESSCONTROLLER",
		Short: "Replace an IngressController's stock routers, one at a time, or go back",
		Long: `switch audits an IngressController's Routes, has its new pods run zonerouter, replaces one pod, and
watches it. If that pod fails, it is made a stock one again. With --all the rest follow, one at a time.
The ingress operator stays in charge of everything else. Red Hat does not support this.

The same command changes the image or the settings later. It can be repeated after an interruption.`,
		Example: `  zonerouter switch default --image registry.example.com/zonerouter:v1
  zonerouter switch default --image registry.example.com/zonerouter:v1 --all
  zonerouter switch default --back`,
		Args: orSay(cobra.ExactArgs(1), "name one IngressController, as in: zonerouter switch default"),
	}
	var o install.Options
	var c cutover.Cutover
	flags := cmd.Flags()
	connect, readOptions := withCluster(cmd), withSwapOptions(cmd, &o)
	all := flags.Bool("all", false, "Go on to the other pods once the first is healthy.")
	back := flags.Bool("back", false, "Return every pod to the stock router, and remove what was added.")
	skipAudit := flags.Bool("skip-audit", false, "Go on although the audit finds Routes that would be refused or moved.")
	flags.DurationVar(&c.Soak, "soak", time.Minute, "How long the first pod must stay healthy, as a `DURATION`.")
	flags.DurationVar(&c.Timeout, "timeout", 5*time.Minute, "How long each step may take, as a `DURATION`.")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		c.Controller, o.UnderOperator = args[0], args[0]
		c.Say = func(format string, args ...any) { fmt.Fprintln(cmd.OutOrStdout(), inert(fmt.Sprintf(format, args...))) }
		if !*back && o.Image == "" {
			return errors.New("give the --image to switch to, or --back")
		}
		if _, err := readOptions(); err != nil {
			return err
		}
		if c.Client, err = connect(); err != nil {
			return err
		}
		defer c.Client.Close()
		if *back {
			return inertError(c.Back(ctx))
		}
		if o.Admission == "" {
			if o.Admission, err = cutover.BestAdmission(ctx, c.Client); err != nil {
				return err
			}
		}
		to, err := install.UnderOperator(o)
		if err != nil {
			return err
		}
		if !*skipAudit {
			settings := []string{"--kubeconfig=" + flags.Lookup("kubeconfig").Value.String(), "--context=" + flags.Lookup("context").Value.String()}
			if err := auditSwitch(ctx, &c, settings, o.Env); err != nil {
				return inertError(err)
			}
		}
		return inertError(c.Forward(ctx, to, *all))
	}
	return cmd
}

func inertError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(inert(err.Error()))
}

// auditSwitch fails only for what the switch would change: a Route that is
// refused today is no reason to stay.
func auditSwitch(ctx context.Context, c *cutover.Cutover, args []string, env map[string]string) error {
	shards, err := clusterShards(ctx, c.Client)
	if err != nil {
		return err
	}
	var names []string
	for _, s := range shards {
		names = append(names, s.Name)
	}
	i := slices.Index(names, c.Controller)
	if i < 0 {
		return fmt.Errorf("there is no IngressController %q%s", c.Controller, nearmiss.Hint(c.Controller, names))
	}
	var ours []string
	for name, value := range env {
		ours = append(ours, name+"="+value)
	}
	report, err := checkShard(ctx, shards[i], args, ours, app.CheckOptions{})
	if err != nil {
		return err
	}
	s, changes := report.Summary, 0
	c.Say("Audit: %d of %s admitted, with %s, %s and %s. \"zonerouter check --name %s\" lists them.", s.Admitted, counted(s.Routes, "Route"),
		counted(s.Errors, audit.Error), counted(s.Warnings, audit.Warning), counted(s.Differences, audit.Difference), c.Controller)
	for _, f := range report.Findings {
		if f.Code == "VerdictChanges" || f.Code == "HostChanges" {
			changes++
			c.Say("  %s: %s", f.Route, f.Message)
		}
	}
	if changes > 0 {
		return fmt.Errorf("the switch would change the verdict or host of %s, so nothing was done; mend that, or give --skip-audit", counted(changes, "Route"))
	}
	return nil
}
