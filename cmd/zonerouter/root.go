package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/settings"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "zonerouter",
		Short: "An ingress router for OpenShift Routes that keeps traffic in its zone",
		Long: `zonerouter carries HTTP, TLS and TCP traffic for OpenShift Routes, Ingress and Gateway API. It keeps
traffic in its zone where that is safe, and applies changes without a reload.

Without flags it watches a cluster, and takes the stock router's variables.`,
		Example: `  # See it work
  zonerouter demo

  # One service, no files
  zonerouter --http-port 8080 --https-port 8443 --route shop.test=127.0.0.1:3000

  # A folder of Routes, Services and EndpointSlices
  zonerouter --manifests routes/

  # A TCP balancer over two zones
  zonerouter --zone a --tcp :6443=192.0.2.1:6443@a,192.0.2.2:6443@b`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := addSettings(root)
	target := root.Flags().String("write-config", "", "Write every setting with its value in force to `PATH` (- for standard output), and exit.")
	// Cobra's own flag is worded by a template. With text/template in a program, the
	// linker keeps every exported method of every type that might be reflected on.
	asksVersion := root.Flags().Bool("version", false, "version for zonerouter")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asksVersion {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), version())
			return err
		}
		if *target != "" {
			return writeConfig(cmd, flags, *target)
		}
		config, err := configure(flags)
		if err != nil {
			return err
		}
		return serve(config)
	}
	root.AddCommand(
		demoCommand(),
		explainCommand(),
		checkCommand(),
		importCommand(),
		statusCommand(),
		upgradeCommand(),
		manifestsCommand(),
		switchCommand(),
		webhookCommand(),
		drainCommand(),
		undrainCommand(),
		versionCommand(),
		&cobra.Command{Use: "settings", Short: "Every flag and variable", Long: "Flag beats variable beats config file.\n" + settings.Help(true)},
	)
	root.SetUsageFunc(usage)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return settings.WithNearMiss(cmd.Flags(), err) })
	return root
}

// addSettings gives cmd the router's flags.
func addSettings(cmd *cobra.Command) *settings.Flags {
	flags := settings.AddFlags(cmd.Flags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if choices := settings.Choices(flag); choices != nil {
			// This fails only for a flag that is missing or has been registered.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	})
	return flags
}

// orSay is cobra's check of the arguments, with a message of our own.
func orSay(check cobra.PositionalArgs, message string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return errors.New(message)
		}
		return nil
	}
}

func configure(flags *settings.Flags) (*app.Config, error) {
	config, err := app.Configure(flags.Args(), os.Environ())
	if err != nil {
		return nil, err
	}
	config.OwnProcess()
	return config, nil
}

func writeConfig(cmd *cobra.Command, flags *settings.Flags, target string) error {
	text, err := settings.Export(flags.Args(), os.Environ(), target, direct.Check)
	if err != nil {
		return err
	}
	if target == "-" {
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return settings.WriteNew(target, text)
}
