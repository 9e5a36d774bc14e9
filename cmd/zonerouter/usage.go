package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zonerouter/zonerouter/internal/settings"
)

// usage is cobra's, but that the router's many flags are grouped by topic and
// kept apart from a command's own.
func usage(cmd *cobra.Command) error {
	var b strings.Builder
	b.WriteString("Usage:\n")
	if cmd.Runnable() {
		fmt.Fprintf(&b, "  %s\n", cmd.UseLine())
	}
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, "  %s COMMAND\n\nCommands:\n", cmd.CommandPath())
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&b, "  %-12s%s\n", sub.Name(), sub.Short)
			}
		}
	}
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}

	own, hasSettings := pflag.NewFlagSet("", pflag.ContinueOnError), false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if settings.IsFlag(flag) {
			hasSettings = true
		} else {
			own.AddFlag(flag)
		}
	})
	if !cmd.HasParent() {
		b.WriteString(settings.Help(false))
	}
	if own.HasAvailableFlags() {
		fmt.Fprintf(&b, "\nFlags:\n%s", own.FlagUsagesWrapped(100))
	}
	switch {
	case !cmd.HasParent():
		b.WriteString("\nFor TLS, timeouts, shards, logs and all the variables, run: zonerouter help settings\n")
	case hasSettings:
		b.WriteString("\nIt also takes the router's flags and variables, such as --manifests and --config.\nFor those, run: zonerouter help settings\n")
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), b.String())
	return err
}
