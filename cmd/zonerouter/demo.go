package main

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/cmd/zonerouter/internal/demo"
)

func demoCommand() *cobra.Command {
	var ports demo.Ports
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the router in front of built-in pods in three zones",
		Long: `Runs the real router in front of built-in pods in three zones, on loopback. Fail a zone, and watch
the requests move. A port that is in use is replaced by a free one.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return demo.Run(untilSignal(zap.NewNop()), ports) },
	}
	cmd.Flags().Uint16Var(&ports.HTTP, "http-port", 8080, "`PORT` for HTTP.")
	cmd.Flags().Uint16Var(&ports.HTTPS, "https-port", 8443, "`PORT` for HTTPS.")
	cmd.Flags().Uint16Var(&ports.Stats, "stats-port", 1936, "`PORT` for the status page.")
	return cmd
}
